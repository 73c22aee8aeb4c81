//! Renews a worker's leases, and takes back the events of workers that are gone.

use std::time::Duration;

use futures_util::future::join;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::Context;
use crate::backend::{StoreError, within};
use crate::inbox::repository::in_time;
use crate::inbox::repository::lease::{find_expired, renew};
use crate::inbox::repository::report::{Ending, Failure, Report};
use crate::inbox::repository::take::Running;
use crate::sql::Write;

const LOST: &str =
    "the attempt never ended: its process was killed, froze, or could not reach the inbox";
/// A renewal gets at least this long, however short the lease is.
const RENEWAL_LIMIT: Duration = Duration::from_secs(5);

/// Renews this worker's leases and recovers expired ones. It never returns.
pub(super) async fn keep_leases(context: &Context) {
    join(keep_renewing(context), keep_recovering(context)).await;
}

async fn keep_renewing(context: &Context) {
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

async fn renew_all(context: &Context) -> Result<(), StoreError> {
    if context.slots.attempts().is_empty() {
        return Ok(());
    }
    let database = &context.database;
    let mut transaction = database.write().await?;
    let attempts = context.slots.attempts();
    if !attempts.is_empty() {
        renew(
            &mut *transaction,
            database.dialect(),
            &attempts,
            context.options.lease,
        )
        .await?;
    }
    transaction.commit().await
}

async fn keep_recovering(context: &Context) {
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
async fn recover(context: &Context, only_test: bool) -> Result<(), StoreError> {
    let dialect = context.database.dialect();
    let mut transaction = context.database.write().await?;
    let mut events = find_expired(&mut *transaction, dialect, &context.scope).await?;
    events.retain(|event| !only_test && !context.slots.is_running(event.id, event.attempt));
    if events.is_empty() {
        return transaction.commit().await;
    }
    let reports: Vec<Report> = events.iter().map(|event| lost(context, event)).collect();
    let recorded = Report::apply(&reports, &mut *transaction, dialect).await?;
    transaction.commit().await?;
    for ((event, report), recorded) in events.iter().zip(&reports).zip(recorded) {
        context.publish(event, &report.ending, recorded);
    }
    context.slots.wake.notify_one();
    Ok(())
}

fn lost(context: &Context, event: &Running) -> Report {
    let delay = context.options.retries.delay(event.failures);
    // One lost attempt is seldom the event's fault, and it has waited for a whole lease already.
    let is_first = event.lost_attempts == 0;
    let failure = Failure {
        cause: LOST.to_owned(),
        detail: None,
        retry_in: delay.map(|delay| if is_first { Duration::ZERO } else { delay }),
        is_lost: true,
    };
    context.report(event, Ending::Failed(failure))
}
