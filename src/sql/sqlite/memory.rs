//! A database in memory, for tests. Its clock stands still until the test moves it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::errors::store_error;
use super::file::{DIALECT, fetch};
use super::open::STORE_SCHEMA;
use crate::backend::{Reply, StoreError, millis};
use crate::sql::database::{Database, Dialect, ReadKind, Rows, Transaction};
use crate::sql::migrate::Schema;
use crate::sql::values::Value;

const WITH_OWN_CLOCK: Dialect = Dialect {
    now: "(SELECT millis FROM clock)",
    done_is_live: "+done.expires_at > (SELECT millis FROM clock)",
    ..DIALECT
};

/// It has one connection, since closing that would lose the data.
pub(crate) struct MemoryDatabase(Arc<Mutex<SqliteConnection>>);

impl MemoryDatabase {
    pub(crate) async fn new(schema: &Schema) -> Result<Arc<Self>, StoreError> {
        let connection = SqliteConnection::connect("sqlite::memory:").await;
        let database = Arc::new(Self(Arc::new(Mutex::new(connection.map_err(store_error)?))));
        let clock = format!("CREATE TABLE clock AS SELECT {} AS millis;", DIALECT.now);
        let tables = [STORE_SCHEMA.migrations, schema.migrations]
            .concat()
            .concat();
        database.lock().await.execute(clock + &tables).await?;
        Ok(database)
    }

    pub(crate) async fn advance(&self, time: Duration) -> Result<(), StoreError> {
        let update = format!("UPDATE clock SET millis = millis + {}", millis(time));
        self.lock().await.execute(update).await
    }

    async fn lock(&self) -> MemoryTransaction {
        let mut connection = MemoryTransaction(self.0.clone().lock_owned().await);
        // This fails unless the last transaction was dropped before its commit.
        let _ = connection.execute("ROLLBACK".to_owned()).await;
        connection
    }
}

impl Database for MemoryDatabase {
    fn dialect(&self) -> &'static Dialect {
        &WITH_OWN_CLOCK
    }

    fn begin(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        Box::pin(async move {
            let mut transaction = self.lock().await;
            transaction.execute("BEGIN".to_owned()).await?;
            Ok(Box::new(transaction) as Box<dyn Transaction>)
        })
    }

    fn read(
        self: Arc<Self>,
        _: ReadKind,
        query: String,
        values: Vec<Value<'_>>,
    ) -> Reply<'_, Rows> {
        Box::pin(async move { self.lock().await.run(query, values).await })
    }

    fn snapshot(self: Arc<Self>) -> Reply<'static, Box<dyn Transaction>> {
        self.begin()
    }

    fn upgrade<'a>(self: Arc<Self>, _: Box<dyn Transaction>, _: &'a [&str]) -> Reply<'a, ()> {
        Box::pin(async {
            Err(StoreError::new(
                "a database in memory has the newest format",
            ))
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

struct MemoryTransaction(OwnedMutexGuard<SqliteConnection>);

impl Transaction for MemoryTransaction {
    fn dialect(&self) -> &'static Dialect {
        &WITH_OWN_CLOCK
    }

    fn execute(&mut self, statements: String) -> Reply<'_, ()> {
        Box::pin(async {
            let result = sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut *self.0);
            result.await.map(drop).map_err(store_error)
        })
    }

    fn run<'a>(&'a mut self, statement: String, values: Vec<Value<'a>>) -> Reply<'a, Rows> {
        Box::pin(fetch(&mut self.0, statement, values))
    }

    fn commit_after(mut self: Box<Self>, statements: String) -> Reply<'static, ()> {
        Box::pin(async move { self.execute(statements + "COMMIT").await })
    }
}
