//! Lets the tenants of a queue take turns, so that the backlog of one does not delay another.

use std::iter;

use foldhash::HashSet;

use super::handle::InboxTransaction;
use super::take::{ReadyEvent, TakeRequest};
use crate::backend::StoreError;
use crate::sql::{Value, row};

/// The most tenants that get a turn in one transaction.
const TURNS_AT_ONCE: usize = 64;
/// The most tenants that one transaction looks at. Many may have only events that are not due yet.
const STEPS_AT_ONCE: usize = 1000;

/// These repeat the index on the tenants.
const NAME: &str = "substr(tenant, 1, 200)";
const PENDING: &str = "FROM tower_webhook_inbox AS event WHERE tenant IS NOT NULL AND state || '' = 'pending' AND scope = ?";

row! {
    struct VisitedTenant {
        name: String,
        is_ready: bool,
    }
}

row! {
    struct TenantEvent {
        name: String,
        ready: ReadyEvent,
    }
}

impl InboxTransaction {
    /// Shares the worker's room among the tenants that have events ready, in the order of their
    /// names, starting after `last`. It moves `last` on, and fills what is left from `oldest`.
    pub(crate) async fn take_turns(
        &mut self,
        wanted: &TakeRequest<'_>,
        oldest: Vec<ReadyEvent>,
        last: &mut String,
    ) -> Result<Vec<ReadyEvent>, StoreError> {
        let turns = wanted.limit.min(TURNS_AT_ONCE);
        let visited = self.visit_tenants(wanted.scope, last, turns).await?;
        let names = visited.iter().filter(|tenant| tenant.is_ready);
        let names = Vec::from_iter(names.map(|tenant| &*tenant.name));
        let mut events = self.find_shares(wanted, &names).await?;
        // If tenants may still be in line, the next transaction gives them the rest.
        if names.len() < turns || events.is_empty() {
            let ids = HashSet::from_iter(events.iter().map(ReadyEvent::id));
            events.extend(
                oldest
                    .into_iter()
                    .filter(|event| !ids.contains(&event.id())),
            );
        }
        events.truncate(wanted.limit);
        if let Some(tenant) = visited.last() {
            last.clone_from(&tenant.name);
        }
        Ok(events)
    }

    /// Goes round the tenants that have pending events, with one step in the index for each. It
    /// returns those that are ready, and the one at which it ran out of steps.
    async fn visit_tenants(
        &mut self,
        scope: &str,
        last: &str,
        turns: usize,
    ) -> Result<Vec<VisitedTenant>, StoreError> {
        let after = |name: &str| {
            format!(
                "coalesce((SELECT {NAME} {PENDING} AND {NAME} > {name} ORDER BY {NAME} LIMIT 1),
                    (SELECT {NAME} {PENDING} ORDER BY {NAME} LIMIT 1))"
            )
        };
        let query = format!(
            "WITH RECURSIVE start (name) AS MATERIALIZED (SELECT {start}),
            walk (name, first_name, step) AS (
                SELECT name, name, 1 FROM start
                UNION ALL SELECT nullif({next}, first_name), first_name, step + 1 FROM walk
                WHERE name IS NOT NULL AND step < {STEPS_AT_ONCE})
            SELECT name, is_ready FROM (
                SELECT name, step, (SELECT due_at {PENDING} AND {NAME} = walk.name ORDER BY due_at LIMIT 1) <= {now} AS is_ready
                FROM walk WHERE name IS NOT NULL) AS visited
            WHERE is_ready OR step = {STEPS_AT_ONCE} LIMIT {turns}",
            start = after("?"),
            next = after("walk.name"),
            now = self.0.dialect().now,
        );
        let texts = [scope, last, scope, scope, scope, scope];
        self.0.fetch(query, texts.map(Value::text).into()).await
    }

    /// Finds and locks an equal share of each tenant's oldest events. Each tenant's first event
    /// comes before any tenant's second.
    async fn find_shares(
        &mut self,
        wanted: &TakeRequest<'_>,
        names: &[&str],
    ) -> Result<Vec<ReadyEvent>, StoreError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let dialect = self.0.dialect();
        let share = format!(
            "SELECT * FROM (SELECT {NAME} AS name, {columns} {PENDING} AND {NAME} = ? AND {is_ready}
                ORDER BY due_at LIMIT {limit} {lock}) AS share",
            columns = wanted.columns(dialect),
            is_ready = wanted.is_ready(dialect),
            limit = wanted.limit.div_ceil(names.len()),
            lock = dialect.lock_or_skip,
        );
        let query = vec![share; names.len()].join(" UNION ALL ");
        let texts = names.iter().flat_map(|name| [wanted.scope, name]);
        let found: Vec<TenantEvent> = self
            .0
            .fetch(query, texts.map(Value::text).collect())
            .await?;
        let shares = found.chunk_by(|one, other| one.name == other.name);
        let places = Vec::from_iter(shares.flat_map(|share| 0..share.len()));
        let mut placed = Vec::from_iter(iter::zip(places, found));
        placed.sort_by_key(|(place, _)| *place);
        Ok(placed.into_iter().map(|(_, event)| event.ready).collect())
    }
}
