//! Transactions on Postgres, for the inbox.
//!
//! Every statement runs inside a transaction and has no name, so a transaction pooler cannot run
//! its values against another client's statement.

use std::fmt::Write as _;

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Connection as _};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connections::{Connection, Connections, Connector};
use super::errors::{is_contention, store_error};
use super::tables;
use crate::backend::{StoreError, within_connect_timeout};
use crate::sql::{Database, Dialect, Missing, Reply, Row, Rows, Transaction, Value};
use crate::store::postgres::sql;

const MAX_CONNECTIONS: usize = 8;

pub(crate) const DIALECT: Dialect = Dialect {
    now: "(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
    lock: "FOR UPDATE",
    lock_or_skip: "FOR UPDATE SKIP LOCKED",
    expiry: |time| format!("to_timestamp(({time}) / 1000.0)"),
    // `IS TRUE` keeps the index on `expires_at` out of the plan.
    done_is_live: "(done.expires_at > statement_timestamp()) IS TRUE",
    find_format_table: "SELECT 1 WHERE to_regclass('tower_webhook_format') IS NOT NULL",
};

/// - Each statement must see what was committed before it, whatever the server's default is.
/// - A row that another transaction keeps locked must not hold up the rest of its batch.
/// - A process that freezes must not keep its rows locked.
/// - The statistics of a queue are always out of date, so the planner must keep to the indexes.
/// - An acknowledged event must survive a crash of the server.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = 500; SET LOCAL idle_in_transaction_session_timeout = 60000;
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
    SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL jit = off";

pub(crate) struct PostgresDatabase {
    connections: Connections,
    permits: Semaphore,
}

impl PostgresDatabase {
    pub(crate) fn new(connector: Connector) -> Self {
        Self {
            connections: Connections::new(connector),
            permits: Semaphore::new(MAX_CONNECTIONS),
        }
    }

    /// Makes the store's tables and then those of `schema`. Replicas may do so at once.
    pub(crate) async fn make_tables(&self, schema: &str) -> Result<(), StoreError> {
        let encoding = "SELECT current_setting('server_encoding')".to_owned();
        for row in self.read(encoding, Vec::new()).await? {
            let encoding = row.text(0)?;
            if !["UTF8", "SQL_ASCII"].contains(&encoding) {
                return Err(StoreError::config(format!(
                    "its encoding is {encoding}, which cannot store every sender's text; use a UTF8 database"
                )));
            }
        }
        tables::prepare(&self.connections, Missing::Create).await?;
        let create = sql::create_tables(schema);
        self.connections.get_and_run(create).await.map(drop)
    }

    async fn begin(&self, begin: &str) -> Result<PostgresTransaction<'_>, StoreError> {
        let permit = self.permits.acquire().await.map_err(StoreError::new)?;
        loop {
            let connection = self.connections.get().await?;
            let is_new = connection.is_new();
            let mut transaction = PostgresTransaction {
                connections: &self.connections,
                connection: Some(connection),
                permit: None,
            };
            match within_connect_timeout(transaction.execute(begin.to_owned())).await {
                Ok(()) => {
                    transaction.permit = Some(permit);
                    return Ok(transaction);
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

    fn write(&self) -> Reply<'_, Box<dyn Transaction + '_>> {
        Box::pin(async { Ok(Box::new(self.begin(BEGIN_WRITE).await?) as Box<dyn Transaction>) })
    }

    fn read<'a>(&'a self, query: String, values: Vec<Value<'a>>) -> Reply<'a, Rows> {
        Box::pin(async {
            let mut transaction = Box::new(self.begin(BEGIN_READ).await?);
            let rows = transaction.fetch(query, values).await?;
            transaction.commit().await?;
            Ok(rows)
        })
    }

    fn is_contention(&self, error: &StoreError) -> bool {
        is_contention(error)
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.connections.close_idle() })
    }
}

struct PostgresTransaction<'a> {
    connections: &'a Connections,
    /// It is taken when the transaction has committed.
    connection: Option<Connection>,
    permit: Option<SemaphorePermit<'a>>,
}

impl PostgresTransaction<'_> {
    fn raw(&mut self) -> Result<&mut sqlx::PgConnection, StoreError> {
        let connection = self.connection.as_mut().map(Connection::raw);
        connection.ok_or_else(|| StoreError::new("the transaction has ended"))
    }
}

impl Transaction for PostgresTransaction<'_> {
    fn execute(&mut self, statements: String) -> Reply<'_, ()> {
        Box::pin(async {
            let script = sqlx::raw_sql(AssertSqlSafe(statements));
            script.execute(self.raw()?).await.map_err(store_error)?;
            Ok(())
        })
    }

    fn fetch<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows> {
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

    fn commit<'a>(mut self: Box<Self>) -> Reply<'a, ()>
    where
        Self: 'a,
    {
        Box::pin(async move {
            self.execute("COMMIT".to_owned()).await?;
            if let Some(mut connection) = self.connection.take() {
                // The buffers have grown to the size of the largest body.
                connection.raw().shrink_buffers();
                self.connections.put_after_success(connection);
            }
            Ok(())
        })
    }
}

impl Drop for PostgresTransaction<'_> {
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
