//! What Postgres and SQLite have in common, so that the inbox's statements are written once.

use futures_util::future::BoxFuture;

use super::values::{Rows, Value};
use crate::backend::StoreError;

pub(crate) type Reply<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

pub(crate) trait Database: Send + Sync + 'static {
    fn dialect(&self) -> &'static Dialect;

    /// Starts a transaction whose commit is on disk when it returns.
    fn write(&self) -> Reply<'_, Box<dyn Transaction + '_>>;

    /// Runs one query, which may take long and holds up no writer.
    fn read<'a>(&'a self, query: String, values: Vec<Value<'a>>) -> Reply<'a, Rows>;

    /// Whether a write failed because another transaction had locked one of its rows.
    fn is_contention(&self, error: &StoreError) -> bool;

    /// Whether a write failed for lack of space. The next transaction first makes what room it can,
    /// so a second try may succeed.
    fn is_full(&self, _: &StoreError) -> bool {
        false
    }

    /// Removes the last copies of deleted rows from the files, where a client can do that.
    fn erase_deleted(&self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Closes the connections that are not in use. A later call opens new ones.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Dropping it closes its connection, which rolls it back whatever state it was left in.
pub(crate) trait Transaction: Send {
    /// Runs several statements in one round trip. They must hold no text of a sender or a user.
    fn execute(&mut self, statements: String) -> Reply<'_, ()>;

    /// Runs one statement, in which each `?` stands for the next value.
    fn fetch<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows>;

    /// Fails unless there will be enough space to delete rows after this transaction. Deleting
    /// needs space too, so a full disk could otherwise never be emptied.
    fn keep_reserve(&mut self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Lets this transaction use that space.
    fn use_reserve(&mut self, _: Deleted) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn commit<'a>(self: Box<Self>) -> Reply<'a, ()>
    where
        Self: 'a;
}

/// What becomes of the bytes of deleted rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Deleted {
    /// This takes as much space in the log as the rows have.
    Overwritten,
    Left,
}

/// The pieces of SQL that differ. Times are milliseconds since 1970, by the database's clock.
pub(crate) struct Dialect {
    pub(crate) now: &'static str,
    /// Ends a query, and locks its rows until the commit.
    pub(crate) lock: &'static str,
    /// The same, but it leaves out rows that are locked already.
    pub(crate) lock_or_skip: &'static str,
    /// Turns a time into the type of `tower_webhook_done.expires_at`.
    pub(crate) expiry: fn(&str) -> String,
    /// A condition on `tower_webhook_done AS done`: the record has not expired.
    pub(crate) done_is_live: &'static str,
    /// A query that gives a row if the table `tower_webhook_format` exists.
    pub(crate) find_format_table: &'static str,
}
