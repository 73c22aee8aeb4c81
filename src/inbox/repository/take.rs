//! Takes the events that are ready to run, and keeps their leases.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::events::{LockedEvent, PROGRESS};
use super::handle::InboxTransaction;
use crate::backend::{Key, StoreError, millis};
use crate::inbox::transition::{Progress, Trigger};
use crate::sql::{Value, list, row};

const EXPIRED_AT_ONCE: usize = 500;

/// What a worker asks for.
pub(crate) struct TakeRequest<'a> {
    pub(crate) scope: &'a str,
    pub(crate) limit: usize,
    /// The number of the worker's retry delays.
    pub(crate) delays: usize,
    pub(crate) takes_suspects: bool,
    pub(crate) lease: Duration,
    pub(crate) keep_done: Duration,
}

row! {
    /// A pending event whose time has come.
    pub(crate) struct ReadyEvent {
        event: LockedEvent,
        pub(crate) size: usize,
        /// Whether this event may be killing its worker's process: its last two attempts were lost,
        /// or its last attempt was lost and only one is left. It may also just have been running at
        /// the same time as such an event.
        pub(crate) is_suspect: bool,
    }
}

impl ReadyEvent {
    /// Its id and the number of its next attempt, unless it is done without one.
    pub(crate) fn next_attempt(&self, wanted: &TakeRequest<'_>) -> Option<(i64, u32)> {
        let (event, transition) = self.event.after(wanted.trigger())?;
        Some((event.id, transition.progress.running_attempt()?))
    }
}

impl TakeRequest<'_> {
    fn trigger(&self) -> Trigger<'static> {
        Trigger::Taken {
            lease: self.lease,
            keep_done: self.keep_done,
        }
    }
}

row! {
    /// What a worker needs to know about an event to retry it, and to log that.
    pub(crate) struct RunningEvent {
        pub(crate) id: i64,
        pub(crate) progress: Progress,
        pub(crate) event_type: Option<String>,
        pub(crate) dedup_key: Option<String>,
    }
}

row! {
    /// What it needs to call the handler.
    pub(crate) struct StoredRequest {
        pub(crate) key: Key,
        pub(crate) retention: Duration,
        pub(crate) received_at: SystemTime,
        /// These are missing if someone has deleted the request's row. The attempt then fails.
        pub(crate) head: Option<String>,
        pub(crate) body: Option<Bytes>,
    }
}

row! {
    pub(crate) struct TakenEvent {
        pub(crate) event: RunningEvent,
        pub(crate) request: StoredRequest,
    }
}

impl InboxTransaction {
    /// Finds and locks the events that have been due for longest. It reads only the start of one
    /// index, so its cost does not depend on the backlog.
    pub(crate) async fn find_ready(
        &mut self,
        wanted: &TakeRequest<'_>,
    ) -> Result<Vec<ReadyEvent>, StoreError> {
        let TakeRequest {
            limit,
            delays,
            takes_suspects,
            ..
        } = *wanted;
        let dialect = self.0.dialect();
        let is_suspect = format!(
            "(lost_attempts > 1 OR lost_attempts = 1 AND attempts - earlier_attempts >= {delays})"
        );
        let query = format!(
            "SELECT {columns}, size, {is_suspect} AS is_suspect FROM tower_webhook_inbox AS event
            WHERE state = 'pending' AND scope = ? AND due_at <= {now} AND ({takes_suspects} OR NOT {is_suspect}) IS TRUE
            ORDER BY due_at LIMIT {limit} {lock}",
            columns = LockedEvent::columns(dialect),
            now = dialect.now,
            lock = dialect.lock_or_skip,
        );
        self.0.fetch(query, vec![Value::text(wanted.scope)]).await
    }

    /// Takes events that [`find_ready`](Self::find_ready) has found in this transaction, and
    /// returns those for which it has started an attempt.
    pub(crate) async fn take(
        &mut self,
        events: &[ReadyEvent],
        wanted: &TakeRequest<'_>,
    ) -> Result<Vec<TakenEvent>, StoreError> {
        let moved = Vec::from_iter(
            events
                .iter()
                .filter_map(|ready| ready.event.after(wanted.trigger())),
        );
        let started = events.iter().filter_map(|ready| ready.next_attempt(wanted));
        let ids = list(started.map(|(id, _)| id));
        if ids.is_empty() {
            return self.save(&moved, "").await.map(|()| Vec::new());
        }
        let start_attempts = format!(
            "INSERT INTO tower_webhook_inbox_attempts (event_id, number, started_at)
            SELECT id, attempts, {now} FROM tower_webhook_inbox WHERE id IN ({ids})
            ON CONFLICT (event_id, number) DO NOTHING",
            now = self.0.dialect().now,
        );
        self.save(&moved, &start_attempts).await?;
        let query = format!(
            "SELECT id, {PROGRESS}, event_type, dedup_key, key, retention, received_at, head, body
            FROM tower_webhook_inbox LEFT JOIN tower_webhook_inbox_requests ON event_id = id WHERE id IN ({ids})"
        );
        self.0.fetch(query, Vec::new()).await
    }

    /// `attempts` has the id and the attempt's number of each event.
    pub(crate) async fn renew(
        &mut self,
        attempts: &[(i64, u32)],
        lease: Duration,
    ) -> Result<(), StoreError> {
        if attempts.is_empty() {
            return Ok(());
        }
        let dialect = self.0.dialect();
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
        self.0.execute(statement).await
    }

    /// Finds and locks running events whose leases have ended.
    pub(crate) async fn find_expired(
        &mut self,
        scope: &str,
    ) -> Result<Vec<RunningEvent>, StoreError> {
        let dialect = self.0.dialect();
        let query = format!(
            "SELECT id, {PROGRESS}, event_type, dedup_key FROM tower_webhook_inbox
            WHERE state = 'running' AND scope = ? AND due_at <= {now} ORDER BY due_at LIMIT {EXPIRED_AT_ONCE} {lock}",
            now = dialect.now,
            lock = dialect.lock_or_skip,
        );
        self.0.fetch(query, vec![Value::text(scope)]).await
    }
}
