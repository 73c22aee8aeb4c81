use std::fmt;

/// A setting that cannot work.
///
/// Its text names the cause, and never holds a secret.
#[derive(Clone, Debug)]
pub struct ConfigError(String);

impl ConfigError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    /// Fails with `cause` unless `condition` holds.
    pub(crate) fn ensure(condition: bool, cause: impl fmt::Display) -> Result<(), Self> {
        if condition {
            Ok(())
        } else {
            Err(Self(cause.to_string()))
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}
