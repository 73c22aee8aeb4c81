//! Opens a SQLite file at start-up, and refuses one that cannot keep our records.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, SqliteConnection, SqlitePool};
use tokio::sync::Mutex;

use super::errors::{is_full, store_error};
use super::file::SqliteFile;
use super::reserve::Reserve;
use crate::backend::{StoreError, invalid_url};
use crate::sql::database::Database;
use crate::sql::migrate::{Missing, Schema};

/// An inbox has these tables too, since it keeps its done keys there.
pub(crate) const STORE_SCHEMA: Schema = Schema {
    name: "store",
    migrations: &[include_str!("schema.sql")],
    is_whole: "true",
};

/// Which file to open.
pub(crate) struct SqliteSource {
    options: SqliteConnectOptions,
    /// `false` for a URL, because a URL that names another application's database is probably a
    /// mistake.
    may_be_shared: bool,
}

impl SqliteSource {
    pub(crate) fn from_url(url: &str) -> Result<Self, StoreError> {
        let (_, path) = url
            .trim()
            .split_once(':')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("sqlite"))
            .ok_or_else(|| invalid_url("SQLite", "it must start with sqlite://"))?;
        let options = format!("sqlite:{path}").parse();
        Ok(Self {
            options: options.map_err(|error| invalid_url("SQLite", error))?,
            may_be_shared: false,
        })
    }

    pub(crate) fn from_path(path: &Path) -> Self {
        Self {
            options: SqliteConnectOptions::new().filename(path),
            may_be_shared: false,
        }
    }

    pub(crate) fn from_pool(pool: &SqlitePool) -> Self {
        Self {
            options: SqliteConnectOptions::clone(&pool.connect_options()),
            may_be_shared: true,
        }
    }

    /// Names the file for an error.
    pub(crate) fn describe(&self) -> String {
        let path = self.options.get_filename();
        format!("the SQLite file {path:?}")
    }

    /// Checks the file, makes the store's tables if they are missing, and also returns the format
    /// of `schema`. A file that is refused is not changed.
    pub(crate) async fn open(
        &self,
        schema: &Schema,
        missing: Missing,
    ) -> Result<(Arc<dyn Database>, usize), StoreError> {
        match self.try_to_open(schema, missing).await {
            // A tool may have come to delete events.
            Err(error) if missing == Missing::Refuse && is_full(&error) => {
                Reserve::beside(self.options.get_filename()).release_for_opening();
                self.try_to_open(schema, missing).await
            }
            result => result,
        }
    }

    async fn try_to_open(
        &self,
        schema: &Schema,
        missing: Missing,
    ) -> Result<(Arc<dyn Database>, usize), StoreError> {
        // The driver's thread stops whenever its buffer of rows is full.
        let options = self
            .options
            .clone()
            .disable_statement_logging()
            .row_buffer_size(1024);
        let path = find_file(options.clone(), missing).await?;
        // From now on the working directory does not matter, and a deleted file is not made anew.
        let file = SqliteFile::new(options.filename(path).create_if_missing(false));
        let file = Arc::new(file.await?);
        let database: Arc<dyn Database> = file.clone();
        if !self.may_be_shared {
            refuse_if_foreign(&database).await?;
        }
        let format = schema.check(&database, missing).await?;
        STORE_SCHEMA.check(&database, missing).await?;
        if missing == Missing::Create {
            file.use_write_ahead_log().await?;
            STORE_SCHEMA.migrate(&database).await?;
        }
        Ok((database, format))
    }
}

/// The file's full path, as SQLite has resolved it.
async fn find_file(options: SqliteConnectOptions, missing: Missing) -> Result<PathBuf, StoreError> {
    let options = options.create_if_missing(false);
    let path = options.get_filename();
    let mut connection = connect(&options, missing).await.map_err(|error| {
        // SQLite says only that it is unable to open the file.
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        match path.try_exists() {
            Ok(true) if path.is_dir() => StoreError::config("it is a folder"),
            Ok(false) if missing == Missing::Refuse => StoreError::config("it does not exist"),
            Ok(false) if folder.is_some_and(|folder| !folder.exists()) => {
                StoreError::config("its folder does not exist")
            }
            Ok(false) => {
                StoreError::config("it does not exist, and cannot be created in its folder")
            }
            _ => store_error(error),
        }
    })?;
    let path: String = sqlx::query_scalar("SELECT file FROM pragma_database_list WHERE seq = 0")
        .fetch_one(&mut connection)
        .await
        .map_err(store_error)?;
    connection.close().await.map_err(store_error)?;
    if path.is_empty() {
        return Err(StoreError::config(
            "it is in memory or temporary, so a restart would lose it; give a path, as in sqlite://webhooks.db",
        ));
    }
    Ok(path.into())
}

/// Makes a missing file, for its owner alone. SQLite would let every user read it, and gives its
/// side files the same mode.
async fn connect(
    options: &SqliteConnectOptions,
    missing: Missing,
) -> sqlx::Result<SqliteConnection> {
    // Closing a file drops every lock that this process has on it, so nobody may open it meanwhile.
    static OPENING: Mutex<()> = Mutex::const_new(());
    let _alone = OPENING.lock().await;
    let connection = options.connect().await;
    if connection.is_ok() || missing == Missing::Refuse {
        return connection;
    }
    // Another process may have been first. SQLite reports any other failure.
    let _ = create_private_file(options.get_filename());
    // A symbolic link to a missing file is left to SQLite.
    options.clone().create_if_missing(true).connect().await
}

/// Creates an empty file that only its owner can read. It fails if `path` exists.
pub(crate) fn create_private_file(path: &Path) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path).map(drop)
}

async fn refuse_if_foreign(database: &Arc<dyn Database>) -> Result<(), StoreError> {
    let query = "SELECT count(*) > 0 AND total(name = 'tower_webhook_format') = 0 AS value FROM sqlite_schema";
    if database.fetch::<bool>(query.to_owned(), Vec::new()).await? == [true] {
        return Err(StoreError::config(
            "it is not a database of tower-webhook, since it has only other tables; \
             to share an application's database, pass its pool",
        ));
    }
    Ok(())
}
