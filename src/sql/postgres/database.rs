//! Transactions on Postgres, for the inbox.
//!
//! Every statement runs inside a transaction and has no name, so a transaction pooler cannot run
//! its values against another client's statement.

use std::fmt::Write as _;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Connection as _};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connections::{Connections, PostgresConnection, PostgresSource};
use super::dialect::DIALECT;
use super::errors::store_error;
use super::tables::make_store_tables;
use super::upgrade::upgrade;
use crate::backend::{Reply, StoreError, within_connect_timeout};
use crate::sql::database::{BROWSE_LIMIT, Database, Dialect, ReadKind, Rows, Transaction, in_time};
use crate::sql::migrate::{Missing, Schema};
use crate::sql::row::Row;
use crate::sql::values::Value;

const MAX_CONNECTIONS: usize = 8;
/// Reads that may take long have these many more.
const MAX_READERS: usize = 2;

/// - Each statement must see what was committed before it, whatever the server's default is.
/// - A row that another transaction keeps locked must not hold up the rest of its batch.
/// - A process that freezes must not keep its rows locked.
/// - An acknowledged event must survive a crash of the server.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = 500; SET LOCAL idle_in_transaction_session_timeout = 60000;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY";

const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

/// The statistics of a queue are always out of date, so the planner must keep to the indexes.
const USE_INDEXES: &str = "
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off";

pub(crate) struct PostgresDatabase {
    connections: Arc<Connections>,
    permits: Arc<Semaphore>,
    readers: Arc<Semaphore>,
}

impl PostgresDatabase {
    pub(crate) fn new(source: PostgresSource) -> Arc<Self> {
        Arc::new(Self {
            connections: Arc::new(Connections::new(source)),
            permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            readers: Arc::new(Semaphore::new(MAX_READERS)),
        })
    }

    /// Also returns the format of `schema`. If its tables are to be made, it makes sure that the
    /// database can hold them, and has the store's tables.
    pub(crate) async fn open(
        source: PostgresSource,
        schema: &Schema,
        missing: Missing,
    ) -> Result<(Arc<dyn Database>, usize), StoreError> {
        let postgres = Self::new(source);
        let database: Arc<dyn Database> = postgres.clone();
        let format = schema.check(&database, missing).await?;
        if format > 0 {
            return Ok((database, format));
        }
        let query = "SELECT current_setting('server_encoding') AS value".to_owned();
        for encoding in in_time(database.fetch::<String>(query, Vec::new())).await? {
            if !["UTF8", "SQL_ASCII"].contains(&&*encoding) {
                return Err(StoreError::config(format!(
                    "its encoding is {encoding}, which cannot store every sender's text; use a UTF8 database"
                )));
            }
        }
        in_time(make_store_tables(&postgres.connections, Missing::Create)).await?;
        Ok((database, format))
    }

    async fn begin_with(
        &self,
        permits: &Arc<Semaphore>,
        begin: &[&str],
    ) -> Result<Box<dyn Transaction>, StoreError> {
        let begin = begin.join(";") + "; SET LOCAL jit = off";
        let permit = permits
            .clone()
            .acquire_owned()
            .await
            .map_err(StoreError::new)?;
        loop {
            let connection = self.connections.get().await?;
            let is_new = connection.is_new();
            let mut transaction = PostgresTransaction {
                connections: self.connections.clone(),
                connection: Some(connection),
                permit: None,
            };
            match within_connect_timeout(transaction.execute(begin.clone())).await {
                Ok(()) => {
                    transaction.permit = Some(permit);
                    return Ok(Box::new(transaction));
                }
                Err(error) if is_new => return Err(error),
                // A connection that was closed while it was idle fails only when it is used, so try
                // the next one.
                Err(_) => {}
            }
        }
    }
}

impl Database for PostgresDatabase {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn begin(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        Box::pin(async move {
            self.begin_with(&self.permits, &[BEGIN_WRITE, USE_INDEXES])
                .await
        })
    }

    fn read(
        self: Arc<Self>,
        kind: ReadKind,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Reply<'_, Rows> {
        Box::pin(async move {
            let mut transaction = match kind {
                ReadKind::Long => self.begin_with(&self.readers, &[BEGIN_READ]).await?,
                ReadKind::Bounded => {
                    let limit =
                        format!("SET LOCAL statement_timeout = {}", BROWSE_LIMIT.as_millis());
                    self.begin_with(&self.readers, &[BEGIN_READ, USE_INDEXES, &limit])
                        .await?
                }
                ReadKind::Quick => {
                    self.begin_with(&self.permits, &[BEGIN_READ, USE_INDEXES])
                        .await?
                }
            };
            let rows = transaction.run(query, values).await?;
            transaction.commit().await.map(|()| rows)
        })
    }

    fn snapshot(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        Box::pin(async move {
            self.begin_with(
                &self.readers,
                &[BEGIN_SNAPSHOT, USE_INDEXES, DIALECT.allow_pauses],
            )
            .await
        })
    }

    fn upgrade<'a>(
        self: Arc<Self>,
        lock: Box<dyn Transaction>,
        steps: &'a [&str],
    ) -> Reply<'a, ()> {
        Box::pin(async move { upgrade(&self.connections, lock, steps).await })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.connections.close_idle() })
    }
}

struct PostgresTransaction {
    connections: Arc<Connections>,
    /// It is taken when the transaction has committed.
    connection: Option<PostgresConnection>,
    permit: Option<OwnedSemaphorePermit>,
}

impl PostgresTransaction {
    fn raw(&mut self) -> Result<&mut sqlx::PgConnection, StoreError> {
        let connection = self
            .connection
            .as_mut()
            .map(|connection| &mut connection.raw);
        connection.ok_or_else(|| StoreError::new("the transaction has ended"))
    }
}

impl Transaction for PostgresTransaction {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn execute(&mut self, statements: String) -> Reply<'_, ()> {
        Box::pin(async {
            let script = sqlx::raw_sql(AssertSqlSafe(statements));
            script.execute(self.raw()?).await.map_err(store_error)?;
            Ok(())
        })
    }

    fn run<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows> {
        Box::pin(async move {
            let query = sqlx::query(AssertSqlSafe(number_placeholders(&statement)));
            let query = values
                .into_iter()
                .fold(query.persistent(false), Value::bind);
            let rows = query.fetch_all(self.raw()?).await.map_err(store_error)?;
            let erase = |row| Box::new(row) as Box<dyn Row>;
            Ok(rows.into_iter().map(erase).collect())
        })
    }

    fn commit_after(mut self: Box<Self>, statements: String) -> Reply<'static, ()> {
        Box::pin(async move {
            self.execute(statements + "COMMIT").await?;
            if let Some(mut connection) = self.connection.take() {
                // The buffers have grown to the size of the largest body.
                connection.raw.shrink_buffers();
                self.connections.put_after_success(connection);
            }
            Ok(())
        })
    }
}

impl Drop for PostgresTransaction {
    fn drop(&mut self) {
        if self.connection.is_some() {
            self.connections.note_lost();
        }
    }
}

/// Turns `?, ?` into `$1, $2`.
fn number_placeholders(statement: &str) -> String {
    let mut numbered = String::with_capacity(statement.len() * 2);
    for (number, piece) in statement.split('?').enumerate() {
        if number > 0 {
            let _ = write!(numbered, "${number}");
        }
        numbered.push_str(piece);
    }
    numbered
}
