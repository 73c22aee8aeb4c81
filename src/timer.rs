//! Timers that cost nothing when the work is ready at once, as it usually is.
//!
//! The caller pins the work, because an `async fn` that took it by value would store it twice.

use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::time::Duration;

use axum_core::BoxError;
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use tokio::task::coop::unconstrained;

/// Runs a function of the user's, such as a lookup. A panic, or a wait of over `limit`, is an error
/// like those that it returns.
pub(crate) async fn guarded<T, F: Future<Output = Result<T, BoxError>>>(
    limit: Duration,
    call: impl FnOnce() -> F,
) -> Result<T, BoxError> {
    let call = pin!(AssertUnwindSafe(async { call().await }).catch_unwind());
    match within(limit, call).await {
        Some(Ok(result)) => result,
        Some(Err(_)) => Err("it panicked".into()),
        None => Err(format!("no answer in {limit:?}").into()),
    }
}

/// The output of `work`, unless it has to wait for over `limit`.
pub(crate) fn within<T>(
    limit: Duration,
    work: Pin<&mut impl Future<Output = T>>,
) -> impl Future<Output = Option<T>> {
    until_alarm(work, move || tokio::time::sleep(limit))
}

/// The output of `work`, unless `alarm` ends first. The alarm is made only if `work` has to wait,
/// and on the heap, so that it adds nothing to the size of the caller's future.
pub(crate) async fn until_alarm<T, A: Future>(
    work: Pin<&mut impl Future<Output = T>>,
    alarm: impl FnOnce() -> A,
) -> Option<T> {
    // Without `unconstrained`, work that uses up tokio's cooperative budget at each poll would keep
    // the alarm from firing.
    let alarm = pin!(async { Box::pin(unconstrained(alarm())).await });
    match select(work, alarm).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}
