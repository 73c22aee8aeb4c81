//! How an event moves from state to state. Nothing here reads a clock or a database.
//!
//! Each run of an event has a [`Ticket`] of its own, so a worker that has lost its lease cannot be
//! mistaken for the current holder.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use super::label::{label, without_nul};
use super::state::State;
use crate::handler_error::HandlerError;

pub(super) const DEFAULT_KEEP_DONE: Duration = Duration::from_secs(3 * 86_400);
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
    /// How many runs since the last attempt did not count, because the application was unavailable.
    pub(super) free_tries: u32,
    /// It has found the application unavailable while other events succeeded. That is its own fault,
    /// so its further failures do not slow down the queue.
    pub(super) is_singled_out: bool,
    /// It is done because nothing wanted it.
    pub(super) is_ignored: bool,
    /// Whether it has an order key.
    pub(super) is_ordered: bool,
}

/// Tells one run of an event from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ticket {
    pub(super) attempt: u32,
    pub(super) free_tries: u32,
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
        ticket: Ticket,
        ending: &'a AttemptEnd,
        keep_done: Duration,
    },
    /// A person wants it to run now.
    Retried,
    /// A person wants it to run again, although it is done.
    Replayed,
    /// No process has its target any more.
    TargetRemoved,
}

/// What an event becomes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Transition {
    pub(super) progress: Progress,
    pub(super) due: Due,
}

/// When a pending event may run, a running event's lease ends, or a done event is purged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Due {
    In(Duration),
    /// Earlier if the application comes back from an outage.
    AtLatestIn(Duration),
    /// When no other event of its order key is ahead of it.
    InItsTurn,
}

impl Due {
    /// The row of a dead event says with this when it died.
    pub(super) const NOW: Self = Self::In(Duration::ZERO);

    pub(super) fn delay(self) -> Option<Duration> {
        match self {
            Self::In(delay) | Self::AtLatestIn(delay) => Some(delay),
            Self::InItsTurn => None,
        }
    }
}

#[derive(Clone)]
pub(crate) enum AttemptEnd {
    Succeeded,
    /// Nothing wants the event.
    Ignored,
    Failed(Failure),
    /// A shutdown has stopped the handler, or the worker gives back an event that it has not started.
    /// The attempt does not count.
    CutOff,
}

impl AttemptEnd {
    pub(super) fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) => Some(failure),
            Self::Succeeded | Self::Ignored | Self::CutOff => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub(super) cause: String,
    /// It is stored after the cause, and never logged.
    pub(super) detail: Option<Arc<str>>,
    /// When the next run is due, if there is to be one.
    pub(super) retry: Option<Due>,
    pub(super) charge: Charge,
    pub(super) is_singled_out: bool,
}

/// What a failure costs its event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charge {
    Attempt,
    /// Its worker never reported.
    LostAttempt,
    Nothing,
}

impl Progress {
    /// A new event with no order key, once it has been taken.
    pub(super) const FIRST_RUN: Self = Self {
        state: State::Running,
        attempts: 1,
        earlier_attempts: 0,
        lost_attempts: 0,
        free_tries: 0,
        is_singled_out: false,
        is_ignored: false,
        is_ordered: false,
    };

    /// Returns what `trigger` makes of the event, or `None` if it changes nothing.
    ///
    /// The key of an event that is not done can be done, because a handler has committed it or an
    /// endpoint with no inbox has run it.
    pub(super) fn after(self, trigger: Trigger<'_>, key_is_done: bool) -> Option<Transition> {
        use State::{Dead, Done, Pending, Running};
        use Trigger::{Ended, Redelivered, Replayed, Retried, Taken, TargetRemoved};

        let mut next = self;
        let (state, due) = match (trigger, self.state) {
            (Redelivered, _) if (key_is_done || self.state == Done) && !self.is_ignored => {
                return None;
            }
            (Redelivered, Dead | Done) | (Retried, Pending | Dead) | (Replayed, Done) => {
                next.is_ignored = false;
                next.earlier_attempts = self.attempts;
                next.lost_attempts = 0;
                next.is_singled_out = false;
                match self.is_ordered {
                    true => (Pending, Due::InItsTurn),
                    false => (Pending, Due::NOW),
                }
            }

            (Taken { keep_done, .. }, Pending) if key_is_done => (Done, Due::In(keep_done)),
            // It counts from its start, so an event that kills its process becomes dead in the end.
            (Taken { lease, .. }, Pending) => {
                next.attempts += 1;
                (Running, Due::In(lease))
            }

            (
                Ended {
                    ticket,
                    ending,
                    keep_done,
                },
                _,
            ) => {
                let has_lease = self.ticket() == Some(ticket);
                match ending {
                    // The next event of its key must wait for the run that has the lease.
                    _ if !has_lease && self.is_ordered && self.state == Running => return None,
                    // The work did happen, however late it is reported.
                    AttemptEnd::Succeeded => {
                        next.is_ignored = false;
                        (Done, Due::In(keep_done))
                    }
                    _ if !has_lease => return None,
                    _ if key_is_done => (Done, Due::In(keep_done)),
                    AttemptEnd::Ignored => {
                        next.is_ignored = true;
                        (Done, Due::In(keep_done))
                    }
                    AttemptEnd::Failed(failure) => {
                        next = self.charged(failure);
                        failure.retry.map_or((Dead, Due::NOW), |due| (Pending, due))
                    }
                    AttemptEnd::CutOff => {
                        next.attempts -= 1;
                        (Pending, Due::NOW)
                    }
                }
            }

            // The cause needs an attempt in which to stand.
            (TargetRemoved, Pending | Running) => {
                next.attempts += u32::from(self.state == Pending);
                (Dead, Due::NOW)
            }

            (Redelivered | Retried | Replayed | Taken { .. } | TargetRemoved, _) => return None,
        };
        if state == Done {
            next.free_tries = 0;
        }
        let progress = Self { state, ..next };
        Some(Transition { progress, due })
    }

    fn charged(self, failure: &Failure) -> Self {
        let (attempts, lost_attempts, free_tries) = match failure.charge {
            Charge::Attempt => (self.attempts, 0, 0),
            Charge::LostAttempt => (self.attempts, self.lost_attempts + 1, 0),
            Charge::Nothing => (self.attempts - 1, 0, self.free_tries.saturating_add(1)),
        };
        Self {
            attempts,
            lost_attempts,
            free_tries,
            is_singled_out: failure.is_singled_out,
            ..self
        }
    }

    /// The ticket of the run that holds the lease.
    pub(super) fn ticket(self) -> Option<Ticket> {
        (self.state == State::Running).then_some(self.latest_ticket())
    }

    pub(super) fn latest_ticket(self) -> Ticket {
        Ticket {
            attempt: self.attempts,
            free_tries: self.free_tries,
        }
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

impl Failure {
    /// `retry` is `None` if no retry is left.
    pub(super) fn of_handler(error: &HandlerError, retry: Option<Due>, charge: Charge) -> Self {
        // A short wish must not shorten the delay: `Retry-After: 1` would use up every attempt in
        // seconds.
        let with_wish = |due: Due| match error.retry_after {
            Some(wish) => Due::In(
                wish.min(RETRY_AFTER_LIMIT)
                    .max(due.delay().unwrap_or_default()),
            ),
            None => due,
        };
        Self {
            cause: label(&error.cause),
            detail: error.detail.clone(),
            retry: retry.filter(|_| !error.is_permanent).map(with_wish),
            charge,
            is_singled_out: false,
        }
    }

    /// `delay` is the next one of the worker's retry delays, if any is left.
    pub(super) fn of_lost_attempt(event: Progress, delay: Option<Duration>) -> Self {
        // One lost attempt is seldom the event's fault, and it has waited for a whole lease already.
        let is_first = event.lost_attempts == 0;
        Self {
            cause: LOST.to_owned(),
            detail: None,
            retry: delay.map(|delay| if is_first { Due::NOW } else { Due::In(delay) }),
            charge: Charge::LostAttempt,
            is_singled_out: event.is_singled_out,
        }
    }

    /// The cause as it is stored.
    pub(super) fn full_cause(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {}", self.cause, without_nul(detail)),
            None => self.cause.clone(),
        }
    }
}
