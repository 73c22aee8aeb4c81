//! What Postgres and SQLite have in common, so that statements are written once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

use super::row::{FromRow, Row};
use super::values::Value;
use crate::backend::{Reply, StoreError, within};

/// How long a transaction may take if no sender is waiting for it.
pub(crate) const TRANSACTION_LIMIT: Duration = Duration::from_secs(15);

/// How long the database may work on one of the operator's bounded queries.
pub(super) const BROWSE_LIMIT: Duration = Duration::from_secs(10);

/// The time to allow for moving `bytes` over a slow link, beyond a limit for the round trips.
pub(crate) fn transfer_time(bytes: usize) -> Duration {
    const SLOWEST_BYTES_A_SECOND: usize = 256 << 10;
    Duration::from_secs((bytes / SLOWEST_BYTES_A_SECOND) as u64)
}

pub(super) type Rows = Vec<Box<dyn Row>>;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadKind {
    /// It may take long, so it uses no connection that events need.
    Long,
    /// It uses those connections too, but keeps to the indexes and ends within [`BROWSE_LIMIT`].
    Bounded,
    /// It is short, keeps to the indexes, and waits for no other kind of read.
    Quick,
}

pub(crate) trait Database: Send + Sync + 'static {
    fn dialect(&self) -> &'static Dialect;

    /// Where its batches run.
    fn batch_runtime(&self) -> Handle {
        Handle::current()
    }

    /// Starts a transaction whose commit is on disk when it returns.
    fn begin(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>>;

    /// Runs one query, which holds up no writer.
    fn read(
        self: Arc<Self>,
        kind: ReadKind,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Reply<'_, Rows>;

    /// Starts a transaction that only reads, and sees one moment for as long as it lasts.
    fn snapshot(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>>;

    /// Writes a copy of the whole database to the empty file at `path`. Returns `false` if it is not
    /// a file itself, and so cannot.
    #[cfg(feature = "sqlite")]
    fn copy_to<'a>(&'a self, _: &'a std::path::Path) -> Reply<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    /// Runs the steps of a migration while other processes go on writing. Each step commits alone,
    /// and may have run before. `lock` is a transaction that has the lock on the schema.
    fn upgrade<'a>(self: Arc<Self>, lock: Box<dyn Transaction>, steps: &'a [&str])
    -> Reply<'a, ()>;

    /// Writes the rows anew, where that is quick and leaves nothing of deleted rows between them.
    fn compact(&self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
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
    fn dialect(&self) -> &'static Dialect;

    /// Runs several statements in one round trip. They must hold no text of a sender or a user.
    fn execute(&mut self, statements: String) -> Reply<'_, ()>;

    /// Runs one statement, in which each `?` stands for the next value.
    fn run<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows>;

    /// Fails unless there will be enough space to delete rows after this transaction. Deleting
    /// needs space too, so a full disk could otherwise never be emptied.
    fn keep_reserve(&mut self) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Lets this transaction use that space.
    fn use_reserve(&mut self, _: Deleted) -> Reply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Runs `statements`, each of which ends with `;`, and commits in the same round trip.
    fn commit_after(self: Box<Self>, statements: String) -> Reply<'static, ()>;

    fn commit(self: Box<Self>) -> Reply<'static, ()> {
        self.commit_after(String::new())
    }
}

impl dyn Database {
    /// Makes a [long](ReadKind::Long) read, and reads each row as an `R`.
    pub(crate) async fn fetch<R: FromRow>(
        self: &Arc<Self>,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Result<Vec<R>, StoreError> {
        decode(self.clone().read(ReadKind::Long, query, values).await?)
    }

    /// Makes a [bounded](ReadKind::Bounded) one.
    pub(crate) async fn browse<R: FromRow>(
        self: &Arc<Self>,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Result<Vec<R>, StoreError> {
        decode(self.clone().read(ReadKind::Bounded, query, values).await?)
    }

    /// Makes a [quick](ReadKind::Quick) one.
    pub(crate) async fn fetch_quickly<R: FromRow>(
        self: &Arc<Self>,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Result<Vec<R>, StoreError> {
        decode(self.clone().read(ReadKind::Quick, query, values).await?)
    }
}

impl dyn Transaction {
    /// Does what [`run`](Transaction::run) does, and reads each row as an `R`.
    pub(crate) async fn fetch<R: FromRow>(
        &mut self,
        statement: String,
        values: Vec<Value<'_>>,
    ) -> Result<Vec<R>, StoreError> {
        decode(self.run(statement, values).await?)
    }
}

/// Each row is dropped as soon as it has been copied, since it may hold a large body.
fn decode<R: FromRow>(rows: Rows) -> Result<Vec<R>, StoreError> {
    rows.into_iter()
        .map(|row| R::read(&*row, "value"))
        .collect()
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
    /// The statements that lock these numbers until the commit. The duration is the longest that the
    /// transaction may then pause, so that a process which freezes does not keep the locks.
    pub(crate) lock_numbers: fn(&[i64], Duration) -> String,
    /// The statement that takes the one lock on adding rejected requests, until the commit.
    pub(crate) lock_rejected: fn() -> String,
    /// Follows a text, and makes it compare by its bytes.
    pub(crate) bytewise: &'static str,
    /// The bytes of the column `body`, with the letters of ASCII in lower case.
    pub(crate) lowercase_body: &'static str,
    /// A condition: the bytes in the column `bytes` contain the next value, which is a text.
    pub(crate) bytes_contain: &'static str,
    /// Follows a text, and tests it against a pattern in which only `*` is special, and letter case
    /// matters. It also returns the value for the test's placeholder.
    pub(crate) fits_pattern: fn(&str) -> (&'static str, String),
    /// The statement that lets this transaction wait for its client for any time.
    pub(crate) allow_pauses: &'static str,
    /// Follows the columns of an `INSERT` that gives its rows their ids.
    pub(crate) own_ids: &'static str,
    /// The statement that keeps a table from giving out ids up to a number.
    pub(crate) reserve_ids: fn(&str, i64) -> String,
    /// Whether the database overwrites the bytes of a deleted row.
    pub(crate) overwrites_deleted: bool,
    /// Turns a time into the type of `tower_webhook_done.expires_at`.
    pub(crate) expiry: fn(&str) -> String,
    /// That column, as a time.
    pub(crate) expires_at: &'static str,
    /// A condition on `tower_webhook_done AS done`: the record has not expired.
    pub(super) done_is_live: &'static str,
    /// A condition: the table `tower_webhook_format` exists.
    pub(super) has_format_table: &'static str,
    /// A condition: this transaction has taken the lock on the schema. It does not wait for it.
    pub(super) try_lock_schema: fn() -> String,
}

/// Fails a transaction whose connection has stopped answering.
pub(crate) async fn in_time<T>(
    transaction: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    within(TRANSACTION_LIMIT, transaction).await
}
