use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgPool, Row};

use super::batcher::Batcher;
use super::connections::{Connections, Connector};
use super::errors::store_error;
use super::purge::Purger;
use super::sql;
use crate::store::batch::Operation;
use crate::store::contract::{Claim, Store};
use crate::store::error::StoreError;
use crate::store::key::{Key, Token};
use crate::store::remote::{
    cannot_use, describe, invalid_url, test_writes, within_connect_timeout,
};

/// For the operations that take none.
const NO_TOKEN: Token = Token::from_bytes([0; 16]);

/// A store in Postgres, for many replicas, and for writes that commit once: see
/// [`Delivery::commit`](crate::Delivery::commit).
///
/// It keeps two tables in the connection's search path, and purges their expired rows as
/// deliveries come. Calls that arrive together share one statement, and it works behind a
/// transaction pooler such as PgBouncer. It opens up to 8 connections of its own, so that busy
/// handlers cannot starve the renewal of their leases. Clones share them.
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
    batcher: Arc<Batcher>,
    /// There is none during start-up.
    purger: Option<Arc<Purger>>,
}

impl PostgresStore {
    /// The SQL that makes the tables, for your own migrations. Where they exist, the store needs
    /// only `SELECT`, `INSERT`, `UPDATE` and `DELETE` on them.
    pub const SCHEMA: &'static str = sql::SCHEMA;

    /// Connects to a `postgres://` URL, and makes the tables if they are missing. Replicas may do
    /// so at once. `sslmode` and `sslrootcert` in the URL govern TLS.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the server does not answer within 5 s, the tables cannot be made,
    /// or a test write to them fails. The error holds no password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let options: PgConnectOptions = url
            .trim()
            .parse()
            .map_err(|error| invalid_url("Postgres", error))?;
        let server = describe(
            "Postgres",
            format_args!("{}:{}", options.get_host(), options.get_port()),
            url,
        );
        // PgBouncer refuses a client that asks for this setting, and the store reads no floats.
        let options = options.extra_float_digits(None).disable_statement_logging();
        let start = within_connect_timeout(Self::start(Connector::Url(Box::new(options))));
        start.await.map_err(|error| cannot_use(&server, &error))
    }

    /// Connects as `pool` does, with its options and its `after_connect`, and makes the tables if
    /// they are missing. The connections are the store's own, beside the pool's.
    ///
    /// # Errors
    ///
    /// If the server does not answer within the pool's `acquire_timeout`, the tables cannot be
    /// made, or a test write to them fails.
    pub async fn from_pool(pool: &PgPool) -> Result<Self, StoreError> {
        // The pool's own patience covers a server that is still starting.
        drop(pool.acquire().await.map_err(store_error)?);
        Self::start(Connector::Pool(pool.clone())).await
    }

    async fn start(connector: Connector) -> Result<Self, StoreError> {
        let batcher = Arc::new(Batcher::new(Connections::new(connector)));
        make_tables(&batcher.connections).await?;
        let store = Self {
            batcher,
            purger: None,
        };
        test_writes(&store).await?;
        // A connection belongs to the runtime that opened it, which may not be the one that serves.
        store.batcher.connections.close_idle();
        Ok(Self {
            purger: Some(Arc::new(Purger::new())),
            ..store
        })
    }
}

impl Store for PostgresStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        if let Some(purger) = &self.purger {
            purger.start_if_due(&self.batcher);
        }
        let found = self
            .batcher
            .call(Operation::Claim, key, token, lease)
            .await?;
        match (found.is_done, found.is_ours) {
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
            .batcher
            .call(Operation::Renew, key, token, lease)
            .await?
            .is_ours)
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.batcher
            .call(Operation::Complete, key, NO_TOKEN, retention)
            .await
            .map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.batcher
            .call(Operation::Release, key, token, Duration::ZERO)
            .await
            .map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.batcher
            .call(Operation::Forget, key, NO_TOKEN, Duration::ZERO)
            .await
            .map(drop)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

async fn make_tables(connections: &Connections) -> Result<(), StoreError> {
    // Asked first, because even `IF NOT EXISTS` needs the right to create.
    let rows = connections
        .get_and_run(sql::TABLES_EXIST.to_owned())
        .await?;
    if !rows.iter().any(|row| matches!(row.try_get(0), Ok(true))) {
        connections.get_and_run(sql::create_tables()).await?;
    }
    Ok(())
}
