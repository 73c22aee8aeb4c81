//! The done keys of one shard of the memory store, and the order in which they go.
//!
//! These are flat collections. A cache allocates for each key, which costs more than the signature
//! does, and scatters long-lived blocks among those of the requests.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::contract::MAX_DURATION;
use super::key::Key;

pub(super) struct DoneKeys {
    /// When each key stops being done.
    expiries: HashMap<Key, Instant>,
    /// One for each retention. In a single queue, a live key would hide the expired ones behind it.
    queues: Vec<ExpiryQueue>,
    /// The entries of all queues.
    len: u64,
    capacity: u64,
}

struct ExpiryQueue {
    retention: Duration,
    /// Every insert, oldest first. One that no longer agrees with `expiries` is out of date.
    entries: VecDeque<(Key, Instant)>,
}

impl DoneKeys {
    pub(super) fn new(capacity: u64) -> Self {
        Self {
            expiries: HashMap::default(),
            queues: Vec::new(),
            len: 0,
            capacity,
        }
    }

    pub(super) fn contains(&self, key: Key, now: Instant) -> bool {
        self.expiries.get(&key).is_some_and(|until| *until > now)
    }

    /// Tells whether another key had to go before its time.
    pub(super) fn insert(&mut self, key: Key, retention: Duration, now: Instant) -> bool {
        let retention = retention.min(MAX_DURATION);
        let until = now + retention;
        self.expiries.insert(key, until);
        match self
            .queues
            .iter_mut()
            .find(|queue| queue.retention == retention)
        {
            Some(queue) => queue.entries.push_back((key, until)),
            None => self.queues.push(ExpiryQueue {
                retention,
                entries: [(key, until)].into(),
            }),
        }
        self.len += 1;

        // More than one, so that expired keys cannot pile up.
        for _ in 0..2 {
            let expired = self.fronts().find(|(_, until, _)| *until <= now);
            let Some((index, ..)) = expired else { break };
            self.pop(index);
        }
        if self.len <= self.capacity {
            return false;
        }
        let oldest = self
            .fronts()
            .min_by_key(|(_, until, retention)| *until - *retention);
        oldest.is_some_and(|(index, ..)| self.pop(index))
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.expiries.remove(&key);
    }

    /// Each queue's index, the expiry of its oldest entry, and its retention.
    fn fronts(&self) -> impl Iterator<Item = (usize, Instant, Duration)> {
        let front = |(index, queue): (usize, &ExpiryQueue)| {
            Some((index, queue.entries.front()?.1, queue.retention))
        };
        self.queues.iter().enumerate().filter_map(front)
    }

    /// Drops the oldest entry of a queue, and tells whether it was still its key's record.
    fn pop(&mut self, index: usize) -> bool {
        let entries = &mut self.queues[index].entries;
        let Some((key, until)) = entries.pop_front() else {
            return false;
        };
        if entries.is_empty() {
            self.queues.swap_remove(index);
        }
        self.len -= 1;
        self.expiries.get(&key) == Some(&until) && self.expiries.remove(&key).is_some()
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
        assert_eq!(
            (done.expiries.len(), done.queues.len(), done.len),
            (1, 1, 1)
        );
    }
}
