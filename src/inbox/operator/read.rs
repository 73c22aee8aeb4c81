//! The operations that change nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http::Request;

use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::handle::Inbox;
use crate::inbox::head::Head;
use crate::inbox::records::{Attempt, Event, Stats};
use crate::inbox::repository::to_time;
use crate::inbox::state::State;
use crate::scheme::CREDENTIALS;
use crate::sql::{Database, Row, Value};

/// Inspecting events. Each of these methods fails if the database cannot be read.
impl Inbox {
    /// Counts the events that match `filter`, by state. Returns one entry for each scope that has
    /// such events.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// for stats in inbox.stats(&Filter::new()).await? {
    ///     println!("{}: {} pending, {} dead", stats.scope, stats.pending, stats.dead);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn stats(&self, filter: &Filter) -> Result<Vec<Stats>, StoreError> {
        read_stats(self.database(), filter).await
    }

    /// Returns the first `limit` events that match `filter`, ordered by id.
    ///
    /// Use [`Filter::after_id`] to read them page by page:
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// let mut filter = Filter::new().state(State::Dead);
    /// loop {
    ///     let page = inbox.list(&filter, 100).await?;
    ///     for event in &page {
    ///         println!("{}: {:?}", event.id, event.last_cause);
    ///     }
    ///     let Some(last) = page.last() else { break };
    ///     filter = filter.after_id(last.id);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<Event>, StoreError> {
        let (condition, values) = filter.condition();
        let query = format!(
            "SELECT id, scope, state, event_type, dedup_key, tenant, received_at, attempts, due_at,
                (SELECT cause FROM tower_webhook_inbox_attempts WHERE event_id = id AND number = attempts)
            FROM tower_webhook_inbox WHERE {condition} ORDER BY id LIMIT {limit}"
        );
        let rows = self.database().read(query, values).await?;
        rows.iter().map(|row| event(&**row)).collect()
    }

    /// Returns the ids of all events that match `filter` at one moment, in ascending order.
    ///
    /// Use it to ask a person before a change. A filter with these [`ids`](Filter::ids) cannot take
    /// an event that arrives or fails while they think.
    pub async fn ids(&self, filter: &Filter) -> Result<Vec<i64>, StoreError> {
        find_ids(self.database(), filter.condition()).await
    }

    /// Returns the event with this id, or `None` if it does not exist or has been purged or
    /// deleted.
    pub async fn event(&self, id: i64) -> Result<Option<Event>, StoreError> {
        Ok(self.list(&Filter::new().ids([id]), 1).await?.pop())
    }

    /// Returns the attempts to handle the event with this id, oldest first.
    pub async fn attempts(&self, id: i64) -> Result<Vec<Attempt>, StoreError> {
        let query = format!(
            "SELECT number, started_at, ended_at, cause FROM tower_webhook_inbox_attempts
            WHERE event_id = {id} ORDER BY number"
        );
        let rows = self.database().read(query, Vec::new()).await?;
        let attempts = rows.iter().map(|row| {
            Ok(Attempt {
                number: row.number(0)?,
                started_at: to_time(row.integer(1)?),
                ended_at: row.optional_integer(2)?.map(to_time),
                cause: row.optional_text(3)?.map(str::to_owned),
            })
        });
        attempts.collect()
    }

    /// Returns the request of the event with this id, or `None` if there is no such event.
    ///
    /// The request is as it arrived, except that it has no headers that contain credentials. Its
    /// query is complete, and may contain a token.
    ///
    /// ```no_run
    /// # use tower_webhook::inbox::Inbox;
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// if let Some(request) = inbox.request(42).await? {
    ///     println!("{} {}: {:?}", request.method(), request.uri(), request.body());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn request(&self, id: i64) -> Result<Option<Request<Bytes>>, StoreError> {
        let query =
            format!("SELECT head, body FROM tower_webhook_inbox_requests WHERE event_id = {id}");
        let Some(row) = self.database().read(query, Vec::new()).await?.pop() else {
            return Ok(None);
        };
        let body = Bytes::copy_from_slice(row.optional_bytes(1)?.unwrap_or_default());
        let mut request = Head::from_json(row.text(0)?)?.original_request(body)?;
        // The process that stored the request may have known fewer of these headers.
        for name in CREDENTIALS {
            request.headers_mut().remove(*name);
        }
        Ok(Some(request))
    }
}

/// One statement sees one moment, which pages would not. It joins the ids into one text, because a
/// row for each would take many times the memory.
pub(super) async fn find_ids(
    database: &dyn Database,
    (condition, values): (String, Vec<Value<'_>>),
) -> Result<Vec<i64>, StoreError> {
    let query = format!(
        "SELECT string_agg(CAST(id AS text), ' ') FROM tower_webhook_inbox WHERE {condition}"
    );
    let mut ids = Vec::new();
    for row in database.read(query, values).await? {
        for id in row.optional_text(0)?.unwrap_or_default().split_whitespace() {
            ids.push(id.parse().map_err(StoreError::new)?);
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

pub(in crate::inbox) async fn read_stats(
    database: &dyn Database,
    filter: &Filter,
) -> Result<Vec<Stats>, StoreError> {
    let (condition, values) = filter.condition();
    let query = format!(
        "SELECT scope, state, count(*), {now} - min(received_at) FROM tower_webhook_inbox
        WHERE {condition} GROUP BY scope, state",
        now = database.dialect().now,
    );
    let mut scopes: BTreeMap<String, Stats> = BTreeMap::new();
    for row in database.read(query, values).await? {
        let scope = row.text(0)?;
        let stats = scopes.entry(scope.to_owned()).or_default();
        scope.clone_into(&mut stats.scope);
        let count = row.integer(2)?.unsigned_abs();
        match state(&*row, 1)? {
            State::Pending => {
                let age = row.integer(3)?.try_into().unwrap_or(0);
                stats.oldest_pending_age = Some(Duration::from_millis(age));
                stats.pending = count;
            }
            State::Running => stats.running = count,
            State::Done => stats.done = count,
            State::Dead => stats.dead = count,
        }
    }
    Ok(scopes.into_values().collect())
}

fn event(row: &dyn Row) -> Result<Event, StoreError> {
    let text = |column| Ok::<_, StoreError>(row.optional_text(column)?.map(str::to_owned));
    let state = state(row, 2)?;
    let due_at = to_time(row.integer(8)?);
    Ok(Event {
        id: row.integer(0)?,
        scope: row.text(1)?.to_owned(),
        state,
        event_type: text(3)?,
        dedup_key: text(4)?,
        tenant: text(5)?,
        received_at: to_time(row.integer(6)?),
        attempts: row.number(7)?,
        next_attempt_at: (state == State::Pending).then_some(due_at),
        last_cause: text(9)?,
    })
}

fn state(row: &dyn Row, column: usize) -> Result<State, StoreError> {
    row.text(column)?.parse().map_err(StoreError::new)
}
