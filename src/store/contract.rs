//! What every store guarantees.

use std::sync::Arc;
use std::time::Duration;

use super::error::StoreError;
use super::key::{Key, Token};

/// The longest lease or retention: well inside what every clock and database can add up.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Records of keys that expire. Implement the methods as plain `async fn`.
///
/// A key is free, held under one token until a lease ends, or done until a retention ends. A store
/// guarantees that:
///
/// - each operation is **atomic**, across every process that shares the store;
/// - once a key is done, **only `forget` or expiry can change it**;
/// - expiry goes by the store's own clock, and an expired record counts as absent at once, whether
///   or not it has been swept away.
///
/// The layer may drop a future at its deadline, and repeat an operation that failed.
pub trait Store: Send + Sync + 'static {
    /// Holds `key` for `lease` from now, if it is free or already held under `token`.
    fn claim(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> impl Future<Output = Result<Claim, StoreError>> + Send;

    /// Holds `key` for `lease` from now if it is still held under `token`, and tells whether it was.
    /// Never makes a record.
    fn renew(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Records `key` as done for `retention` from now, whoever holds it: the work did happen.
    fn complete(
        &self,
        key: Key,
        retention: Duration,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Frees `key` if it is held under `token`.
    fn release(
        &self,
        key: Key,
        token: Token,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Frees `key` if it is done. A held key stays held.
    fn forget(&self, key: Key) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// The answer to [`Store::claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The key is held under the caller's token.
    Claimed,
    /// The key is held under another token.
    Held,
    /// The key is done.
    Done,
}

impl<S: Store> Store for Arc<S> {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        S::claim(self, key, token, lease).await
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        S::renew(self, key, token, lease).await
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        S::complete(self, key, retention).await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        S::release(self, key, token).await
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        S::forget(self, key).await
    }
}
