//! The store in Postgres.

mod batcher;
mod commit;
mod connections;
mod errors;
mod prepared;
mod purge;
mod sql;
mod store;

pub use self::commit::Commit;
pub use self::store::PostgresStore;
