//! What the stores and the inbox need from SQLite and Postgres: connections, transactions, batches,
//! migrations and the table of done keys.

mod batcher;
mod commit;
mod database;
pub(crate) mod done_keys;
mod migrate;
#[cfg(feature = "postgres-core")]
pub(crate) mod postgres;
mod row;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod values;

#[cfg(feature = "postgres-core")]
pub(crate) use self::batcher::Lane;
pub(crate) use self::batcher::{Batcher, Write};
pub use self::commit::Commit;
pub(crate) use self::database::{
    Database, Deleted, Dialect, TRANSACTION_LIMIT, Transaction, in_time, transfer_time,
};
pub(crate) use self::migrate::{Missing, Schema};
pub(crate) use self::row::{Column, FromRow, Row, from_row, row};
pub(crate) use self::values::{NO_BYTES, NO_NUMBER, Value, list, placeholders, table};
