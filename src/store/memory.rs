use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::contract::{Claim, MAX_DURATION, Store};
use super::error::StoreError;
use super::key::{Key, Token};
use crate::observe::metrics;

/// Few enough that a shard's table grows without a noticeable pause, and enough that shards fill
/// evenly. It is also just under half of a table's size, above which churn would double the table.
const KEYS_IN_A_SHARD: u64 = 14_000;
const MAX_SHARDS: u64 = 1024;

/// The default store: this process's memory.
///
/// It forgets everything at a restart, and knows nothing of other replicas. When it is full it
/// drops its oldest done key; if that key had not expired, it logs a warning and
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
                capacity: keys / count,
                ..Shard::default()
            })
        };
        Self(Arc::new(Records {
            shards: (0..count).map(shard).collect(),
            capacity: keys,
            evicted_early: 0.into(),
        }))
    }

    /// How many keys have been dropped for room before their retention ended. A retry of such an
    /// event runs the handler again.
    pub fn evicted_early(&self) -> u64 {
        self.0.evicted_early.load(Ordering::Relaxed)
    }

    pub(crate) fn capacity(&self) -> u64 {
        self.0.capacity
    }

    fn shard(&self, key: Key) -> MutexGuard<'_, Shard> {
        let index = u128::from_be_bytes(key.0) as usize % self.0.shards.len();
        self.0.shards[index]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn report_early_eviction(&self) {
        let total = self.0.evicted_early.fetch_add(1, Ordering::Relaxed) + 1;
        // A full store evicts on every delivery, so the warnings thin out.
        if total.is_power_of_two() {
            tracing::warn!(
                total,
                capacity = self.0.capacity,
                "the memory store is full and forgets keys early; retries of them will run again"
            );
        }
        metrics::evicted_early();
    }
}

impl Store for MemoryStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        let (Shard { held, done, .. }, now) = (&mut *self.shard(key), Instant::now());
        if done.get(&key).is_some_and(|until| *until > now) {
            return Ok(Claim::Done);
        }
        if held
            .get(&key)
            .is_some_and(|other| other.token != token && other.until > now)
        {
            return Ok(Claim::Held);
        }
        // Claims that were abandoned make room before the map grows.
        if held.len() == held.capacity() {
            held.retain(|_, lease| lease.until > now);
        }
        held.insert(
            key,
            Lease {
                token,
                until: after(now, lease),
            },
        );
        Ok(Claim::Claimed)
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        let (mut shard, now) = (self.shard(key), Instant::now());
        let own = shard
            .held
            .get_mut(&key)
            .filter(|own| own.token == token && own.until > now);
        Ok(own.map(|own| own.until = after(now, lease)).is_some())
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        let has_evicted_early = self.shard(key).complete(key, retention);
        if has_evicted_early {
            self.report_early_eviction();
        }
        Ok(())
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        let held = &mut self.shard(key).held;
        if held.get(&key).is_some_and(|lease| lease.token == token) {
            held.remove(&key);
        }
        Ok(())
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.shard(key).done.remove(&key);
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
    capacity: u64,
    evicted_early: AtomicU64,
}

/// Flat collections under a lock. A cache allocates for each key, which costs more than the
/// signature does, and scatters long-lived blocks among those of the requests.
#[derive(Default)]
struct Shard {
    /// Apart from the done keys, where eviction cannot reach them.
    held: HashMap<Key, Lease>,
    /// When each key stops being done.
    done: HashMap<Key, Instant>,
    /// Every insert into `done`, oldest first. One that no longer agrees with it is out of date.
    order: VecDeque<(Key, Instant)>,
    capacity: u64,
}

impl Shard {
    /// Tells whether another key had to go before its time.
    fn complete(&mut self, key: Key, retention: Duration) -> bool {
        let now = Instant::now();
        let until = after(now, retention);
        self.held.remove(&key);
        self.done.insert(key, until);
        self.order.push_back((key, until));

        // More than one, so that expired keys cannot pile up.
        for _ in 0..2 {
            if self.order.front().is_some_and(|(_, until)| *until <= now) {
                self.drop_oldest();
            }
        }
        self.order.len() as u64 > self.capacity && self.drop_oldest()
    }

    /// Tells whether it was still the key's record.
    fn drop_oldest(&mut self) -> bool {
        let oldest = self
            .order
            .pop_front()
            .filter(|(key, until)| self.done.get(key) == Some(until));
        oldest.and_then(|(key, _)| self.done.remove(&key)).is_some()
    }
}

struct Lease {
    token: Token,
    until: Instant,
}

fn after(now: Instant, duration: Duration) -> Instant {
    now + duration.min(MAX_DURATION)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No answer of the store shows a lapsed record, so this looks inside.
    #[tokio::test(start_paused = true)]
    async fn abandoned_claims_and_expired_keys_do_not_pile_up() -> Result<(), StoreError> {
        let (store, second) = (MemoryStore::with_capacity(10_000), Duration::from_secs(1));
        for id in 0..1000 {
            let key = |scope| Key::new(scope, None, &id.to_string());
            store
                .claim(key("held"), Token::from_bytes([1; 16]), second)
                .await?;
            store.complete(key("done"), second).await?;
            tokio::time::advance(second).await;
        }
        let shard = store.0.shards[0].lock().expect("nothing has panicked");
        assert!(shard.held.len() < 10, "{} claims", shard.held.len());
        assert_eq!((shard.done.len(), shard.order.len()), (1, 1));
        Ok(())
    }
}
