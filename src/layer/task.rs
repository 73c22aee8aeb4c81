//! The task of one verified delivery: it runs the inner service as an attempt, and answers the sender.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use axum_core::BoxError;
use axum_core::body::Body;
use axum_core::extract::DefaultBodyLimit;
use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response};
use tokio::sync::oneshot;
use tower_service::Service;

use super::budget::Reservation;
use super::endpoint::Endpoint;
use super::report::Report;
use super::response;
use crate::delivery::Delivery;
use crate::observe::OutcomeKind;
use crate::process::{Attempt, Place, RunResult, Start};
use crate::rejection::{Rejection, RejectionKind};

/// What axum's `Bytes`, `Json` and `Form` extractors take by default.
const AXUM_BODY_LIMIT: usize = 2 << 20;

type ResponseSender<E> = oneshot::Sender<Result<Response<Body>, E>>;

pub(super) struct DeliveryTask<S, E> {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) inner: S,
    pub(super) head: Box<Parts>,
    pub(super) delivery: Delivery,
    pub(super) place: Place,
    pub(super) reservation: Reservation,
    pub(super) report: Report,
    pub(super) reply: ResponseSender<E>,
}

/// What the sender is to be told.
enum Answer<E> {
    Response(OutcomeKind, Response<Body>),
    Error(E),
    Rejection(Rejection),
    Nothing,
}

impl<E> Answer<E> {
    fn send(self, reply: ResponseSender<E>, mut report: Report) {
        report.outcome.sender_gone = reply.is_closed();
        let result = match self {
            Self::Response(kind, response) => Ok(report.answer(kind, response)),
            Self::Rejection(rejection) => Ok(report.reject(rejection)),
            Self::Error(error) => {
                report.end(OutcomeKind::Failed, None);
                Err(error)
            }
            Self::Nothing => return,
        };
        // It fails where the sender has gone, which the report has just been told.
        let _ = reply.send(result);
    }
}

impl<E> From<RunResult<Response<Body>, Self>> for Answer<E> {
    fn from(result: RunResult<Response<Body>, Self>) -> Self {
        match result {
            RunResult::Handled(response) => Self::Response(OutcomeKind::Handled, response),
            RunResult::Duplicate(response) => Self::Response(OutcomeKind::Duplicate, response),
            RunResult::Failed(answer) => answer,
            RunResult::Aborted(rejection) => Self::Rejection(rejection),
        }
    }
}

impl<S, E> DeliveryTask<S, E> {
    /// Not an `async fn`, whose future would keep room for `self` twice and be copied at each spawn.
    pub(super) fn run<B>(self) -> impl Future<Output = ()>
    where
        S: Service<Request<Body>, Response = Response<B>, Error = E>,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let Self {
            endpoint,
            inner,
            head,
            delivery,
            mut place,
            reservation,
            mut report,
            mut reply,
        } = self;
        async move {
            let mut attempt = Attempt::new(&endpoint.processor, &delivery, &mut place);
            let answer = match attempt.start(reply.closed()).await {
                Start::Run if endpoint.may_have_forgotten(&delivery) => {
                    attempt.abort().await;
                    let cause = "the request took so long that the record of an earlier copy may have expired";
                    Answer::Rejection(RejectionKind::TimestampTooOld.because(cause))
                }
                Start::Run => {
                    let result = {
                        let handler = pin!(call(inner, head, &delivery));
                        attempt.run(handler, &mut report.outcome).await
                    };
                    attempt.record(result, &mut report.outcome).await.into()
                }
                Start::Duplicate => Answer::Response(OutcomeKind::Duplicate, response::duplicate()),
                Start::Refused(rejection) => Answer::Rejection(rejection),
                Start::Cancelled => Answer::Nothing,
            };
            answer.send(reply, report);
            attempt.finish().await;
            // Held to the very end, so that `drain` waits for the store too.
            drop((reservation, place));
        }
    }
}

/// Calls the inner service. Only a 2xx is a success.
async fn call<S, B>(
    mut inner: S,
    head: Box<Parts>,
    delivery: &Delivery,
) -> Result<Response<Body>, Answer<S::Error>>
where
    S: Service<Request<Body>, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    poll_fn(|cx| inner.poll_ready(cx))
        .await
        .map_err(Answer::Error)?;
    let response = inner.call(inner_request(*head, delivery.clone())).await;
    let response = response.map_err(Answer::Error)?.map(Body::new);
    if response.status().is_success() {
        Ok(response)
    } else {
        Err(Answer::Response(OutcomeKind::Failed, response))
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
