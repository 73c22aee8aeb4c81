//! Applies a batch of calls to the store's tables.
//!
//! The transaction has locked the whole file. So it reads the records of the batch's keys, goes
//! through the calls in memory, in their order, and writes back what has changed.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::backend::{Key, StoreError, Token, millis};
use crate::sql::{Database, Transaction, Value, Write, placeholders, row};
use crate::store::contract::Claim;

/// Expired rows that a batch deletes for each record that it adds, so that purging keeps up.
const PURGED_FOR_EACH: usize = 4;

pub(super) struct SqliteCall {
    pub(super) key: Key,
    pub(super) action: Action,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Claim(Token, Duration),
    Renew(Token, Duration),
    Complete(Duration),
    Release(Token),
    Forget,
}

/// The unexpired records of one key, each with the time at which it expires.
#[derive(Clone, Copy, Default)]
struct KeyRecords {
    lease: Option<(Token, i64)>,
    done: Option<i64>,
}

impl KeyRecords {
    /// Applies `action`, and returns the state of the key as the caller then sees it.
    fn apply(&mut self, action: Action, now: i64) -> Claim {
        let holder = self.lease.map(|(token, _)| token);
        match action {
            Action::Claim(..) | Action::Renew(..) if self.done.is_some() => {
                return Claim::Done;
            }
            Action::Claim(token, _) if holder.is_some_and(|holder| holder != token) => {
                return Claim::Held;
            }
            Action::Renew(token, _) | Action::Release(token) if holder != Some(token) => {
                return Claim::Held;
            }
            Action::Claim(token, lease) | Action::Renew(token, lease) => {
                self.lease = Some((token, now + millis(lease)));
            }
            Action::Complete(retention) => {
                self.lease = None;
                self.done = Some(now + millis(retention));
            }
            Action::Release(_) => self.lease = None,
            Action::Forget => self.done = None,
        }
        Claim::Claimed
    }
}

impl Write for SqliteCall {
    type Output = Claim;
    type Destination = Arc<dyn Database>;

    async fn send(
        calls: &[Self],
        mut transaction: Box<dyn Transaction>,
        _: &Self::Destination,
    ) -> Result<Vec<Claim>, StoreError> {
        let (now, before) = read(calls, &mut transaction).await?;
        let mut after = before.clone();
        let apply = |call: &Self| after.entry(call.key).or_default().apply(call.action, now);
        let claims = calls.iter().map(apply).collect();
        transaction.execute(changes(&before, &after, now)).await?;
        transaction.commit().await?;
        Ok(claims)
    }
}

row! {
    struct KeyRow {
        now: i64,
        key: Key,
        token: Option<Token>,
        held_until: Option<i64>,
        done_until: Option<i64>,
    }
}

async fn read(
    calls: &[SqliteCall],
    transaction: &mut Box<dyn Transaction>,
) -> Result<(i64, HashMap<Key, KeyRecords>), StoreError> {
    let query = format!(
        "WITH wanted (key) AS (VALUES {keys})
        SELECT {now} AS now, wanted.key, token, lease.expires_at AS held_until, done.expires_at AS done_until
        FROM wanted LEFT JOIN tower_webhook_leases AS lease ON lease.key = wanted.key
        LEFT JOIN tower_webhook_done AS done ON done.key = wanted.key",
        keys = placeholders(calls.len(), 1),
        now = transaction.dialect().now,
    );
    let keys = calls.iter().map(|call| Value::key(&call.key)).collect();
    let rows: Vec<KeyRow> = transaction.fetch(query, keys).await?;
    let now = rows.first().map_or(0, |row| row.now);
    let records = rows.into_iter().map(|row| {
        let [held_until, done] =
            [row.held_until, row.done_until].map(|time| time.filter(|time| *time > now));
        let lease = row.token.zip(held_until);
        (row.key, KeyRecords { lease, done })
    });
    Ok((now, records.collect()))
}

/// The statements that turn `before` into `after`. A batch of duplicates needs none.
fn changes(
    before: &HashMap<Key, KeyRecords>,
    after: &HashMap<Key, KeyRecords>,
    now: i64,
) -> String {
    let mut leases = TableChanges::default();
    let mut done = TableChanges::default();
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
struct TableChanges {
    written: Vec<String>,
    deleted: Vec<String>,
}

impl TableChanges {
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
