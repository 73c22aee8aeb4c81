use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Key, StoreError};
use crate::sql::{Batcher, Database, Transaction, Value, Write, done_keys};

/// Statements that change nothing, but fail if a table or a privilege is missing.
const TEST_RIGHTS: &str = "
    INSERT INTO tower_webhook_inbox (scope) SELECT scope FROM tower_webhook_inbox WHERE false;
    INSERT INTO tower_webhook_inbox_requests SELECT * FROM tower_webhook_inbox_requests WHERE false;
    INSERT INTO tower_webhook_inbox_attempts SELECT * FROM tower_webhook_inbox_attempts WHERE false;
    INSERT INTO tower_webhook_inbox_scopes SELECT * FROM tower_webhook_inbox_scopes WHERE false;
    INSERT INTO tower_webhook_inbox_queues SELECT * FROM tower_webhook_inbox_queues WHERE false;
    INSERT INTO tower_webhook_inbox_rejected (scope) SELECT scope FROM tower_webhook_inbox_rejected WHERE false;
    DELETE FROM tower_webhook_inbox_rejected WHERE false;
    INSERT INTO tower_webhook_inbox_counts (scope) SELECT scope FROM tower_webhook_inbox_counts WHERE false;
    UPDATE tower_webhook_inbox_counts SET done = done WHERE false;
    DELETE FROM tower_webhook_inbox_counts WHERE false;
    UPDATE tower_webhook_inbox_queues SET gate = gate WHERE false;
    UPDATE tower_webhook_inbox_scopes SET expires_at = expires_at WHERE false;
    UPDATE tower_webhook_inbox_requests SET head = head WHERE false;
    UPDATE tower_webhook_inbox SET state = state WHERE false;
    UPDATE tower_webhook_inbox_attempts SET cause = cause WHERE false;
    DELETE FROM tower_webhook_inbox WHERE false;
    DELETE FROM tower_webhook_inbox_requests WHERE false;
    DELETE FROM tower_webhook_inbox_attempts WHERE false";

/// The inbox's tables. Clones share the connections.
#[derive(Clone)]
pub(crate) struct Repository {
    pub(super) database: Arc<dyn Database>,
    /// The stored format when it was opened. A tool opens an old one as it is.
    pub(super) format: Format,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    One,
    Current,
}

impl Format {
    /// Reads a column that format 1 lacks. There it has the type of a number.
    pub(super) fn or_null(self, column: &'static str) -> &'static str {
        match self {
            Self::One => "CAST(NULL AS bigint)",
            Self::Current => column,
        }
    }

    /// An event's `event_id` in the table of requests.
    pub(super) fn request_id(self) -> &'static str {
        match self {
            Self::One => "id",
            Self::Current => "coalesce(request_id, id)",
        }
    }

    /// A condition: nothing wanted the event.
    pub(super) fn is_ignored(self) -> &'static str {
        match self {
            Self::One => "false",
            Self::Current => "(remark = 'ignored') IS TRUE",
        }
    }
}

/// For a caller that has to decide something between two statements.
pub(crate) struct InboxTransaction(pub(super) Box<dyn Transaction>, pub(super) Format);

impl Repository {
    pub(crate) fn new(database: Arc<dyn Database>, format: usize) -> Self {
        let format = match format {
            1 => Format::One,
            _ => Format::Current,
        };
        Self { database, format }
    }

    pub(crate) async fn begin(&self) -> Result<InboxTransaction, StoreError> {
        Ok(InboxTransaction(
            self.database.clone().begin().await?,
            self.format,
        ))
    }

    pub(crate) fn batcher<W: Write<Destination = Arc<dyn Database>>>(&self) -> Arc<Batcher<W>> {
        Batcher::new(self.database.clone())
    }

    /// Tests every privilege that the inbox needs, and makes a real write that leaves nothing
    /// behind.
    pub(crate) async fn test_write(&self) -> Result<(), StoreError> {
        let key = Key::random();
        let InboxTransaction(mut transaction, _) = self.begin().await?;
        transaction.execute(TEST_RIGHTS.to_owned()).await?;
        done_keys::insert(&mut transaction, key, Duration::ZERO).await?;
        done_keys::forget(&mut transaction, &[key]).await?;
        transaction.commit().await
    }

    /// Records a done key that belongs to no event. The layer marks a scope's further routes so.
    #[cfg(feature = "axum")]
    pub(crate) async fn mark(&self, key: Key) -> Result<(), StoreError> {
        let InboxTransaction(mut transaction, _) = self.begin().await?;
        done_keys::insert(&mut transaction, key, crate::backend::MAX_DURATION).await?;
        transaction.commit().await
    }

    #[cfg(feature = "axum")]
    pub(crate) async fn is_marked(&self, key: Key) -> Result<bool, StoreError> {
        done_keys::contains(&self.database, key).await
    }

    /// Closes the connections that are not in use. A later call opens new ones.
    pub(crate) async fn close(&self) {
        self.database.close().await;
    }
}

impl InboxTransaction {
    /// For a batch. Only an inbox of the current format has those.
    pub(crate) fn of_batch(transaction: Box<dyn Transaction>) -> Self {
        Self(transaction, Format::Current)
    }

    /// Makes no round trip if there are no statements.
    pub(super) async fn execute(&mut self, statements: String) -> Result<(), StoreError> {
        if statements.is_empty() {
            return Ok(());
        }
        self.0.execute(statements).await
    }

    /// Runs one statement whose values are all texts.
    pub(super) async fn with_texts(
        &mut self,
        statement: &str,
        texts: impl IntoIterator<Item = &str>,
    ) -> Result<(), StoreError> {
        let values = texts.into_iter().map(Value::text).collect();
        self.0.run(statement.to_owned(), values).await.map(drop)
    }

    pub(crate) async fn commit(self) -> Result<(), StoreError> {
        self.0.commit().await
    }
}
