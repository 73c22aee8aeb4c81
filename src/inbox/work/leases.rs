//! Renews a worker's leases, and takes back the events of workers that are gone.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::WorkerContext;
use crate::backend::{StoreError, within};
use crate::inbox::repository::{AttemptReport, RunningEvent};
use crate::inbox::transition::{AttemptEnd, Failure};
use crate::sql::in_time;

/// A renewal gets at least this long, however short the lease is.
const RENEWAL_LIMIT: Duration = Duration::from_secs(5);

/// Renews this worker's leases and recovers expired ones. It never returns.
pub(super) async fn keep_leases(context: &WorkerContext) {
    join(keep_renewing(context), keep_recovering(context)).await;
}

async fn keep_renewing(context: &WorkerContext) {
    // A third, so that one renewal can fail, or take up to that long.
    let period = context.options.lease / 3;
    let mut next = Instant::now() + period;
    loop {
        sleep_until(next).await;
        next = Instant::now() + period;
        if let Err(error) = within(period.max(RENEWAL_LIMIT), renew_all(context)).await {
            context.log_error(&error, "cannot renew the leases of running events");
        }
    }
}

async fn renew_all(context: &WorkerContext) -> Result<(), StoreError> {
    if context.slots.attempts().is_empty() {
        return Ok(());
    }
    let mut transaction = context.repository.begin().await?;
    let attempts = context.slots.attempts();
    transaction.renew(&attempts, context.options.lease).await?;
    transaction.commit().await
}

async fn keep_recovering(context: &WorkerContext) {
    let options = &context.options;
    let mut was_unreachable = false;
    loop {
        let result = in_time(recover(context, was_unreachable || !context.has_scope())).await;
        // After an outage every lease has ended, and the workers that are alive need time to renew.
        // The worker's main task logs the outage.
        let has_come_back = was_unreachable && result.is_ok();
        was_unreachable = result.is_err();
        sleep(if has_come_back {
            options.lease
        } else {
            options.poll_interval
        })
        .await;
    }
}

/// Records the attempts whose leases have ended as lost. With `only_test` it records none.
async fn recover(context: &WorkerContext, only_test: bool) -> Result<(), StoreError> {
    let mut transaction = context.repository.begin().await?;
    let mut events = transaction.find_expired(&context.scope).await?;
    events
        .retain(|event| !only_test && !context.slots.is_running(event.id, event.progress.attempts));
    if events.is_empty() {
        return transaction.commit().await;
    }
    let reports: Vec<AttemptReport> = events.iter().map(|event| lost(context, event)).collect();
    let recorded = transaction.record(&reports).await?;
    transaction.commit().await?;
    for ((event, report), recorded) in events.iter().zip(&reports).zip(recorded) {
        context.publish(event, &report.ending, recorded);
    }
    context.slots.wake.notify_one();
    Ok(())
}

fn lost(context: &WorkerContext, event: &RunningEvent) -> AttemptReport {
    let failure = Failure::of_lost_attempt(event.progress, context.next_delay(event));
    context.report(event, AttemptEnd::Failed(failure))
}
