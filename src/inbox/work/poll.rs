//! Looks at the queues of all workers with one query, and tells each worker what it has to do.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::backlog::ReadyBacklog;
use super::context::WorkerContext;
use crate::backend::StoreError;
use crate::inbox::records::GateState;
use crate::inbox::repository::{QueueStatus, Repository};
use crate::observe::metrics;
use crate::sql::in_time;

pub(super) type Contexts = BTreeMap<Arc<str>, Arc<WorkerContext>>;

/// It writes only if the state of a gate has changed.
pub(super) async fn poll(repository: &Repository, contexts: &Contexts) -> Result<(), StoreError> {
    if contexts.is_empty() {
        return Ok(());
    }
    let scopes = Vec::from_iter(contexts.keys().map(|scope| &**scope));
    let statuses = in_time(repository.poll(&scopes)).await.inspect_err(|_| {
        for context in contexts.values() {
            context.was_unreachable.store(true, Relaxed);
        }
    })?;
    let mut gates = Vec::new();
    for status in &statuses {
        if let Some(context) = contexts.get(&*status.scope) {
            tell(context, status);
            gates.extend(check_gate(context, status).map(|gate| (&*status.scope, gate)));
        }
    }
    if gates.is_empty() {
        return Ok(());
    }
    gates.sort_by_key(|(scope, _)| *scope);
    in_time(repository.record_gates(&gates))
        .await
        .inspect_err(|_| {
            let changed = gates.iter().filter_map(|(scope, _)| contexts.get(*scope));
            changed.for_each(|context| context.flow.lock().has_news = true);
        })
}

fn tell(context: &WorkerContext, status: &QueueStatus) {
    let scope = &*context.scope;
    let was_paused = mem::replace(&mut context.flow.lock().is_paused, status.is_paused);
    match (was_paused, status.is_paused) {
        (false, true) => tracing::warn!(
            scope,
            "the queue is paused, so events wait until it is resumed"
        ),
        (true, false) => {
            tracing::info!(scope, "the queue is resumed");
            // The application has probably just started.
            context.flow.lock().start_slowly();
            context.alarm.set(Duration::ZERO);
        }
        _ => {}
    }
    if status.ready_in != Some(Duration::ZERO) {
        context.flow.lock().backlog = ReadyBacklog::Empty;
    }
    if let Some(delay) = status.ready_in {
        context.alarm.set(delay);
    }
    if status.has_expired_lease || context.was_unreachable.load(Relaxed) {
        context.may_recover.notify_one();
    }
}

/// Updates the gauges. Returns the gate's state if the database should get it: a worker that has
/// not called the application lately must not overwrite what another one has found.
fn check_gate(context: &WorkerContext, status: &QueueStatus) -> Option<GateState> {
    let has_news = mem::take(&mut context.flow.lock().has_news);
    let concurrency = context.slots.concurrency();
    let (state, limit) = context.slots.with_gate(|gate, running| {
        let limit = gate.limit().min(concurrency);
        let has_backlog = running >= limit || status.ready_in.is_some_and(|time| time.is_zero());
        match limit < concurrency && has_backlog {
            _ if gate.is_closed() => (GateState::Closed, limit),
            true => (GateState::Ramping, limit),
            false => (GateState::Open, limit),
        }
    });
    let gates = GateState::ALL.map(|each| (each.as_str(), each == state));
    metrics::inbox_flow(&context.scope, status.is_paused, &gates, limit);
    (has_news && state != status.gate.unwrap_or_default()).then_some(state)
}
