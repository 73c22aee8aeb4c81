use std::error::Error;
use std::fmt;

type BoxError = Box<dyn Error + Send + Sync>;

/// A store could not do what was asked, or may have done it without saying so.
///
/// The layer logs its text and never sends it to the sender.
#[derive(Debug)]
pub struct StoreError(BoxError);

impl StoreError {
    /// Wraps an error or a message, which must hold no password.
    pub fn new(cause: impl Into<BoxError>) -> Self {
        Self(cause.into())
    }

    /// The wrapped error, to downcast.
    pub fn get_ref(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.0
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for StoreError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}
