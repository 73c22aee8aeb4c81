//! Writes the rows of new events.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use smallvec::SmallVec;

use super::events::record_done;
use super::handle::InboxTransaction;
use super::order::WAITING;
use super::search::since_1970;
use super::take::{AboutEvent, RunningEvent, StoredRequest, TakenEvent};
use crate::backend::{Key, StoreError, millis};
use crate::inbox::transition::Progress;
use crate::sql::{Value, done_keys, placeholders, row, table};

pub(crate) struct NewEvent {
    pub(crate) key: Key,
    /// Other keys under which the event may have been stored. They are never written, because
    /// different events can share one.
    pub(crate) earlier_keys: SmallVec<[Key; 2]>,
    pub(crate) scope: Arc<str>,
    /// The scope that has received it, if it is in a target's queue.
    pub(crate) endpoint: Option<Arc<str>>,
    /// It is above 0.
    pub(crate) order_key: Option<i64>,
    /// Events that have the same number here get their ids in the order in which they are given.
    pub(crate) sequence: Option<i64>,
    /// How long to keep it, if no queue wants it.
    pub(crate) ignored_for: Option<Duration>,
    pub(crate) content: Arc<EventContent>,
}

/// What the copies of an event in several queues have in common.
pub(crate) struct EventContent {
    pub(crate) retention: Duration,
    pub(crate) event_type: Option<String>,
    pub(crate) dedup_key: Option<String>,
    pub(crate) tenant: Option<String>,
    /// When it arrived, if that was not just now.
    pub(crate) received_at: Option<SystemTime>,
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

impl NewEvent {
    pub(super) fn shares_request_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.content, &other.content)
    }
}

impl EventContent {
    pub(crate) fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }

    /// What a worker would read back of an event that has been stored as running.
    pub(crate) fn to_taken(&self, id: i64, key: Key, received_at: SystemTime) -> TakenEvent {
        let about = AboutEvent {
            event_type: self.event_type.clone(),
            dedup_key: self.dedup_key.clone(),
            tenant: self.tenant.clone(),
            received_at,
        };
        let request = StoredRequest {
            key,
            retention: self.retention,
            since_trouble: None,
            head: Some(self.head.clone()),
            // The original would keep its connection's whole buffer alive.
            body: Some(Bytes::copy_from_slice(&self.body)),
        };
        let progress = Progress::FIRST_RUN;
        TakenEvent {
            event: RunningEvent {
                id,
                progress,
                about,
            },
            request,
        }
    }
}

row! {
    pub(super) struct Inserted {
        pub(super) id: i64,
        pub(super) key: Key,
        /// It is `None` for a pending event.
        pub(super) started_at: Option<SystemTime>,
    }
}

impl InboxTransaction {
    /// Inserts those whose keys are not known. An event that has a lease is inserted as
    /// [`Progress::FIRST_RUN`], unless its queue is paused, and any other as pending.
    pub(super) async fn insert_events(
        &mut self,
        events: &[(&NewEvent, Option<Duration>)],
    ) -> Result<Vec<Inserted>, StoreError> {
        let rows = events.iter().map(|(event, lease)| {
            let content = &*event.content;
            [
                Value::key(&event.key),
                Value::text(&event.scope),
                Value::Text(content.event_type.as_deref()),
                Value::Text(content.dedup_key.as_deref()),
                Value::Text(content.tenant.as_deref()),
                Value::integer(millis(content.retention)),
                Value::integer(content.size() as i64),
                Value::integer(event.order_key.unwrap_or(0)),
                Value::integer(lease.map_or(0, millis)),
            ]
        });
        let columns = [
            "key",
            "scope",
            "event_type",
            "dedup_key",
            "tenant",
            "retention",
            "size",
            "order_key",
            "lease",
        ];
        let (events, values) = table("event", columns, 1, rows);
        let dialect = self.0.dialect();
        let starts = "lease > 0 AND scope NOT IN (SELECT scope FROM tower_webhook_inbox_queues WHERE paused_at IS NOT NULL)";
        let statement = format!(
            "INSERT INTO tower_webhook_inbox
                (key, scope, event_type, dedup_key, tenant, retention, size, order_key, state, attempts, free_tries, due_at, received_at)
            SELECT key, scope, event_type, dedup_key, tenant, retention, size, nullif(order_key, 0),
                CASE WHEN {starts} THEN 'running' ELSE 'pending' END, CASE WHEN {starts} THEN 1 ELSE 0 END, 0,
                CASE WHEN {starts} THEN {now} + lease WHEN order_key = 0 THEN {now} ELSE {WAITING} END, {now}
            FROM {events} WHERE NOT {key_is_done}
            ON CONFLICT (key) DO NOTHING RETURNING id, key, CASE attempts WHEN 1 THEN received_at END AS started_at",
            now = dialect.now,
            key_is_done = done_keys::is_done(dialect, "event.key"),
        );
        self.0.fetch(statement, values).await
    }

    /// Stores the requests of events that have just been inserted. What few events have is written
    /// by a statement of its own, so that the others do not pay for it.
    pub(super) async fn complete_events(
        &mut self,
        events: &[(i64, &NewEvent)],
    ) -> Result<(), StoreError> {
        let (mut requests, mut rows) = (Vec::new(), Vec::new());
        for copies in events.chunk_by(|one, other| one.1.shares_request_with(other.1)) {
            let (first_id, NewEvent { content, .. }) = copies[0];
            // A release that knows no targets deletes the request that has a deleted event's id.
            let shared_id = (copies.len() > 1).then_some(-first_id);
            requests.extend([
                Value::integer(shared_id.unwrap_or(first_id)),
                Value::text(&content.head),
                Value::bytes(&content.body),
            ]);
            for (id, event) in copies {
                let numbers = [
                    shared_id,
                    content.received_at.map(since_1970),
                    event.ignored_for.map(millis),
                ];
                if event.endpoint.is_some() || numbers != [None; 3] {
                    let [request_id, received_at, keep] = numbers.map(Value::Integer);
                    let endpoint = Value::Text(event.endpoint.as_deref());
                    rows.push([Value::integer(*id), endpoint, request_id, received_at, keep]);
                }
            }
        }
        if !requests.is_empty() {
            let rows = placeholders(requests.len() / 3, 3);
            let statement = format!(
                "INSERT INTO tower_webhook_inbox_requests (event_id, head, body) VALUES {rows}"
            );
            self.0.run(statement, requests).await?;
        }
        if rows.is_empty() {
            return Ok(());
        }
        let dialect = self.0.dialect();
        let columns = ["id", "endpoint", "request_id", "received_at", "keep"];
        let (more, values) = table("more", columns, 1, rows);
        let statement = format!(
            "UPDATE tower_webhook_inbox AS event SET endpoint = more.endpoint, request_id = more.request_id,
                received_at = coalesce(more.received_at, event.received_at), due_at = coalesce({now} + keep, due_at),
                state = CASE WHEN keep IS NULL THEN state ELSE 'done' END, remark = CASE WHEN keep IS NOT NULL THEN 'ignored' END
            FROM {more} WHERE event.id = more.id",
            now = dialect.now,
        );
        self.0.run(statement, values).await?;
        let ignored = events
            .iter()
            .filter(|(_, event)| event.ignored_for.is_some());
        self.execute(record_done(dialect, ignored.map(|(id, _)| *id)))
            .await
    }
}
