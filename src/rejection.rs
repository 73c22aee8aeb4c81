use std::borrow::Cow;
use std::fmt;

use http::StatusCode;

/// The reason why a request was not acknowledged.
///
/// The message explains the cause. It contains no text from the request, no secret and no expected
/// signature, so it is safe to log and to send back. When the layer responds with a rejection, it
/// also puts the `Rejection` in the response's extensions.
///
/// ```
/// use tower_webhook::{RejectionKind, Scheme, Signer, Verifier};
///
/// let verifier = Verifier::new(Scheme::github(), ["the right secret"])?;
/// let request = Signer::new(Scheme::github(), ["the wrong secret"])?.sign("{}")?;
///
/// let rejection = verifier.verify(&request).unwrap_err();
/// assert_eq!(rejection.kind(), RejectionKind::SignatureMismatch);
/// assert_eq!(rejection.code(), "signature_mismatch");
/// assert_eq!(rejection.status(), 401);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rejection {
    kind: RejectionKind,
    detail: Cow<'static, str>,
}

impl Rejection {
    /// Returns the cause as an enum that you can match on.
    pub fn kind(&self) -> RejectionKind {
        self.kind
    }

    /// Returns the cause as a stable code, such as `signature_mismatch`.
    pub fn code(&self) -> &'static str {
        self.kind.describe().1
    }

    /// Returns the HTTP status to respond with.
    ///
    /// It is never 404, 406, 409 or 410, because some senders drop the event or disable the
    /// endpoint when they get those.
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

/// Declares each kind in one row, with its status and its code.
macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident: $status:ident, $code:literal;)*) => {
        /// The cause of a [`Rejection`].
        ///
        /// The [code](Rejection::code) of each variant is its name in snake case. Each description
        /// below starts with the variant's HTTP status.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum RejectionKind {
            $($(#[$doc])* $kind,)*
        }

        impl RejectionKind {
            #[cfg(feature = "metrics")]
            pub(crate) const ALL: &[Self] = &[$(Self::$kind),*];

            pub(crate) fn describe(self) -> (StatusCode, &'static str) {
                match self {
                    $(Self::$kind => (StatusCode::$status, $code),)*
                }
            }
        }
    };
}

kinds! {
    /// 400: the scheme signs a timestamp, and the request has none.
    TimestampMissing: BAD_REQUEST, "timestamp_missing";
    /// 400: the timestamp is not in the scheme's format, or the request has two different ones.
    TimestampMalformed: BAD_REQUEST, "timestamp_malformed";
    /// 400: the timestamp is older than the window allows.
    TimestampTooOld: BAD_REQUEST, "timestamp_too_old";
    /// 400: the timestamp is further in the future than the window allows.
    TimestampInFuture: BAD_REQUEST, "timestamp_in_future";
    /// 401: the scheme signs an id, and the request has none.
    IdMissing: UNAUTHORIZED, "id_missing";
    /// 401: the id is too long, is not UTF-8 or contains the scheme's separator, or the request has
    /// two different ids.
    IdMalformed: UNAUTHORIZED, "id_malformed";
    /// 401: the request has no signature in the header or body field where the scheme expects one.
    SignatureMissing: UNAUTHORIZED, "signature_missing";
    /// 401: the signature header exceeds its limits, or has no entry that the scheme can use.
    SignatureMalformed: UNAUTHORIZED, "signature_malformed";
    /// 401: no signature matches a current secret, or the tenant is unknown.
    SignatureMismatch: UNAUTHORIZED, "signature_mismatch";
    /// 401: the signature of a form, or the body hash in a URL or a JWT, does not cover this body.
    BodyUnsigned: UNAUTHORIZED, "body_unsigned";
    /// 400: the request is a challenge or a handshake that cannot be answered.
    ChallengeRefused: BAD_REQUEST, "challenge_refused";
    /// 413: the body exceeds the size limit, or a signed form has more than 1,024 fields.
    BodyTooLarge: PAYLOAD_TOO_LARGE, "body_too_large";
    /// 408: the body did not arrive in time.
    BodyTimeout: REQUEST_TIMEOUT, "body_timeout";
    /// 400: the body ended early or could not be read.
    BodyBroken: BAD_REQUEST, "body_broken";
    /// 503: the bodies of other requests have used up the memory budget, and no room came free
    /// in time.
    BudgetSpent: SERVICE_UNAVAILABLE, "budget_spent";
    /// 503: too many deliveries are in progress.
    Overloaded: SERVICE_UNAVAILABLE, "overloaded";
    /// 503: the layer is draining before a shutdown.
    ShuttingDown: SERVICE_UNAVAILABLE, "shutting_down";
    /// 503: looking up the tenant or fetching the sender's key failed or timed out, or the file of
    /// secrets has no usable secret.
    SecretsUnavailable: SERVICE_UNAVAILABLE, "secrets_unavailable";
    /// 503: the store failed or timed out.
    StoreUnavailable: SERVICE_UNAVAILABLE, "store_unavailable";
    /// 503: another attempt at the same event is still running.
    InProgress: SERVICE_UNAVAILABLE, "in_progress";
    /// 503: the handler reached its time limit and was dropped.
    HandlerTimeout: SERVICE_UNAVAILABLE, "handler_timeout";
    /// 500: the handler, or a closure of the scheme, panicked.
    HandlerPanicked: INTERNAL_SERVER_ERROR, "handler_panicked";
    /// 503: the handler's transaction failed, or its result is unknown.
    CommitFailed: SERVICE_UNAVAILABLE, "commit_failed";
    /// 500: a handler extracts a `Delivery` on a route that does not have the layer.
    LayerMissing: INTERNAL_SERVER_ERROR, "layer_missing";
    /// 503: the inbox failed to store the event, or timed out.
    InboxUnavailable: SERVICE_UNAVAILABLE, "inbox_unavailable";
    /// 401: the request is for another topic or account, or lacks another value that the scheme
    /// requires.
    RequirementFailed: UNAUTHORIZED, "requirement_failed";
    /// 401: the request names a public key that cannot belong to the sender.
    KeyRefused: UNAUTHORIZED, "key_refused";
    /// 401: the scheme signs fields of the body, and the body is not JSON or could be parsed in two
    /// different ways.
    BodyAmbiguous: UNAUTHORIZED, "body_ambiguous";
    /// 503: the request that confirms a subscription failed.
    ConfirmationFailed: SERVICE_UNAVAILABLE, "confirmation_failed";
}

impl RejectionKind {
    #[cold]
    pub(crate) fn because(self, detail: impl Into<Cow<'static, str>>) -> Rejection {
        Rejection {
            kind: self,
            detail: detail.into(),
        }
    }
}
