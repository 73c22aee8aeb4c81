use std::error::Error;
use std::fmt;
use std::iter;
use std::sync::Arc;
use std::time::Duration;

use axum_core::BoxError;
use axum_core::body::Body;
use http::header::RETRY_AFTER;
use http::{Response, StatusCode};

/// The most bytes of a detail that are kept.
pub(crate) const DETAIL_LIMIT: usize = 4 << 10;

/// An error that a handler returns to explain why it failed.
///
/// Any error converts into a `HandlerError`, so you can use `?` in the handler.
///
/// The message is logged, and an inbox records it as the cause of the failed attempt. The sender
/// never sees the message. By default it gets status 500 with an empty body.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::{Delivery, HandlerError};
///
/// async fn handle(delivery: Delivery) -> Result<(), HandlerError> {
///     let event: serde_json::Value = delivery.json()?;
///     match event["currency"].as_str() {
///         Some("EUR") => Ok(()),
///         Some(_) => Err(HandlerError::new("no rate yet").retry_after(Duration::from_secs(600))),
///         None => Err(HandlerError::new("the event has no currency").permanent()),
///     }
/// }
/// ```
#[derive(Clone)]
pub struct HandlerError {
    pub(crate) cause: Arc<str>,
    pub(crate) detail: Option<Arc<str>>,
    pub(crate) is_permanent: bool,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) trouble: Option<Trouble>,
}

/// A failure that says more about the application than about the event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Trouble {
    /// It has not begun the work.
    Unavailable,
    /// It has answered 502 or 503, which one bad event can also cause.
    #[cfg(feature = "_sql")]
    Busy,
    /// It may have done the work.
    NoAnswer,
}

impl HandlerError {
    /// Creates a handler error from an error or a message.
    ///
    /// The messages of the error and of its sources are logged, so they must not contain a secret.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        let error = cause.into();
        let mut text = error.to_string();
        for source in iter::successors(error.source(), |&error| Error::source(error)) {
            let source = source.to_string();
            // Many errors repeat their source in their own text.
            if !text.contains(&source) {
                text = format!("{text}: {source}");
            }
        }
        Self {
            cause: text.into(),
            detail: None,
            is_permanent: false,
            retry_after: None,
            trouble: None,
        }
    }

    /// Creates an error which says that a service that the handler needs is down, and that the event
    /// is not at fault.
    ///
    /// In an inbox it never uses up an attempt, and the worker [slows down][outages] until the
    /// service is back. Without an inbox, the sender gets status 503.
    ///
    /// ```
    /// use tokio::net::TcpStream;
    /// use tower_webhook::HandlerError;
    ///
    /// async fn connect() -> Result<TcpStream, HandlerError> {
    ///     TcpStream::connect("127.0.0.1:8080").await.map_err(HandlerError::unavailable)
    /// }
    /// ```
    ///
    /// [outages]: crate::manual::outages
    pub fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self {
            trouble: Some(Trouble::Unavailable),
            ..Self::new(cause)
        }
    }

    /// Creates an error which says that a service got the handler's request and did not answer, so
    /// it may have done the work.
    ///
    /// In an inbox it uses up an attempt, and the worker [slows down](crate::manual::outages).
    /// Without an inbox, the sender gets status 504.
    pub fn no_answer(cause: impl Into<BoxError>) -> Self {
        Self {
            trouble: Some(Trouble::NoAnswer),
            ..Self::new(cause)
        }
    }

    /// Adds text that an inbox stores after the message, and that is never logged.
    ///
    /// Use it for text that may contain personal data, such as another service's answer. Deleting
    /// the event erases it. Only the first 4 KiB are kept, and they need not be UTF-8.
    ///
    /// ```
    /// use tower_webhook::HandlerError;
    ///
    /// let error = HandlerError::new("the shop answered 422").with_detail("Ada has no address");
    /// assert_eq!(error.to_string(), "the shop answered 422");
    /// ```
    #[must_use]
    pub fn with_detail(mut self, detail: impl AsRef<[u8]>) -> Self {
        let bytes = detail.as_ref();
        let text = String::from_utf8_lossy(bytes.get(..DETAIL_LIMIT).unwrap_or(bytes));
        let text = text.trim();
        self.detail = (!text.is_empty()).then(|| text.into());
        self
    }

    /// Marks the error as permanent, which means that another attempt would also fail.
    ///
    /// An inbox then marks the event as dead immediately. Without an inbox this has no effect,
    /// because the sender decides whether to retry.
    #[must_use]
    pub fn permanent(mut self) -> Self {
        self.is_permanent = true;
        self
    }

    /// Asks for the next attempt to wait for at least `delay`.
    ///
    /// An inbox uses the longer of `delay` and the next delay in its own schedule. Without an
    /// inbox, the sender gets status 503 with a `Retry-After` header.
    ///
    /// ```
    /// use std::time::Duration;
    /// use http::Response;
    /// use tower_webhook::{Body, HandlerError};
    ///
    /// let error = HandlerError::new("rate limited").retry_after(Duration::from_secs(60));
    ///
    /// let response: Response<Body> = error.into();
    /// assert_eq!(response.status(), 503);
    /// assert_eq!(response.headers()["retry-after"], "60");
    /// ```
    #[must_use]
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }
}

/// Converts any error. `HandlerError` cannot implement `Error` itself, because that would conflict
/// with this conversion.
impl<E: Into<BoxError>> From<E> for HandlerError {
    fn from(cause: E) -> Self {
        Self::new(cause)
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

/// It leaves out the detail, which must not reach a log.
impl fmt::Debug for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HandlerError")
            .field("cause", &self.cause)
            .field("is_permanent", &self.is_permanent)
            .field("retry_after", &self.retry_after)
            .field("trouble", &self.trouble)
            .finish_non_exhaustive()
    }
}

/// Creates the response for a service that does not use axum. The error is in the response's
/// extensions.
impl From<HandlerError> for Response<Body> {
    fn from(error: HandlerError) -> Self {
        let mut response = Self::default();
        *response.status_mut() = match error.trouble {
            None => StatusCode::INTERNAL_SERVER_ERROR,
            Some(Trouble::NoAnswer) => StatusCode::GATEWAY_TIMEOUT,
            Some(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        if let Some(delay) = error.retry_after {
            let seconds = delay.as_secs_f64().ceil() as u64;
            *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            response.headers_mut().insert(RETRY_AFTER, seconds.into());
        }
        response.extensions_mut().insert(error);
        response
    }
}
