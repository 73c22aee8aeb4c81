//! Where the layer remembers which events are being handled, and which are done.
//!
//! [`MemoryStore`] is the default. `RedisStore` (feature `redis`) and `PostgresStore` (feature
//! `postgres`) outlast a restart and serve many replicas. For another, implement [`Store`] and run
//! [`conformance::run`] on it.

mod client;
pub mod conformance;
mod contract;
mod erased;
mod error;
mod key;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod remote;

pub(crate) use self::client::StoreClient;
pub(crate) use self::contract::MAX_DURATION;
pub use self::contract::{Claim, Store};
pub(crate) use self::erased::ErasedStore;
pub use self::error::StoreError;
pub use self::key::{Key, Token};
pub use self::memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use self::postgres::{Commit, PostgresStore};
#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
