//! Lets a handler commit its own writes together with the done record.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Postgres, Transaction};

use super::errors::store_error;
use super::sql;
use crate::delivery::{CommitState, Delivery};
use crate::store::error::{StoreError, StoreErrorKind};
use crate::store::key::Key;

impl Delivery {
    /// Commits `transaction` together with the record that this event is done.
    ///
    /// Its writes then commit **at most once** within the retention, even across `kill -9` and lost
    /// leases: of two attempts, the second is rolled back and told [`Commit::Duplicate`]. The
    /// transaction must be on the database of the layer's [`PostgresStore`].
    ///
    /// If the layer has another store, the record in Postgres is a second one. The layer neither
    /// purges nor forgets it, so call `forget` on a `PostgresStore` too before you replay the event.
    ///
    /// Call it last, and await it before you answer. Once it has committed the event is done,
    /// whatever the handler goes on to say. A delivery with no dedup key commits every time.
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
    /// If the commit failed or may have. The layer then answers 503, whatever the handler says,
    /// unless a later call succeeds. Also if this delivery did not come through the layer, has been
    /// committed already, or has had its answer; the transaction is then rolled back.
    /// Those three have the kind [`Misuse`](StoreErrorKind::Misuse).
    ///
    /// Under SERIALIZABLE, the second of two attempts may get this error in place of `Duplicate`.
    ///
    /// [`PostgresStore`]: crate::store::PostgresStore
    pub async fn commit(
        &self,
        transaction: Transaction<'static, Postgres>,
    ) -> Result<Commit, StoreError> {
        let receipt = self
            .receipt()
            .ok_or_else(|| misuse("this delivery did not come through a WebhookLayer"))?;
        let may_start =
            |state: CommitState| matches!(state, CommitState::Untried | CommitState::Failed);
        match receipt.advance(may_start, CommitState::Started) {
            CommitState::Untried | CommitState::Failed => {}
            CommitState::Closed => {
                // The caller is most likely a detached task, whose error nobody sees.
                tracing::error!(
                    "a webhook's transaction is rolled back, since its handler answered before the commit"
                );
                return Err(misuse(
                    "the handler has answered already; commit before answering",
                ));
            }
            _ => {
                return Err(misuse("commit has been called for this delivery already"));
            }
        }

        let result = commit_once(transaction, receipt.key.map(Key), receipt.retention).await;
        let state = match &result {
            Ok(Commit::Committed) => CommitState::Committed,
            Ok(Commit::Duplicate) => CommitState::Duplicate,
            Err(error) => {
                tracing::error!(%error, "cannot commit a webhook's transaction");
                CommitState::Failed
            }
        };
        receipt.advance(|state| state == CommitState::Started, state);
        result.map_err(store_error)
    }
}

/// What became of a transaction given to [`Delivery::commit`](crate::Delivery::commit).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// It is committed, and the event is done.
    Committed,
    /// Another attempt committed first, and this transaction is rolled back. Answer 2xx.
    Duplicate,
}

/// Commits `transaction` with the done row, whose primary key lets only the first one through.
async fn commit_once(
    mut transaction: Transaction<'static, Postgres>,
    key: Option<Key>,
    retention: Duration,
) -> Result<Commit, sqlx::Error> {
    if let Some(key) = key {
        match sqlx::raw_sql(AssertSqlSafe(sql::fence(key, retention)))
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
        // `COMMIT` reports success for a transaction that an earlier error has aborted. This does not.
        sqlx::raw_sql("SELECT 1").execute(&mut *transaction).await?;
    }
    transaction.commit().await.map(|()| Commit::Committed)
}

fn misuse(cause: &'static str) -> StoreError {
    StoreError::with_kind(StoreErrorKind::Misuse, cause)
}
