//! Done keys that belong to no event. The layer marks a scope's further routes with them.

use crate::backend::{Key, MAX_DURATION, StoreError, millis};
use crate::sql::{Database, Value};

pub(in crate::inbox) async fn write(database: &dyn Database, key: Key) -> Result<(), StoreError> {
    let dialect = database.dialect();
    let insert = format!(
        "INSERT INTO tower_webhook_done (key, expires_at) VALUES (?, {}) ON CONFLICT DO NOTHING",
        (dialect.expiry)(&format!("{} + {}", dialect.now, millis(MAX_DURATION))),
    );
    let mut transaction = database.write().await?;
    transaction.fetch(insert, vec![Value::key(&key)]).await?;
    transaction.commit().await
}

pub(in crate::inbox) async fn exists(
    database: &dyn Database,
    key: Key,
) -> Result<bool, StoreError> {
    let query = "SELECT 1 FROM tower_webhook_done WHERE key = ?".to_owned();
    Ok(!database
        .read(query, vec![Value::key(&key)])
        .await?
        .is_empty())
}
