//! A worker's main task, which takes the events that are ready to run and starts an attempt for
//! each.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::attempt::AttemptTask;
use super::context::WorkerContext;
use super::slots::SlotRequest;
use crate::backend::{StoreError, within};
use crate::inbox::repository::{InboxTransaction, ReadyEvent, TakeRequest};
use crate::inbox::scopes::Standing;
use crate::inbox::stop::Phase;
use crate::sql::{TRANSACTION_LIMIT, in_time, transfer_time};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);
const PAUSE_FOR_LOCKED_RATE: Duration = Duration::from_millis(20);

/// Ends when a shutdown begins, but not in the middle of a transaction.
pub(super) async fn keep_taking(context: &Arc<WorkerContext>) {
    let WorkerContext { stop, alarm, .. } = &**context;
    let mut standing = context.standing.clone();
    while !stop.has_reached(Phase::OnlyReceiving) {
        if !context.has_scope() {
            let held = standing.wait_for(|standing| *standing == Standing::Held);
            stop.before(Phase::OnlyReceiving, held.map(drop)).await;
        }
        let now = Instant::now();
        let changed = alarm.changed.notified();
        match context.next_take(now) {
            None => _ = stop.before(Phase::OnlyReceiving, changed).await,
            Some(time) if time > now => {
                _ = stop
                    .before(Phase::OnlyReceiving, timeout_at(time, changed))
                    .await
            }
            Some(_) => {
                context.flow.lock().is_taking = true;
                let result = take(context).await;
                context.flow.lock().is_taking = false;
                if let Err(error) = result {
                    context.log_error(&error, "cannot take events from the inbox");
                    context.was_unreachable.store(true, Relaxed);
                    context.hold_off(PAUSE_AFTER_ERROR);
                    alarm.set(Duration::ZERO);
                }
            }
        }
    }
}

/// Takes as many events as the worker has room for, and starts their attempts.
pub(super) async fn take(context: &Arc<WorkerContext>) -> Result<Vec<JoinHandle<()>>, StoreError> {
    let WorkerContext {
        scope,
        access,
        slots,
        stop,
        ..
    } = &**context;
    let options = context.options();
    let Some(_turn) = stop
        .before(Phase::OnlyReceiving, access.transactions.acquire())
        .await
    else {
        return Ok(Vec::new());
    };
    let mut transaction = in_time(access.repository.begin()).await?;
    // While the transaction waits for its lock, the worker may be told to stop, and slots become
    // free.
    if stop.has_reached(Phase::OnlyReceiving) || !context.has_scope() {
        return in_time(transaction.commit()).await.map(|()| Vec::new());
    }
    let mut allowance = None;
    if let Some(rate) = options.rate {
        let Some(used) = in_time(transaction.lock_rate(scope)).await? else {
            context.hold_off(PAUSE_FOR_LOCKED_RATE);
            return in_time(transaction.commit()).await.map(|()| Vec::new());
        };
        allowance = Some(rate.allowance(used.now, used.used_until));
    }
    let now = context.alarm.clock.now();
    let batch = context.flow.lock().batch_limit(now);
    let allowed = allowance.as_ref().map_or(batch, |it| it.events());
    let wanted = TakeRequest {
        scope,
        limit: slots.free().min(batch).min(allowed),
        delays: options.retries.0.len(),
        takes_suspects: slots.takes_suspects(),
        lease: options.lease,
        keep_done: options.keep_done,
    };
    let mut ready = in_time(find(context, &mut transaction, &wanted)).await?;
    context.flow.lock().note_batch(ready.len(), now);

    let mut reserved = HashMap::default();
    let mut bytes = 0;
    let found = ready.len();
    ready.retain(|event| {
        // An event that is done without an attempt needs no room.
        let Some(progress) = event.next_attempt(&wanted) else {
            return true;
        };
        let request = SlotRequest {
            size: event.size,
            is_suspect: event.is_suspect,
            may_wait: options.may_wait(progress, event.has_tenant),
        };
        let Some(slot) = slots.reserve(&request) else {
            return false;
        };
        reserved.insert(event.id(), slot);
        bytes += event.size;
        true
    });
    let has_left_any = ready.len() < found || found >= wanted.limit;
    context.flow.lock().backlog.note_take(has_left_any, now);
    // Each of the others is left for later, or its end may give another event its turn.
    if reserved.len() < found {
        context.alarm.set(Duration::ZERO);
    }
    let start = async {
        if let Some((until, wait)) = allowance.map(|allowance| allowance.after(reserved.len())) {
            context.hold_off(wait);
            transaction.use_rate(scope, until).await?;
        }
        transaction.take(&ready, &wanted).await
    };
    // Large bodies get more time, so that a slow link cannot keep them from ever being taken.
    let limit = TRANSACTION_LIMIT + transfer_time(bytes);
    let (events, leased_at) = within(limit, start).await?;
    let attempts = events.into_iter().filter_map(|taken| {
        let slot = reserved.remove(&taken.event.id)?;
        Some(AttemptTask::spawn(context.clone(), slot, taken, leased_at))
    });
    Ok(attempts.collect())
}

/// Finds and locks the events that should run next. It leaves the alarm set if there may be more.
async fn find(
    context: &WorkerContext,
    transaction: &mut InboxTransaction,
    wanted: &TakeRequest<'_>,
) -> Result<Vec<ReadyEvent>, StoreError> {
    if wanted.limit == 0 {
        return Ok(Vec::new());
    }
    context.alarm.clear();
    // If the transaction fails, those events only keep their delays.
    if mem::take(&mut context.flow.lock().has_reopened) {
        transaction.end_outage(wanted.scope).await?;
    }
    let oldest = transaction.find_ready(wanted).await?;
    if oldest.len() < wanted.limit {
        return Ok(oldest);
    }
    context.alarm.set(Duration::ZERO);
    if !oldest.iter().any(|event| event.has_tenant) {
        let probe = context
            .slots
            .with_gate(|gate, _| gate.is_outage().then(|| gate.probes_newest()));
        return match probe {
            Some(is_newest) => Ok(transaction
                .find_probe(wanted, is_newest)
                .await?
                .map_or(oldest, |event| vec![event])),
            None => Ok(oldest),
        };
    }
    let mut last_tenant = context.flow.lock().last_tenant.clone();
    let events = transaction
        .take_turns(wanted, oldest, &mut last_tenant)
        .await?;
    context.flow.lock().last_tenant = last_tenant;
    Ok(events)
}
