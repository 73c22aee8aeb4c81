//! Where the layer remembers which events are being handled, and which are done.
//!
//! [`MemoryStore`] is the default, and `MokaStore` (feature `moka`) is another store in memory.
//! `RedisStore` (feature `redis`) and `PostgresStore` (feature
//! `postgres`) outlast a restart and serve many replicas. For another, implement [`Store`] and run
//! [`conformance::run`] on it.

#[cfg(feature = "postgres-core")]
mod batch;
mod client;
pub mod conformance;
mod contract;
mod done_keys;
mod erased;
mod error;
mod evictions;
mod key;
mod leases;
mod memory;
#[cfg(feature = "moka")]
mod moka;
#[cfg(feature = "postgres-core")]
mod postgres;
#[cfg(feature = "redis-core")]
mod redis;
#[cfg(any(feature = "postgres-core", feature = "redis-core"))]
mod remote;

pub(crate) use self::client::StoreClient;
pub(crate) use self::contract::MAX_DURATION;
pub use self::contract::{Claim, Store};
pub(crate) use self::erased::AnyStore;
pub use self::error::{StoreError, StoreErrorKind};
pub use self::key::{Key, Token};
pub use self::memory::MemoryStore;
#[cfg(feature = "moka")]
pub use self::moka::MokaStore;
#[cfg(feature = "postgres-core")]
pub use self::postgres::{Commit, PostgresStore};
#[cfg(feature = "redis-core")]
pub use self::redis::RedisStore;
