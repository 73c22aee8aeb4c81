//! What every backend of a store or an inbox has in common: keys, errors and time limits.

mod error;
mod key;
#[cfg(any(feature = "_sql", feature = "redis-core"))]
mod remote;

use futures_util::future::BoxFuture;

#[cfg(feature = "_sql")]
pub(crate) use self::error::Obstacle;
pub use self::error::{StoreError, StoreErrorKind};
pub(crate) use self::key::MAX_DURATION;
pub use self::key::{Key, Token};
#[cfg(any(feature = "_sql", feature = "redis-core"))]
pub(crate) use self::remote::*;

pub(crate) type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;
