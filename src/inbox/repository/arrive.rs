//! Stores new events, and finds the duplicates among them.
//!
//! An event is reported as new or as a duplicate only if the database returned a row with its key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::{key_is_done, restart};
use crate::backend::{Key, StoreError, millis};
use crate::sql::{Dialect, Transaction, Value, Write, placeholders};

/// Another round is needed only where a key was freed or deleted during the one before.
const ROUNDS: usize = 3;

pub(crate) struct NewEvent {
    pub(crate) key: Key,
    /// Another key under which the event may have been stored. It is never written, because
    /// different events can share it.
    pub(crate) earlier_key: Option<Key>,
    pub(crate) scope: Arc<str>,
    pub(crate) retention: Duration,
    pub(crate) event_type: Option<String>,
    pub(crate) dedup_key: Option<String>,
    pub(crate) tenant: Option<String>,
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

/// The events that have no answer yet, each with its position in the batch. They are sorted by key,
/// so that two transactions lock their rows in one order.
type Open<'a> = BTreeMap<[u8; 16], (usize, &'a NewEvent)>;

impl Write for NewEvent {
    /// Whether this delivery has made the event pending. If not, it is a duplicate.
    type Output = bool;

    async fn apply(
        events: &[Self],
        transaction: &mut dyn Transaction,
        dialect: &Dialect,
    ) -> Result<Vec<bool>, StoreError> {
        let mut is_new = vec![false; events.len()];
        let mut unknown = by_key(events, |event| event.earlier_key);
        for position in settle(&mut unknown, transaction, revive(dialect)).await? {
            is_new[position] = true;
        }
        settle(&mut unknown, transaction, find_known(dialect)).await?;
        let mut open = by_key(events, |event| match event.earlier_key {
            Some(earlier) if !unknown.contains_key(&earlier.0) => None,
            _ => Some(event.key),
        });
        for _ in 0..ROUNDS {
            let mut positions = insert(&mut open, transaction, dialect).await?;
            positions.extend(settle(&mut open, transaction, revive(dialect)).await?);
            for position in positions {
                is_new[position] = true;
            }
            settle(&mut open, transaction, find_known(dialect)).await?;
            if open.is_empty() {
                if is_new.contains(&true) {
                    transaction.keep_reserve().await?;
                }
                return Ok(is_new);
            }
            free_keys(&open, transaction, dialect).await?;
        }
        Err(StoreError::unavailable(
            "an event's key keeps changing while it is being stored",
        ))
    }

    fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }
}

/// The first event of each key.
fn by_key(events: &[NewEvent], key: impl Fn(&NewEvent) -> Option<Key>) -> Open<'_> {
    let mut open = Open::new();
    for (position, event) in events.iter().enumerate() {
        if let Some(key) = key(event) {
            open.entry(key.0).or_insert((position, event));
        }
    }
    open
}

/// Inserts the events whose keys are unknown, and gives their positions.
async fn insert(
    open: &mut Open<'_>,
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> Result<Vec<usize>, StoreError> {
    if open.is_empty() {
        return Ok(Vec::new());
    }
    let statement = format!(
        "WITH event (key, scope, retention, size, event_type, dedup_key, tenant) AS (VALUES {rows})
        INSERT INTO tower_webhook_inbox
            (key, scope, retention, size, event_type, dedup_key, tenant, state, due_at, received_at)
        SELECT event.*, 'pending', {now}, {now} FROM event WHERE NOT ({key_is_done})
        ON CONFLICT (key) DO NOTHING RETURNING id, key",
        rows = placeholders(open.len(), 7),
        now = dialect.now,
        key_is_done = key_is_done(dialect),
    );
    let values = open.values().flat_map(|(_, event)| {
        [
            Value::key(&event.key),
            Value::text(&event.scope),
            Value::Integer(millis(event.retention)),
            Value::Integer(event.size() as i64),
            Value::Text(event.event_type.as_deref()),
            Value::Text(event.dedup_key.as_deref()),
            Value::Text(event.tenant.as_deref()),
        ]
    });
    let mut positions = Vec::new();
    let mut requests = Vec::new();
    for row in transaction.fetch(statement, values.collect()).await? {
        let (position, event) = close(open, row.key(1)?)?;
        positions.push(position);
        requests.extend([
            Value::Integer(row.integer(0)?),
            Value::text(&event.head),
            Value::Bytes(&event.body),
        ]);
    }
    if !positions.is_empty() {
        let rows = placeholders(positions.len(), 3);
        let statement = format!(
            "INSERT INTO tower_webhook_inbox_requests (event_id, head, body) VALUES {rows}"
        );
        transaction.fetch(statement, requests).await?;
    }
    Ok(positions)
}

/// Makes a dead event pending again. It keeps its first request, because some senders do not sign
/// the id, so the new request may have a different body.
fn revive(dialect: &Dialect) -> String {
    format!(
        "UPDATE tower_webhook_inbox AS event SET {restart}
        WHERE key IN (SELECT key FROM wanted) AND state || '' = 'dead' AND NOT ({key_is_done})
        RETURNING key",
        restart = restart(dialect),
        key_is_done = key_is_done(dialect),
    )
}

fn find_known(dialect: &Dialect) -> String {
    format!(
        "SELECT key FROM wanted AS event WHERE {key_is_done}
        OR (SELECT state FROM tower_webhook_inbox WHERE key = event.key) IN ('pending', 'running')",
        key_is_done = key_is_done(dialect),
    )
}

/// Runs `statement` on the open keys, which it knows as `wanted`, and gives the positions of the
/// events whose keys it returns.
async fn settle(
    open: &mut Open<'_>,
    transaction: &mut dyn Transaction,
    statement: String,
) -> Result<Vec<usize>, StoreError> {
    if open.is_empty() {
        return Ok(Vec::new());
    }
    let rows = placeholders(open.len(), 1);
    let statement = format!("WITH wanted (key) AS (VALUES {rows}) {statement}");
    let keys = open.keys().map(|key| Value::Bytes(key));
    let rows = transaction.fetch(statement, keys.collect()).await?;
    rows.iter()
        .map(|row| Ok(close(open, row.key(0)?)?.0))
        .collect()
}

/// Gives a random key to each done event whose key has expired or been forgotten. A new event can
/// then use the key, and the old event keeps its history.
async fn free_keys(
    open: &Open<'_>,
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> Result<(), StoreError> {
    let statement = format!(
        "WITH swap (old_key, new_key) AS (VALUES {rows})
        UPDATE tower_webhook_inbox AS event SET key = swap.new_key FROM swap
        WHERE event.key = swap.old_key AND state || '' = 'done' AND NOT ({key_is_done})",
        rows = placeholders(open.len(), 2),
        key_is_done = key_is_done(dialect),
    );
    let keys: Vec<Key> = open
        .keys()
        .flat_map(|old| [Key(*old), Key::random()])
        .collect();
    let values = keys.iter().map(Value::key).collect();
    transaction.fetch(statement, values).await.map(drop)
}

fn close<'a>(open: &mut Open<'a>, key: Key) -> Result<(usize, &'a NewEvent), StoreError> {
    open.remove(&key.0)
        .ok_or_else(|| StoreError::new("the database returned a key that was not requested"))
}
