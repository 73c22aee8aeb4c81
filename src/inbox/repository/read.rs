//! The operator's queries.

use bytes::Bytes;

use super::handle::{Format, Repository};
use super::order::{self, WAITING};
use super::search::{LAST_CAUSE, Search, direction};
use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::records::{Attempt, Event, WaitReason};
use crate::sql::{Column, NO_BYTES, Row, from_row, row};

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
    last_cause,
    waits_for,
    behind,
    is_ignored
});
from_row!(Attempt {
    number,
    started_at,
    ended_at,
    cause,
    status,
    duration,
    answer,
    free_tries
});

impl Column for WaitReason {
    fn get(row: &dyn Row, column: &str) -> Result<Option<Self>, StoreError> {
        let name = row.text(column).map_err(StoreError::new)?;
        Ok(Self::ALL
            .into_iter()
            .find(|reason| Some(reason.as_str()) == name))
    }
}

row! {
    pub(crate) struct RequestRow {
        pub(crate) head: String,
        pub(crate) body: Bytes,
    }
}

impl Repository {
    pub(crate) async fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<Event>, StoreError> {
        let search = Search::new(filter, self);
        let query = format!(
            "SELECT id, scope, state, event_type, dedup_key, tenant, received_at, attempts, {waiting}, {is_ignored} AS is_ignored,
                CASE state WHEN 'pending' THEN nullif(due_at, {WAITING}) END AS next_attempt_at,
                {LAST_CAUSE} AS last_cause
            FROM tower_webhook_inbox AS event WHERE {search} ORDER BY id {direction} LIMIT {limit}",
            direction = direction(filter),
            waiting = self.waiting(),
            is_ignored = self.format.is_ignored(),
        );
        match filter.ids.is_some() || filter.dedup_key.is_some() {
            true if self.format == Format::Current => {
                self.database.browse(query, search.values()).await
            }
            _ => self.database.fetch(query, search.values()).await,
        }
    }

    /// The columns `waits_for` and `behind` of an [`Event`].
    fn waiting(&self) -> String {
        let now = self.database.dialect().now;
        let queue = |condition: &str| {
            format!(
                "(SELECT {condition} FROM tower_webhook_inbox_queues AS queue WHERE queue.scope = event.scope)"
            )
        };
        let mut reasons = vec![
            (WaitReason::Resume, queue("paused_at IS NOT NULL")),
            (WaitReason::EarlierEvent, format!("due_at = {WAITING}")),
            (
                WaitReason::Application,
                format!("due_at > {now} AND free_tries > 0"),
            ),
            (WaitReason::Retry, format!("due_at > {now}")),
            (WaitReason::Application, queue("gate = 'closed'")),
            (
                WaitReason::Rate,
                queue(&format!("rate_used_until > ({now} - 1000) * 1000")),
            ),
            (WaitReason::Worker, "true".to_owned()),
        ];
        let mut behind = order::first("id", "event.order_key");
        if self.format == Format::One {
            reasons.retain(|(reason, _)| matches!(reason, WaitReason::Retry | WaitReason::Worker));
            behind = "id".to_owned();
        }
        let cases = reasons
            .iter()
            .map(|(reason, condition)| format!(" WHEN {condition} THEN '{}'", reason.as_str()));
        format!(
            "CASE WHEN state <> 'pending' THEN NULL{cases} END AS waits_for,
            CASE due_at WHEN {WAITING} THEN nullif({behind}, id) END AS behind",
            cases = String::from_iter(cases),
        )
    }

    pub(crate) async fn ids(&self, filter: &Filter) -> Result<Vec<i64>, StoreError> {
        self.find_ids(&Search::new(filter, self)).await
    }

    pub(crate) async fn attempts(&self, id: i64) -> Result<Vec<Attempt>, StoreError> {
        let query = format!(
            "SELECT number, started_at, ended_at, cause, {status} AS status, {duration} AS duration,
                {answer} AS answer, coalesce({repeats}, 0) AS free_tries
            FROM tower_webhook_inbox_attempts WHERE event_id = {id} ORDER BY number",
            status = self.format.or_null("status"),
            duration = self.format.or_null("duration"),
            repeats = self.format.or_null("repeats"),
            answer = match self.format {
                Format::One => NO_BYTES,
                Format::Current => "answer",
            },
        );
        self.database.fetch(query, Vec::new()).await
    }

    pub(crate) async fn request(&self, id: i64) -> Result<Option<RequestRow>, StoreError> {
        let query = format!(
            "SELECT head, body FROM tower_webhook_inbox JOIN tower_webhook_inbox_requests ON event_id = {} WHERE id = {id}",
            self.format.request_id()
        );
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
