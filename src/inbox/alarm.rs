//! Tells a worker when its queue may have an event ready, so that an idle worker asks nothing.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::mutex::Mutex;

/// The time by which a worker waits. In a test it stands still until it is moved.
#[derive(Clone, Default)]
pub(super) struct WorkClock(Option<Arc<Mutex<Instant>>>);

impl WorkClock {
    pub(super) fn now(&self) -> Instant {
        self.0.as_ref().map_or_else(Instant::now, |now| *now.lock())
    }

    pub(super) fn stands_still(&self) -> bool {
        self.0.is_some()
    }
}

#[cfg(feature = "sqlite")]
impl WorkClock {
    pub(super) fn standing_still() -> Self {
        Self(Some(Arc::new(Mutex::new(Instant::now()))))
    }

    pub(super) fn advance(&self, time: Duration) {
        self.0.iter().for_each(|now| *now.lock() += time);
    }
}

pub(super) struct WorkAlarm {
    pub(super) clock: WorkClock,
    due: Mutex<Option<Instant>>,
    /// It is notified whenever the worker may be able to take an event sooner than before.
    pub(super) changed: Notify,
}

impl WorkAlarm {
    pub(super) fn new(clock: WorkClock) -> Self {
        Self {
            clock,
            due: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// Only the earliest time is kept. The poll finds the later ones again.
    pub(super) fn set(&self, delay: Duration) {
        let time = self.clock.now() + delay;
        let mut due = self.due.lock();
        *due = Some(due.map_or(time, |due| due.min(time)));
        drop(due);
        self.changed.notify_one();
    }

    pub(super) fn due(&self) -> Option<Instant> {
        *self.due.lock()
    }

    /// Call it before looking for events, so that one which is stored meanwhile sets it again.
    pub(super) fn clear(&self) {
        *self.due.lock() = None;
    }
}
