//! The store in Postgres.

mod commit;
mod session;
mod sql;
mod store;

pub use self::commit::Commit;
pub use self::store::PostgresStore;
