//! The version of a set of tables, which is checked at start-up.

use super::{Database, Value};
use crate::backend::StoreError;

/// A row of `tower_webhook_format`, as this release writes it.
pub(crate) struct Format {
    pub(crate) name: &'static str,
    pub(crate) version: i64,
}

/// What to do about a file or tables that do not exist.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    Create,
    Refuse,
}

impl Format {
    /// Whether the tables have yet to be made. It fails if they are of a newer format, or if they
    /// are missing and must not be made.
    pub(crate) async fn needs_tables(
        &self,
        database: &dyn Database,
        missing: Missing,
    ) -> Result<bool, StoreError> {
        let Self { name, version } = *self;
        match self.stored_version(database).await? {
            Some(found) if found == version => Ok(false),
            Some(found) => Err(StoreError::config(format!(
                "its {name} has stored format {found}, but this release reads format {version}; \
                 use a newer release of tower-webhook"
            ))),
            None if missing == Missing::Create => Ok(true),
            None => Err(StoreError::config(format!(
                "it contains no {name} of tower-webhook"
            ))),
        }
    }

    async fn stored_version(&self, database: &dyn Database) -> Result<Option<i64>, StoreError> {
        let find_table = database.dialect().find_format_table.to_owned();
        if database.read(find_table, Vec::new()).await?.is_empty() {
            return Ok(None);
        }
        let query = "SELECT version FROM tower_webhook_format WHERE name = ?".to_owned();
        let rows = database.read(query, vec![Value::text(self.name)]).await?;
        rows.first().map(|row| row.integer(0)).transpose()
    }
}
