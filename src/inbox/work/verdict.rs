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
    /// How long ago the event's previous run ended, if that got 502 or 503.
    pub(super) since_busy: Option<Duration>,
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
        let trouble = error.trouble.filter(|_| !error.is_permanent);
        match trouble {
            Some(_) => gate.fail(self.id, load, error.retry_after, now),
            None if self.is_probe => gate.probe_again(now),
            None => {}
        }

        let delay = retries.delay(self.progress.failures());
        let free = |wait: Duration| {
            let wait = wait.max(backoff(self.progress.free_tries));
            (Some(Due::AtLatestIn(wait)), Charge::Nothing)
        };
        // A success before the first 503 proves nothing, since an outage may have begun just then.
        let others_succeed = !gate.is_outage()
            && self
                .since_busy
                .is_some_and(|time| gate.has_succeeded_within(time, now));
        let (retry, charge) = match trouble {
            Some(Trouble::Unavailable) => free(Duration::ZERO),
            Some(Trouble::Busy) if !others_succeed => free(Duration::ZERO),
            // The work may have been done, so it is not repeated often. But no event dies of an outage.
            Some(Trouble::NoAnswer) if delay.is_none() && gate.is_outage() => free(retries.last()),
            Some(Trouble::NoAnswer) => (delay.map(Due::AtLatestIn), Charge::Attempt),
            Some(Trouble::Busy) | None => (delay.map(Due::In), Charge::Attempt),
        };
        AttemptEnd::Failed(Failure::of_handler(error, retry, charge))
    }
}
