use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum_core::BoxError;
use axum_core::body::Body;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{Request, Response};
use tokio::sync::oneshot;
use tower_service::Service;
use tracing::Instrument;

use super::attempt::Attempt;
use super::body::Upload;
use super::endpoint::Endpoint;
use super::load::Share;
use super::outcome::Report;
use super::{OutcomeKind, WebhookLayer, axum, response};
use crate::delivery::Facts;
use crate::receipt::Receipt;
use crate::store::Key;
use crate::verify::{Arrival, Target};
use crate::{Delivery, Rejection, RejectionKind};

/// A service behind a [`WebhookLayer`].
///
/// It is always ready, so that a request that is not verified holds none of the inner service's
/// capacity. A clone of the inner service is made ready for each delivery.
#[derive(Clone, Debug)]
pub struct Webhook<S> {
    pub(super) inner: S,
    pub(super) layer: WebhookLayer,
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
        let (inner, endpoint) = (self.inner.clone(), self.layer.endpoint.clone());
        let (mut report, mut share) = (Report::new(endpoint.clone()), Share::new(endpoint.clone()));
        let (head, body) = request.into_parts();
        // The head is large, and every future that it passed through by value would keep room for it.
        let (head, mut upload) = (Box::new(head), Upload::new(Body::new(body)));

        ResponseFuture(Box::pin(async move {
            let admitted = match verify(&endpoint, &head, &mut upload, &mut share).await {
                Ok(Verified::Delivery(facts)) => {
                    let delivery = deliver(&endpoint, facts);
                    report.outcome.delivery = Some(delivery.clone());
                    share.begin_work().map(|()| delivery)
                }
                Ok(Verified::Challenge(response)) => {
                    upload.discard(&head.headers, endpoint.settings().body_limit);
                    return Ok(report.answer(OutcomeKind::Challenge, response.map(Body::from)));
                }
                Err(rejection) => {
                    upload.discard(&head.headers, endpoint.settings().body_limit);
                    Err(rejection)
                }
            };
            let delivery = match admitted {
                Ok(delivery) => delivery,
                Err(rejection) => return Ok(report.reject(rejection)),
            };
            endpoint.routes.see(&endpoint.scope, &head);

            // hyper drops this future when the sender hangs up, which would cut the handler off half
            // way. Handing over only then would make task-locals vanish in mid-handler.
            let (reply, answer) = oneshot::channel();
            tokio::spawn(
                Attempt {
                    inner,
                    head,
                    delivery,
                    report,
                    reply,
                    share,
                }
                .run()
                .in_current_span(),
            );
            answer.await.unwrap_or_else(|_| {
                let rejection = RejectionKind::HandlerPanicked
                    .because("the delivery's task ended without an answer");
                Ok(response::rejected(
                    rejection,
                    endpoint.shared.map_rejection.as_ref(),
                ))
            })
        }))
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
    Delivery(Facts),
    Challenge(Response<()>),
}

async fn verify(
    endpoint: &Endpoint,
    head: &Parts,
    upload: &mut Upload,
    share: &mut Share,
) -> Result<Verified, Rejection> {
    let (shared, engine) = (&endpoint.shared, &endpoint.shared.engine);
    let arrival = engine.read_head(&head.headers)?;
    match &arrival {
        Arrival::Challenge(text) => engine
            .answer_challenge(text, &shared.find_secrets(head).await?.recipient())
            .map(Verified::Challenge),
        Arrival::Delivery(claimed) => {
            let body = upload.read(share).await?;
            let secrets = shared.find_secrets(head).await?;
            let target = Target {
                method: &head.method,
                uri: axum::original_uri(head),
                headers: &head.headers,
            };
            catch_unwind(AssertUnwindSafe(|| {
                engine.authenticate(claimed, &target, body, &secrets.recipient())
            }))
            .unwrap_or_else(|_| {
                Err(RejectionKind::HandlerPanicked.because("the dedup key's closure panicked"))
            })
            .map(Verified::Delivery)
        }
    }
}

fn deliver(endpoint: &Endpoint, facts: Facts) -> Delivery {
    let key = facts
        .dedup_key()
        .map(|key| Key::new(&endpoint.scope, facts.tenant.as_deref(), key).0);
    Delivery::new(
        facts,
        Some(Receipt::new(key, endpoint.settings().retention)),
    )
}
