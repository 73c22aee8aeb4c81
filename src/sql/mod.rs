//! What the stores and the inbox need from SQLite and Postgres.

mod batcher;
mod commit;
mod database;
mod format;
#[cfg(feature = "postgres-core")]
pub(crate) mod postgres;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod values;

pub(crate) use self::batcher::{Batcher, Write};
pub use self::commit::Commit;
use self::commit::commit_delivery;
pub(crate) use self::database::{Database, Deleted, Dialect, Reply, Transaction};
pub(crate) use self::format::{Format, Missing};
pub(crate) use self::values::{Row, Rows, Value, list, placeholders};
