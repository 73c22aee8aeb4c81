//! The store in Postgres.

mod batcher;
pub(crate) mod prepared;
mod purge;
pub(crate) mod sql;
mod store;

pub use self::store::PostgresStore;
