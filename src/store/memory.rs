use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::contract::{Claim, Store};
use super::done_keys::DoneKeys;
use super::error::StoreError;
use super::evictions::EarlyEvictions;
use super::key::{Key, Token};
use super::leases::Leases;

/// Few enough that a shard's table grows without a noticeable pause, and enough that shards fill
/// evenly. It is also just under half of a table's size, above which churn would double the table.
const KEYS_IN_A_SHARD: u64 = 14_000;
const MAX_SHARDS: u64 = 1024;

/// The default store: this process's memory.
///
/// It forgets everything at a restart, and knows nothing of other replicas. When it is full it
/// drops expired keys first. If there are none, it drops its oldest done key, logs a warning and
/// counts it. A live claim is never dropped. Clones share their records.
///
/// It goes by tokio's clock, which a test can pause and advance.
#[derive(Clone)]
pub struct MemoryStore(Arc<Records>);

impl MemoryStore {
    /// A store of up to 500,000 done keys. It takes memory only as it fills.
    pub fn new() -> Self {
        Self::with_capacity(500_000)
    }

    /// A store of up to `keys` done keys. The layer refuses to build with zero.
    ///
    /// A large store is made of shards that each drop their own keys, so it starts to drop a few
    /// in a hundred before it is full.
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

    /// How many keys have been dropped for room before their retention ended. A retry of such an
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
        self.0.shards[index]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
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
