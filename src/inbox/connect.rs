//! Opens an inbox, and finds out at start-up whether it can be used.

use std::sync::Arc;

use super::handle::Inbox;
use super::scopes::{self, read_records};
use crate::backend::{Key, StoreError, cannot_use};
#[cfg(feature = "postgres-core")]
use crate::sql::postgres::{Connector, PostgresDatabase};
#[cfg(feature = "sqlite")]
use crate::sql::sqlite::SqliteSource;
use crate::sql::{Database, Format, Missing, Value};

const FORMAT: Format = Format {
    name: "inbox",
    version: 1,
};

/// Statements that change nothing, but fail if a table or a privilege is missing.
const TEST_RIGHTS: &str = "
    INSERT INTO tower_webhook_inbox (scope) SELECT scope FROM tower_webhook_inbox WHERE false;
    INSERT INTO tower_webhook_inbox_requests SELECT * FROM tower_webhook_inbox_requests WHERE false;
    INSERT INTO tower_webhook_inbox_attempts SELECT * FROM tower_webhook_inbox_attempts WHERE false;
    INSERT INTO tower_webhook_inbox_scopes SELECT * FROM tower_webhook_inbox_scopes WHERE false;
    UPDATE tower_webhook_inbox_scopes SET expires_at = expires_at WHERE false;
    UPDATE tower_webhook_inbox SET state = state WHERE false;
    UPDATE tower_webhook_inbox_attempts SET cause = cause WHERE false;
    UPDATE tower_webhook_done SET expires_at = expires_at WHERE false;
    DELETE FROM tower_webhook_inbox WHERE false;
    DELETE FROM tower_webhook_inbox_requests WHERE false;
    DELETE FROM tower_webhook_inbox_attempts WHERE false";

/// Opening.
impl Inbox {
    /// The SQL that creates the inbox's tables in Postgres, for use in your own migrations.
    ///
    /// If the tables already exist, the inbox needs only the `SELECT`, `INSERT`, `UPDATE` and
    /// `DELETE` privileges on them.
    #[cfg(feature = "postgres-core")]
    pub const POSTGRES_SCHEMA: &'static str = concat!(
        include_str!("../sql/postgres/schema.sql"),
        include_str!("postgres.sql"),
        include_str!("scopes/postgres.sql")
    );

    /// Opens the inbox at a `sqlite://PATH` or `postgres://...` URL.
    ///
    /// It creates the file and the tables if they are missing. Several processes can safely do this
    /// at the same time. Only its owner can read a new SQLite file.
    ///
    /// # Errors
    ///
    /// Fails if:
    ///
    /// - the URL is invalid, or the feature for its database is not enabled;
    /// - the database cannot be reached or written, or its tables have a newer format;
    /// - a SQLite file is not a database, has only another application's tables, or is in memory.
    ///
    /// The error never contains the password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::open_url(url, Missing::Create).await
    }

    /// Opens an inbox that already exists.
    ///
    /// Unlike [`connect`](Self::connect), it creates nothing and needs no write access. Use it in a
    /// tool, where a mistyped path should be an error.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read, contains no inbox, or has a newer format.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::open_url(url, Missing::Refuse).await
    }

    /// Opens an inbox in the SQLite file of `pool`, next to your application's tables.
    ///
    /// Use it when your handler calls [`Delivery::commit_sqlite`](crate::Delivery::commit_sqlite).
    /// It switches the file to write-ahead logging. The inbox opens its own connections, with the
    /// pool's options. By default its workers [use half of the pool](super::Worker::concurrency).
    ///
    /// ```no_run
    /// use tower_webhook::inbox::Inbox;
    ///
    /// # async fn run() -> Result<(), axum::BoxError> {
    /// let pool = sqlx::SqlitePool::connect("sqlite://app.db").await?;
    /// let inbox = Inbox::from_sqlite_pool(&pool).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written, its tables have a newer format, or the database is in
    /// memory.
    #[cfg(feature = "sqlite")]
    pub async fn from_sqlite_pool(pool: &sqlx::SqlitePool) -> Result<Self, StoreError> {
        let size = pool.options().get_max_connections();
        Self::open_sqlite(SqliteSource::from_pool(pool), Missing::Create, Some(size)).await
    }

    /// Opens an inbox in the Postgres database of `pool`.
    ///
    /// Use it when your handler calls [`Delivery::commit`](crate::Delivery::commit). The inbox
    /// opens up to 8 connections of its own, with the pool's options and its `after_connect` hook.
    /// By default its workers [use half of the pool](super::Worker::concurrency).
    ///
    /// ```no_run
    /// use tower_webhook::inbox::Inbox;
    ///
    /// # async fn run() -> Result<(), axum::BoxError> {
    /// let pool = sqlx::PgPool::connect("postgres://app@127.0.0.1/app").await?;
    /// let inbox = Inbox::from_postgres_pool(&pool).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be reached or written, or its tables have a newer format.
    #[cfg(feature = "postgres-core")]
    pub async fn from_postgres_pool(pool: &sqlx::PgPool) -> Result<Self, StoreError> {
        let size = pool.options().get_max_connections();
        Self::open_postgres(
            Connector::from_pool(pool).await?,
            Missing::Create,
            Some(size),
        )
        .await
    }

    async fn open_url(url: &str, missing: Missing) -> Result<Self, StoreError> {
        let scheme = url.trim().split_once(':').map(|(scheme, _)| scheme);
        match scheme.unwrap_or_default().to_ascii_lowercase().as_str() {
            #[cfg(feature = "sqlite")]
            "sqlite" => Self::open_sqlite(SqliteSource::from_url(url)?, missing, None).await,
            #[cfg(feature = "postgres-core")]
            "postgres" | "postgresql" => {
                let (connector, server) = Connector::from_url(url)?;
                let opened =
                    super::repository::in_time(Self::open_postgres(connector, missing, None)).await;
                opened.map_err(|error| cannot_use(&server, &error))
            }
            // The URL is not repeated, since it may hold a password.
            _ => Err(StoreError::config(
                if cfg!(all(feature = "sqlite", feature = "postgres-core")) {
                    "the inbox's URL must start with sqlite:// or postgres://, as in sqlite://webhooks.db"
                } else {
                    "the inbox's URL must start with sqlite:// or postgres://, and tower-webhook needs \
                     the feature with the same name"
                },
            )),
        }
    }

    #[cfg(feature = "sqlite")]
    async fn open_sqlite(
        source: SqliteSource,
        missing: Missing,
        pool_size: Option<u32>,
    ) -> Result<Self, StoreError> {
        let open = Box::pin(async {
            let mut tables = Vec::new();
            if missing == Missing::Create {
                tables.push((&scopes::FORMAT, include_str!("scopes/sqlite.sql")));
            }
            tables.push((&FORMAT, include_str!("sqlite.sql")));
            let file = source.open(&tables, missing).await?;
            Self::start(Arc::new(file), missing, pool_size).await
        });
        open.await
            .map_err(|error| cannot_use(&source.describe(), &error))
    }

    #[cfg(feature = "postgres-core")]
    async fn open_postgres(
        connector: Connector,
        missing: Missing,
        pool_size: Option<u32>,
    ) -> Result<Self, StoreError> {
        let database = PostgresDatabase::new(connector);
        if FORMAT.needs_tables(&database, missing).await? {
            // Boxed, since the driver's futures would make the caller's very large.
            Box::pin(database.make_tables(include_str!("postgres.sql"))).await?;
        }
        if missing == Missing::Create && scopes::FORMAT.needs_tables(&database, missing).await? {
            let schema = include_str!("scopes/postgres.sql");
            Box::pin(database.make_tables(schema)).await.map_err(|error| {
                let cause = format!(
                    "a table is missing, and cannot be created: {error}; run this SQL, and grant \
                     SELECT, INSERT, UPDATE and DELETE on the table:\n{schema}"
                );
                StoreError::with_kind(error.kind(), cause)
            })?;
        }
        Self::start(Arc::new(database), missing, pool_size).await
    }

    async fn start(
        database: Arc<dyn Database>,
        missing: Missing,
        pool_size: Option<u32>,
    ) -> Result<Self, StoreError> {
        if missing == Missing::Create {
            test_write(&*database).await?;
        }
        let records = read_records(&*database).await?;
        // A connection belongs to the runtime that opened it, and another runtime may serve the
        // requests.
        database.close().await;
        Ok(Self::new(database, records, pool_size))
    }
}

/// Tests every privilege that the inbox needs, and makes a real write that leaves nothing behind.
pub(super) async fn test_write(database: &dyn Database) -> Result<(), StoreError> {
    let key = Key::random();
    let dialect = database.dialect();
    let now = (dialect.expiry)(dialect.now);
    let mut transaction = database.write().await?;
    transaction.execute(TEST_RIGHTS.to_owned()).await?;
    for statement in [
        format!("INSERT INTO tower_webhook_done (key, expires_at) VALUES (?, {now})"),
        "DELETE FROM tower_webhook_done WHERE key = ?".to_owned(),
    ] {
        transaction.fetch(statement, vec![Value::key(&key)]).await?;
    }
    transaction.commit().await
}
