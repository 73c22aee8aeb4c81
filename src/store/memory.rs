use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::contract::{Claim, Store};
use super::done_keys::DoneKeys;
use super::evictions::EarlyEvictions;
use super::leases::Leases;
use crate::backend::{Key, StoreError, Token};
use crate::mutex::{Mutex, MutexGuard};

/// With more keys, growing a shard's table would cause a noticeable pause. With fewer, the shards
/// would fill unevenly. The number is also just under half of a table's size. Above that, constant
/// inserts and removals would make the table double.
const KEYS_IN_A_SHARD: u64 = 14_000;
const MAX_SHARDS: u64 = 1024;

/// The default store, which keeps its keys in the memory of this process.
///
/// It forgets everything at a restart, and replicas cannot share it. When it is full, it evicts
/// expired keys first. If there are none, it evicts its oldest done key, counts that key, and logs
/// a warning. It never evicts an active claim. Clones share the same records.
///
/// It uses tokio's clock, which a test can pause and advance.
///
/// ```
/// use tower_webhook::store::MemoryStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// let store = MemoryStore::with_capacity(2_000_000);
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets(["whsec_current"])
///     .store("billing", store.clone())
///     .build()?;
/// assert_eq!(store.evicted_early(), 0);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct MemoryStore(Arc<Records>);

impl MemoryStore {
    /// Creates a store for up to 500,000 done keys. It allocates memory only as it fills.
    pub fn new() -> Self {
        Self::with_capacity(500_000)
    }

    /// Creates a store for up to `keys` done keys. If `keys` is zero, building the layer fails.
    ///
    /// A large store is split into shards, and each shard evicts its own keys. So evictions start
    /// when the store is a few percent below its capacity.
    pub fn with_capacity(keys: u64) -> Self {
        let count = keys.div_ceil(KEYS_IN_A_SHARD).clamp(1, MAX_SHARDS);
        let shard = |_: u64| {
            Mutex::new(Shard {
                leases: Leases::default(),
                done: DoneKeys::new(keys / count),
            })
        };
        Self(Arc::new(Records {
            shards: (0..count).map(shard).collect(),
            evictions: EarlyEvictions::new(keys),
        }))
    }

    /// Returns how many keys the store has evicted before their retention ended. A retry of such an
    /// event runs the handler again.
    pub fn evicted_early(&self) -> u64 {
        self.0.evictions.total()
    }

    pub(super) fn capacity(&self) -> u64 {
        self.0.evictions.capacity
    }

    pub(super) fn claim_sync(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
        now: Instant,
    ) -> Claim {
        let mut shard = self.shard(key);
        if shard.done.contains(key, now) {
            return Claim::Done;
        }
        shard.leases.claim(key, token, lease, now)
    }

    pub(super) fn complete_sync(&self, key: Key, retention: Duration) {
        let mut shard = self.shard(key);
        shard.leases.remove(key);
        let has_evicted_early = shard.done.insert(key, retention, Instant::now());
        drop(shard);
        if has_evicted_early {
            self.0.evictions.report_one();
        }
    }

    fn shard(&self, key: Key) -> MutexGuard<'_, Shard> {
        let index = u128::from_be_bytes(key.0) as usize % self.0.shards.len();
        self.0.shards[index].lock()
    }
}

impl Store for MemoryStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        Ok(self.claim_sync(key, token, lease, Instant::now()))
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self
            .shard(key)
            .leases
            .renew(key, token, lease, Instant::now()))
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.complete_sync(key, retention);
        Ok(())
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.shard(key).leases.release(key, token);
        Ok(())
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.shard(key).done.remove(key);
        Ok(())
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("capacity", &self.capacity())
            .finish_non_exhaustive()
    }
}

struct Records {
    shards: Box<[Mutex<Shard>]>,
    evictions: EarlyEvictions,
}

struct Shard {
    leases: Leases,
    done: DoneKeys,
}
