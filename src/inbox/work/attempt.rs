//! The task of one attempt: it runs the handler, and records how that ended.

use std::future;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use super::call::restore;
use super::context::WorkerContext;
use super::slots::AttemptSlot;
use crate::backend::within;
use crate::delivery::{CommitState, CommitTracker};
use crate::handler_error::HandlerError;
use crate::inbox::repository::{AttemptReport, Recorded, RunningEvent, StoredRequest};
use crate::inbox::stop::{LAST_REPORT_LIMIT, Phase};
use crate::inbox::transition::{AttemptEnd, Failure};
use crate::observe::metrics;
use crate::process::{RunResult, run_handler};

const REPORT_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);

pub(super) struct AttemptTask {
    pub(super) context: Arc<WorkerContext>,
    pub(super) event: RunningEvent,
    pub(super) request: StoredRequest,
    pub(super) slot: AttemptSlot,
}

impl AttemptTask {
    pub(super) async fn run(self) {
        let Self {
            context,
            event,
            request,
            mut slot,
        } = self;
        let span = tracing::info_span!(
            "attempt",
            scope = &*context.scope,
            id = event.id,
            number = event.progress.attempts
        );
        let ending = match handle(&context, &event, request).instrument(span).await {
            Some(Ok(())) => AttemptEnd::Succeeded,
            Some(Err(error)) => {
                AttemptEnd::Failed(Failure::of_handler(&error, context.next_delay(&event)))
            }
            None => AttemptEnd::CutOff,
        };
        slot.end_handler();
        let report = context.report(&event, ending);
        if let Some(recorded) = record(&context, &report).await {
            context.publish(&event, &report.ending, recorded);
        }
        drop(slot);
    }
}

/// Runs the handler. Returns `None` if a shutdown cancels it.
async fn handle(
    context: &WorkerContext,
    event: &RunningEvent,
    request: StoredRequest,
) -> Option<Result<(), HandlerError>> {
    let (request, delivery) = match restore(&context.handler, event, request).await {
        Ok(restored) => restored,
        Err(error) => return Some(Err(HandlerError::new(error).permanent())),
    };
    let start = Instant::now();
    let result = {
        let handler = pin!(context.handler.call(request));
        let run = run_handler(
            handler,
            start,
            context.options.handler_timeout,
            future::pending::<()>,
        );
        context.stop.before(Phase::CutOff, run).await
    };
    metrics::handler_time(&context.scope, start.elapsed());
    let commit = delivery
        .receipt()
        .map_or(CommitState::Untried, CommitTracker::close);
    if matches!(commit, CommitState::Committed | CommitState::Duplicate) {
        return Some(Ok(()));
    }
    Some(match result? {
        // The handler's own error says more than "the commit failed" would.
        RunResult::Failed(error) => Err(error),
        result => match result.with_commit(commit) {
            RunResult::Aborted(rejection) => Err(HandlerError::new(rejection)),
            _ => Ok(()),
        },
    })
}

/// Retries until the report is recorded. The lease is renewed meanwhile. After a shutdown's
/// deadline, it tries only once.
async fn record(context: &WorkerContext, report: &AttemptReport) -> Option<Recorded> {
    let write = |limit| within(limit, context.reports.write(report.clone()));
    let keep_trying = async {
        let mut has_failed = false;
        loop {
            match write(REPORT_LIMIT).await {
                Ok(recorded) => return recorded,
                Err(_) if has_failed => {}
                Err(error) => {
                    has_failed = true;
                    metrics::record_failed(&context.scope);
                    context.log_error(&error, "cannot record an attempt yet");
                }
            }
            sleep(PAUSE_AFTER_ERROR).await;
        }
    };
    // `AttemptEnd::CutOff` is never retried. The next attempt reuses its number, so a repeated report
    // could undo that attempt.
    if let Some(recorded) = context.stop.before(Phase::CutOff, keep_trying).await {
        return Some(recorded);
    }
    let log = |error: &_| {
        tracing::error!(
            scope = &*context.scope,
            id = report.id,
            %error,
            "cannot record an attempt before the shutdown; the event will run again when its lease ends"
        );
    };
    write(LAST_REPORT_LIMIT).await.inspect_err(log).ok()
}
