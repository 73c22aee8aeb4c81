//! The state that the tasks of one worker share, and the logs and metrics for a finished attempt.

use std::sync::Arc;

use tokio::sync::watch;

use super::slots::Slots;
use super::worker::Options;
use crate::backend::StoreError;
use crate::inbox::repository::report::{Ending, Recorded, Report};
use crate::inbox::repository::take::Running;
use crate::inbox::scopes::Standing;
use crate::inbox::state::State;
use crate::inbox::stop::Stop;
use crate::observe::{LogLimit, metrics};
use crate::sql::{Batcher, Database};

/// The results under which attempts are counted.
pub(super) const RESULTS: [&str; 5] = ["done", "dead", "failed", "cut_off", "late"];

pub(super) struct Context {
    pub(super) scope: Arc<str>,
    pub(super) options: Options,
    pub(super) database: Arc<dyn Database>,
    pub(super) reports: Arc<Batcher<Report>>,
    pub(super) slots: Arc<Slots>,
    #[cfg(feature = "axum")]
    pub(super) routes: super::routes::Routes,
    pub(super) standing: watch::Receiver<Standing>,
    pub(super) stop: Stop,
    pub(super) errors: LogLimit,
}

impl Context {
    pub(super) fn has_scope(&self) -> bool {
        *self.standing.borrow() == Standing::Held
    }

    /// Logs an error of the database, which repeats for as long as an outage lasts.
    pub(super) fn log_error(&self, error: &StoreError, message: &str) {
        if let Some(skipped) = self.errors.admit() {
            tracing::error!(scope = &*self.scope, %error, skipped, "{message}");
        }
    }

    pub(super) fn report(&self, event: &Running, ending: Ending) -> Report {
        Report {
            id: event.id,
            attempt: event.attempt,
            ending,
            keep_done: self.options.keep_done,
        }
    }

    /// Logs and counts an attempt that has been recorded.
    pub(super) fn publish(&self, event: &Running, ending: &Ending, recorded: Recorded) {
        let failure = match ending {
            Ending::Failed(failure) => Some(failure),
            Ending::Succeeded | Ending::CutOff => None,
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
                    attempt = event.attempt,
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
