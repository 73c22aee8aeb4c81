//! The state that the layer shares with a handler that commits its own done record.

#![cfg_attr(
    not(feature = "_sql"),
    allow(dead_code, reason = "only `Delivery::commit` writes it")
)]

use std::time::Duration;

use crate::mutex::Mutex;

pub(crate) struct CommitTracker {
    /// The stored key, if the delivery has a dedup key.
    pub(crate) key: Option<[u8; 16]>,
    /// Another key under which the event may be done. It is only read, since two events can share it.
    pub(crate) earlier_key: Option<[u8; 16]>,
    pub(crate) retention: Duration,
    state: Mutex<CommitState>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CommitState {
    Untried,
    /// The commit is running, or was dropped while it ran. Whether it took effect is unknown.
    Started,
    Failed,
    Committed,
    Duplicate,
    /// The handler has answered.
    Closed,
}

impl CommitTracker {
    pub(crate) fn new(key: Option<[u8; 16]>, retention: Duration) -> Self {
        Self {
            key,
            earlier_key: None,
            retention,
            state: Mutex::new(CommitState::Untried),
        }
    }

    /// Moves to `next` if the present state is `allowed`, and gives the state that it found.
    pub(crate) fn advance(
        &self,
        allowed: impl FnOnce(CommitState) -> bool,
        next: CommitState,
    ) -> CommitState {
        let mut state = self.state.lock();
        let found = *state;
        if allowed(found) {
            *state = next;
        }
        found
    }

    pub(crate) fn close(&self) -> CommitState {
        self.advance(|_| true, CommitState::Closed)
    }
}
