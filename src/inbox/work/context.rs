//! The state that the tasks of one worker share, and the logs and metrics for a finished attempt.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::call::ErasedHandler;
use super::slots::Slots;
use super::worker::WorkerOptions;
use crate::backend::StoreError;
use crate::inbox::repository::{AttemptReport, Recorded, Reports, Repository, RunningEvent};
use crate::inbox::scopes::Standing;
use crate::inbox::state::State;
use crate::inbox::stop::Stop;
use crate::inbox::transition::AttemptEnd;
use crate::observe::{LogLimit, metrics};

/// The results under which attempts are counted.
pub(super) const RESULTS: [&str; 5] = ["done", "dead", "failed", "cut_off", "late"];

pub(super) struct WorkerContext {
    pub(super) scope: Arc<str>,
    pub(super) options: WorkerOptions,
    pub(super) repository: Repository,
    pub(super) reports: Reports,
    pub(super) slots: Arc<Slots>,
    pub(super) handler: ErasedHandler,
    pub(super) standing: watch::Receiver<Standing>,
    pub(super) stop: Stop,
    pub(super) errors: LogLimit,
}

impl WorkerContext {
    pub(super) fn has_scope(&self) -> bool {
        *self.standing.borrow() == Standing::Held
    }

    /// Logs an error of the database, which repeats for as long as an outage lasts.
    pub(super) fn log_error(&self, error: &StoreError, message: &str) {
        if let Some(skipped) = self.errors.admit() {
            tracing::error!(scope = &*self.scope, %error, skipped, "{message}");
        }
    }

    /// The delay if the running attempt fails, or `None` if no retry is left.
    pub(super) fn next_delay(&self, event: &RunningEvent) -> Option<Duration> {
        self.options.retries.delay(event.progress.failures())
    }

    pub(super) fn report(&self, event: &RunningEvent, ending: AttemptEnd) -> AttemptReport {
        AttemptReport {
            id: event.id,
            attempt: event.progress.attempts,
            ending,
            keep_done: self.options.keep_done,
        }
    }

    /// Logs and counts an attempt that has been recorded.
    pub(super) fn publish(&self, event: &RunningEvent, ending: &AttemptEnd, recorded: Recorded) {
        let failure = match ending {
            AttemptEnd::Failed(failure) => Some(failure),
            AttemptEnd::Succeeded | AttemptEnd::CutOff => None,
        };
        macro_rules! publish {
            ($result:literal, $level:ident, $message:literal) => {{
                metrics::inbox_attempt(&self.scope, $result);
                tracing::$level!(
                    // Users filter on it, so it does not follow the module's name.
                    target: "tower_webhook::inbox::attempt",
                    scope = &*self.scope,
                    id = event.id,
                    event_type = event.event_type.as_deref(),
                    dedup_key = event.dedup_key.as_deref(),
                    attempt = event.progress.attempts,
                    cause = failure.map(|failure| failure.cause.as_str()),
                    retry_in = failure.and_then(|failure| failure.retry_in).map(tracing::field::debug),
                    $message
                )
            }};
        }
        match (recorded.state, failure) {
            (Some(State::Done), _) => publish!("done", info, "an event is done"),
            (Some(State::Dead), _) => {
                publish!("dead", error, "an event is dead until a person retries it")
            }
            (Some(_), Some(_)) => publish!(
                "failed",
                warn,
                "an attempt failed, and the event will be retried"
            ),
            (Some(_), None) => publish!(
                "cut_off",
                warn,
                "the shutdown interrupted an attempt, and the event is pending"
            ),
            (None, _) => publish!(
                "late",
                warn,
                "an attempt ended after it had lost its claim on the event"
            ),
        }
        if !recorded.had_lease {
            metrics::lease_lost(&self.scope);
        }
    }
}
