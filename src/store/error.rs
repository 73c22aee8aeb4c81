use std::error::Error;
use std::fmt;
use std::sync::Arc;

type BoxError = Box<dyn Error + Send + Sync>;

/// A store could not do what was asked, or may have done it without saying so.
///
/// The layer logs its text and never sends it to the sender.
///
/// ```
/// use tower_webhook::store::{StoreError, StoreErrorKind};
///
/// fn is_worth_retrying(error: &StoreError) -> bool {
///     error.kind() == StoreErrorKind::Unavailable
/// }
/// assert!(is_worth_retrying(&StoreError::with_kind(StoreErrorKind::Unavailable, "no route")));
/// ```
#[derive(Clone, Debug)]
pub struct StoreError {
    kind: StoreErrorKind,
    /// Shared, since one failed statement fails every call in its batch.
    cause: Arc<dyn Error + Send + Sync>,
    may_have_executed: bool,
}

impl StoreError {
    /// Wraps an error or a message, which must hold no password. Its kind is `Other`.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        Self::with_kind(StoreErrorKind::Other, cause)
    }

    /// Wraps an error or a message of a known kind. It must hold no password.
    pub fn with_kind(kind: StoreErrorKind, cause: impl Into<BoxError>) -> Self {
        Self {
            kind,
            cause: cause.into().into(),
            may_have_executed: true,
        }
    }

    /// Whether it is an outage, a wrong setting or a wrong call.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// The wrapped error, to downcast.
    pub fn get_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }

    pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::with_kind(StoreErrorKind::Unavailable, cause)
    }

    /// Records whether the call can have changed the store. A claim that cannot needs no release.
    pub(crate) fn set_may_have_executed(self, may_have_executed: bool) -> Self {
        Self {
            may_have_executed,
            ..self
        }
    }

    pub(crate) fn may_have_executed(&self) -> bool {
        self.may_have_executed
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.source()
    }
}

/// What a caller can do about a [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, slow, full or read-only. The same call may succeed later.
    Unavailable,
    /// The URL, the credentials, the certificate, the rights or the tables are wrong.
    Config,
    /// The call itself is wrong, such as a second `commit` of one delivery.
    Misuse,
    /// Any other cause.
    Other,
}
