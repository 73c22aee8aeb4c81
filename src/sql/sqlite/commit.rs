//! Lets a handler commit its own writes together with the done record.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Sqlite, Transaction};

use super::errors::store_error;
use super::file::DIALECT;
use crate::backend::{Key, StoreError, StoreErrorKind, millis};
use crate::delivery::Delivery;
use crate::sql::commit::{Commit, commit_delivery};
use crate::sql::done_keys::is_done;

impl Delivery {
    /// Commits a SQLite `transaction` together with the record that this event is done.
    ///
    /// The transaction's writes then commit **at most once** within the retention, even after
    /// `kill -9` or a lost lease. If two attempts commit, the second one is rolled back and gets
    /// [`Commit::Duplicate`]. The transaction must be on the same file as the layer's
    /// [`SqliteStore`] or the inbox.
    ///
    /// Call it as the handler's last step, and await it before the handler returns. Once the
    /// transaction has committed, the event is done, whatever the handler returns. Without an
    /// inbox, a delivery that has no dedup key commits every time.
    ///
    /// SQLite allows one writer at a time, so no event can be received while the transaction is
    /// open. Begin the transaction after any slow work.
    ///
    /// ```no_run
    /// use tower_webhook::{Delivery, HandlerError};
    ///
    /// async fn credit(pool: &sqlx::SqlitePool, delivery: &Delivery) -> Result<(), HandlerError> {
    ///     // A plain `begin` fails if it reads first and another connection writes meanwhile.
    ///     let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
    ///     let update = sqlx::query("UPDATE accounts SET balance = balance + 10");
    ///     update.execute(&mut *transaction).await?;
    ///     delivery.commit_sqlite(transaction).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the commit failed, or if its result is unknown. The attempt then fails whatever the
    /// handler returns, unless a later call succeeds.
    ///
    /// Also fails, with the kind [`Misuse`](StoreErrorKind::Misuse), if this delivery did not come
    /// through the layer, it has already been committed, or its handler has already returned. In
    /// these cases the transaction is rolled back.
    ///
    /// [`SqliteStore`]: crate::store::SqliteStore
    pub async fn commit_sqlite(
        &self,
        transaction: Transaction<'static, Sqlite>,
    ) -> Result<Commit, StoreError> {
        commit_delivery(self, |key, earlier_key, retention| {
            commit_once(transaction, key, earlier_key, retention)
        })
        .await
    }
}

/// Commits `transaction` with the done row, which only the first attempt can write.
async fn commit_once(
    mut transaction: Transaction<'static, Sqlite>,
    key: Option<Key>,
    earlier_key: Option<Key>,
    retention: Duration,
) -> Result<Commit, StoreError> {
    // After some errors, such as a full disk, SQLite rolls a transaction back by itself. The done
    // row would then commit alone. `BEGIN` succeeds only in that case.
    if sqlx::raw_sql("BEGIN")
        .execute(&mut *transaction)
        .await
        .is_ok()
    {
        return Err(StoreError::with_kind(
            StoreErrorKind::Misuse,
            "SQLite has rolled the transaction back after an earlier error",
        ));
    }
    if let Some(key) = earlier_key {
        let done = format!("SELECT 1 WHERE {}", is_done(&DIALECT, &format!("x'{key}'")));
        let done = sqlx::raw_sql(AssertSqlSafe(done))
            .fetch_all(&mut *transaction)
            .await;
        if !done.map_err(store_error)?.is_empty() {
            return Ok(Commit::Duplicate);
        }
    }
    if let Some(key) = key {
        let fence = format!(
            "INSERT INTO tower_webhook_done AS done (key, expires_at) VALUES (x'{key}', {now} + {retention})
            ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at WHERE done.expires_at <= {now}
            RETURNING key",
            now = DIALECT.now,
            retention = millis(retention),
        );
        let written = sqlx::raw_sql(AssertSqlSafe(fence))
            .fetch_all(&mut *transaction)
            .await;
        if written.map_err(store_error)?.is_empty() {
            // Dropping the transaction rolls it back.
            return Ok(Commit::Duplicate);
        }
    }
    transaction.commit().await.map_err(store_error)?;
    Ok(Commit::Committed)
}
