use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{Connection, PgConnection, PgPool, Row};
use tokio::time::Instant;

use super::session::Session;
use super::sql::{self, keyed, leased};
use crate::store::contract::{Claim, Store};
use crate::store::error::StoreError;
use crate::store::key::{Key, Token};
use crate::store::remote::{connect_within, describe};

const CONNECTIONS: u32 = 8;
const PURGE_INTERVAL: Duration = Duration::from_secs(10);
const PURGE_BATCH: usize = 1000;

/// A store in Postgres, for many replicas, and for writes that commit once: see
/// [`Delivery::commit`](crate::Delivery::commit).
///
/// It keeps two tables in the connection's search path, and purges their expired rows as
/// deliveries come. It has a pool of its own, of up to 8 connections, so that busy handlers cannot
/// starve the renewal of their leases. Clones share it.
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
pub struct PostgresStore(Arc<Inner>);

impl PostgresStore {
    /// The SQL that makes the tables, for your own migrations. Where they exist, the store needs
    /// only `SELECT`, `INSERT`, `UPDATE` and `DELETE` on them.
    pub const SCHEMA: &'static str = include_str!("schema.sql");

    /// Connects to a `postgres://` URL, and makes the tables if they are missing. Replicas may do
    /// so at once. `sslmode` and `sslrootcert` in the URL govern TLS.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, the server does not answer within 5 s, or the tables cannot be
    /// made. The error holds no password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let options: PgConnectOptions = url
            .trim()
            .parse()
            .map_err(|error| StoreError::new(format!("the Postgres URL is not valid: {error}")))?;
        // PgBouncer refuses a client that asks for this setting, and the store reads no floats.
        let options = options.extra_float_digits(None);
        let server = describe(
            "Postgres",
            format_args!("{}:{}", options.get_host(), options.get_port()),
            url,
        );
        // Not through the pool, which tries until its time is up and then hides the cause.
        connect_within(&server, async {
            let mut connection = PgConnection::connect_with(&options).await?;
            make_tables(&mut connection).await?;
            connection.close().await
        })
        .await?;
        Ok(Self::new(PgPoolOptions::new().connect_lazy_with(options)))
    }

    /// Connects as `pool` does, with its options and its `after_connect`, and makes the tables if
    /// they are missing. The connections are the store's own, beside the pool's.
    ///
    /// # Errors
    ///
    /// If the server does not answer, or the tables cannot be made.
    pub async fn from_pool(pool: &PgPool) -> Result<Self, StoreError> {
        let mut connection = pool.acquire().await.map_err(StoreError::new)?;
        make_tables(&mut connection)
            .await
            .map_err(StoreError::new)?;
        Ok(Self::new(pool.clone()))
    }

    fn new(model: PgPool) -> Self {
        let options = model
            .options()
            .clone()
            .min_connections(0)
            .max_connections(CONNECTIONS);
        let pool = options.connect_lazy_with(PgConnectOptions::clone(&model.connect_options()));
        Self(Arc::new(Inner {
            pool,
            followed: Mutex::new(model.connect_options()),
            model,
            next_purge: Mutex::new(Instant::now()),
        }))
    }

    async fn acquire(&self) -> Result<Session, StoreError> {
        self.follow_credentials();
        self.0
            .pool
            .acquire()
            .await
            .map(Session::new)
            .map_err(StoreError::new)
    }

    /// Takes up what `Pool::set_connect_options` gave the user's pool, such as a rotated password.
    fn follow_credentials(&self) {
        let current = self.0.model.connect_options();
        let mut followed = self
            .0
            .followed
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if !Arc::ptr_eq(&current, &followed) {
            self.0
                .pool
                .set_connect_options(PgConnectOptions::clone(&current));
            *followed = current;
        }
    }

    /// The tables grow only with deliveries, so deliveries are the clock of the purge.
    fn purge_if_due(&self) {
        let mut next = self
            .0
            .next_purge
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        if now >= *next {
            *next = now + PURGE_INTERVAL;
            let store = self.clone();
            // Ended before the next begins, so that purges never take up the pool.
            tokio::spawn(tokio::time::timeout(PURGE_INTERVAL, async move {
                if let Err(error) = store.purge().await {
                    tracing::warn!(%error, "cannot purge expired webhook records");
                }
            }));
        }
    }

    async fn purge(&self) -> Result<(), StoreError> {
        let mut session = self.acquire().await?;
        for purge in sql::PURGES {
            while session
                .run(&sql::fill(purge, &[PURGE_BATCH.to_string()]))
                .await?
                .len()
                == PURGE_BATCH
            {}
        }
        Ok(())
    }
}

impl Store for PostgresStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        self.purge_if_due();
        let mut session = self.acquire().await?;
        let is_ours = session
            .run(&leased(sql::TAKE_LEASE, key, token, lease))
            .await?
            .contains(&key.0);
        // In a statement of its own. One snapshot for both would miss a twin that completed, and so
        // freed the lease, while the insert waited for it.
        let is_done = session
            .run(&leased(sql::CHECK_DONE, key, token, lease))
            .await?
            .contains(&key.0);
        Ok(match (is_done, is_ours) {
            (true, _) => Claim::Done,
            (false, true) => Claim::Claimed,
            (false, false) => Claim::Held,
        })
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self
            .acquire()
            .await?
            .run(&leased(sql::RENEW, key, token, lease))
            .await?
            .contains(&key.0))
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.acquire()
            .await?
            .run(&keyed(sql::COMPLETE, key, retention))
            .await
            .map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.acquire()
            .await?
            .run(&leased(sql::RELEASE, key, token, Duration::ZERO))
            .await
            .map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.acquire()
            .await?
            .run(&keyed(sql::FORGET, key, Duration::ZERO))
            .await
            .map(drop)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

struct Inner {
    pool: PgPool,
    /// The pool whose options ours copies, and the options last copied.
    model: PgPool,
    followed: Mutex<Arc<PgConnectOptions>>,
    next_purge: Mutex<Instant>,
}

async fn make_tables(connection: &mut PgConnection) -> Result<(), sqlx::Error> {
    // Asked first, because even `IF NOT EXISTS` needs the right to create.
    if sqlx::raw_sql(sql::TABLES_EXIST)
        .fetch_one(&mut *connection)
        .await?
        .try_get(0)?
    {
        return Ok(());
    }
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql(sql::LOCK_SCHEMA)
        .execute(&mut *transaction)
        .await?;
    sqlx::raw_sql(PostgresStore::SCHEMA)
        .execute(&mut *transaction)
        .await?;
    transaction.commit().await
}
