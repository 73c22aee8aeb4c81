//! Makes the handler's request from a stored event, and reads its answer.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, SystemTime};

use axum_core::body::Body;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use tokio::time::timeout;
use tower_service::Service;

use crate::backend::StoreError;
use crate::delivery::{CommitTracker, Delivery, InboxAttempt};
use crate::handler_error::{DETAIL_LIMIT, HandlerError};
use crate::inbox::head::StoredHead;
use crate::inbox::repository::{RunningEvent, StoredRequest};
use crate::layer::inner_request;
use crate::mutex::Mutex;

/// How long the start of a failed answer's body may take to come.
const EXCERPT_WAIT: Duration = Duration::from_secs(1);

#[cfg_attr(not(feature = "axum"), allow(unused_variables, unused_mut))]
pub(super) async fn restore(
    handler: &ErasedHandler,
    event: &RunningEvent,
    request: StoredRequest,
) -> Result<(Request<Body>, Delivery), StoreError> {
    let head = StoredHead::from_json(&request.head.unwrap_or_default())?;
    let (mut parts, ()) = head.request(())?.into_parts();
    #[cfg(feature = "axum")]
    {
        parts.extensions = handler.routes.extensions(&head).await;
    }
    let receipt = CommitTracker::new(Some(request.key.0), request.retention);
    let inbox = InboxAttempt {
        id: event.id,
        attempt: event.progress.attempts,
        received_at: request.received_at,
    };
    let delivery = head.into_delivery(
        parts.headers.clone(),
        request.body.unwrap_or_default(),
        receipt,
        inbox,
    );
    Ok((inner_request(parts, delivery.clone()), delivery))
}

type Call = BoxFuture<'static, Result<(), HandlerError>>;

/// A user's handler with its type erased, so that the worker is compiled once.
pub(in crate::inbox) struct ErasedHandler {
    call: Box<dyn Fn(Request<Body>) -> Call + Send + Sync>,
    #[cfg(feature = "axum")]
    routes: super::routes::RouteExtensions,
}

impl ErasedHandler {
    pub(in crate::inbox) fn new<S, B>(handler: S) -> Self
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>, Future: Send>
            + Clone
            + Send
            + 'static,
        B: http_body::Body<Data = Bytes> + Send + 'static,
    {
        #[cfg(feature = "axum")]
        let routes = super::routes::RouteExtensions::new(&handler);
        // The handler need not be `Sync`.
        let handler = Mutex::new(handler);
        Self {
            call: Box::new(move |request| {
                let handler = handler.lock();
                Box::pin(answer(handler.clone(), request))
            }),
            #[cfg(feature = "axum")]
            routes,
        }
    }

    /// Only a 2xx is a success.
    pub(super) async fn call(&self, request: Request<Body>) -> Result<(), HandlerError> {
        let answer = AssertUnwindSafe(async { (self.call)(request).await }).catch_unwind();
        answer.await.unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref().map(String::as_str);
            let text = formatted.or(panic.downcast_ref().copied());
            Err(HandlerError::new("the handler panicked").with_detail(text.unwrap_or_default()))
        })
    }
}

async fn answer<S, B>(mut handler: S, request: Request<Body>) -> Result<(), HandlerError>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>>,
    B: http_body::Body<Data = Bytes>,
{
    poll_fn(|cx| handler.poll_ready(cx))
        .await
        .map_err(Into::into)?;
    let response = handler.call(request).await.map_err(Into::into)?;
    let (mut head, body) = response.into_parts();
    if head.status.is_success() {
        return Ok(());
    }
    let mut error = match head.extensions.remove::<HandlerError>() {
        Some(error) => error,
        None => HandlerError::new(format!("the handler answered {}", head.status))
            .with_detail(excerpt(body).await),
    };
    error.retry_after = error.retry_after.or_else(|| retry_after(&head.headers));
    Err(error)
}

/// The start of the body, which is where axum's extractors say what was wrong.
async fn excerpt(body: impl http_body::Body<Data = Bytes>) -> Vec<u8> {
    let mut body = pin!(body);
    let mut start = Vec::new();
    let read = async {
        while start.len() < DETAIL_LIMIT
            && let Some(Ok(frame)) = body.frame().await
        {
            start.extend(frame.data_ref().into_iter().flatten().take(DETAIL_LIMIT));
        }
    };
    let _ = timeout(EXCERPT_WAIT, read).await;
    start
}

/// The header has either seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(SystemTime::now()).unwrap_or_default())
}
