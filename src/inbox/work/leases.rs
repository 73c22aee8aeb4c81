//! Renews a worker's leases, and takes back the events of workers that are gone.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::WorkerContext;
use super::publish::RecordedAttempt;
use crate::backend::{StoreError, within};
use crate::inbox::repository::{AnswerRecord, AttemptReport, Renewal, RunningEvent};
use crate::inbox::transition::{AttemptEnd, Failure};
use crate::sql::in_time;

/// A renewal gets at least this long, however short the lease is.
const RENEWAL_LIMIT: Duration = Duration::from_secs(5);

/// Renews this worker's leases and recovers expired ones. It never returns.
pub(super) async fn keep_leases(context: &WorkerContext) {
    join(keep_renewing(context), keep_recovering(context)).await;
}

async fn keep_renewing(context: &WorkerContext) {
    let lease = context.options().lease;
    // A third, so that one renewal can fail, or take up to that long.
    let period = lease / 3;
    let mut start = Instant::now();
    loop {
        sleep_until(start + period).await;
        start = Instant::now();
        let runs = context.slots.runs();
        if runs.is_empty() {
            continue;
        }
        let renewal = context.access.renewals.write(Renewal { runs, lease });
        match within(period.max(RENEWAL_LIMIT), renewal).await {
            Ok(renewed) => context.slots.note_leases(renewed, start),
            Err(error) => {
                context.was_unreachable.store(true, Relaxed);
                context.log_error(&error, "cannot renew the leases of running events");
            }
        }
    }
}

async fn keep_recovering(context: &WorkerContext) {
    loop {
        context.may_recover.notified().await;
        let was_unreachable = context.was_unreachable.swap(false, Relaxed);
        let turn = context.access.transactions.acquire().await;
        let result = in_time(recover(context, was_unreachable || !context.has_scope())).await;
        drop(turn);
        match result {
            // After an outage every lease has ended, and the workers that are alive need time to renew.
            Ok(()) if was_unreachable => sleep(context.options().lease).await,
            Ok(()) => {}
            Err(error) => {
                context.was_unreachable.store(true, Relaxed);
                context.log_error(&error, "cannot take back events whose leases have ended");
            }
        }
    }
}

/// Records the attempts whose leases have ended as lost. With `only_test` it records none.
async fn recover(context: &WorkerContext, only_test: bool) -> Result<(), StoreError> {
    let mut transaction = context.access.repository.begin().await?;
    let mut events = transaction.find_expired(&context.scope).await?;
    events.retain(|event| !only_test && !context.slots.is_running(event.run()));
    if events.is_empty() {
        return transaction.commit().await;
    }
    let reports: Vec<AttemptReport> = events.iter().map(|event| lost(context, event)).collect();
    let recorded = transaction.record(&reports).await?;
    for ((event, report), recorded) in events.iter().zip(&reports).zip(recorded) {
        let attempt = RecordedAttempt {
            event,
            report,
            recorded,
            delivery: None,
            error: None,
        };
        attempt.publish(context);
    }
    Ok(())
}

fn lost(context: &WorkerContext, event: &RunningEvent) -> AttemptReport {
    let delay = context.options().retries.delay(event.progress.failures());
    let failure = Failure::of_lost_attempt(event.progress, delay);
    context.report(event, AttemptEnd::Failed(failure), AnswerRecord::default())
}
