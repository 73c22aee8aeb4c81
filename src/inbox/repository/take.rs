//! Takes the events that are ready to run.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use foldhash::HashMap;
use tokio::time::Instant;

use super::events::LockedEvent;
use super::handle::{Format, InboxTransaction};
use crate::backend::{Key, StoreError};
use crate::inbox::transition::{Progress, Ticket, Transition, Trigger};
use crate::sql::{Dialect, Value, list, row, table};

const PROBE_CANDIDATES: usize = 500;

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
        pub(crate) has_tenant: bool,
    }
}

impl ReadyEvent {
    pub(crate) fn id(&self) -> i64 {
        self.event.id
    }

    /// How far it has come once it runs, unless it is done without an attempt.
    pub(crate) fn next_attempt(&self, wanted: &TakeRequest<'_>) -> Option<Progress> {
        let (_, Transition { progress, .. }) = self.event.after(wanted.trigger())?;
        progress.ticket().map(|_| progress)
    }
}

impl TakeRequest<'_> {
    /// A condition: the worker can run the event now, if it is pending.
    pub(super) fn is_ready(&self, dialect: &Dialect) -> String {
        let (now, takes_suspects, is_suspect) =
            (dialect.now, self.takes_suspects, self.is_suspect());
        format!("due_at <= {now} AND ({takes_suspects} OR NOT {is_suspect}) IS TRUE")
    }

    /// The columns of a [`ReadyEvent`], in `tower_webhook_inbox AS event`.
    pub(super) fn columns(&self, dialect: &Dialect) -> String {
        format!(
            "{columns}, size, {is_suspect} AS is_suspect, tenant IS NOT NULL AS has_tenant",
            columns = LockedEvent::columns(dialect, Format::Current),
            is_suspect = self.is_suspect(),
        )
    }

    fn is_suspect(&self) -> String {
        let delays = self.delays;
        format!(
            "(lost_attempts > 1 OR lost_attempts = 1 AND attempts - earlier_attempts >= {delays})"
        )
    }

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
        pub(crate) about: AboutEvent,
    }
}

impl RunningEvent {
    /// Its id, and the ticket of this run.
    pub(crate) fn run(&self) -> (i64, Ticket) {
        (self.id, self.progress.latest_ticket())
    }
}

row! {
    pub(crate) struct AboutEvent {
        pub(crate) event_type: Option<String>,
        pub(crate) dedup_key: Option<String>,
        pub(crate) tenant: Option<String>,
        pub(crate) received_at: SystemTime,
    }
}

/// The columns of an [`AboutEvent`].
pub(super) const ABOUT: &str = "event_type, dedup_key, tenant, received_at";

row! {
    /// What it needs to call the handler.
    pub(crate) struct StoredRequest {
        pub(crate) key: Key,
        pub(crate) retention: Duration,
        /// How long ago the event's previous run ended, if that found the application unavailable.
        pub(crate) since_trouble: Option<Duration>,
        /// These are missing if someone has deleted the request's row. The attempt then fails.
        pub(crate) head: Option<String>,
        pub(crate) body: Option<Bytes>,
    }
}

row! {
    struct FetchedEvent {
        id: i64,
        about: AboutEvent,
        request: StoredRequest,
    }
}

pub(crate) struct TakenEvent {
    pub(crate) event: RunningEvent,
    pub(crate) request: StoredRequest,
}

impl InboxTransaction {
    /// Finds and locks the events that have been due for longest, unless the queue is paused. It
    /// reads only the start of one index, so its cost does not depend on the backlog.
    pub(crate) async fn find_ready(
        &mut self,
        wanted: &TakeRequest<'_>,
    ) -> Result<Vec<ReadyEvent>, StoreError> {
        let dialect = self.0.dialect();
        // In `WHERE`, SQLite would test the pause for each event of the backlog.
        let query = format!(
            "SELECT {columns} FROM tower_webhook_inbox AS event WHERE state = 'pending' AND scope = ? AND {is_ready}
            ORDER BY due_at
            LIMIT CASE WHEN (SELECT paused_at FROM tower_webhook_inbox_queues WHERE scope = ?) IS NULL THEN {limit} ELSE 0 END {lock}",
            columns = wanted.columns(dialect),
            is_ready = wanted.is_ready(dialect),
            limit = wanted.limit,
            lock = dialect.lock_or_skip,
        );
        self.0
            .fetch(query, vec![Value::text(wanted.scope); 2])
            .await
    }

    /// Finds and locks the event that has been tried least, among the oldest or the newest that are
    /// ready.
    pub(crate) async fn find_probe(
        &mut self,
        wanted: &TakeRequest<'_>,
        is_newest: bool,
    ) -> Result<Option<ReadyEvent>, StoreError> {
        let dialect = self.0.dialect();
        let query = format!(
            "SELECT {columns} FROM tower_webhook_inbox AS event WHERE state || '' = 'pending' AND (due_at <= {now}) IS TRUE AND id = (
                SELECT id FROM (
                    SELECT id, attempts + coalesce(free_tries, 0) AS tries, due_at FROM tower_webhook_inbox
                    WHERE state = 'pending' AND scope = ? AND {is_ready} ORDER BY due_at {direction} LIMIT {PROBE_CANDIDATES}) AS candidate
                ORDER BY tries, due_at {direction} LIMIT 1) {lock}",
            columns = wanted.columns(dialect),
            now = dialect.now,
            is_ready = wanted.is_ready(dialect),
            direction = if is_newest { "DESC" } else { "ASC" },
            lock = dialect.lock_or_skip,
        );
        Ok(self
            .0
            .fetch(query, vec![Value::text(wanted.scope)])
            .await?
            .pop())
    }

    /// Takes events that [`find_ready`](Self::find_ready) has found in this transaction, commits,
    /// and returns those for which it has started an attempt. Their leases began after the time that it
    /// returns.
    pub(crate) async fn take(
        mut self,
        events: &[ReadyEvent],
        wanted: &TakeRequest<'_>,
    ) -> Result<(Vec<TakenEvent>, Instant), StoreError> {
        let moved = Vec::from_iter(
            events
                .iter()
                .filter_map(|ready| ready.event.after(wanted.trigger())),
        );
        let started = Vec::from_iter(
            moved
                .iter()
                .filter_map(|(event, next)| Some((event.id, next.progress.ticket()?))),
        );
        let ids = list(started.iter().map(|(id, _)| id));
        if ids.is_empty() {
            return self
                .save_and_commit(&moved, "")
                .await
                .map(|()| (Vec::new(), Instant::now()));
        }
        let now = self.0.dialect().now;
        let query = format!(
            "SELECT id, {ABOUT}, key, retention, head, body,
                CASE WHEN attempts + coalesce(free_tries, 0) > 0 THEN (
                    SELECT CASE WHEN coalesce(status, 503) IN (429, 502, 503, 504) THEN {now} - ended_at END FROM tower_webhook_inbox_attempts AS attempt
                    WHERE attempt.event_id = id ORDER BY number DESC LIMIT 1) END AS since_trouble
            FROM tower_webhook_inbox LEFT JOIN tower_webhook_inbox_requests ON event_id = {request_id} WHERE id IN ({ids})",
            request_id = self.1.request_id(),
        );
        let found: Vec<FetchedEvent> = self.0.fetch(query, Vec::new()).await?;
        let leased_at = Instant::now();
        let attempts = start_attempts(self.0.dialect(), &started);
        self.save_and_commit(&moved, &attempts).await?;
        let mut found = HashMap::from_iter(found.into_iter().map(|event| (event.id, event)));
        let in_order = moved.iter().filter_map(|(event, transition)| {
            let FetchedEvent { id, about, request } = found.remove(&event.id)?;
            let progress = transition.progress;
            let event = RunningEvent {
                id,
                progress,
                about,
            };
            Some(TakenEvent { event, request })
        });
        Ok((in_order.collect(), leased_at))
    }
}

/// The statement that writes the rows of these runs' attempts.
pub(super) fn start_attempts(dialect: &Dialect, runs: &[(i64, Ticket)]) -> String {
    if runs.is_empty() {
        return String::new();
    }
    let rows = runs
        .iter()
        .map(|(id, it)| [*id, it.attempt.into(), it.free_tries.into()].map(Value::integer));
    let (started, _) = table("started", ["event_id", "number", "repeats"], 1, rows);
    format!(
        "INSERT INTO tower_webhook_inbox_attempts (event_id, number, repeats, started_at)
        SELECT started.*, {now} FROM {started} WHERE true
        ON CONFLICT (event_id, number) DO UPDATE SET started_at = excluded.started_at,
            ended_at = NULL, cause = NULL, status = NULL, answer = NULL, duration = NULL;",
        now = dialect.now,
    )
}
