//! What the databases outside this process have in common.

#![cfg_attr(
    not(any(feature = "postgres-core", feature = "redis-core")),
    allow(dead_code, reason = "SQLite has no server to connect to")
)]

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::error::{StoreError, StoreErrorKind};
use super::key::MAX_DURATION;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a raw `/`, `?` or `#` in a password has ended the URL's authority. A part of the
/// password would then be taken for the address, and would appear in errors.
pub(crate) fn has_raw_password(url: &str) -> bool {
    url.split_once("://")
        .and_then(|(_, rest)| rest.split_once(['/', '?', '#']))
        .is_some_and(|(_, rest)| rest.contains('@'))
}

pub(crate) fn raw_password(product: &str) -> StoreError {
    invalid_url(
        product,
        "in a password or a name, write / as %2F, ? as %3F, # as %23 and @ as %40",
    )
}

pub(crate) fn invalid_url(product: &str, error: impl Display) -> StoreError {
    StoreError::with_kind(
        StoreErrorKind::Config,
        format!("the {product} URL is not valid: {error}"),
    )
}

/// Says which server an error at start-up is about.
pub(crate) fn cannot_use(server: &str, error: &StoreError) -> StoreError {
    StoreError::with_kind(error.kind(), format!("cannot use {server}: {error}"))
}

pub(crate) async fn within_connect_timeout<T>(
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    within(CONNECT_TIMEOUT, work).await
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let result = tokio::time::timeout(limit, work).await;
    result.unwrap_or_else(|_| Err(StoreError::unavailable(format!("no answer in {limit:?}"))))
}

/// Spaces out new connections while none of them works.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: AtomicU32,
}

impl Backoff {
    /// The longest pause is well below the store's timeout. A call can therefore wait for the next
    /// try, and no call fails once the server is back.
    const LONGEST_PAUSE: Duration = Duration::from_millis(500);

    /// The first failure costs no pause, since it is mostly a connection that closed while idle.
    pub(crate) async fn wait(&self) {
        let failures = self.failures.load(Ordering::Relaxed);
        if failures > 1 {
            let pause = Duration::from_millis(5).saturating_mul(2_u32.saturating_pow(failures));
            tokio::time::sleep(pause.min(Self::LONGEST_PAUSE)).await;
        }
    }

    pub(crate) fn note_failure(&self) {
        self.failures.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn note_success(&self) {
        self.failures.store(0, Ordering::Relaxed);
    }
}

/// Rounded up, so that no record ends early.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration
        .min(MAX_DURATION)
        .as_nanos()
        .div_ceil(1_000_000)
        .max(1) as i64
}
