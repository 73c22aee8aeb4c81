//! Stores new events, and finds the duplicates among them.
//!
//! An event is reported as new or as a duplicate only if the database returned a row with its key.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::events::KeyedEvent;
use super::handle::InboxTransaction;
use super::insert::{Inserted, NewEvent};
use super::order;
use super::search::Search;
use super::take::start_attempts;
use crate::backend::{Key, StoreError};
use crate::inbox::state::State;
use crate::inbox::transition::{Progress, Trigger, is_duplicate};
use crate::sql::{Value, done_keys, placeholders, row};

/// Another round is needed only where a key was freed or deleted during the one before.
const ROUNDS: usize = 3;
/// Both databases limit the values of one statement.
const EVENTS_AT_ONCE: usize = 1000;
/// A further event of a request takes about as long to write as this many bytes of a body.
const BYTES_OF_A_ROW: usize = 1 << 10;

/// The events of one request: one for each of its items and each queue that wants that item. They
/// are stored all together, or not at all.
pub(crate) struct NewRequest(pub(crate) Vec<NewEvent>);

/// What becomes of one event.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement {
    /// A worker has room for the event, and would hold it for this long.
    lease: Option<Duration>,
    /// It is `None` for a duplicate.
    pub(crate) id: Option<i64>,
    /// When it arrived, if it is stored as running, and so belongs to that worker.
    pub(crate) started_at: Option<SystemTime>,
}

/// The events that have no answer yet, each with its position. They are sorted by key, so that two
/// transactions lock their rows in one order.
type Unsettled<'a> = BTreeMap<[u8; 16], (usize, &'a NewEvent)>;

impl NewRequest {
    pub(crate) fn size(&self) -> usize {
        let items = self.0.chunk_by(NewEvent::shares_request_with);
        let bytes = items
            .flat_map(<[_]>::first)
            .map(|event| event.content.size());
        bytes.sum::<usize>() + self.0.len().saturating_sub(1) * BYTES_OF_A_ROW
    }
}

row! {
    /// What the tables know about a key. It need not have an event.
    struct KnownKey {
        key: Key,
        key_is_done: bool,
        id: Option<i64>,
        state: Option<State>,
        is_ignored: bool,
    }
}

impl InboxTransaction {
    /// Stores the events and commits. `leases` has an entry for each of the first events. With a
    /// lease, a new event is stored as running, unless its queue is paused.
    pub(crate) async fn store(
        mut self,
        requests: &[&NewRequest],
        leases: impl IntoIterator<Item = Option<Duration>>,
    ) -> Result<Vec<Vec<Placement>>, StoreError> {
        let events = Vec::from_iter(requests.iter().flat_map(|request| &request.0));
        let mut placements = vec![Placement::default(); events.len()];
        for (placement, lease) in placements.iter_mut().zip(leases) {
            placement.lease = lease;
        }
        // Locked before the events get their ids, so that those rise in the order of the commits.
        let locks = Vec::from_iter(
            events
                .iter()
                .flat_map(|it| [it.order_key, it.sequence])
                .flatten(),
        );
        let bytes = requests.iter().map(|request| request.size()).sum();
        self.execute(order::lock(self.0.dialect(), &locks, bytes))
            .await?;
        for (events, placements) in events
            .chunks(EVENTS_AT_ONCE)
            .zip(placements.chunks_mut(EVENTS_AT_ONCE))
        {
            self.store_some(events, placements).await?;
        }
        let mut last = String::new();
        if placements.iter().any(|placement| placement.id.is_some()) {
            self.0.keep_reserve().await?;
            let started = placements.iter().filter(|it| it.started_at.is_some());
            let runs = started.filter_map(|it| Some((it.id?, Progress::FIRST_RUN.latest_ticket())));
            last = start_attempts(self.0.dialect(), &Vec::from_iter(runs));
            last += &order::release(&Vec::from_iter(events.iter().filter_map(|it| it.order_key)));
        }
        self.0.commit_after(last).await?;
        let mut placements = placements.into_iter();
        let of_request =
            |request: &&NewRequest| placements.by_ref().take(request.0.len()).collect();
        Ok(requests.iter().map(of_request).collect())
    }

    async fn store_some(
        &mut self,
        events: &[&NewEvent],
        placements: &mut [Placement],
    ) -> Result<(), StoreError> {
        let mut unknown = by_key(events, |event| &event.earlier_keys);
        self.settle_known(&mut unknown, placements).await?;
        let mut open = by_key(events, |event| {
            let is_new = event
                .earlier_keys
                .iter()
                .all(|key| unknown.contains_key(&key.0));
            if is_new {
                std::slice::from_ref(&event.key)
            } else {
                &[]
            }
        });
        for _ in 0..ROUNDS {
            self.insert_unknown(&mut open, placements).await?;
            self.settle_known(&mut open, placements).await?;
            if open.is_empty() {
                return Ok(());
            }
            self.free_keys(&open).await?;
        }
        Err(StoreError::unavailable(
            "an event's key keeps changing while it is being stored",
        ))
    }

    async fn insert_unknown(
        &mut self,
        open: &mut Unsettled<'_>,
        placements: &mut [Placement],
    ) -> Result<(), StoreError> {
        if open.is_empty() {
            return Ok(());
        }
        // Events under a lock get their ids as they arrived. The lock rules out a deadlock.
        let mut events = Vec::from_iter(open.values().copied());
        events
            .sort_by_key(|(position, event)| event.order_key.or(event.sequence).map(|_| *position));
        let with_lease = |(position, event): (usize, _)| (event, placements[position].lease);
        let events = Vec::from_iter(events.into_iter().map(with_lease));
        let mut inserted = Vec::new();
        for Inserted {
            id,
            key,
            started_at,
        } in self.insert_events(&events).await?
        {
            let (position, event) = settle(open, key)?;
            placements[position].id = Some(id);
            placements[position].started_at = started_at;
            inserted.push((position, id, event));
        }
        inserted.sort_by_key(|(position, ..)| *position);
        let inserted = Vec::from_iter(inserted.into_iter().map(|(_, id, event)| (id, event)));
        self.complete_events(&inserted).await
    }

    /// Settles the duplicates. It makes dead events pending again, and ignored ones that may now be
    /// wanted. Those keep their first request, because some senders do not sign the id, so the new
    /// request may have a different body.
    async fn settle_known(
        &mut self,
        open: &mut Unsettled<'_>,
        placements: &mut [Placement],
    ) -> Result<(), StoreError> {
        if open.is_empty() {
            return Ok(());
        }
        // It locks nothing, so that a duplicate costs no write and waits for no worker.
        let query = format!(
            "WITH wanted (key) AS (VALUES {rows})
            SELECT wanted.key, {key_is_done} AS key_is_done, id, state, {is_ignored} AS is_ignored
            FROM wanted LEFT JOIN tower_webhook_inbox AS event ON event.key = wanted.key",
            rows = placeholders(open.len(), 1),
            is_ignored = self.1.is_ignored(),
            key_is_done = done_keys::is_done(self.0.dialect(), "wanted.key"),
        );
        let keys = open.keys().map(|key| Value::bytes(key));
        let mut unhandled = Vec::new();
        for known in self.0.fetch::<KnownKey>(query, keys.collect()).await? {
            let is_wanted = open
                .get(&known.key.0)
                .is_some_and(|(_, it)| it.ignored_for.is_none());
            if known.is_ignored && known.key_is_done && is_wanted {
                unhandled.extend(known.id);
            } else if is_duplicate(known.state, known.key_is_done) {
                settle(open, known.key)?;
            } else if known.state == Some(State::Dead) {
                unhandled.extend(known.id);
            }
        }
        if unhandled.is_empty() {
            return Ok(());
        }
        let (mut revived, mut done) = (Vec::new(), Vec::new());
        for KeyedEvent { event, key } in self.lock_with_keys(&Search::by_ids(&unhandled)).await? {
            if let Some(moved) = event.after(Trigger::Redelivered) {
                placements[settle(open, key)?.0].id = Some(event.id);
                revived.push(moved);
                done.extend(event.key_is_done.then_some(key));
            } else if is_duplicate(Some(event.progress.state), event.key_is_done) {
                settle(open, key)?;
            }
        }
        done_keys::forget(&mut self.0, &done).await?;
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
fn by_key<'a>(events: &[&'a NewEvent], keys: impl Fn(&'a NewEvent) -> &'a [Key]) -> Unsettled<'a> {
    let mut open = Unsettled::new();
    for (position, event) in events.iter().enumerate() {
        for key in keys(event) {
            open.entry(key.0).or_insert((position, *event));
        }
    }
    open
}

fn settle<'a>(open: &mut Unsettled<'a>, key: Key) -> Result<(usize, &'a NewEvent), StoreError> {
    open.remove(&key.0)
        .ok_or_else(|| StoreError::new("the database returned a key that was not requested"))
}
