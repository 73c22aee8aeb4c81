//! Stores new events, and finds the duplicates among them.
//!
//! An event is reported as new or as a duplicate only if the database returned a row with its key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::events::KeyedEvent;
use super::handle::{Format, InboxTransaction, Repository};
use super::order::{self, WAITING};
use super::search::Search;
use crate::backend::{Key, StoreError, millis};
use crate::inbox::state::State;
use crate::inbox::transition::{Trigger, is_duplicate};
use crate::sql::{
    Batcher, Database, Transaction, Value, Write, done_keys, placeholders, row, table,
};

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
    /// It is above 0.
    pub(crate) order_key: Option<i64>,
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

pub(crate) type Arrivals = Arc<Batcher<NewEvent>>;

impl Repository {
    pub(crate) fn arrivals(&self) -> Arrivals {
        Batcher::new(self.database.clone())
    }
}

/// The events that have no answer yet, each with its position in the batch. They are sorted by key,
/// so that two transactions lock their rows in one order.
type Unsettled<'a> = BTreeMap<[u8; 16], (usize, &'a NewEvent)>;

impl Write for NewEvent {
    /// The id of the event that this delivery has made pending, or `None` for a duplicate.
    type Output = Option<i64>;
    type Destination = Arc<dyn Database>;

    async fn send(
        events: &[Self],
        transaction: Box<dyn Transaction>,
        _: &Self::Destination,
    ) -> Result<Vec<Option<i64>>, StoreError> {
        let mut transaction = InboxTransaction(transaction, Format::Current);
        // Locked before the events get their ids, so that those rise in the order of the commits.
        let order_keys = Vec::from_iter(events.iter().filter_map(|event| event.order_key));
        let bytes = events.iter().map(Self::size).sum();
        let lock = order::lock(transaction.0.dialect(), &order_keys, bytes);
        transaction.execute(lock).await?;
        let mut new_ids = vec![None; events.len()];
        let mut unknown = by_key(events, |event| event.earlier_key);
        transaction.settle_known(&mut unknown, &mut new_ids).await?;
        let mut open = by_key(events, |event| match event.earlier_key {
            Some(earlier) if !unknown.contains_key(&earlier.0) => None,
            _ => Some(event.key),
        });
        for _ in 0..ROUNDS {
            transaction.insert_unknown(&mut open, &mut new_ids).await?;
            transaction.settle_known(&mut open, &mut new_ids).await?;
            if open.is_empty() {
                if new_ids.iter().any(Option::is_some) {
                    transaction.execute(order::release(&order_keys)).await?;
                    transaction.0.keep_reserve().await?;
                }
                return transaction.commit().await.map(|()| new_ids);
            }
            transaction.free_keys(&open).await?;
        }
        Err(StoreError::unavailable(
            "an event's key keeps changing while it is being stored",
        ))
    }

    fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }
}

row! {
    struct Inserted {
        id: i64,
        key: Key,
    }
}

row! {
    /// What the tables know about a key. It need not have an event.
    struct KnownKey {
        key: Key,
        key_is_done: bool,
        id: Option<i64>,
        state: Option<State>,
    }
}

impl InboxTransaction {
    async fn insert_unknown(
        &mut self,
        open: &mut Unsettled<'_>,
        new_ids: &mut [Option<i64>],
    ) -> Result<(), StoreError> {
        if open.is_empty() {
            return Ok(());
        }
        // Ordered events get their ids as they arrived. The locks on their keys rule out a deadlock.
        let mut events = Vec::from_iter(open.values().copied());
        events.sort_by_key(|(position, event)| event.order_key.map(|_| *position));
        let rows = events.iter().map(|(_, event)| {
            let (retention, order_key) = (millis(event.retention), event.order_key.unwrap_or(0));
            format!("(?,?,?,?,?,{retention},{},{order_key})", event.size())
        });
        let dialect = self.0.dialect();
        let statement = format!(
            "INSERT INTO tower_webhook_inbox
                (key, scope, event_type, dedup_key, tenant, retention, size, order_key, state, due_at, received_at)
            SELECT key, scope, event_type, dedup_key, tenant, retention, size, nullif(order_key, 0), 'pending',
                CASE order_key WHEN 0 THEN {now} ELSE {WAITING} END, {now}
            FROM {events} WHERE NOT {key_is_done}
            ON CONFLICT (key) DO NOTHING RETURNING id, key",
            events = table("event", &["key", "scope", "event_type", "dedup_key", "tenant", "retention", "size", "order_key"], rows),
            now = dialect.now,
            key_is_done = done_keys::is_done(dialect, "event.key"),
        );
        let values = events.iter().flat_map(|(_, event)| {
            [
                Value::key(&event.key),
                Value::text(&event.scope),
                Value::Text(event.event_type.as_deref()),
                Value::Text(event.dedup_key.as_deref()),
                Value::Text(event.tenant.as_deref()),
            ]
        });
        let inserted: Vec<Inserted> = self.0.fetch(statement, values.collect()).await?;
        let mut requests = Vec::new();
        for &Inserted { id, key } in &inserted {
            let (position, event) = settle(open, key)?;
            new_ids[position] = Some(id);
            requests.extend([
                Value::Integer(id),
                Value::text(&event.head),
                Value::Bytes(&event.body),
            ]);
        }
        if !inserted.is_empty() {
            let rows = placeholders(inserted.len(), 3);
            let statement = format!(
                "INSERT INTO tower_webhook_inbox_requests (event_id, head, body) VALUES {rows}"
            );
            self.0.run(statement, requests).await?;
        }
        Ok(())
    }

    /// Settles the duplicates, and makes dead events pending again. Those keep their first request,
    /// because some senders do not sign the id, so the new request may have a different body.
    async fn settle_known(
        &mut self,
        open: &mut Unsettled<'_>,
        new_ids: &mut [Option<i64>],
    ) -> Result<(), StoreError> {
        if open.is_empty() {
            return Ok(());
        }
        // It locks nothing, so that a duplicate costs no write and waits for no worker.
        let query = format!(
            "WITH wanted (key) AS (VALUES {rows})
            SELECT wanted.key, {key_is_done} AS key_is_done, id, state
            FROM wanted LEFT JOIN tower_webhook_inbox AS event ON event.key = wanted.key",
            rows = placeholders(open.len(), 1),
            key_is_done = done_keys::is_done(self.0.dialect(), "wanted.key"),
        );
        let keys = open.keys().map(|key| Value::Bytes(key));
        let mut dead = Vec::new();
        for known in self.0.fetch::<KnownKey>(query, keys.collect()).await? {
            if is_duplicate(known.state, known.key_is_done) {
                settle(open, known.key)?;
            } else if known.state == Some(State::Dead) {
                dead.extend(known.id);
            }
        }
        if dead.is_empty() {
            return Ok(());
        }
        let mut revived = Vec::new();
        for KeyedEvent { event, key } in self.lock_with_keys(&Search::by_ids(&dead)).await? {
            if let Some(moved) = event.after(Trigger::Redelivered) {
                new_ids[settle(open, key)?.0] = Some(event.id);
                revived.push(moved);
            } else if is_duplicate(Some(event.progress.state), event.key_is_done) {
                settle(open, key)?;
            }
        }
        self.save(&revived, "").await
    }

    /// Gives a random key to each done event whose key has expired or been forgotten. A new event
    /// can then use the key, and the old event keeps its history.
    async fn free_keys(&mut self, open: &Unsettled<'_>) -> Result<(), StoreError> {
        let statement = format!(
            "WITH swap (old_key, new_key) AS (VALUES {rows})
            UPDATE tower_webhook_inbox AS event SET key = swap.new_key FROM swap
            WHERE event.key = swap.old_key AND state || '' = 'done' AND NOT {key_is_done}",
            rows = placeholders(open.len(), 2),
            key_is_done = done_keys::is_done(self.0.dialect(), "event.key"),
        );
        let keys: Vec<Key> = open
            .keys()
            .flat_map(|old| [Key(*old), Key::random()])
            .collect();
        let values = keys.iter().map(Value::key).collect();
        self.0.run(statement, values).await.map(drop)
    }
}

/// The first event of each key.
fn by_key(events: &[NewEvent], key: impl Fn(&NewEvent) -> Option<Key>) -> Unsettled<'_> {
    let mut open = Unsettled::new();
    for (position, event) in events.iter().enumerate() {
        if let Some(key) = key(event) {
            open.entry(key.0).or_insert((position, event));
        }
    }
    open
}

fn settle<'a>(open: &mut Unsettled<'a>, key: Key) -> Result<(usize, &'a NewEvent), StoreError> {
    open.remove(&key.0)
        .ok_or_else(|| StoreError::new("the database returned a key that was not requested"))
}
