//! The table `tower_webhook_done`, in which a store, an inbox and a handler's commit all record
//! that an event is done.

use std::sync::Arc;
use std::time::Duration;

use super::database::{Database, Dialect, Transaction};
use super::values::{Value, placeholders};
use crate::backend::{Key, StoreError, millis};

/// A condition: the key that the expression `key` gives is done.
pub(crate) fn is_done(dialect: &Dialect, key: &str) -> String {
    let is_live = dialect.done_is_live;
    // Not `EXISTS`, which Postgres may answer by reading the whole table into a hash.
    format!("((SELECT {is_live} FROM tower_webhook_done AS done WHERE done.key = {key}) IS TRUE)")
}

/// The statement that records the keys of `rows`, which is a table and a `WHERE` clause. Each row
/// has a `key`, and its `retention` in milliseconds.
pub(crate) fn record(dialect: &Dialect, rows: &str) -> String {
    format!(
        "INSERT INTO tower_webhook_done (key, expires_at) SELECT key, {expiry} FROM {rows} ORDER BY key
        ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at;",
        expiry = (dialect.expiry)(&format!("{} + retention", dialect.now)),
    )
}

/// Records a key that belongs to no event.
pub(crate) async fn insert(
    transaction: &mut Box<dyn Transaction>,
    key: Key,
    retention: Duration,
) -> Result<(), StoreError> {
    let row = "(SELECT ? AS key, ? AS retention) AS wanted WHERE true";
    let statement = record(transaction.dialect(), row);
    let values = vec![Value::key(&key), Value::integer(millis(retention))];
    transaction.run(statement, values).await.map(drop)
}

#[cfg_attr(
    not(feature = "axum"),
    allow(dead_code, reason = "only routes are marked")
)]
pub(crate) async fn contains(database: &Arc<dyn Database>, key: Key) -> Result<bool, StoreError> {
    let query = format!("SELECT {} AS value", is_done(database.dialect(), "?"));
    Ok(database
        .fetch_quickly::<bool>(query, vec![Value::key(&key)])
        .await?
        == [true])
}

pub(crate) async fn forget(
    transaction: &mut Box<dyn Transaction>,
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
    transaction.run(statement, values).await.map(drop)
}

/// Deletes up to `limit` expired keys, and returns their number.
pub(crate) async fn purge(
    transaction: &mut Box<dyn Transaction>,
    limit: usize,
) -> Result<usize, StoreError> {
    let dialect = transaction.dialect();
    let query = format!(
        "SELECT key AS value FROM tower_webhook_done WHERE expires_at < {now}
        ORDER BY expires_at LIMIT {limit} {lock}",
        now = (dialect.expiry)(dialect.now),
        lock = dialect.lock_or_skip,
    );
    let keys: Vec<Key> = transaction.fetch(query, Vec::new()).await?;
    forget(transaction, &keys).await.map(|()| keys.len())
}
