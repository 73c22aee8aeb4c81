use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use moka::Expiry;
use moka::notification::RemovalCause;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::time::Instant;

use super::contract::{Claim, Store};
use super::evictions::EarlyEvictions;
use super::leases::{Leases, expiry};
use crate::backend::{Key, StoreError, Token};
use crate::mutex::{Mutex, MutexGuard};

const SHARDS: usize = 16;

/// A store in the memory of this process, which keeps its done keys in a
/// [moka](https://docs.rs/moka) cache.
///
/// When it is full, it evicts the least recently used key, so it remembers an event whose
/// duplicates keep arriving. [`MemoryStore`](super::MemoryStore) evicts the oldest key instead, and
/// is smaller and faster.
///
/// Like `MemoryStore`, it forgets everything at a restart, and replicas cannot share it. It counts
/// the keys that it evicts before their retention ends, and logs a warning about them. It never
/// evicts an active claim. Clones share the same records.
///
/// ```
/// use tower_webhook::store::MokaStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets(["whsec_current"])
///     .store("billing", MokaStore::with_capacity(100_000))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct MokaStore {
    /// The time at which each done key expires.
    done: Cache<Key, Instant, foldhash::fast::RandomState>,
    /// Each use of the cache locks the key's shard, so a key's lease and its done record change
    /// atomically.
    leases: Arc<[Mutex<Leases>; SHARDS]>,
    evictions: Arc<EarlyEvictions>,
}

impl MokaStore {
    /// Creates a store for up to 500,000 done keys. It allocates memory only as it fills.
    pub fn new() -> Self {
        Self::with_capacity(500_000)
    }

    /// Creates a store for up to `keys` done keys. If `keys` is zero, building the layer fails.
    ///
    /// moka evicts in batches, so the store may briefly hold a few hundred keys more.
    pub fn with_capacity(keys: u64) -> Self {
        let evictions = Arc::new(EarlyEvictions::new(keys));
        let counted = evictions.clone();
        let done = Cache::builder()
            .max_capacity(keys)
            // The default policy refuses a key that it has rarely seen, and that is true of every
            // new event.
            .eviction_policy(EvictionPolicy::lru())
            .expire_after(ExpireAtValue)
            .eviction_listener(move |_, until: Instant, cause| {
                if cause == RemovalCause::Size && until > Instant::now() {
                    counted.report_one();
                }
            })
            .build_with_hasher(Default::default());
        Self {
            done,
            leases: Arc::default(),
            evictions,
        }
    }

    /// Returns how many keys the store has evicted before their retention ended, because it was
    /// full. A retry of such an event runs the handler again.
    pub fn evicted_early(&self) -> u64 {
        self.done.run_pending_tasks();
        self.evictions.total()
    }

    pub(super) fn capacity(&self) -> u64 {
        self.evictions.capacity
    }

    fn leases(&self, key: Key) -> MutexGuard<'_, Leases> {
        let shard = &self.leases[usize::from(key.0[0]) % SHARDS];
        shard.lock()
    }
}

impl Store for MokaStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        let mut leases = self.leases(key);
        let now = Instant::now();
        // Checked again, because moka uses the system clock and a test may have advanced tokio's
        // clock.
        if self.done.get(&key).is_some_and(|until| until > now) {
            return Ok(Claim::Done);
        }
        Ok(leases.claim(key, token, lease, now))
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self.leases(key).renew(key, token, lease, Instant::now()))
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        let mut leases = self.leases(key);
        leases.remove(key);
        self.done.insert(key, expiry(Instant::now(), retention));
        Ok(())
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.leases(key).release(key, token);
        Ok(())
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        let _leases = self.leases(key);
        self.done.invalidate(&key);
        Ok(())
    }
}

impl Default for MokaStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MokaStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MokaStore")
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}

/// Expires each key at the time that is its value.
struct ExpireAtValue;

impl Expiry<Key, Instant> for ExpireAtValue {
    fn expire_after_create(
        &self,
        _: &Key,
        until: &Instant,
        _: std::time::Instant,
    ) -> Option<Duration> {
        Some(until.saturating_duration_since(Instant::now()))
    }

    fn expire_after_update(
        &self,
        key: &Key,
        until: &Instant,
        now: std::time::Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, until, now)
    }
}
