//! The operator's queries.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::handle::Repository;
use super::search::Search;
use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::records::{Attempt, Event, Stats};
use crate::inbox::state::State;
use crate::sql::{from_row, row};

from_row!(Event {
    id,
    scope,
    state,
    event_type,
    dedup_key,
    tenant,
    received_at,
    attempts,
    next_attempt_at,
    last_cause
});
from_row!(Attempt {
    number,
    started_at,
    ended_at,
    cause
});

row! {
    struct StateCount {
        scope: String,
        state: State,
        events: u64,
        oldest_age: Duration,
    }
}

row! {
    pub(crate) struct RequestRow {
        pub(crate) head: String,
        pub(crate) body: Bytes,
    }
}

impl Repository {
    pub(crate) async fn stats(&self, filter: &Filter) -> Result<Vec<Stats>, StoreError> {
        let search = Search::new(filter);
        let query = format!(
            "SELECT scope, state, count(*) AS events, {now} - min(received_at) AS oldest_age
            FROM tower_webhook_inbox WHERE {search} GROUP BY scope, state",
            now = self.database.dialect().now,
        );
        let mut scopes: BTreeMap<String, Stats> = BTreeMap::new();
        for count in self
            .database
            .fetch::<StateCount>(query, search.values())
            .await?
        {
            let stats = scopes.entry(count.scope.clone()).or_default();
            stats.scope = count.scope;
            match count.state {
                State::Pending => {
                    stats.oldest_pending_age = Some(count.oldest_age);
                    stats.pending = count.events;
                }
                State::Running => stats.running = count.events,
                State::Done => stats.done = count.events,
                State::Dead => stats.dead = count.events,
            }
        }
        Ok(scopes.into_values().collect())
    }

    pub(crate) async fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<Event>, StoreError> {
        let search = Search::new(filter);
        let query = format!(
            "SELECT id, scope, state, event_type, dedup_key, tenant, received_at, attempts,
                CASE state WHEN 'pending' THEN due_at END AS next_attempt_at,
                (SELECT cause FROM tower_webhook_inbox_attempts WHERE event_id = id AND number = attempts) AS last_cause
            FROM tower_webhook_inbox WHERE {search} ORDER BY id LIMIT {limit}"
        );
        self.database.fetch(query, search.values()).await
    }

    pub(crate) async fn ids(&self, filter: &Filter) -> Result<Vec<i64>, StoreError> {
        self.find_ids(&Search::new(filter)).await
    }

    pub(crate) async fn attempts(&self, id: i64) -> Result<Vec<Attempt>, StoreError> {
        let query = format!(
            "SELECT number, started_at, ended_at, cause FROM tower_webhook_inbox_attempts
            WHERE event_id = {id} ORDER BY number"
        );
        self.database.fetch(query, Vec::new()).await
    }

    pub(crate) async fn request(&self, id: i64) -> Result<Option<RequestRow>, StoreError> {
        let query =
            format!("SELECT head, body FROM tower_webhook_inbox_requests WHERE event_id = {id}");
        Ok(self.database.fetch(query, Vec::new()).await?.pop())
    }

    /// One statement sees one moment, which pages would not. It joins the ids into one text,
    /// because a row for each would take many times the memory.
    pub(super) async fn find_ids(&self, search: &Search) -> Result<Vec<i64>, StoreError> {
        let query = format!(
            "SELECT string_agg(CAST(id AS text), ' ') AS value FROM tower_webhook_inbox WHERE {search}"
        );
        let joined: Vec<Option<String>> = self.database.fetch(query, search.values()).await?;
        let ids = joined
            .iter()
            .flatten()
            .flat_map(|ids| ids.split_whitespace());
        let mut ids: Vec<i64> = ids
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map_err(StoreError::new)?;
        ids.sort_unstable();
        Ok(ids)
    }
}
