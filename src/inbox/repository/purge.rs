//! Deletes events and expired keys, in batches that hold no lock for long.

use super::in_time;
use crate::backend::{Key, StoreError};
use crate::sql::{Database, Deleted, Rows, Transaction, Value, list, placeholders};

pub(crate) const ROWS_AT_ONCE: usize = 500;
/// A batch ends with the event that brings it to this size or beyond.
const BYTES_AT_ONCE: i64 = 32 << 20;

/// The most events in one transaction, and whether it uses the reserve.
type Batch = (usize, Option<Deleted>);

/// Deleting goes on to the next of these whenever the disk has no room for a batch.
const BATCHES: [Batch; 5] = [
    (ROWS_AT_ONCE, None),
    (ROWS_AT_ONCE, Some(Deleted::Overwritten)),
    (32, Some(Deleted::Overwritten)),
    (1, Some(Deleted::Overwritten)),
    (1, Some(Deleted::Left)),
];

/// Deletes the done events that have been kept long enough, and returns their number.
pub(crate) async fn purge_events(database: &dyn Database) -> Result<u64, StoreError> {
    let query = format!(
        "SELECT id, size FROM tower_webhook_inbox WHERE state = 'done' AND due_at <= {now}
        ORDER BY due_at LIMIT {ROWS_AT_ONCE} {lock}",
        now = database.dialect().now,
        lock = database.dialect().lock_or_skip,
    );
    delete_found(database, &query, &[]).await
}

/// Deletes events until `query` finds none, and returns their number. The query locks its rows,
/// each of which starts with an event's id and its size.
pub(crate) async fn delete_found(
    database: &dyn Database,
    query: &str,
    values: &[Value<'_>],
) -> Result<u64, StoreError> {
    let mut count = 0;
    let mut step = 0;
    loop {
        match in_time(delete_batch(database, query, values, BATCHES[step])).await {
            Ok(0) => return Ok(count),
            Ok(deleted) => {
                count += deleted as u64;
                if BATCHES[step].1 == Some(Deleted::Left) {
                    tracing::warn!(
                        "the disk has no room to overwrite a deleted event, so its bytes stay in \
                         the file until new events or VACUUM replace them"
                    );
                    step -= 1;
                }
            }
            Err(error) if database.is_full(&error) && step + 1 < BATCHES.len() => step += 1,
            Err(error) => return Err(error),
        }
    }
}

async fn delete_batch(
    database: &dyn Database,
    query: &str,
    values: &[Value<'_>],
    (limit, reserve): Batch,
) -> Result<usize, StoreError> {
    let mut transaction = database.write().await?;
    let mut rows = transaction.fetch(query.to_owned(), values.to_vec()).await?;
    rows.truncate(limit);
    if rows.is_empty() {
        // What is left of the room is set aside again, before another program takes it.
        let _ = transaction.keep_reserve().await;
    } else if let Some(deleted) = reserve {
        transaction.use_reserve(deleted).await?;
    }
    let count = delete_first(&mut *transaction, &rows).await?;
    transaction.commit().await?;
    Ok(count)
}

/// Deletes some of the expired keys, and tells whether there may be more.
pub(crate) async fn purge_keys(database: &dyn Database) -> Result<bool, StoreError> {
    let dialect = database.dialect();
    let query = format!(
        "SELECT key FROM tower_webhook_done WHERE expires_at < {now}
        ORDER BY expires_at LIMIT {ROWS_AT_ONCE} {lock}",
        now = (dialect.expiry)(dialect.now),
        lock = dialect.lock_or_skip,
    );
    let mut transaction = database.write().await?;
    let rows = transaction.fetch(query, Vec::new()).await?;
    let keys: Result<Vec<Key>, _> = rows.iter().map(|row| row.key(0)).collect();
    forget_keys(&mut *transaction, &keys?).await?;
    transaction.commit().await?;
    Ok(rows.len() == ROWS_AT_ONCE)
}

pub(crate) async fn forget_keys(
    transaction: &mut dyn Transaction,
    keys: &[Key],
) -> Result<(), StoreError> {
    if keys.is_empty() {
        return Ok(());
    }
    let statement = format!(
        "DELETE FROM tower_webhook_done WHERE key IN {}",
        placeholders(1, keys.len())
    );
    let values = keys.iter().map(Value::key).collect();
    transaction.fetch(statement, values).await.map(drop)
}

/// Deletes as many of the first events as make one batch, and tells how many. Each row has an
/// event's id and its size.
async fn delete_first(transaction: &mut dyn Transaction, rows: &Rows) -> Result<usize, StoreError> {
    let mut ids = Vec::new();
    let mut bytes = 0;
    for row in rows {
        if bytes < BYTES_AT_ONCE {
            ids.push(row.integer(0)?);
            bytes += row.integer(1)?;
        }
    }
    if !ids.is_empty() {
        let statements = format!(
            "DELETE FROM tower_webhook_inbox WHERE id IN ({ids});
            DELETE FROM tower_webhook_inbox_requests WHERE event_id IN ({ids});
            DELETE FROM tower_webhook_inbox_attempts WHERE event_id IN ({ids})",
            ids = list(&ids),
        );
        transaction.execute(statements).await?;
    }
    Ok(ids.len())
}

/// The purge loop rests only when a batch says that nothing is left, so these check each answer.
#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::inbox::Inbox;

    /// An inbox in which `insert` has run for each `i` from 1 to `count`.
    async fn filled(count: usize, insert: &str) -> (TempDir, Inbox) {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/inbox.db", folder.path().display());
        let inbox = Inbox::connect(&url).await.unwrap();
        let statement = format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
            INSERT INTO {insert} FROM n"
        );
        let mut transaction = inbox.database().write().await.unwrap();
        transaction.execute(statement).await.unwrap();
        transaction.commit().await.unwrap();
        (folder, inbox)
    }

    async fn count(inbox: &Inbox, table: &str) -> i64 {
        let query = format!("SELECT count(*) FROM {table}");
        let rows = inbox.database().read(query, Vec::new()).await.unwrap();
        rows[0].integer(0).unwrap()
    }

    #[tokio::test]
    async fn a_batch_of_events_ends_at_its_size_limit() {
        let events = "tower_webhook_inbox (key, scope, state, due_at, received_at, retention, size)
            SELECT randomblob(16), 'a', 'done', 0, 0, 0, 16 << 20";
        let (_folder, inbox) = filled(3, events).await;
        let query = "SELECT id, size FROM tower_webhook_inbox";
        for (deleted, left) in [(2, 1), (1, 0), (0, 0)] {
            let batch = delete_batch(inbox.database(), query, &[], BATCHES[0]);
            assert_eq!(batch.await.unwrap(), deleted);
            assert_eq!(count(&inbox, "tower_webhook_inbox").await, left);
        }
    }

    #[tokio::test]
    async fn only_a_full_batch_of_keys_asks_for_another() {
        let keys = "tower_webhook_done SELECT randomblob(16), 0";
        let (_folder, inbox) = filled(ROWS_AT_ONCE + 1, keys).await;
        for (may_be_more, left) in [(true, 1), (false, 0)] {
            assert_eq!(purge_keys(inbox.database()).await.unwrap(), may_be_more);
            assert_eq!(count(&inbox, "tower_webhook_done").await, left);
        }
    }
}
