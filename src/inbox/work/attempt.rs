//! The task of one attempt: it runs the handler, and records how that ended.

use std::future;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, Span};

use super::call::restore;
use super::context::WorkerContext;
use super::publish::RecordedAttempt;
use super::slots::AttemptSlot;
use super::verdict::EndedRun;
use crate::backend::within;
use crate::delivery::{CommitState, CommitTracker, Delivery};
use crate::handler_error::HandlerError;
use crate::inbox::repository::{
    AnswerRecord, AttemptReport, Bypass, Recorded, RunningEvent, StoredRequest, TakenEvent,
};
use crate::inbox::stop::{LAST_REPORT_LIMIT, Phase};
use crate::inbox::transition::{AttemptEnd, Charge, Due, Failure};
use crate::observe::metrics;
use crate::process::{RunResult, run_handler};
use crate::rejection::RejectionKind;

const REPORT_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(250);
const NO_LEASE: &str =
    "the worker could not renew its lease, and stopped the handler to keep the order of events";

pub(super) struct AttemptTask {
    context: Arc<WorkerContext>,
    event: RunningEvent,
    slot: AttemptSlot,
}

/// How the handler has ended.
enum HandlerEnd {
    Returned(Result<(), HandlerError>),
    CutOff,
    LeaseEnding,
}

impl AttemptTask {
    /// The event's lease began after `leased_at`.
    pub(super) fn spawn(
        context: Arc<WorkerContext>,
        mut slot: AttemptSlot,
        TakenEvent { event, request }: TakenEvent,
        leased_at: Instant,
    ) -> JoinHandle<()> {
        slot.begin(event.run(), leased_at);
        context.runtime.clone().spawn(
            Self {
                context,
                event,
                slot,
            }
            .run(request),
        )
    }

    async fn run(mut self, request: StoredRequest) {
        let context = self.context.clone();
        if !self.slot.wait_for_turn(&context.stop).await {
            return self.give_back().await;
        }
        let span = tracing::info_span!(
            parent: None,
            "attempt",
            scope = &*context.scope,
            id = self.event.id,
            number = self.event.progress.attempts,
            tenant = self.event.about.tenant.as_deref(),
            traceparent = tracing::field::Empty,
        );
        if let Some(origin) = context.access.origins.remove(request.key) {
            span.follows_from(&origin);
        }
        let (since_trouble, start) = (request.since_trouble, context.alarm.clock.now());
        let mut answer = AnswerRecord::default();
        let (end, delivery) = self.handle(request, &mut answer).instrument(span).await;
        let (ending, error) = match end {
            // The application has not seen the event, so the gate learns nothing.
            HandlerEnd::Returned(Ok(())) if answer.bypass.is_some() => {
                if self.slot.is_probe {
                    context.slots.probe_soon();
                }
                match answer.bypass {
                    Some(Bypass::Ignored) => (AttemptEnd::Ignored, None),
                    _ => (AttemptEnd::Succeeded, None),
                }
            }
            HandlerEnd::Returned(result) => {
                let time = context.alarm.clock.now() - start;
                let since_trouble = since_trouble.map(|earlier| earlier + time);
                (
                    self.judge(result.as_ref().err(), time, since_trouble),
                    result.err(),
                )
            }
            HandlerEnd::CutOff => (AttemptEnd::CutOff, None),
            HandlerEnd::LeaseEnding => {
                let error = HandlerError::new(NO_LEASE);
                let failure = Failure::of_handler(&error, Some(Due::NOW), Charge::Nothing);
                (AttemptEnd::Failed(failure), Some(error))
            }
        };
        let report = context.report(&self.event, ending, answer);
        if let Some(recorded) = record(&context, &report).await {
            let attempt = RecordedAttempt {
                event: &self.event,
                report: &report,
                recorded,
                delivery,
                error,
            };
            attempt.publish(&context);
        }
    }

    /// Makes an event pending again that has not started. It tries only once, for the reason that
    /// `record` gives.
    async fn give_back(mut self) {
        self.slot.give_up_turn();
        let context = &*self.context;
        let report = context.report(&self.event, AttemptEnd::CutOff, AnswerRecord::default());
        match within(REPORT_LIMIT, context.access.reports.write(report)).await {
            Ok(_) => context.alarm.set(Duration::ZERO),
            Err(error) => context.log_error(
                &error,
                "cannot give back an event that has not started; it will run when its lease ends",
            ),
        }
    }

    async fn handle(
        &self,
        request: StoredRequest,
        answer: &mut AnswerRecord,
    ) -> (HandlerEnd, Option<Delivery>) {
        let context = &*self.context;
        let handler = context.handler.load_full();
        let (request, delivery) =
            match restore(&handler, &context.scope, &self.event, request).await {
                Ok(restored) => restored,
                Err(error) => {
                    return (
                        HandlerEnd::Returned(Err(HandlerError::new(error).permanent())),
                        None,
                    );
                }
            };
        Span::current().record("traceparent", traceparent(request.headers()));
        let start = Instant::now();
        let result = {
            let handler = pin!(handler.call(request));
            let run = run_handler(
                handler,
                start,
                context.options().handler_timeout,
                future::pending::<()>,
            );
            tokio::select! {
                biased;
                // Another worker could otherwise run this event and the next while this one goes on.
                () = self.slot.lease_ending(), if self.event.progress.is_ordered => Err(HandlerEnd::LeaseEnding),
                result = context.stop.before(Phase::CutOff, run) => result.ok_or(HandlerEnd::CutOff),
            }
        };
        if let Ok(RunResult::Handled(answered) | RunResult::Failed((_, answered))) = &result {
            answer.clone_from(answered);
        }
        answer.duration = Some(start.elapsed());
        metrics::handler_time(&context.scope, start.elapsed());
        let commit = delivery
            .receipt()
            .map_or(CommitState::Untried, CommitTracker::close);
        let end = match result {
            _ if matches!(commit, CommitState::Committed | CommitState::Duplicate) => {
                HandlerEnd::Returned(Ok(()))
            }
            Ok(result) => HandlerEnd::Returned(to_result(result, commit)),
            Err(end) => end,
        };
        (end, Some(delivery))
    }

    /// Tells the gate, and frees the handler's slot.
    fn judge(
        &mut self,
        error: Option<&HandlerError>,
        time: Duration,
        since_trouble: Option<Duration>,
    ) -> AttemptEnd {
        let context = &*self.context;
        let run = EndedRun {
            id: self.event.id,
            progress: self.event.progress,
            error,
            is_probe: self.slot.is_probe,
            since_trouble,
        };
        let (now, concurrency) = (context.alarm.clock.now(), context.slots.concurrency());
        // Held throughout, so that the worker takes no event before it knows that the gate has opened.
        let mut flow = context.flow.lock();
        let (ending, [was_closed, is_closed, is_first_success]) =
            self.slot.end_handler(time, |gate, others| {
                let (was_closed, is_first_success) =
                    (gate.is_closed(), error.is_none() && !gate.has_succeeded());
                let ending =
                    run.judge(gate, [others, concurrency], &context.options().retries, now);
                (ending, [was_closed, gate.is_closed(), is_first_success])
            });
        flow.has_news |= was_closed || error.is_none_or(|error| error.trouble.is_some());
        // The outage may have been before this process started.
        if was_closed && !is_closed || is_first_success {
            flow.has_reopened = true;
            context.alarm.set(Duration::ZERO);
        }
        drop(flow);
        let scope = &*context.scope;
        if was_closed && !is_closed {
            tracing::info!(scope, "the application takes events again");
        } else if is_closed && !was_closed {
            tracing::warn!(
                scope,
                "the application is unavailable, so events wait until it is back"
            );
        }
        ending
    }
}

fn to_result(
    result: RunResult<AnswerRecord, (HandlerError, AnswerRecord)>,
    commit: CommitState,
) -> Result<(), HandlerError> {
    match result {
        // The handler's own error says more than "the commit failed" would.
        RunResult::Failed((error, _)) => Err(error),
        result => match result.with_commit(commit) {
            RunResult::Aborted(rejection) if rejection.kind() == RejectionKind::HandlerTimeout => {
                Err(HandlerError::no_answer(rejection))
            }
            RunResult::Aborted(rejection) => Err(HandlerError::new(rejection)),
            _ => Ok(()),
        },
    }
}

/// The W3C trace context of the request that stored the event, if it had a well-formed one.
fn traceparent(headers: &HeaderMap) -> Option<&str> {
    let text = headers.get("traceparent")?.to_str().ok()?;
    let is_well_formed = text.len() == 55
        && text
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    is_well_formed.then_some(text)
}

/// Retries until the report is recorded. The lease is renewed meanwhile. After a shutdown's
/// deadline, it tries only once.
async fn record(context: &WorkerContext, report: &AttemptReport) -> Option<Recorded> {
    let write = |limit| within(limit, context.access.reports.write(report.clone()));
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
