use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum_core::BoxError;
use axum_core::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Request, Response, Uri};
use tokio::sync::oneshot;
use tower_service::Service;
use tracing::Instrument;

use super::body::Upload;
use super::budget::Reservation;
use super::endpoint::{Endpoint, Intake};
use super::report::Report;
use super::response;
use super::task::DeliveryTask;
use crate::delivery::{Delivery, VerifiedRequest};
use crate::observe::OutcomeKind;
use crate::process::{Admitted, Processor, Turn, still_running};
use crate::rejection::{Rejection, RejectionKind};
use crate::verify::{Arrival, Target};

/// A service behind a [`WebhookLayer`](crate::WebhookLayer).
///
/// It is always ready, so that a request that is not verified holds none of the inner service's
/// capacity. A clone of the inner service is made ready for each delivery.
#[derive(Clone)]
pub struct Webhook<S> {
    pub(super) inner: S,
    pub(super) endpoint: Arc<Endpoint>,
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Webhook<S>
where
    S: Service<Request<Body>, Response = Response<ResBody>, Error: Send, Future: Send>
        + Clone
        + Send
        + 'static,
    ReqBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Error>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let inner = self.inner.clone();
        let endpoint = self.endpoint.clone();
        let mut report = Report::new(endpoint.clone());
        let (head, body) = request.into_parts();
        // The head is large, and every future that it passed through by value would keep room for it.
        let head = Box::new(head);
        let mut upload = Upload::new(Body::new(body));

        ResponseFuture(Box::pin(async move {
            let body_limit = endpoint.intake.limits.body_limit;
            let delivery = match verify(&endpoint.intake, &head, &mut upload).await {
                Ok(Verified::Delivery(verified)) => endpoint.processor.delivery(verified),
                Ok(Verified::Challenge(response)) => {
                    upload.discard(&head.headers, body_limit);
                    return Ok(report.answer(OutcomeKind::Challenge, response.map(Body::from)));
                }
                Err(rejection) => {
                    upload.discard(&head.headers, body_limit);
                    return Ok(report.reject(rejection));
                }
            };
            report.outcome.delivery = Some(delivery.clone());
            #[cfg(feature = "axum")]
            endpoint.routes.note(endpoint.processor.scope(), &head);
            let place = match admit(&endpoint.processor, &delivery, &upload.reservation).await {
                Turn::Place(place) => place,
                Turn::Duplicate => {
                    return Ok(report.answer(OutcomeKind::Duplicate, response::duplicate()));
                }
                Turn::Refused(rejection) => return Ok(report.reject(rejection)),
            };

            // hyper drops this future when the sender hangs up, which would cut the handler off half
            // way. Handing over only then would make task-locals vanish in mid-handler.
            let (reply, answer) = oneshot::channel();
            let task = DeliveryTask {
                endpoint: endpoint.clone(),
                inner,
                head,
                delivery,
                place,
                reservation: upload.reservation,
                report,
                reply,
            };
            // Boxed, since tokio copies the whole future each time that its task changes state.
            tokio::spawn(Box::pin(task.run().in_current_span()));
            answer.await.unwrap_or_else(|_| {
                let rejection = RejectionKind::HandlerPanicked
                    .because("the delivery's task ended without an answer");
                Ok(response::rejected(
                    rejection,
                    endpoint.intake.map_rejection.as_ref(),
                ))
            })
        }))
    }
}

impl<S: fmt::Debug> fmt::Debug for Webhook<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Webhook")
            .field("inner", &self.inner)
            .field("scope", self.endpoint.processor.scope())
            .finish_non_exhaustive()
    }
}

/// The response future of [`Webhook`]. Dropping it does not stop a handler that has started.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture<E>(BoxFuture<'static, Result<Response<Body>, E>>);

impl<E> Future for ResponseFuture<E> {
    type Output = Result<Response<Body>, E>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(cx)
    }
}

impl<E> fmt::Debug for ResponseFuture<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

enum Verified {
    Delivery(VerifiedRequest),
    Challenge(Response<()>),
}

async fn verify(intake: &Intake, head: &Parts, upload: &mut Upload) -> Result<Verified, Rejection> {
    let engine = &intake.engine;
    let arrival = engine.read_head(&head.headers)?;
    match &arrival {
        Arrival::Challenge(text) => {
            let secrets = intake.secrets.find(head, engine).await?;
            engine
                .answer_challenge(text, &secrets.recipient())
                .map(Verified::Challenge)
        }
        Arrival::Delivery(claimed) => {
            let body = upload.read(&intake.limits, &intake.budget).await?;
            let secrets = intake.secrets.find(head, engine).await?;
            let target = Target {
                method: &head.method,
                uri: original_uri(head),
                headers: &head.headers,
            };
            let authenticate = || engine.authenticate(claimed, &target, body, &secrets.recipient());
            match catch_unwind(AssertUnwindSafe(authenticate)) {
                Ok(result) => result.map(Verified::Delivery),
                Err(_) => {
                    Err(RejectionKind::HandlerPanicked.because("the dedup key's closure panicked"))
                }
            }
        }
    }
}

/// Gets a place for the delivery. A copy of an event that is in progress waits for its turn.
async fn admit(processor: &Processor, delivery: &Delivery, reservation: &Reservation) -> Turn {
    match processor.admit(delivery) {
        Ok(Admitted::Place(place)) => Turn::Place(place),
        // Copies of one large event must leave room for the bodies of new ones.
        Ok(Admitted::Copy(_)) if reservation.budget_is_over_half_used() => {
            Turn::Refused(still_running())
        }
        Ok(Admitted::Copy(copy)) => Box::pin(processor.wait(copy)).await,
        Err(rejection) => Turn::Refused(rejection),
    }
}

/// The URI before a nested router took its prefix off.
fn original_uri(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = head.extensions.get() {
        return uri;
    }
    &head.uri
}
