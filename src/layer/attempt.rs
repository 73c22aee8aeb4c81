//! The task of one verified delivery: claim, handle, record, answer.

use std::future::{self, poll_fn};
use std::panic::AssertUnwindSafe;
use std::pin::pin;

use axum_core::BoxError;
use axum_core::body::Body;
use axum_core::extract::DefaultBodyLimit;
use bytes::Bytes;
use futures_util::FutureExt;
use http::request::Parts;
use http::{Request, Response};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tower_service::Service;

use super::deadline::unless;
use super::endpoint::Endpoint;
use super::lease::{Ending, Lease, Taken};
use super::load::Share;
use super::outcome::Report;
use super::{Outcome, OutcomeKind, response};
use crate::receipt::{CommitState, Receipt};
use crate::store::Key;
use crate::{Delivery, Rejection, RejectionKind as Kind, meter};

/// What axum's `Bytes`, `Json` and `Form` extractors take by default.
const AXUM_BODY_LIMIT: usize = 2 << 20;

pub(super) struct Attempt<S, E> {
    pub(super) inner: S,
    pub(super) head: Box<Parts>,
    pub(super) delivery: Delivery,
    pub(super) report: Report,
    pub(super) reply: oneshot::Sender<Result<Response<Body>, E>>,
    /// Held to the very end, so that `drain` waits for what the store is owed too.
    pub(super) share: Share,
}

/// What the sender is to be told.
enum Answer<E> {
    Response(OutcomeKind, Response<Body>),
    Error(E),
    Rejection(Rejection),
    Nothing,
}

impl<S, E> Attempt<S, E> {
    pub(super) async fn run<B>(self)
    where
        S: Service<Request<Body>, Response = Response<B>, Error = E>,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let Self {
            inner,
            head,
            delivery,
            mut report,
            mut reply,
            share,
        } = self;
        let (endpoint, receipt) = (&*share.endpoint, delivery.receipt());
        let mut lease = receipt
            .and_then(|receipt| receipt.key)
            .map(|key| Lease::new(endpoint, Key(key)));

        let taken = match &mut lease {
            Some(lease) => lease.take(reply.closed()).await,
            None => Taken::Claimed,
        };
        let refuse = |kind: Kind, cause: &'static str| Answer::Rejection(kind.because(cause));
        let (answer, owed) = match taken {
            Taken::Done => (
                Answer::Response(OutcomeKind::Duplicate, response::duplicate()),
                None,
            ),
            Taken::StillHeld => (
                refuse(
                    Kind::InProgress,
                    "another attempt at this event is still running",
                ),
                None,
            ),
            Taken::SenderGone => (Answer::Nothing, None),
            Taken::StoreFailed { saw_twin }
                if saw_twin || !endpoint.settings().run_without_store =>
            {
                (
                    refuse(
                        Kind::StoreUnavailable,
                        "the deduplication store is not answering",
                    ),
                    Some(Ending::Release),
                )
            }
            Taken::Claimed | Taken::StoreFailed { .. } => {
                let answer = handle(
                    inner,
                    head,
                    &delivery,
                    lease.as_mut(),
                    endpoint,
                    &mut report.outcome,
                )
                .await;
                let (answer, ending) =
                    judge(answer, receipt.map_or(CommitState::Untried, Receipt::close));
                // Before the answer: a retry that follows it at once must find the key done, or free.
                let is_owed = match &lease {
                    Some(lease) => lease.end(ending).await.is_err(),
                    None => false,
                };
                report.outcome.record_failed = is_owed && matches!(ending, Ending::Complete);
                (answer, is_owed.then_some(ending))
            }
        };

        report.outcome.sender_gone = reply.is_closed();
        // A send fails where the sender has gone, which the report has just been told.
        match answer {
            Answer::Response(kind, response) => drop(reply.send(Ok(report.answer(kind, response)))),
            Answer::Rejection(rejection) => drop(reply.send(Ok(report.reject(rejection)))),
            Answer::Error(error) => {
                report.end(OutcomeKind::Failed, None);
                drop(reply.send(Err(error)));
            }
            Answer::Nothing => drop(report),
        }

        if let (Some(lease), Some(ending)) = (&mut lease, owed) {
            Box::pin(lease.end_late(ending)).await;
        }
    }
}

/// Runs the inner service under its time limit, and keeps the lease meanwhile.
async fn handle<S, B>(
    mut inner: S,
    head: Box<Parts>,
    delivery: &Delivery,
    mut lease: Option<&mut Lease<'_>>,
    endpoint: &Endpoint,
    outcome: &mut Outcome,
) -> Answer<S::Error>
where
    S: Service<Request<Body>, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (settings, scope) = (endpoint.settings(), &endpoint.scope);
    let start = Instant::now();
    let call = async move {
        poll_fn(|cx| inner.poll_ready(cx)).await?;
        Ok(inner
            .call(inner_request(*head, delivery.clone()))
            .await?
            .map(Body::new))
    };
    let kept = lease.as_deref_mut();
    let alarm = || {
        timeout_at(start + settings.handler_timeout, async move {
            match kept {
                Some(lease) => lease.keep().await,
                None => future::pending().await,
            }
        })
    };
    let result = unless(pin!(AssertUnwindSafe(call).catch_unwind()), alarm).await;

    let end = Instant::now();
    let time = end.duration_since(start);
    outcome.handler_time = Some(time);
    outcome.lease_lost = lease.is_some_and(|lease| lease.was_lost(end));
    if outcome.lease_lost {
        tracing::warn!(
            scope = &**scope,
            "the handler ran for a time without its lease, so another attempt may have run too"
        );
    }
    if time > settings.sender_deadline {
        let deadline = settings.sender_deadline;
        tracing::warn!(
            scope = &**scope,
            ?time,
            ?deadline,
            "the handler outlasted the sender's deadline; queue the work and answer sooner"
        );
        meter::slow_handler(scope);
    }

    match result {
        Some(Ok(Ok(response))) if response.status().is_success() => {
            Answer::Response(OutcomeKind::Handled, response)
        }
        Some(Ok(Ok(response))) => Answer::Response(OutcomeKind::Failed, response),
        Some(Ok(Err(error))) => Answer::Error(error),
        Some(Err(_)) => Answer::Rejection(Kind::HandlerPanicked.because("the handler panicked")),
        None => Answer::Rejection(Kind::HandlerTimeout.because(format!(
            "the handler did not finish in {:?}",
            settings.handler_timeout
        ))),
    }
}

fn inner_request(head: Parts, delivery: Delivery) -> Request<Body> {
    let mut request = Request::from_parts(head, Body::from(delivery.body().clone()));
    // The body has passed our limit and is in memory already, so axum's must not strike after it.
    if delivery.body().len() > AXUM_BODY_LIMIT {
        DefaultBodyLimit::disable().apply(&mut request);
    }
    request.extensions_mut().insert(delivery);
    request
}

/// Weighs the handler's answer against what became of its transaction, if it committed one.
fn judge<E>(answer: Answer<E>, commit: CommitState) -> (Answer<E>, Ending) {
    match (answer, commit) {
        // If the commit did take effect, so did its done record, and the retry will find that.
        (_, CommitState::Started | CommitState::Failed) => (
            Answer::Rejection(
                Kind::CommitFailed.because("the handler's transaction may not have committed"),
            ),
            Ending::Release,
        ),
        (Answer::Response(OutcomeKind::Handled, response), CommitState::Duplicate) => (
            Answer::Response(OutcomeKind::Duplicate, response),
            Ending::Complete,
        ),
        (answer @ Answer::Response(OutcomeKind::Handled, _), _) => (answer, Ending::Complete),
        (answer, _) => (answer, Ending::Release),
    }
}
