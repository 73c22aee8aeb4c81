//! The store in Postgres.

mod batch;
mod purge;
mod statements;
mod store;

#[cfg(test)]
pub(crate) use self::batch::KeyStatus;
#[cfg(test)]
pub(crate) use self::statements::{Operation, PostgresCall};
pub use self::store::PostgresStore;
