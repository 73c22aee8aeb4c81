//! The events that a worker has taken ahead, and that wait in memory for a handler.
//!
//! A quick handler ends long before the transaction that takes its next event. A worker that took
//! only what it could start at once would run `concurrency` events for each flush of the disk.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::iter;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

/// Each handler that ends within this time makes room for one more event. Any other halves the room.
const QUICK: Duration = Duration::from_millis(50);
const MOST_FOR_EACH_HANDLER: usize = 7;
const MOST_EVENTS: usize = 512;
/// An event that has waited this long goes back to the database. So a handler that hangs keeps no
/// event from another replica, and a pause holds after this time at the latest.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// It is closed when the event's turn has come. Dropping it leaves the line.
pub(super) type TurnCall = oneshot::Receiver<Infallible>;

#[derive(Default)]
pub(super) struct Line {
    /// How many events may wait, unless no handler ends until that time.
    room: Option<(usize, Instant)>,
    /// Those that wait, or will when their transaction has committed.
    pub(super) events: usize,
    calls: VecDeque<oneshot::Sender<Infallible>>,
}

impl Line {
    pub(super) fn room(&self, now: Instant) -> usize {
        let room = self.room.filter(|(_, until)| now < *until);
        room.map_or(0, |(events, _)| events)
    }

    /// Notes that a handler has ended after `time`.
    pub(super) fn note_handler(&mut self, time: Duration, concurrency: usize, now: Instant) {
        let most = concurrency.saturating_mul(MOST_FOR_EACH_HANDLER);
        let room = match self.room(now) {
            room if time < QUICK => room + 1,
            room => room / 2,
        };
        self.room = Some((room.min(most).min(MOST_EVENTS), now + LONGEST_WAIT));
    }

    /// Lets no more events join until handlers have been quick again.
    pub(super) fn close(&mut self) {
        self.room = None;
    }

    pub(super) fn join(&mut self) -> TurnCall {
        let (sender, call) = oneshot::channel();
        self.calls.push_back(sender);
        call
    }

    /// Calls the first event, and returns whether there was one.
    pub(super) fn call_next(&mut self) -> bool {
        let is_called = iter::from_fn(|| self.calls.pop_front()).any(|call| !call.is_closed());
        self.events -= usize::from(is_called);
        is_called
    }
}
