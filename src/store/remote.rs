//! What the stores on other servers have in common.

use std::fmt::Display;
use std::time::Duration;

use super::contract::MAX_DURATION;
use super::error::StoreError;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Names the server at `url` for an error. The URL itself would bring its password along.
pub(super) fn describe(product: &str, address: impl Display, url: &str) -> String {
    // A raw `/`, `?` or `#` in a password ends the authority, and makes a part of it the address.
    let after_authority = url
        .split_once("://")
        .and_then(|(_, rest)| rest.split_once(['/', '?', '#']));
    match after_authority {
        Some((_, rest)) if rest.contains('@') => {
            format!("{product} (percent-encode any / ? or # in the password)")
        }
        _ => format!("{product} at {address}"),
    }
}

/// Waits for `connect`, and names `server` if it fails.
pub(super) async fn connect_within<T>(
    server: &str,
    connect: impl Future<Output = Result<T, impl Display>>,
) -> Result<T, StoreError> {
    let cause = match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
        Ok(Ok(connected)) => return Ok(connected),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer in {CONNECT_TIMEOUT:?}"),
    };
    Err(StoreError::new(format!("cannot use {server}: {cause}")))
}

/// Rounded up, so that no record ends early.
pub(super) fn millis(duration: Duration) -> i64 {
    duration
        .min(MAX_DURATION)
        .as_nanos()
        .div_ceil(1_000_000)
        .max(1) as i64
}
