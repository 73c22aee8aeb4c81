//! Renews the leases of running events, and finds those whose workers are gone.

use std::time::Duration;

use super::take::Running;
use crate::backend::{StoreError, millis};
use crate::sql::{Dialect, Transaction, Value, list};

const EXPIRED_AT_ONCE: usize = 500;

/// `attempts` has the id and the attempt's number of each event, and is not empty.
pub(crate) async fn renew(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    attempts: &[(i64, u32)],
    lease: Duration,
) -> Result<(), StoreError> {
    // A locked row is being finished or recovered. Waiting for it could cause a deadlock.
    let statement = format!(
        "UPDATE tower_webhook_inbox SET due_at = {now} + {lease} WHERE id IN (
            SELECT id FROM tower_webhook_inbox
            WHERE id IN ({ids}) AND state || '' = 'running' AND (id, attempts) IN (VALUES {pairs}) {lock})",
        now = dialect.now,
        lease = millis(lease),
        ids = list(attempts.iter().map(|(id, _)| id)),
        pairs = list(attempts.iter().map(|(id, number)| format!("({id}, {number})"))),
        lock = dialect.lock_or_skip,
    );
    transaction.execute(statement).await
}

/// Finds and locks running events whose leases have ended.
pub(crate) async fn find_expired(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    scope: &str,
) -> Result<Vec<Running>, StoreError> {
    let query = format!(
        "SELECT {columns} FROM tower_webhook_inbox WHERE state = 'running' AND scope = ? AND due_at <= {now}
        ORDER BY due_at LIMIT {EXPIRED_AT_ONCE} {lock}",
        columns = Running::COLUMNS,
        now = dialect.now,
        lock = dialect.lock_or_skip,
    );
    let rows = transaction.fetch(query, vec![Value::text(scope)]).await?;
    rows.iter().map(|row| Running::from_row(&**row)).collect()
}
