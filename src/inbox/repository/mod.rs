//! The statements that move an event from state to state. They are the same for both databases.
//!
//! The meaning of `due_at` depends on the state: when a pending event may run, when the lease of a
//! running event ends, when a done event is purged, or when a dead event failed for the last time.
//! An attempt is identified by its event and its number, so a worker that has lost its lease cannot
//! be mistaken for the current holder.
//!
//! A statement that finds its rows by id or by key tests `state || ''`. With a plain `state`, the
//! planner might scan that state's whole index instead.

pub(super) mod arrive;
pub(super) mod lease;
#[cfg(feature = "axum")]
pub(super) mod marks;
pub(super) mod purge;
pub(super) mod report;
pub(super) mod search;
pub(super) mod take;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::backend::{StoreError, within};
use crate::sql::Dialect;

/// How long a transaction in the background may take.
pub(super) const TRANSACTION_LIMIT: Duration = Duration::from_secs(15);
/// The most characters in a column that only describes an event.
const LABEL_LIMIT: usize = 1000;

/// The assignments that make an event due now, with the delays starting from the first again.
pub(super) fn restart(dialect: &Dialect) -> String {
    let now = dialect.now;
    format!("state = 'pending', due_at = {now}, earlier_attempts = attempts, lost_attempts = 0")
}

/// A condition on a row named `event`: its key is recorded as done.
fn key_is_done(dialect: &Dialect) -> String {
    let is_live = dialect.done_is_live;
    // Not `EXISTS`, which Postgres may answer by reading the whole table into a hash.
    format!("(SELECT {is_live} FROM tower_webhook_done AS done WHERE done.key = event.key) IS TRUE")
}

/// Truncates `text` and replaces NUL characters. Postgres refuses NUL, which would fail the whole
/// batch.
pub(super) fn label(text: &str) -> String {
    without_nul(&text.chars().take(LABEL_LIMIT).collect::<String>())
}

fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub(super) fn to_time(millis: i64) -> SystemTime {
    let since_1970 = Duration::from_millis(millis.try_into().unwrap_or(0));
    UNIX_EPOCH.checked_add(since_1970).unwrap_or(UNIX_EPOCH)
}

/// Fails a transaction whose connection has stopped answering.
pub(super) async fn in_time<T>(
    transaction: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    within(TRANSACTION_LIMIT, transaction).await
}
