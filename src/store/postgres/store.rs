use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;

use super::batch::KeyStatus;
use super::purge::Purger;
use super::statements::{Operation, PostgresCall};
use crate::backend::{Key, StoreError, Token, cannot_use, within_connect_timeout};
use crate::sql::postgres::{Connections, PostgresSource, STORE_TABLES, make_store_tables};
use crate::sql::{Batcher, Missing};
use crate::store::contract::{Claim, Store};
use crate::store::start_up::test_writes;

/// For the operations that take none.
const NO_TOKEN: Token = Token::from_bytes([0; 16]);

/// A store in Postgres, which many replicas can share.
///
/// With this store, a handler can make its own writes commit only once. See
/// [`Delivery::commit`](crate::Delivery::commit).
///
/// The store keeps two tables in the connection's search path, and purges their expired rows as
/// deliveries arrive. Concurrent calls share one statement. It works behind a transaction pooler
/// such as PgBouncer.
///
/// It opens up to 8 connections of its own, so that busy handlers cannot delay the renewal of their
/// leases. Clones share these connections.
///
/// ```no_run
/// use tower_webhook::store::PostgresStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// # async fn run(secret: &str) -> Result<(), Box<dyn std::error::Error>> {
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets([secret])
///     .store("billing", PostgresStore::connect("postgres://app@127.0.0.1/app").await?)
///     .build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    batcher: Arc<Batcher<PostgresCall>>,
    /// There is none during start-up.
    purger: Option<Arc<Purger>>,
}

impl PostgresStore {
    /// The SQL that creates the store's tables, for use in your own migrations.
    ///
    /// If the tables already exist, the store needs only the `SELECT`, `INSERT`, `UPDATE` and
    /// `DELETE` privileges on them.
    pub const SCHEMA: &'static str = STORE_TABLES;

    /// Connects to a `postgres://` URL, and creates the tables if they are missing.
    ///
    /// Several replicas can safely do this at the same time. Configure TLS with `sslmode` and
    /// `sslrootcert` in the URL. If it has `sslrootcert`, the server's certificate is verified.
    ///
    /// # Errors
    ///
    /// Fails if the URL is malformed or has an unknown parameter, the server does not answer within
    /// 5 s, the tables cannot be created, or a test write to them fails. The error never contains
    /// the password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::start_at(url, Missing::Create).await
    }

    /// Connects to a store that already exists.
    ///
    /// Unlike [`connect`](Self::connect), it does not create the tables. Use it in a tool, where
    /// connecting to the wrong database should be an error.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `connect`, and if the tables do not exist.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::start_at(url, Missing::Refuse).await
    }

    /// Connects to the database of `pool`, and creates the tables if they are missing.
    ///
    /// The store opens its own connections in addition to the pool's, with the pool's options and
    /// its `after_connect` hook.
    ///
    /// ```no_run
    /// use tower_webhook::store::PostgresStore;
    ///
    /// # async fn run() -> Result<(), axum::BoxError> {
    /// let pool = sqlx::PgPool::connect("postgres://app@127.0.0.1/app").await?;
    /// let store = PostgresStore::from_pool(&pool).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the server does not answer within the pool's `acquire_timeout`, the tables cannot
    /// be created, or a test write to them fails.
    pub async fn from_pool(pool: &PgPool) -> Result<Self, StoreError> {
        Self::start(PostgresSource::from_pool(pool).await?, Missing::Create).await
    }

    async fn start_at(url: &str, missing: Missing) -> Result<Self, StoreError> {
        let (source, server) = PostgresSource::from_url(url)?;
        let start = within_connect_timeout(Self::start(source, missing));
        start.await.map_err(|error| cannot_use(&server, &error))
    }

    async fn start(source: PostgresSource, missing: Missing) -> Result<Self, StoreError> {
        let connections = Arc::new(Connections::new(source));
        make_store_tables(&connections, missing).await?;
        let mut store = Self {
            batcher: Batcher::new(connections.clone()),
            purger: None,
        };
        test_writes(&store).await?;
        // A connection belongs to the runtime that opened it, and another runtime may serve the
        // requests.
        connections.close_idle();
        store.purger = Some(Arc::new(Purger::new(connections)));
        Ok(store)
    }

    async fn call(
        &self,
        operation: Operation,
        key: Key,
        token: Token,
        duration: Duration,
    ) -> Result<KeyStatus, StoreError> {
        self.batcher
            .write(PostgresCall {
                operation,
                key,
                token,
                duration,
            })
            .await
    }
}

impl Store for PostgresStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        if let Some(purger) = &self.purger {
            purger.start_if_due();
        }
        let status = self.call(Operation::Claim, key, token, lease).await?;
        match (status.is_done, status.is_ours) {
            (false, true) => Ok(Claim::Claimed),
            (false, false) => Ok(Claim::Held),
            (true, false) => Ok(Claim::Done),
            (true, true) => {
                // It lost a race with `complete`. If the release fails, the lease ends by itself.
                let _ = self.release(key, token).await;
                Ok(Claim::Done)
            }
        }
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self
            .call(Operation::Renew, key, token, lease)
            .await?
            .is_ours)
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.call(Operation::Complete, key, NO_TOKEN, retention)
            .await
            .map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call(Operation::Release, key, token, Duration::ZERO)
            .await
            .map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call(Operation::Forget, key, NO_TOKEN, Duration::ZERO)
            .await
            .map(drop)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}
