//! Lets the events of one order key run one at a time.
//!
//! Of a key's pending and running events, exactly one has the turn. The others are due at
//! [`WAITING`], so a worker never reads them, however many there are. Whoever adds an event to a key
//! or ends one locks the key, and then gives the turn to the oldest event if none has it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::handle::Repository;
use crate::backend::StoreError;
use crate::sql::{Dialect, list, row, transfer_time};

/// The last second of the year 9999.
pub(super) const WAITING: i64 = 253_402_300_799_000;
/// New events wait for a key's lock, and their senders wait 5 s.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const CHECKED_AT_ONCE: usize = 1000;

/// It repeats the condition of the index on the order keys.
const OPEN_EVENTS: &str = "tower_webhook_inbox AS other
    WHERE other.order_key IS NOT NULL AND other.state IN ('pending', 'running')";

/// A column of the event that has the turn of `key`, or is to get it.
pub(super) fn first(column: &str, key: &str) -> String {
    format!(
        "(SELECT other.{column} FROM {OPEN_EVENTS} AND other.order_key = {key}
        ORDER BY other.due_at, other.id LIMIT 1)"
    )
}

/// The statements that lock `keys`, for a transaction that has `bytes` left to send.
pub(super) fn lock(dialect: &Dialect, keys: &[i64], bytes: usize) -> String {
    match keys {
        [] => String::new(),
        _ => (dialect.lock_numbers)(keys, LONGEST_PAUSE + transfer_time(bytes)),
    }
}

/// The statement that gives the turn of each of the locked `keys` to an event, if none has it.
pub(super) fn release(keys: &[i64]) -> String {
    if keys.is_empty() {
        return String::new();
    }
    format!(
        "WITH wanted (order_key) AS (VALUES {keys})
        UPDATE tower_webhook_inbox SET due_at = received_at
        WHERE id IN (SELECT {first} FROM wanted) AND due_at + 0 = {WAITING};",
        keys = list(
            BTreeSet::from_iter(keys)
                .iter()
                .map(|key| format!("({key})"))
        ),
        first = first("id", "wanted.order_key"),
    )
}

pub(super) fn lock_and_release(dialect: &Dialect, keys: &[i64]) -> String {
    lock(dialect, keys, 0) + &release(keys)
}

row! {
    struct CheckedKey {
        order_key: i64,
        is_stuck: bool,
    }
}

impl Repository {
    /// Passes on the turns that were lost when something else ended an event, such as a release
    /// that knows no order. It checks some of the keys above `after`, and returns the last of them.
    pub(crate) async fn mend_turns(&self, after: Option<i64>) -> Result<Option<i64>, StoreError> {
        let next = |key: &str| {
            format!(
                "(SELECT other.order_key FROM {OPEN_EVENTS} AND other.order_key > {key} ORDER BY other.order_key LIMIT 1)"
            )
        };
        let query = format!(
            "WITH RECURSIVE walk (order_key, step) AS (
                SELECT {start}, 1
                UNION ALL SELECT {next}, step + 1 FROM walk WHERE order_key IS NOT NULL AND step < {CHECKED_AT_ONCE})
            SELECT order_key, {due_at} = {WAITING} AS is_stuck FROM walk WHERE order_key IS NOT NULL ORDER BY order_key",
            start = next(&after.unwrap_or(0).to_string()),
            next = next("walk.order_key"),
            due_at = first("due_at", "walk.order_key"),
        );
        let keys: Vec<CheckedKey> = self.database.fetch_quickly(query, Vec::new()).await?;
        let stuck = Vec::from_iter(
            keys.iter()
                .filter(|key| key.is_stuck)
                .map(|key| key.order_key),
        );
        if !stuck.is_empty() {
            let mut transaction = self.begin().await?;
            let statements = lock_and_release(self.database.dialect(), &stuck);
            transaction.0.execute(statements).await?;
            transaction.commit().await?;
        }
        Ok(keys.get(CHECKED_AT_ONCE - 1).map(|key| key.order_key))
    }
}
