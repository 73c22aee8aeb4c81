//! Applies a batch of calls to the store's tables.
//!
//! The transaction has locked the whole file. So it reads the records of the batch's keys, goes
//! through the calls in memory, in their order, and writes back what has changed.

use std::time::Duration;

use foldhash::HashMap;

use crate::backend::{Key, StoreError, Token, millis};
use crate::sql::{Dialect, Transaction, Value, Write, placeholders};
use crate::store::contract::Claim;

/// Expired rows that a batch deletes for each record that it adds, so that purging keeps up.
const PURGED_FOR_EACH: usize = 4;

pub(super) struct Call {
    pub(super) key: Key,
    pub(super) operation: Operation,
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Claim(Token, Duration),
    Renew(Token, Duration),
    Complete(Duration),
    Release(Token),
    Forget,
}

/// The unexpired records of one key, each with the time at which it expires.
#[derive(Clone, Copy, Default)]
struct Records {
    lease: Option<(Token, i64)>,
    done: Option<i64>,
}

impl Records {
    /// Applies `operation`, and returns the state of the key as the caller then sees it.
    fn apply(&mut self, operation: Operation, now: i64) -> Claim {
        let holder = self.lease.map(|(token, _)| token);
        match operation {
            Operation::Claim(..) | Operation::Renew(..) if self.done.is_some() => {
                return Claim::Done;
            }
            Operation::Claim(token, _) if holder.is_some_and(|holder| holder != token) => {
                return Claim::Held;
            }
            Operation::Renew(token, _) | Operation::Release(token) if holder != Some(token) => {
                return Claim::Held;
            }
            Operation::Claim(token, lease) | Operation::Renew(token, lease) => {
                self.lease = Some((token, now + millis(lease)));
            }
            Operation::Complete(retention) => {
                self.lease = None;
                self.done = Some(now + millis(retention));
            }
            Operation::Release(_) => self.lease = None,
            Operation::Forget => self.done = None,
        }
        Claim::Claimed
    }
}

impl Write for Call {
    type Output = Claim;

    async fn apply(
        calls: &[Self],
        transaction: &mut dyn Transaction,
        dialect: &Dialect,
    ) -> Result<Vec<Claim>, StoreError> {
        let (now, before) = read(calls, transaction, dialect).await?;
        let mut after = before.clone();
        let apply = |call: &Self| {
            after
                .entry(call.key)
                .or_default()
                .apply(call.operation, now)
        };
        let claims = calls.iter().map(apply).collect();
        transaction.execute(changes(&before, &after, now)).await?;
        Ok(claims)
    }
}

async fn read(
    calls: &[Call],
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> Result<(i64, HashMap<Key, Records>), StoreError> {
    let query = format!(
        "WITH wanted (key) AS (VALUES {keys})
        SELECT {now}, wanted.key, lease.token, lease.expires_at, done.expires_at FROM wanted
        LEFT JOIN tower_webhook_leases AS lease ON lease.key = wanted.key
        LEFT JOIN tower_webhook_done AS done ON done.key = wanted.key",
        keys = placeholders(calls.len(), 1),
        now = dialect.now,
    );
    let keys = calls.iter().map(|call| Value::key(&call.key)).collect();
    let rows = transaction.fetch(query, keys).await?;
    let now = rows.first().map_or(Ok(0), |row| row.integer(0))?;
    let mut records = HashMap::default();
    for row in rows {
        let lease = match row.optional_integer(3)? {
            Some(expiry) if expiry > now => Some((Token::from_bytes(row.key(2)?.0), expiry)),
            _ => None,
        };
        let done = row.optional_integer(4)?.filter(|expiry| *expiry > now);
        records.insert(row.key(1)?, Records { lease, done });
    }
    Ok((now, records))
}

/// The statements that turn `before` into `after`. A batch of duplicates needs none.
fn changes(before: &HashMap<Key, Records>, after: &HashMap<Key, Records>, now: i64) -> String {
    let mut leases = Changes::default();
    let mut done = Changes::default();
    for (key, new) in after {
        let old = before.get(key).copied().unwrap_or_default();
        if new.lease != old.lease {
            let columns = |(token, expiry)| format!("x'{token}', {expiry}");
            leases.push(*key, new.lease.map(columns));
        }
        if new.done != old.done {
            done.push(*key, new.done.map(|expiry| expiry.to_string()));
        }
    }
    leases.statements("tower_webhook_leases", now) + &done.statements("tower_webhook_done", now)
}

/// The rows to write to one table and the keys to delete from it, as SQL literals.
#[derive(Default)]
struct Changes {
    written: Vec<String>,
    deleted: Vec<String>,
}

impl Changes {
    fn push(&mut self, key: Key, columns: Option<String>) {
        match columns {
            Some(columns) => self.written.push(format!("(x'{key}', {columns})")),
            None => self.deleted.push(format!("x'{key}'")),
        }
    }

    fn statements(&self, table: &str, now: i64) -> String {
        let mut statements = String::new();
        if !self.deleted.is_empty() {
            let keys = self.deleted.join(",");
            statements += &format!("DELETE FROM {table} WHERE key IN ({keys});");
        }
        if !self.written.is_empty() {
            let rows = self.written.join(",");
            let limit = self.written.len() * PURGED_FOR_EACH;
            statements += &format!(
                "REPLACE INTO {table} VALUES {rows};
                DELETE FROM {table} WHERE key IN (SELECT key FROM {table} WHERE expires_at <= {now} LIMIT {limit});"
            );
        }
        statements
    }
}
