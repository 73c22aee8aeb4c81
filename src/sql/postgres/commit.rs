//! Lets a handler commit its own writes together with the done record.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Postgres, Transaction};

use super::dialect::DIALECT;
use super::errors::store_error;
use crate::backend::{Key, StoreError, millis};
use crate::delivery::Delivery;
use crate::sql::commit::{Commit, commit_delivery};
use crate::sql::done_keys::is_done;

impl Delivery {
    /// Commits a Postgres `transaction` together with the record that this event is done.
    ///
    /// The transaction's writes then commit **at most once** within the retention, even after
    /// `kill -9` or a lost lease. If two attempts commit, the second one is rolled back and gets
    /// [`Commit::Duplicate`]. The transaction must be on the same database as the layer's
    /// [`PostgresStore`] or the inbox.
    ///
    /// If the layer uses a different store, the record in Postgres is a second record, which the
    /// layer neither purges nor forgets. Before you replay the event, call `forget` on a
    /// `PostgresStore` too.
    ///
    /// Call it as the handler's last step, and await it before the handler returns. Once the
    /// transaction has committed, the event is done, whatever the handler returns. Without an
    /// inbox, a delivery that has no dedup key commits every time.
    ///
    /// ```no_run
    /// use tower_webhook::Delivery;
    ///
    /// async fn credit(pool: &sqlx::PgPool, delivery: &Delivery) -> Result<(), axum::BoxError> {
    ///     let mut transaction = pool.begin().await?;
    ///     let update = sqlx::query("UPDATE accounts SET balance = balance + 10");
    ///     // Behind a transaction pooler, sqlx must not keep the statement.
    ///     update.persistent(false).execute(&mut *transaction).await?;
    ///     delivery.commit(transaction).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the commit failed, or if its result is unknown. The attempt then fails whatever the
    /// handler returns, unless a later call succeeds. At the SERIALIZABLE isolation level, the
    /// second of two attempts may get this error instead of `Duplicate`.
    ///
    /// Also fails, with the kind [`Misuse`](crate::store::StoreErrorKind::Misuse), if this delivery
    /// did not come through the layer, it has already been committed, or its handler has already
    /// returned. In these cases the transaction is rolled back.
    ///
    /// [`PostgresStore`]: crate::store::PostgresStore
    pub async fn commit(
        &self,
        transaction: Transaction<'static, Postgres>,
    ) -> Result<Commit, StoreError> {
        let commit = |key, earlier_key, retention| async move {
            let result = commit_once(transaction, key, earlier_key, retention).await;
            result.map_err(store_error)
        };
        commit_delivery(self, commit).await
    }
}

/// Commits `transaction` with the done row, whose primary key lets only the first one through.
async fn commit_once(
    mut transaction: Transaction<'static, Postgres>,
    key: Option<Key>,
    earlier_key: Option<Key>,
    retention: Duration,
) -> Result<Commit, sqlx::Error> {
    if let Some(key) = earlier_key {
        let is_done = is_done(&DIALECT, &format!("decode('{key}', 'hex')"));
        let done = sqlx::raw_sql(AssertSqlSafe(format!("SELECT WHERE {is_done}")));
        if !done.fetch_all(&mut *transaction).await?.is_empty() {
            return Ok(Commit::Duplicate);
        }
    }
    if let Some(key) = key {
        match sqlx::raw_sql(AssertSqlSafe(fence(key, retention)))
            .execute(&mut *transaction)
            .await
        {
            Ok(_) => {}
            // Dropping the transaction rolls it back.
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
                return Ok(Commit::Duplicate);
            }
            Err(error) => return Err(error),
        }
    } else {
        // `COMMIT` reports success even if an earlier error aborted the transaction. A query fails
        // in that case.
        sqlx::raw_sql("SELECT 1").execute(&mut *transaction).await?;
    }
    transaction.commit().await.map(|()| Commit::Committed)
}

/// Adds the done row to a handler's transaction.
///
/// It is a plain insert, whose unique violation means "duplicate" at every isolation level: under
/// REPEATABLE READ, `ON CONFLICT` would give a serialization failure. It leaves the lease row
/// alone, which renewals change under the transaction.
fn fence(key: Key, retention: Duration) -> String {
    format!(
        "DELETE FROM tower_webhook_done WHERE key = decode('{key}', 'hex') AND expires_at <= statement_timestamp();
        INSERT INTO tower_webhook_done (key, expires_at)
        VALUES (decode('{key}', 'hex'), statement_timestamp() + {} * interval '1 millisecond')",
        millis(retention),
    )
}
