//! What every store guarantees.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Key, StoreError, Token};

/// Storage for the keys of events that are in progress or done.
///
/// A key is in one of three states:
///
/// - **free**: the store has no record of it;
/// - **held**: one attempt, identified by its [`Token`], has claimed it until its lease ends;
/// - **done**: the event has been handled, and the record lasts until its retention ends.
///
/// A store must guarantee that:
///
/// - each operation is **atomic**, across all processes that share the store;
/// - once a key is done, **only `forget` or expiry can change it**;
/// - expiry uses the store's own clock, and an expired record counts as absent immediately, even if
///   the store has not deleted it yet.
///
/// The layer may drop an operation's future when it times out, and may repeat an operation that
/// failed.
///
/// Implement the methods as plain `async fn`, and test your store with
/// [`conformance::run`](crate::store::conformance::run):
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::{Mutex, MutexGuard};
/// use std::time::{Duration, Instant};
///
/// use tower_webhook::store::{Claim, Key, Store, StoreError, Token, conformance};
///
/// enum Record {
///     Held(Token),
///     Done,
/// }
///
/// type Records = HashMap<Key, (Record, Instant)>;
/// type StoreResult<T> = Result<T, StoreError>;
///
/// #[derive(Default)]
/// struct MapStore(Mutex<Records>);
///
/// impl MapStore {
///     fn unexpired(&self) -> MutexGuard<'_, Records> {
///         let mut records = self.0.lock().unwrap();
///         records.retain(|_, (_, expiry)| *expiry > Instant::now());
///         records
///     }
/// }
///
/// impl Store for MapStore {
///     async fn claim(&self, key: Key, token: Token, lease: Duration) -> StoreResult<Claim> {
///         let mut records = self.unexpired();
///         match records.get(&key) {
///             Some((Record::Done, _)) => return Ok(Claim::Done),
///             Some((Record::Held(holder), _)) if *holder != token => return Ok(Claim::Held),
///             _ => {}
///         }
///         records.insert(key, (Record::Held(token), Instant::now() + lease));
///         Ok(Claim::Claimed)
///     }
///
///     async fn renew(&self, key: Key, token: Token, lease: Duration) -> StoreResult<bool> {
///         let mut records = self.unexpired();
///         match records.get_mut(&key) {
///             Some((Record::Held(holder), expiry)) if *holder == token => {
///                 *expiry = Instant::now() + lease;
///                 Ok(true)
///             }
///             _ => Ok(false),
///         }
///     }
///
///     async fn complete(&self, key: Key, retention: Duration) -> StoreResult<()> {
///         self.unexpired().insert(key, (Record::Done, Instant::now() + retention));
///         Ok(())
///     }
///
///     async fn release(&self, key: Key, token: Token) -> StoreResult<()> {
///         let mut records = self.unexpired();
///         if matches!(records.get(&key), Some((Record::Held(holder), _)) if *holder == token) {
///             records.remove(&key);
///         }
///         Ok(())
///     }
///
///     async fn forget(&self, key: Key) -> StoreResult<()> {
///         let mut records = self.unexpired();
///         if matches!(records.get(&key), Some((Record::Done, _))) {
///             records.remove(&key);
///         }
///         Ok(())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), StoreError> {
/// conformance::run(MapStore::default()).await?;
/// # Ok(()) }
/// ```
pub trait Store: Send + Sync + 'static {
    /// Claims `key` for `token`, with a lease that ends after `lease`.
    ///
    /// The claim succeeds if the key is free, or if `token` already holds it. Otherwise the record
    /// does not change.
    fn claim(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> impl Future<Output = Result<Claim, StoreError>> + Send;

    /// Renews the lease on `key` so that it ends after `lease`, if `token` still holds the key.
    /// Returns whether it did.
    ///
    /// It never creates a record.
    fn renew(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> impl Future<Output = Result<bool, StoreError>> + Send;

    /// Records `key` as done, for the time `retention` from now.
    ///
    /// It does so whichever token holds the key, and also if the key is free, because the event has
    /// been handled in any case.
    fn complete(
        &self,
        key: Key,
        retention: Duration,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Frees `key` if `token` holds it. Otherwise it does nothing.
    fn release(
        &self,
        key: Key,
        token: Token,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Frees `key` if it is done. A key that is held stays held.
    fn forget(&self, key: Key) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// The result of [`Store::claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// The caller's token now holds the key.
    Claimed,
    /// Another token holds the key.
    Held,
    /// The key is done: its event has already been handled.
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
