use std::error::Error;
use std::fmt;
use std::sync::Arc;

type BoxError = Box<dyn Error + Send + Sync>;

/// An error from a store or an inbox.
///
/// The operation may still have taken effect, for example if only the reply was lost. The layer
/// logs the error's message, and never sends it to the sender.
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
    #[cfg(feature = "_sql")]
    pub(crate) obstacle: Option<Obstacle>,
}

/// A cause of failure that a write can get around.
#[cfg(feature = "_sql")]
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    /// Another transaction has a lock that the write needs.
    Locked,
    /// A file could not grow, so nothing was committed. The next transaction first makes what room
    /// it can, so a second try may succeed.
    Full,
}

impl StoreError {
    /// Creates an error of the kind [`Other`](StoreErrorKind::Other) from an error or a message.
    ///
    /// `cause` is logged, so it must not contain a password.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        Self::with_kind(StoreErrorKind::Other, cause)
    }

    /// Creates an error of the given kind from an error or a message.
    ///
    /// `cause` is logged, so it must not contain a password.
    pub fn with_kind(kind: StoreErrorKind, cause: impl Into<BoxError>) -> Self {
        Self {
            kind,
            cause: cause.into().into(),
            may_have_executed: true,
            #[cfg(feature = "_sql")]
            obstacle: None,
        }
    }

    /// Returns the kind of the error, such as an outage, a wrong setting or a wrong call.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    /// Returns the wrapped error, which you can downcast.
    ///
    /// ```
    /// use std::io;
    ///
    /// use tower_webhook::store::StoreError;
    ///
    /// let error = StoreError::new(io::Error::from(io::ErrorKind::TimedOut));
    /// let cause = error.get_ref().downcast_ref::<io::Error>();
    /// assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::TimedOut));
    /// ```
    pub fn get_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }

    pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Self {
        Self::with_kind(StoreErrorKind::Unavailable, cause)
    }

    #[cfg(feature = "_sql")]
    pub(crate) fn config(cause: impl Into<BoxError>) -> Self {
        Self::with_kind(StoreErrorKind::Config, cause)
    }

    #[cfg(feature = "_sql")]
    pub(crate) fn with_obstacle(self, obstacle: Option<Obstacle>) -> Self {
        Self { obstacle, ..self }
    }

    /// Records whether the failed call may have changed the store. If a claim cannot have changed
    /// it, the claim does not need to be released.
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

/// The kind of a [`StoreError`], which tells the caller what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The store is unreachable, slow, full or read-only. The same call may succeed later.
    Unavailable,
    /// The URL, the credentials, the certificate, the privileges or the tables are wrong.
    Config,
    /// The call itself is wrong, such as a second `commit` of one delivery.
    Misuse,
    /// Any other cause.
    Other,
}
