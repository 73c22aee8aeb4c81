//! Takes the events that are ready to run, for a worker. `find_ready` and `start` must run in one
//! transaction.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::{key_is_done, to_time};
use crate::backend::{Key, StoreError, millis};
use crate::sql::{Dialect, Row, Transaction, Value, list};

/// What a worker asks for.
pub(crate) struct TakeRequest<'a> {
    pub(crate) scope: &'a str,
    pub(crate) limit: usize,
    /// The number of the worker's retry delays.
    pub(crate) delays: usize,
    pub(crate) takes_suspects: bool,
}

/// A pending event whose time has come.
pub(crate) struct ReadyEvent {
    pub(crate) id: i64,
    pub(crate) next_attempt: u32,
    pub(crate) size: usize,
    /// Whether this event may be killing its worker's process: its last two attempts were lost, or
    /// its last attempt was lost and only one is left. It may also just have been running at the
    /// same time as such an event.
    pub(crate) is_suspect: bool,
    /// Its key is done, because a handler has committed it or an endpoint with no inbox has run it.
    pub(crate) is_done: bool,
}

/// What a worker needs to know about an attempt to decide whether and when to retry.
pub(crate) struct Running {
    pub(crate) id: i64,
    pub(crate) attempt: u32,
    /// The attempts before this one, since the event arrived or was last retried by a person.
    pub(crate) failures: usize,
    /// How many attempts in a row were lost before this one.
    pub(crate) lost_attempts: u32,
    pub(crate) event_type: Option<String>,
    pub(crate) dedup_key: Option<String>,
}

impl Running {
    pub(super) const COLUMNS: &str =
        "id, attempts, attempts - earlier_attempts - 1, lost_attempts, event_type, dedup_key";

    pub(super) fn from_row(row: &dyn Row) -> Result<Self, StoreError> {
        Ok(Self {
            id: row.integer(0)?,
            attempt: row.number(1)?,
            failures: row.integer(2)?.try_into().unwrap_or(0),
            lost_attempts: row.number(3)?,
            event_type: row.optional_text(4)?.map(str::to_owned),
            dedup_key: row.optional_text(5)?.map(str::to_owned),
        })
    }
}

/// The rest of a taken event.
pub(crate) struct StoredRequest {
    pub(crate) key: Key,
    pub(crate) retention: Duration,
    pub(crate) received_at: SystemTime,
    /// It is empty if someone has deleted the request's row. The attempt then fails.
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

/// Finds and locks the events that have been due for longest. It reads only the start of one index,
/// so its cost does not depend on the backlog.
pub(crate) async fn find_ready(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    wanted: &TakeRequest<'_>,
) -> Result<Vec<ReadyEvent>, StoreError> {
    let TakeRequest {
        scope,
        limit,
        delays,
        takes_suspects,
    } = *wanted;
    let is_suspect = format!(
        "(lost_attempts > 1 OR lost_attempts = 1 AND attempts - earlier_attempts >= {delays})"
    );
    let query = format!(
        "SELECT id, attempts + 1, size, {is_suspect}, {key_is_done} FROM tower_webhook_inbox AS event
        WHERE state = 'pending' AND scope = ? AND due_at <= {now} AND ({takes_suspects} OR NOT {is_suspect}) IS TRUE
        ORDER BY due_at LIMIT {limit} {lock}",
        key_is_done = key_is_done(dialect),
        now = dialect.now,
        lock = dialect.lock_or_skip,
    );
    let rows = transaction.fetch(query, vec![Value::text(scope)]).await?;
    let due = rows.iter().map(|row| {
        Ok(ReadyEvent {
            id: row.integer(0)?,
            next_attempt: row.number(1)?,
            size: row.integer(2)?.try_into().unwrap_or(0),
            is_suspect: row.flag(3)?,
            is_done: row.flag(4)?,
        })
    });
    due.collect()
}

/// Marks events as done with no attempt.
pub(crate) async fn skip(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    ids: &[i64],
    keep_done: Duration,
) -> Result<(), StoreError> {
    if ids.is_empty() {
        return Ok(());
    }
    let statement = format!(
        "UPDATE tower_webhook_inbox SET state = 'done', due_at = {now} + {keep} WHERE id IN ({ids})",
        now = dialect.now,
        keep = millis(keep_done),
        ids = list(ids),
    );
    transaction.execute(statement).await
}

/// Starts an attempt for each event. The attempt counts from its start, so an event that kills its
/// process eventually becomes dead.
pub(crate) async fn start(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    ids: &[i64],
    lease: Duration,
) -> Result<Vec<(Running, StoredRequest)>, StoreError> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let ids = list(ids);
    let statements = format!(
        "UPDATE tower_webhook_inbox SET state = 'running', attempts = attempts + 1, due_at = {now} + {lease}
        WHERE id IN ({ids});
        INSERT INTO tower_webhook_inbox_attempts (event_id, number, started_at)
        SELECT id, attempts, {now} FROM tower_webhook_inbox WHERE id IN ({ids})
        ON CONFLICT (event_id, number) DO NOTHING",
        now = dialect.now,
        lease = millis(lease),
    );
    transaction.execute(statements).await?;
    let query = format!(
        "SELECT {columns}, key, retention, received_at, head, body
        FROM tower_webhook_inbox LEFT JOIN tower_webhook_inbox_requests ON event_id = id WHERE id IN ({ids})",
        columns = Running::COLUMNS,
    );
    let rows = transaction.fetch(query, Vec::new()).await?;
    // Each row is dropped as soon as its body has been copied.
    let events = rows.into_iter().map(|row| {
        let content = StoredRequest {
            key: row.key(6)?,
            retention: Duration::from_millis(row.integer(7)?.unsigned_abs()),
            received_at: to_time(row.integer(8)?),
            head: row.optional_text(9)?.unwrap_or_default().to_owned(),
            body: Bytes::copy_from_slice(row.optional_bytes(10)?.unwrap_or_default()),
        };
        Ok((Running::from_row(&*row)?, content))
    });
    events.collect()
}
