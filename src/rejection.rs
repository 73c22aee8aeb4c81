use std::borrow::Cow;
use std::fmt;

use http::StatusCode;

/// Why a request was not acknowledged.
///
/// Its text names the cause, and holds no text from the request, no secret and no expected
/// signature, so it is safe to log and to send back. The layer also puts it in the extensions of
/// the response that it makes from it.
#[derive(Clone, Debug)]
pub struct Rejection {
    kind: RejectionKind,
    detail: Cow<'static, str>,
}

impl Rejection {
    /// The cause, to match on.
    pub fn kind(&self) -> RejectionKind {
        self.kind
    }

    /// The cause as a stable code, such as `signature_mismatch`.
    pub fn code(&self) -> &'static str {
        self.kind.describe().1
    }

    /// The status to answer with. It is never 404, 406, 409 or 410, on which some senders drop
    /// the event or disable the endpoint.
    pub fn status(&self) -> StatusCode {
        self.kind.describe().0
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Rejection {}

/// The cause of a [`Rejection`]. Its code is its name in snake case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectionKind {
    /// 400: the scheme signs a time, and the request has none.
    TimestampMissing,
    /// 400: the timestamp is not in the scheme's format, or there are two.
    TimestampMalformed,
    /// 400: the timestamp is before the window.
    TimestampTooOld,
    /// 400: the timestamp is after the window.
    TimestampInFuture,
    /// 401: the scheme signs an id, and the request has none.
    IdMissing,
    /// 401: the id is too long, is not text or holds the scheme's separator, or there are two.
    IdMalformed,
    /// 401: the request has no signature header.
    SignatureMissing,
    /// 401: the signature header is over its limits, or has no entry that the scheme can use.
    SignatureMalformed,
    /// 401: no signature matches a current secret, or the tenant is unknown.
    SignatureMismatch,
    /// 401: the signature of a scheme that signs forms does not cover this body.
    BodyUnsigned,
    /// 400: an endpoint verification challenge that cannot be answered.
    ChallengeRefused,
    /// 413: the body is over the limit.
    BodyTooLarge,
    /// 408: the body did not arrive in time.
    BodyTimeout,
    /// 400: the body ended early or could not be read.
    BodyBroken,
    /// 503: other bodies have spent the memory budget.
    BudgetSpent,
    /// 503: too many deliveries are in progress.
    Overloaded,
    /// 503: the layer is draining.
    ShuttingDown,
    /// 503: the tenant lookup failed or took too long.
    SecretsUnavailable,
    /// 503: the store failed or took too long.
    StoreUnavailable,
    /// 503: another attempt at the same event is still running.
    InProgress,
    /// 503: the handler reached its time limit and was dropped.
    HandlerTimeout,
    /// 500: the handler, or the closure that makes the dedup key, panicked.
    HandlerPanicked,
    /// 503: the handler's transaction failed, or may have.
    CommitFailed,
    /// 500: a handler asks for a `Delivery` on a route without the layer.
    LayerMissing,
}

impl RejectionKind {
    #[cold]
    pub(crate) fn because(self, detail: impl Into<Cow<'static, str>>) -> Rejection {
        Rejection {
            kind: self,
            detail: detail.into(),
        }
    }

    fn describe(self) -> (StatusCode, &'static str) {
        use StatusCode as S;
        match self {
            Self::TimestampMissing => (S::BAD_REQUEST, "timestamp_missing"),
            Self::TimestampMalformed => (S::BAD_REQUEST, "timestamp_malformed"),
            Self::TimestampTooOld => (S::BAD_REQUEST, "timestamp_too_old"),
            Self::TimestampInFuture => (S::BAD_REQUEST, "timestamp_in_future"),
            Self::IdMissing => (S::UNAUTHORIZED, "id_missing"),
            Self::IdMalformed => (S::UNAUTHORIZED, "id_malformed"),
            Self::SignatureMissing => (S::UNAUTHORIZED, "signature_missing"),
            Self::SignatureMalformed => (S::UNAUTHORIZED, "signature_malformed"),
            Self::SignatureMismatch => (S::UNAUTHORIZED, "signature_mismatch"),
            Self::BodyUnsigned => (S::UNAUTHORIZED, "body_unsigned"),
            Self::ChallengeRefused => (S::BAD_REQUEST, "challenge_refused"),
            Self::BodyTooLarge => (S::PAYLOAD_TOO_LARGE, "body_too_large"),
            Self::BodyTimeout => (S::REQUEST_TIMEOUT, "body_timeout"),
            Self::BodyBroken => (S::BAD_REQUEST, "body_broken"),
            Self::BudgetSpent => (S::SERVICE_UNAVAILABLE, "budget_spent"),
            Self::Overloaded => (S::SERVICE_UNAVAILABLE, "overloaded"),
            Self::ShuttingDown => (S::SERVICE_UNAVAILABLE, "shutting_down"),
            Self::SecretsUnavailable => (S::SERVICE_UNAVAILABLE, "secrets_unavailable"),
            Self::StoreUnavailable => (S::SERVICE_UNAVAILABLE, "store_unavailable"),
            Self::InProgress => (S::SERVICE_UNAVAILABLE, "in_progress"),
            Self::HandlerTimeout => (S::SERVICE_UNAVAILABLE, "handler_timeout"),
            Self::HandlerPanicked => (S::INTERNAL_SERVER_ERROR, "handler_panicked"),
            Self::CommitFailed => (S::SERVICE_UNAVAILABLE, "commit_failed"),
            Self::LayerMissing => (S::INTERNAL_SERVER_ERROR, "layer_missing"),
        }
    }
}
