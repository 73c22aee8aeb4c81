//! How an event moves from state to state. Nothing here reads a clock or a database.
//!
//! An attempt is identified by its event and its number, so a worker that has lost its lease cannot
//! be mistaken for the current holder.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use super::label::label;
use super::state::State;
use crate::handler_error::HandlerError;

const LOST: &str =
    "the attempt never ended: its process was killed, froze, or could not reach the inbox";
/// The longest delay that a handler can ask for.
const RETRY_AFTER_LIMIT: Duration = Duration::from_secs(30 * 86_400);

/// How far an event has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Progress {
    pub(super) state: State,
    /// The attempts that have started. This is also the number of the latest.
    pub(super) attempts: u32,
    /// The attempts before the last manual retry or redelivery.
    pub(super) earlier_attempts: u32,
    /// How many attempts in a row were lost.
    pub(super) lost_attempts: u32,
}

/// What happens to an event.
#[derive(Clone, Copy)]
pub(crate) enum Trigger<'a> {
    /// Its sender has sent it again.
    Redelivered,
    /// A worker has room for it.
    Taken {
        lease: Duration,
        keep_done: Duration,
    },
    /// One of its attempts has ended.
    Ended {
        attempt: u32,
        ending: &'a AttemptEnd,
        keep_done: Duration,
    },
    /// A person wants it to run now.
    Retried,
    /// A person wants it to run again, although it is done.
    Replayed,
}

/// What an event becomes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Transition {
    pub(super) progress: Progress,
    /// The time until a pending event may run, a running event's lease ends, or a done event is
    /// purged. It is zero for a dead event, whose row then says when it died.
    pub(super) due_in: Duration,
}

#[derive(Clone)]
pub(crate) enum AttemptEnd {
    Succeeded,
    Failed(Failure),
    /// A shutdown has stopped the handler, and the attempt does not count.
    CutOff,
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub(super) cause: String,
    /// It is stored after the cause, and never logged.
    pub(super) detail: Option<Arc<str>>,
    /// The delay before the next attempt, if there is to be one.
    pub(super) retry_in: Option<Duration>,
    /// Its worker never reported.
    is_lost: bool,
}

impl Progress {
    /// Returns what `trigger` makes of the event, or `None` if it changes nothing.
    ///
    /// The key of an event that is not done can be done, because a handler has committed it or an
    /// endpoint with no inbox has run it.
    pub(super) fn after(self, trigger: Trigger<'_>, key_is_done: bool) -> Option<Transition> {
        use State::{Dead, Done, Pending, Running};
        use Trigger::{Ended, Redelivered, Replayed, Retried, Taken};

        let mut next = self;
        let (state, due_in) = match (trigger, self.state) {
            (Redelivered, _) if key_is_done => return None,
            (Redelivered, Dead) | (Retried, Pending | Dead) | (Replayed, Done) => {
                next.earlier_attempts = self.attempts;
                next.lost_attempts = 0;
                (Pending, Duration::ZERO)
            }

            (Taken { keep_done, .. }, Pending) if key_is_done => (Done, keep_done),
            // It counts from its start, so an event that kills its process becomes dead in the end.
            (Taken { lease, .. }, Pending) => {
                next.attempts += 1;
                (Running, lease)
            }

            (
                Ended {
                    attempt,
                    ending,
                    keep_done,
                },
                _,
            ) => match ending {
                // The work did happen, however late it is reported.
                AttemptEnd::Succeeded => (Done, keep_done),
                _ if self.running_attempt() != Some(attempt) => return None,
                _ if key_is_done => (Done, keep_done),
                AttemptEnd::Failed(failure) => {
                    next.lost_attempts = if failure.is_lost {
                        self.lost_attempts + 1
                    } else {
                        0
                    };
                    failure
                        .retry_in
                        .map_or((Dead, Duration::ZERO), |delay| (Pending, delay))
                }
                AttemptEnd::CutOff => {
                    next.attempts -= 1;
                    (Pending, Duration::ZERO)
                }
            },

            (Redelivered | Retried | Replayed | Taken { .. }, _) => return None,
        };
        let progress = Self { state, ..next };
        Some(Transition { progress, due_in })
    }

    /// The number of the attempt that holds the lease.
    pub(super) fn running_attempt(self) -> Option<u32> {
        (self.state == State::Running).then_some(self.attempts)
    }

    /// How many retry delays were used up before the latest attempt.
    pub(super) fn failures(self) -> usize {
        self.attempts.saturating_sub(self.earlier_attempts + 1) as usize
    }
}

/// Whether a delivery is a duplicate, given the state of the event that has its key. A done event
/// counts only for as long as its key is remembered.
pub(super) fn is_duplicate(state: Option<State>, key_is_done: bool) -> bool {
    key_is_done || matches!(state, Some(State::Pending | State::Running))
}

/// In each of these, `delay` is the next one of the worker's retry delays, if any is left.
impl Failure {
    pub(super) fn of_handler(error: &HandlerError, delay: Option<Duration>) -> Self {
        // A short wish must not shorten the delay: `Retry-After: 1` would use up every attempt in
        // seconds.
        let wished = error.retry_after.unwrap_or_default().min(RETRY_AFTER_LIMIT);
        Self {
            cause: label(&error.cause),
            detail: error.detail.clone(),
            retry_in: delay
                .filter(|_| !error.is_permanent)
                .map(|delay| delay.max(wished)),
            is_lost: false,
        }
    }

    pub(super) fn of_lost_attempt(event: Progress, delay: Option<Duration>) -> Self {
        // One lost attempt is seldom the event's fault, and it has waited for a whole lease already.
        let is_first = event.lost_attempts == 0;
        Self {
            cause: LOST.to_owned(),
            detail: None,
            retry_in: delay.map(|delay| if is_first { Duration::ZERO } else { delay }),
            is_lost: true,
        }
    }
}
