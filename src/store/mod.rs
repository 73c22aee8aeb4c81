//! Stores, in which the layer remembers which events are in progress and which are done.
//!
//! - [`MemoryStore`] is the default. It keeps its keys in the memory of one process.
//! - `MokaStore` (feature `moka`) is another store in memory.
//! - `SqliteStore` (feature `sqlite`) survives a restart, and needs no server.
//! - `RedisStore` (feature `redis`) and `PostgresStore` (feature `postgres`) survive a restart of
//!   your service, and many replicas can share them.
//!
//! Pass a store to [`WebhookLayerBuilder::store`](crate::WebhookLayerBuilder::store). To use
//! another database, implement [`Store`] and test it with [`conformance::run`].

mod client;
pub mod conformance;
mod contract;
mod done_keys;
mod erased;
mod evictions;
mod expiry_queue;
mod leases;
mod memory;
#[cfg(feature = "moka")]
mod moka;
#[cfg(feature = "postgres-core")]
pub(crate) mod postgres;
#[cfg(feature = "redis-core")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(any(feature = "_sql", feature = "redis-core"))]
mod start_up;
#[cfg(any(feature = "_sql", feature = "redis-core"))]
mod url;

pub(crate) use self::client::StoreClient;
pub use self::contract::{Claim, Store};
pub(crate) use self::erased::AnyStore;
pub use self::memory::MemoryStore;
#[cfg(feature = "moka")]
pub use self::moka::MokaStore;
#[cfg(feature = "postgres-core")]
pub use self::postgres::PostgresStore;
#[cfg(feature = "redis-core")]
pub use self::redis::RedisStore;
#[cfg(feature = "sqlite")]
pub use self::sqlite::SqliteStore;
#[cfg(any(feature = "_sql", feature = "redis-core"))]
pub use self::url::{DatabaseKind, DatabaseUrl};
pub(crate) use crate::backend::MAX_DURATION;
pub use crate::backend::{Key, StoreError, StoreErrorKind, Token};
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "postgres-core"))]
pub use crate::sql::Commit;
