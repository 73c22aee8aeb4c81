//! Decides what the end of a run costs its event, and what it tells the gate.

use std::time::Duration;

use tokio::time::Instant;

use super::gate::{Gate, backoff};
use super::retries::RetrySchedule;
use crate::handler_error::{HandlerError, Trouble};
use crate::inbox::transition::{AttemptEnd, Charge, Due, Failure, Progress};

/// A run whose handler has ended.
pub(super) struct EndedRun<'a> {
    pub(super) id: i64,
    pub(super) progress: Progress,
    pub(super) error: Option<&'a HandlerError>,
    pub(super) is_probe: bool,
    /// How long ago the event's previous run ended, if that found the application unavailable.
    pub(super) since_trouble: Option<Duration>,
}

impl EndedRun<'_> {
    /// `load` has the number of other events that are running, and the most that may.
    pub(super) fn judge(
        &self,
        gate: &mut Gate,
        load: [usize; 2],
        retries: &RetrySchedule,
        now: Instant,
    ) -> AttemptEnd {
        let Some(error) = self.error else {
            gate.succeed(load[0], now);
            return AttemptEnd::Succeeded;
        };
        let delay = retries.delay(self.progress.failures());
        let Some(trouble) = error.trouble.filter(|_| !error.is_permanent) else {
            gate.note_bad_event(self.is_probe, load[0]);
            return AttemptEnd::Failed(Failure::of_handler(
                error,
                delay.map(Due::In),
                Charge::Attempt,
            ));
        };

        // A success before an event's first failure proves nothing, since an outage may have begun
        // just then.
        let others_succeed = !gate.is_outage()
            && self
                .since_trouble
                .is_some_and(|time| gate.has_succeeded_within(time, now));
        let was_singled_out = self.progress.is_singled_out && !gate.is_outage();
        let is_singled_out = was_singled_out || others_succeed;
        if !is_singled_out {
            gate.fail(self.id, load, error.retry_after, now);
        } else if !was_singled_out {
            gate.lower(load);
        }

        let wait = backoff(self.progress.free_tries);
        let (delay, charge) = match trouble {
            Trouble::Busy if others_succeed => (delay, Charge::Attempt),
            Trouble::NoAnswer if !gate.is_outage() => (delay, Charge::Attempt),
            // With a long delay, no event might be ready to find out that the application is back.
            Trouble::NoAnswer if !self.is_probe && delay.is_some() => (Some(wait), Charge::Attempt),
            _ => (Some(wait), Charge::Nothing),
        };
        let due = if is_singled_out {
            Due::In
        } else {
            Due::AtLatestIn
        };
        AttemptEnd::Failed(Failure {
            is_singled_out,
            ..Failure::of_handler(error, delay.map(due), charge)
        })
    }
}
