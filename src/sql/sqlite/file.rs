//! The connections to one SQLite file: one that writes, and one each for long and short reads.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, SqliteConnection};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep};

use super::errors::{is_busy, is_full, store_error};
use super::reserve::Reserve;
use super::thread::BatchThread;
use crate::backend::{Obstacle, Reply, StoreError};
use crate::sql::database::{BROWSE_LIMIT, Database, Deleted, Dialect, ReadKind, Rows, Transaction};
use crate::sql::row::Row;
use crate::sql::values::Value;

/// How long a write waits for another connection's lock.
const LOCK_WAIT: Duration = Duration::from_secs(4);
const CHECKPOINT_PAUSE: Duration = Duration::from_millis(5);
/// After a step of a migration, other processes get the file for as long as the step had it, up to
/// this time.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// `VACUUM` holds the lock while it writes the file's contents. This is as much as one batch of
/// deletions overwrites.
const LARGEST_TO_COMPACT: i64 = 32 << 20;

pub(super) const DIALECT: Dialect = Dialect {
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    // A transaction that writes has locked the whole file.
    lock: "",
    lock_or_skip: "",
    lock_numbers: |_, _| String::new(),
    lock_rejected: String::new,
    bytewise: "",
    lowercase_body: "CAST(lower(body) AS BLOB)",
    bytes_contain: "instr(bytes, CAST(? AS BLOB)) > 0",
    // `LIKE` would ignore letter case.
    fits_pattern: |pattern| ("GLOB ?", pattern.replace('[', "[[]").replace('?', "[?]")),
    allow_pauses: "",
    own_ids: "",
    // Nothing else writes during a transaction, and an id that is given counts as used.
    reserve_ids: |_, _| String::new(),
    overwrites_deleted: true,
    expiry: str::to_owned,
    expires_at: "expires_at",
    done_is_live: "+done.expires_at > CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    has_format_table: "EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'tower_webhook_format')",
    try_lock_schema: || "true".to_owned(),
};

/// - A commit must survive a loss of power. On macOS that takes `fullfsync`.
/// - After a burst the log shrinks back to 64 MiB.
/// - Keys are random, so each batch touches pages all over their indexes. A larger cache saves
///   reading those again, and fewer checkpoints save writing them again. A commit may walk through
///   the whole cache, so more than 8 MiB gains nothing.
/// - We wait for the lock ourselves: see [`when_unlocked`].
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864;
    PRAGMA cache_size = -8192; PRAGMA wal_autocheckpoint = 10000; PRAGMA temp_store = MEMORY;
    PRAGMA busy_timeout = 0";

/// A deleted event may hold personal data, which must not stay in the free pages.
const BEGIN: &str = "PRAGMA secure_delete = ON; BEGIN IMMEDIATE";

pub(super) struct SqliteFile {
    options: SqliteConnectOptions,
    reserve: Reserve,
    /// Whoever takes the writer next empties the log first.
    needs_room: AtomicBool,
    /// Writers of this process wait here in order, and not on the file's lock.
    writer: Arc<Mutex<Option<FileConnection>>>,
    reader: Mutex<Option<FileConnection>>,
    quick_reader: Mutex<Option<FileConnection>>,
    thread: BatchThread,
}

type WriterSlot = OwnedMutexGuard<Option<FileConnection>>;

struct FileConnection {
    raw: SqliteConnection,
    /// The file that had the path when the connection was opened.
    file: Option<u64>,
}

impl FileConnection {
    /// Makes SQLite interrupt the next query after `limit`.
    async fn limit_time(&mut self, limit: Option<Duration>) -> Result<(), StoreError> {
        const STEPS_BETWEEN_CHECKS: i32 = 10_000;
        let start = std::time::Instant::now();
        let mut handle = self.raw.lock_handle().await.map_err(store_error)?;
        handle.set_progress_handler(STEPS_BETWEEN_CHECKS, move || {
            limit.is_none_or(|limit| start.elapsed() < limit)
        });
        Ok(())
    }

    /// Moves the log into the file and truncates it, unless another connection is using it.
    async fn try_to_empty_log(&mut self) -> Result<bool, StoreError> {
        let checkpoint = sqlx::query_scalar::<_, bool>("PRAGMA wal_checkpoint(TRUNCATE)");
        let is_in_use = checkpoint.fetch_one(&mut self.raw).await;
        Ok(!is_in_use.map_err(store_error)?)
    }
}

impl SqliteFile {
    pub(super) async fn new(options: SqliteConnectOptions) -> Result<Self, StoreError> {
        Ok(Self {
            reserve: Reserve::beside(options.get_filename()),
            needs_room: AtomicBool::new(false),
            options,
            writer: Arc::default(),
            reader: Mutex::default(),
            quick_reader: Mutex::default(),
            thread: BatchThread::start().await.map_err(StoreError::new)?,
        })
    }

    /// Changes to write-ahead logging, which the file remembers, so that readers hold up no writer.
    pub(super) async fn use_write_ahead_log(&self) -> Result<(), StoreError> {
        let mut connection = self.connect_writer().await?;
        when_unlocked(&mut connection.raw, "PRAGMA journal_mode = WAL").await?;
        *self.writer.lock().await = Some(connection);
        Ok(())
    }

    async fn connect(&self) -> Result<FileConnection, StoreError> {
        let file = file_id(self.options.get_filename());
        let raw = self.options.connect().await.map_err(store_error)?;
        Ok(FileConnection { raw, file })
    }

    async fn connect_writer(&self) -> Result<FileConnection, StoreError> {
        let mut connection = self.connect().await?;
        when_unlocked(&mut connection.raw, WRITER_SETTINGS).await?;
        Ok(connection)
    }

    async fn take_writer(&self) -> Result<(FileConnection, WriterSlot), StoreError> {
        let mut slot = self.writer.clone().lock_owned().await;
        // Room is made while the slot is held. Otherwise a write that has met a full disk could be
        // tried again before there is room, and its sender would be refused.
        let needs_room = self.needs_room.swap(false, Ordering::Relaxed);
        if needs_room {
            self.reserve.release_for_checkpoint();
        }
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => self.note(self.connect_writer().await)?,
        };
        let deadline = Instant::now() + LOCK_WAIT / 4;
        // If this fails, the next write may still fit, and otherwise reports the cause.
        while needs_room
            && matches!(connection.try_to_empty_log().await, Ok(false))
            && Instant::now() < deadline
        {
            sleep(CHECKPOINT_PAUSE).await;
        }
        Ok((connection, slot))
    }

    /// Other transactions run between its tries.
    async fn empty_log(&self) -> Result<(), StoreError> {
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            let (mut connection, mut slot) = self.take_writer().await?;
            let is_empty = connection.try_to_empty_log().await;
            *slot = Some(connection);
            drop(slot);
            match self.note(is_empty)? {
                true => return Ok(()),
                false if Instant::now() < deadline => sleep(CHECKPOINT_PAUSE).await,
                false => return Err(StoreError::unavailable("another connection is using it")),
            }
        }
    }

    fn note<T>(&self, result: Result<T, StoreError>) -> Result<T, StoreError> {
        if result.as_ref().is_err_and(is_full) {
            self.needs_room.store(true, Ordering::Relaxed);
        }
        result
    }
}

impl Database for SqliteFile {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn batch_runtime(&self) -> Handle {
        self.thread.runtime.clone()
    }

    fn begin(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        Box::pin(async move {
            let (mut connection, slot) = self.take_writer().await?;
            when_unlocked(&mut connection.raw, BEGIN).await?;
            let transaction = SqliteTransaction {
                connection,
                slot: Some(slot),
                file: self,
            };
            Ok(Box::new(transaction) as Box<dyn Transaction>)
        })
    }

    fn read(
        self: Arc<Self>,
        kind: ReadKind,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Reply<'_, Rows> {
        Box::pin(async move {
            let mut slot = match kind {
                ReadKind::Quick => self.quick_reader.lock().await,
                _ => self.reader.lock().await,
            };
            let file = file_id(self.options.get_filename());
            let mut connection = match slot.take() {
                Some(connection) if connection.file == file => connection,
                _ => self.connect().await?,
            };
            if kind != ReadKind::Quick {
                connection
                    .limit_time((kind == ReadKind::Bounded).then_some(BROWSE_LIMIT))
                    .await?;
            }
            let rows = fetch(&mut connection.raw, query, values).await?;
            *slot = Some(connection);
            Ok(rows)
        })
    }

    fn snapshot(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        Box::pin(async move {
            let mut transaction = SqliteTransaction {
                connection: self.connect().await?,
                slot: None,
                file: self,
            };
            transaction.execute("BEGIN".to_owned()).await?;
            Ok(Box::new(transaction) as Box<dyn Transaction>)
        })
    }

    fn copy_to<'a>(&'a self, path: &'a Path) -> Reply<'a, bool> {
        Box::pin(async move {
            let path = path
                .to_str()
                .ok_or_else(|| StoreError::config("its path is not UTF-8"))?;
            let mut connection = self.connect().await?.raw;
            fetch(
                &mut connection,
                "VACUUM INTO ?".to_owned(),
                vec![Value::text(path)],
            )
            .await?;
            connection.close().await.map_err(store_error).map(|()| true)
        })
    }

    /// To add a column or an index, SQLite reads the whole table. One transaction for all steps
    /// could hold the lock for longer than the other processes wait.
    fn upgrade<'a>(
        self: Arc<Self>,
        lock: Box<dyn Transaction>,
        steps: &'a [&str],
    ) -> Reply<'a, ()> {
        Box::pin(async move {
            lock.commit().await?;
            for step in steps {
                let mut transaction = self.clone().begin().await?;
                let start = Instant::now();
                match transaction.execute((*step).to_owned()).await {
                    // `ADD COLUMN` has no `IF NOT EXISTS`.
                    Err(error) if error.to_string().contains("duplicate column name") => {}
                    result => result?,
                }
                transaction.commit().await?;
                sleep(start.elapsed().min(LONGEST_REST)).await;
            }
            Ok(())
        })
    }

    /// When SQLite moves rows between pages, even `secure_delete` can leave a copy behind.
    fn compact(&self) -> Reply<'_, ()> {
        Box::pin(async {
            let (mut connection, mut slot) = self.take_writer().await?;
            let query = "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
            let size = sqlx::query_scalar::<_, i64>(query).fetch_one(&mut connection.raw);
            if size.await.map_err(store_error)? <= LARGEST_TO_COMPACT {
                match when_unlocked(&mut connection.raw, "VACUUM").await {
                    Err(error) if is_full(&error) => tracing::warn!(
                        "the disk has no room for VACUUM, so parts of deleted events may stay in the file"
                    ),
                    result => result?,
                }
            }
            *slot = Some(connection);
            Ok(())
        })
    }

    fn erase_deleted(&self) -> Reply<'_, ()> {
        Box::pin(async {
            let result = match self.empty_log().await {
                // The second try makes room first.
                Err(error) if is_full(&error) => self.empty_log().await,
                result => result,
            };
            result.map_err(|error| {
                let cause = format!(
                    "the events are deleted, but copies remain in SQLite's log, which cannot be emptied: {error}"
                );
                StoreError::with_kind(error.kind(), cause)
            })
        })
    }

    /// The last connection to close moves the log into the file.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if self.writer.lock().await.is_some() {
                self.reserve.release_for_checkpoint();
            }
            for slot in [&self.reader, &self.quick_reader, &*self.writer] {
                if let Some(connection) = slot.lock().await.take() {
                    let _ = connection.raw.close().await;
                }
            }
        })
    }
}

struct SqliteTransaction {
    connection: FileConnection,
    /// Where the connection goes after the commit, if it is the writer.
    slot: Option<WriterSlot>,
    file: Arc<SqliteFile>,
}

impl Transaction for SqliteTransaction {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn execute(&mut self, statements: String) -> Reply<'_, ()> {
        Box::pin(async {
            let script = sqlx::raw_sql(AssertSqlSafe(statements));
            let result = script.execute(&mut self.connection.raw).await;
            self.file.note(result.map(drop).map_err(store_error))
        })
    }

    fn run<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows> {
        Box::pin(async {
            let rows = fetch(&mut self.connection.raw, statement, values).await;
            self.file.note(rows)
        })
    }

    fn keep_reserve(&mut self) -> Reply<'_, ()> {
        Box::pin(async {
            let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
            let size = sqlx::query_scalar(query)
                .fetch_one(&mut self.connection.raw)
                .await;
            let covered = self.file.reserve.cover(size.map_err(store_error)?).await;
            self.file.note(covered)
        })
    }

    fn use_reserve(&mut self, deleted: Deleted) -> Reply<'_, ()> {
        Box::pin(async move {
            // Under the write lock, so that no other process's event takes the room first.
            self.file.reserve.release_all();
            self.file.needs_room.store(true, Ordering::Relaxed);
            match deleted {
                Deleted::Overwritten => Ok(()),
                Deleted::Left => self.execute("PRAGMA secure_delete = FAST".to_owned()).await,
            }
        })
    }

    fn commit_after(mut self: Box<Self>, statements: String) -> Reply<'static, ()> {
        Box::pin(async move {
            self.execute(statements + "COMMIT").await?;
            // SQLite goes on writing to a deleted file, and all of that is lost when it is closed.
            if file_id(self.file.options.get_filename()) != self.connection.file {
                return Err(StoreError::unavailable(
                    "the SQLite file has been deleted or replaced while it was open",
                ));
            }
            match &mut self.slot {
                Some(slot) => **slot = Some(self.connection),
                None => self.connection.raw.close().await.map_err(store_error)?,
            }
            Ok(())
        })
    }
}

pub(super) async fn fetch(
    connection: &mut SqliteConnection,
    statement: String,
    values: Vec<Value<'_>>,
) -> Result<Rows, StoreError> {
    let query = sqlx::query(AssertSqlSafe(statement)).persistent(false);
    let query = values.into_iter().fold(query, Value::bind);
    let rows = query.fetch_all(connection).await.map_err(store_error)?;
    let erase = |row| Box::new(row) as Box<dyn Row>;
    Ok(rows.into_iter().map(erase).collect())
}

/// Tries `statements` every millisecond while another connection has the lock. SQLite's own pauses
/// grow to 100 ms, with which a process hardly ever finds a gap between a busy one's transactions.
async fn when_unlocked(
    connection: &mut SqliteConnection,
    statements: &'static str,
) -> Result<(), StoreError> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        match sqlx::raw_sql(statements).execute(&mut *connection).await {
            Err(error) if is_busy(&error) && Instant::now() < deadline => {
                sleep(Duration::from_millis(1)).await;
            }
            Err(error) if is_busy(&error) => {
                let cause =
                    format!("another connection has kept the SQLite file locked for {LOCK_WAIT:?}");
                return Err(StoreError::unavailable(cause).with_obstacle(Some(Obstacle::Locked)));
            }
            result => return result.map(drop).map_err(store_error),
        }
    }
}

#[cfg(unix)]
fn file_id(path: &Path) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().map(|metadata| metadata.ino())
}

/// Windows does not let anyone delete or replace a file that SQLite has open.
#[cfg(not(unix))]
fn file_id(_: &Path) -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn no_transaction_overtakes_the_one_that_makes_room() {
        let folder = tempfile::tempdir().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("a.db"))
            .create_if_missing(true);
        let mut other = options.connect().await.unwrap();
        let file = Arc::new(SqliteFile::new(options).await.unwrap());
        file.use_write_ahead_log().await.unwrap();
        let use_log = sqlx::raw_sql("CREATE TABLE a (b); BEGIN; SELECT * FROM a");
        use_log.execute(&mut other).await.unwrap();
        let log = folder.path().join("a.db-wal");
        assert_ne!(log.metadata().unwrap().len(), 0);

        file.needs_room.store(true, Ordering::Relaxed);
        let log_at_start = async || {
            let transaction = file.clone().begin().await.unwrap();
            let length = log.metadata().unwrap().len();
            transaction.commit().await.unwrap();
            length
        };
        let end_read = async {
            sleep(CHECKPOINT_PAUSE * 4).await;
            sqlx::raw_sql("COMMIT").execute(&mut other).await.unwrap();
        };
        let lengths = tokio::join!(log_at_start(), log_at_start(), end_read);
        assert_eq!(lengths, (0, 0, ()));
    }
}
