//! Opens an inbox, and finds out at start-up whether it can be used.

use super::alarm::WorkClock;
use super::handle::Inbox;
use super::location::Location;
use super::repository::Repository;
use crate::backend::StoreError;
use crate::sql::{Missing, in_time};

/// Opening.
impl Inbox {
    /// The SQL that creates the inbox's tables in Postgres, for use in your own migrations.
    ///
    /// It can run in a transaction, and on tables of an earlier format, which it locks until it has
    /// ended. To upgrade an inbox that is in use, see [`migrate`](Self::migrate). If the tables
    /// are up to date, the inbox needs only the `SELECT`, `INSERT`, `UPDATE` and `DELETE`
    /// privileges on them.
    #[cfg(feature = "postgres-core")]
    pub const POSTGRES_SCHEMA: &'static str = super::migrations::POSTGRES_TABLES;

    /// Opens the inbox at a `sqlite://PATH` or `postgres://...` URL.
    ///
    /// It creates the file and the tables if they are missing, and [migrates](Self::migrate) tables
    /// of an earlier format. Several processes can safely do this at the same time. Only its owner
    /// can read a new SQLite file.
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
        Self::open(Location::from_url(url)?, Missing::Create, None).await
    }

    /// Opens an inbox that already exists.
    ///
    /// Unlike [`connect`](Self::connect), it creates and migrates nothing, and needs no write
    /// access. Use it in a tool, where a mistyped path should be an error.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read, contains no inbox, or has a newer format.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::open(Location::from_url(url)?, Missing::Refuse, None).await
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
        Self::open(
            Location::from_sqlite_pool(pool),
            Missing::Create,
            Some(size),
        )
        .await
    }

    /// Opens an inbox in the Postgres database of `pool`.
    ///
    /// Use it when your handler calls [`Delivery::commit`](crate::Delivery::commit). The inbox
    /// opens up to 10 connections of its own, with the pool's options and its `after_connect` hook.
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
        let location = Location::from_postgres_pool(pool).await?;
        Self::open(location, Missing::Create, Some(size)).await
    }

    /// Creates the inbox at `url`, or brings its tables to the stored format of this release.
    /// Returns the format that they had, or 0 if there were none, and the format that they have.
    ///
    /// [`connect`](Self::connect) does this by itself. Call it with another role's URL if your
    /// service's role may not change tables. Replicas of the last release can go on running
    /// meanwhile and afterwards, and a migration that is interrupted can run again. [The
    /// manual](crate::manual::deploying#upgrading) has the details.
    ///
    /// ```no_run
    /// # async fn run() -> Result<(), tower_webhook::store::StoreError> {
    /// let (from, to) = tower_webhook::inbox::Inbox::migrate("postgres://admin@127.0.0.1/app").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `connect`, and if another transaction keeps the tables locked
    /// for a minute.
    pub async fn migrate(url: &str) -> Result<(usize, usize), StoreError> {
        let location = Location::from_url(url)?;
        let opened = location.open(Missing::Create).await?;
        opened.database.close().await;
        Ok((opened.earlier_format, opened.format))
    }

    /// Returns the SQL that [`migrate`](Self::migrate) would run on Postgres, and changes nothing.
    /// It is empty if the tables are up to date.
    ///
    /// Run it one statement at a time and not in a transaction, as `psql` does with a file.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read or has a newer format. Also fails for a SQLite file,
    /// which has no roles, so whoever can use it can migrate it.
    pub async fn migration_sql(url: &str) -> Result<String, StoreError> {
        Location::from_url(url)?.missing_sql().await
    }

    #[cfg(feature = "sqlite")]
    pub(super) async fn create_at(path: &std::path::Path) -> Result<Self, StoreError> {
        let source = crate::sql::sqlite::SqliteSource::from_path(path);
        Self::open(Location::Sqlite(Box::new(source)), Missing::Create, None).await
    }

    async fn open(
        location: Location,
        missing: Missing,
        pool_size: Option<u32>,
    ) -> Result<Self, StoreError> {
        let opened = location.open(missing).await?;
        let repository = Repository::new(opened.database, opened.format);
        // Boxed, since the driver's futures would make the caller's very large.
        let check = Box::pin(in_time(async {
            if missing == Missing::Create {
                repository.test_write().await?;
            }
            repository.scopes().await
        }));
        let records = check.await.map_err(|error| location.explain(error))?;
        // A connection belongs to the runtime that opened it, and another runtime may serve the
        // requests.
        repository.close().await;
        Ok(Self::new(
            repository,
            records,
            pool_size,
            WorkClock::default(),
        ))
    }
}
