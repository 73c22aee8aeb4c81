//! What every backend of a store or an inbox has in common: keys, errors and time limits.

mod error;
mod key;
#[cfg(any(feature = "_sql", feature = "redis-core"))]
mod remote;

pub use self::error::{StoreError, StoreErrorKind};
pub(crate) use self::key::MAX_DURATION;
pub use self::key::{Key, Token};
#[cfg(any(feature = "_sql", feature = "redis-core"))]
pub(crate) use self::remote::*;
