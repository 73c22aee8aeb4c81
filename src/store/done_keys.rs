//! The done keys of one shard of the memory store, and the order in which they are dropped.
//!
//! These are flat collections. A cache would allocate for each key, which takes longer than checking
//! the signature. Its long-lived allocations would also fragment the heap.

use std::time::Duration;

use tokio::time::Instant;

use super::expiry_queue::ExpiryQueue;
use crate::backend::{Key, MAX_DURATION};

pub(super) struct DoneKeys {
    /// One queue for each retention, so there is usually only one. If retentions shared a queue, a
    /// live key would hide the expired ones behind it. A key is in at most one queue.
    queues: Vec<(Duration, ExpiryQueue)>,
    /// The number of entries in all queues.
    len: u64,
    capacity: u64,
}

impl DoneKeys {
    pub(super) fn new(capacity: u64) -> Self {
        Self {
            queues: Vec::new(),
            len: 0,
            capacity,
        }
    }

    pub(super) fn contains(&self, key: Key, now: Instant) -> bool {
        let expiry = self.queues.iter().find_map(|(_, queue)| queue.expiry(key));
        expiry.is_some_and(|expiry| expiry > now)
    }

    /// Returns whether another key had to be dropped before it expired.
    pub(super) fn insert(&mut self, key: Key, retention: Duration, now: Instant) -> bool {
        let retention = retention.min(MAX_DURATION);
        self.remove(key);
        self.queue_for(retention).push(key, now + retention);
        self.len += 1;

        // Each insert removes up to two expired keys, so that they cannot pile up.
        for _ in 0..2 {
            let expired = self.fronts().find(|(_, expiry, _)| *expiry <= now);
            let Some((index, ..)) = expired else { break };
            self.pop(index);
        }
        if self.len <= self.capacity {
            return false;
        }
        let oldest = self
            .fronts()
            .min_by_key(|(_, expiry, retention)| *expiry - *retention);
        oldest.is_some_and(|(index, ..)| self.pop(index))
    }

    pub(super) fn remove(&mut self, key: Key) {
        for (_, queue) in &mut self.queues {
            queue.remove(key);
        }
    }

    fn queue_for(&mut self, retention: Duration) -> &mut ExpiryQueue {
        let index = self.queues.iter().position(|(own, _)| *own == retention);
        let index = index.unwrap_or_else(|| {
            self.queues.push((retention, ExpiryQueue::default()));
            self.queues.len() - 1
        });
        &mut self.queues[index].1
    }

    /// Each queue's index, the expiry of its oldest entry, and its retention.
    fn fronts(&self) -> impl Iterator<Item = (usize, Instant, Duration)> {
        let queues = self.queues.iter().enumerate();
        queues.filter_map(|(index, (retention, queue))| {
            Some((index, queue.first_expiry()?, *retention))
        })
    }

    /// Drops the oldest entry of a queue, and returns whether it was still its key's record.
    fn pop(&mut self, index: usize) -> bool {
        let (_, queue) = &mut self.queues[index];
        let was_current = queue.pop();
        if queue.first_expiry().is_none() {
            self.queues.swap_remove(index);
        }
        self.len -= 1;
        was_current
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No answer of the store shows an expired record, so this looks inside.
    #[test]
    fn expired_keys_and_their_queues_do_not_pile_up() {
        let (mut done, start) = (DoneKeys::new(10_000), Instant::now());
        for number in 1..1000 {
            done.insert(
                Key::random(),
                Duration::from_millis(number),
                start + Duration::from_secs(number),
            );
        }
        assert_eq!((done.queues.len(), done.len), (1, 1));
    }
}
