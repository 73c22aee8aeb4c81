//! Keeps the span of the request that has stored an event, so that its attempt can link to it.
//!
//! `tracing` can link only to a span that is open, and a subscriber exports a span only when it has
//! closed. So a span is kept for a short time, and only until the first attempt.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;
use tracing::Span;

use crate::backend::Key;
use crate::mutex::Mutex;

const MOST_SPANS: usize = 1024;
const LONGEST_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Origins(Mutex<HashMap<Key, (Span, Instant)>>);

impl Origins {
    /// Returns whether it has kept the current span for the event with this key.
    pub(super) fn keep_current(&self, key: Key) -> bool {
        let span = Span::current();
        if span.is_disabled() {
            return false;
        }
        let mut spans = self.0.lock();
        let has_room = spans.len() < MOST_SPANS && !spans.contains_key(&key);
        spans.extend(has_room.then(|| (key, (span, Instant::now()))));
        has_room
    }

    pub(super) fn remove(&self, key: Key) -> Option<Span> {
        self.0.lock().remove(&key).map(|(span, _)| span)
    }

    /// Another process may have run their events.
    pub(super) fn remove_old(&self) {
        let mut spans = self.0.lock();
        spans.retain(|_, (_, since)| since.elapsed() < LONGEST_TIME);
    }
}
