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

use super::expiring::ExpiringCount;

/// Each handler that ends within this time makes room for one more event. Any other halves what
/// they have earned.
const QUICK: Duration = Duration::from_millis(50);
/// This many make no room yet, because a queue with few events gains nothing from a line.
const FIRST_QUICK: usize = 16;
const MOST_FOR_EACH_HANDLER: usize = 7;
const MOST_EVENTS: usize = 512;
/// An event that has waited this long goes back to the database. So a handler that hangs keeps no
/// event from another replica, and a pause holds after this time at the latest.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// It is closed when the event's turn has come. Dropping it leaves the line.
pub(super) type TurnCall = oneshot::Receiver<Infallible>;

#[derive(Default)]
pub(super) struct WaitingLine {
    /// What the quick handlers have earned.
    credit: ExpiringCount,
    /// Those that wait, or will when their transaction has committed.
    pub(super) events: usize,
    calls: VecDeque<oneshot::Sender<Infallible>>,
}

impl WaitingLine {
    /// How many events may wait.
    pub(super) fn room(&self, now: Instant) -> usize {
        self.credit.at(now).saturating_sub(FIRST_QUICK)
    }

    /// Notes that a handler has ended after `time`.
    pub(super) fn note_handler(&mut self, time: Duration, concurrency: usize, now: Instant) {
        let most = concurrency
            .saturating_mul(MOST_FOR_EACH_HANDLER)
            .min(MOST_EVENTS);
        let credit = match self.credit.at(now) {
            credit if time < QUICK => credit + 1,
            credit => credit / 2,
        };
        self.credit = ExpiringCount::new(credit.min(FIRST_QUICK + most), now + LONGEST_WAIT);
    }

    /// Lets no more events join until handlers have been quick again.
    pub(super) fn close(&mut self) {
        self.credit = ExpiringCount::default();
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
