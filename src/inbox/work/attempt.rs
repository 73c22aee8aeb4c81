//! The task of one attempt: it runs the handler, and records how that ended.

use std::future;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use tokio::time::{Instant, sleep};
use tower_service::Service;
use tracing::Instrument;

use super::call::{call, restore};
use super::context::Context;
use super::slots::Slot;
use crate::backend::within;
use crate::delivery::{CommitState, CommitTracker};
use crate::handler_error::HandlerError;
use crate::inbox::repository::label;
use crate::inbox::repository::report::{Ending, Failure, Recorded, Report};
use crate::inbox::repository::take::{Running, StoredRequest};
use crate::inbox::stop::Phase;
use crate::observe::metrics;
use crate::process::{RunResult, run_handler};

/// How long a report may take once a shutdown's deadline has passed.
pub(in crate::inbox) const LAST_REPORT_LIMIT: Duration = Duration::from_secs(2);
const REPORT_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);
/// The longest delay that a handler can ask for.
const RETRY_AFTER_LIMIT: Duration = Duration::from_secs(30 * 86_400);

pub(super) struct Attempt {
    pub(super) context: Arc<Context>,
    pub(super) event: Running,
    pub(super) content: StoredRequest,
    pub(super) slot: Slot,
}

impl Attempt {
    pub(super) async fn run<S, B>(self, handler: S)
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>>,
        B: http_body::Body<Data = Bytes>,
    {
        let Self {
            context,
            event,
            content,
            mut slot,
        } = self;
        let span = tracing::info_span!(
            "attempt",
            scope = &*context.scope,
            id = event.id,
            number = event.attempt
        );
        let ending = match handle(&context, &event, content, handler)
            .instrument(span)
            .await
        {
            Some(Ok(())) => Ending::Succeeded,
            Some(Err(error)) => Ending::Failed(failure(&context, &event, &error)),
            None => Ending::CutOff,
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
async fn handle<S, B>(
    context: &Context,
    event: &Running,
    content: StoredRequest,
    handler: S,
) -> Option<Result<(), HandlerError>>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>>,
    B: http_body::Body<Data = Bytes>,
{
    let (request, delivery) = match restore(context, event, content).await {
        Ok(restored) => restored,
        Err(error) => return Some(Err(HandlerError::new(error).permanent())),
    };
    let start = Instant::now();
    let result = {
        let handler = pin!(call(handler, request));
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

fn failure(context: &Context, event: &Running, error: &HandlerError) -> Failure {
    let delay = context.options.retries.delay(event.failures);
    // A short wish must not shorten the delay: `Retry-After: 1` would use up every attempt in
    // seconds.
    let wished = error.retry_after.unwrap_or_default().min(RETRY_AFTER_LIMIT);
    Failure {
        cause: label(&error.cause),
        detail: error.detail.clone(),
        retry_in: delay
            .filter(|_| !error.is_permanent)
            .map(|delay| delay.max(wished)),
        is_lost: false,
    }
}

/// Retries until the report is recorded. The lease is renewed meanwhile. After a shutdown's
/// deadline, it tries only once.
async fn record(context: &Context, report: &Report) -> Option<Recorded> {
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
    // `Ending::CutOff` is never retried. The next attempt reuses its number, so a repeated report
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
