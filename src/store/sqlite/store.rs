use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sqlx::SqlitePool;

use super::calls::{Action, SqliteCall};
use crate::backend::{Key, StoreError, Token, cannot_use};
use crate::sql::sqlite::{STORE_SCHEMA, SqliteSource};
use crate::sql::{Batcher, Missing};
use crate::store::contract::{Claim, Store};
use crate::store::start_up::test_writes;

/// A store in a SQLite file. It survives a restart, and needs no server.
///
/// With this store, a handler can make its own writes commit only once. See
/// [`Delivery::commit_sqlite`](crate::Delivery::commit_sqlite).
///
/// Processes on one machine can share the file, but it must not be on a network drive. Concurrent
/// calls share one transaction, and each commit is flushed to disk. Clones share the same
/// connection.
///
/// ```no_run
/// use tower_webhook::store::SqliteStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// # async fn run(secret: &str) -> Result<(), Box<dyn std::error::Error>> {
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets([secret])
///     .store("billing", SqliteStore::connect("sqlite://webhooks.db").await?)
///     .build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SqliteStore {
    batcher: Arc<Batcher<SqliteCall>>,
}

impl SqliteStore {
    /// Opens the store at `sqlite://relative/path` or `sqlite:///absolute/path`.
    ///
    /// It creates the file and the tables if they are missing, but not the directory. Only its owner
    /// can read a new file.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, is not a SQLite database, has only another
    /// application's tables, or has a newer format. Also fails if the URL names an in-memory
    /// database.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::start(SqliteSource::from_url(url)?, Missing::Create).await
    }

    /// Opens a store that already exists.
    ///
    /// Unlike [`connect`](Self::connect), it creates neither the file nor the tables. Use it in a
    /// tool, where a mistyped path should be an error.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `connect`, and if the file or the tables do not exist.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::start(SqliteSource::from_url(url)?, Missing::Refuse).await
    }

    /// Opens a store in the SQLite file of `pool`, next to your application's tables.
    ///
    /// It switches the file to write-ahead logging. The store opens its own connection, with the
    /// pool's options.
    ///
    /// ```no_run
    /// use tower_webhook::store::SqliteStore;
    ///
    /// # async fn run() -> Result<(), axum::BoxError> {
    /// let pool = sqlx::SqlitePool::connect("sqlite://app.db").await?;
    /// let store = SqliteStore::from_pool(&pool).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, its tables have a newer format, or the database is in
    /// memory.
    pub async fn from_pool(pool: &SqlitePool) -> Result<Self, StoreError> {
        Self::start(SqliteSource::from_pool(pool), Missing::Create).await
    }

    async fn start(source: SqliteSource, missing: Missing) -> Result<Self, StoreError> {
        let start = async {
            let (file, _) = source.open(&STORE_SCHEMA, missing).await?;
            let store = Self {
                batcher: Batcher::new(file),
            };
            test_writes(&store).await?;
            Ok(store)
        };
        start
            .await
            .map_err(|error| cannot_use(&source.describe(), &error))
    }

    async fn call(&self, key: Key, action: Action) -> Result<Claim, StoreError> {
        self.batcher.write(SqliteCall { key, action }).await
    }
}

impl Store for SqliteStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        self.call(key, Action::Claim(token, lease)).await
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self.call(key, Action::Renew(token, lease)).await? == Claim::Claimed)
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.call(key, Action::Complete(retention)).await.map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call(key, Action::Release(token)).await.map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call(key, Action::Forget).await.map(drop)
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}
