//! Where an inbox is, and what opening it takes on each database.

use std::sync::Arc;

use super::migrations;
use crate::backend::{StoreError, StoreErrorKind, cannot_use};
#[cfg(feature = "postgres-core")]
use crate::sql::postgres::{PostgresDatabase, PostgresSource, upgrade_script};
#[cfg(feature = "sqlite")]
use crate::sql::sqlite::SqliteSource;
use crate::sql::{Database, Missing};
use crate::store::{DatabaseKind, DatabaseUrl};

pub(super) enum Location {
    #[cfg(feature = "sqlite")]
    Sqlite(Box<SqliteSource>),
    /// It has a description of the server, unless it is the application's own pool.
    #[cfg(feature = "postgres-core")]
    Postgres(PostgresSource, Option<String>),
}

pub(super) struct Opened {
    pub(super) database: Arc<dyn Database>,
    /// The stored format before it was migrated. It is 0 for a new inbox.
    pub(super) earlier_format: usize,
    pub(super) format: usize,
}

impl Location {
    pub(super) fn from_url(url: &str) -> Result<Self, StoreError> {
        // The URL is not repeated, since it may hold a password.
        let wrong = || {
            StoreError::config(
                "the inbox's URL must start with sqlite:// or postgres://, as in sqlite://webhooks.db",
            )
        };
        let url: DatabaseUrl = url.parse().map_err(|_| wrong())?;
        match (url.kind(), url.check_feature()) {
            (DatabaseKind::Sqlite | DatabaseKind::Postgres, Err(error)) => {
                Err(StoreError::config(format!("the inbox's URL: {error}")))
            }
            #[cfg(feature = "sqlite")]
            (DatabaseKind::Sqlite, _) => {
                SqliteSource::from_url(url.as_str()).map(|source| Self::Sqlite(Box::new(source)))
            }
            #[cfg(feature = "postgres-core")]
            (DatabaseKind::Postgres, _) => {
                let (source, server) = PostgresSource::from_url(url.as_str())?;
                Ok(Self::Postgres(source, Some(server)))
            }
            _ => Err(wrong()),
        }
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn from_sqlite_pool(pool: &sqlx::SqlitePool) -> Self {
        Self::Sqlite(Box::new(SqliteSource::from_pool(pool)))
    }

    #[cfg(feature = "postgres-core")]
    pub(super) async fn from_postgres_pool(pool: &sqlx::PgPool) -> Result<Self, StoreError> {
        Ok(Self::Postgres(PostgresSource::from_pool(pool).await?, None))
    }

    /// Checks the tables, and migrates them unless missing ones are refused.
    pub(super) async fn open(&self, missing: Missing) -> Result<Opened, StoreError> {
        // Boxed, since the driver's futures would make the caller's very large.
        let opened = Box::pin(self.try_to_open(missing)).await;
        opened.map_err(|error| self.explain(error))
    }

    pub(super) async fn missing_sql(&self) -> Result<String, StoreError> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(_) => Err(StoreError::config(
                "only Postgres has SQL to print; whoever can write a SQLite file can migrate it",
            )),
            #[cfg(feature = "postgres-core")]
            Self::Postgres(source, _) => {
                let database: Arc<dyn Database> = PostgresDatabase::new(source.clone());
                let format = migrations::POSTGRES.check(&database, Missing::Create).await;
                database.close().await;
                Ok(match format.map_err(|error| self.explain(error))? {
                    0 => format!("BEGIN;\n{}COMMIT;\n", migrations::POSTGRES_TABLES),
                    format => upgrade_script(&migrations::POSTGRES.steps_after(format)),
                })
            }
        }
    }

    /// Says which database an error is about.
    pub(super) fn explain(&self, error: StoreError) -> StoreError {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(source) => cannot_use(&source.describe(), &error),
            #[cfg(feature = "postgres-core")]
            Self::Postgres(_, Some(server)) => cannot_use(server, &error),
            #[cfg(feature = "postgres-core")]
            Self::Postgres(_, None) => error,
        }
    }

    async fn try_to_open(&self, missing: Missing) -> Result<Opened, StoreError> {
        let ((database, earlier_format), schema) = match self {
            #[cfg(feature = "sqlite")]
            Self::Sqlite(source) => (
                source.open(&migrations::SQLITE, missing).await?,
                migrations::SQLITE,
            ),
            #[cfg(feature = "postgres-core")]
            Self::Postgres(source, _) => {
                let database =
                    PostgresDatabase::open(source.clone(), &migrations::POSTGRES, missing);
                (database.await?, migrations::POSTGRES)
            }
        };
        let mut format = earlier_format;
        if missing == Missing::Create && format <= schema.migrations.len() {
            format = schema.migrations.len();
            schema.migrate(&database).await.map_err(|error| {
                let task = match earlier_format {
                    0 => "its tables are missing, and cannot be created".to_owned(),
                    from if from == format && error.kind() != StoreErrorKind::Config => {
                        "its tables cannot be checked".to_owned()
                    }
                    from if from == format => {
                        "its tables have lost their triggers, which cannot be made again".to_owned()
                    }
                    from => format!(
                        "its tables cannot be migrated from stored format {from} to {format}"
                    ),
                };
                let cure = match error.kind() {
                    StoreErrorKind::Config => {
                        "; run `tower-webhook inbox migrate` or Inbox::migrate as the tables' owner"
                    }
                    _ => "",
                };
                StoreError::with_kind(error.kind(), format!("{task}: {error}{cure}"))
            })?;
        }
        Ok(Opened {
            database,
            earlier_format,
            format,
        })
    }
}
