//! Keys in the order in which they expire, with a lookup by key.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use tokio::time::Instant;

use crate::backend::Key;

/// A hash table under churn has over two slots for each key. So the table holds only the number of
/// each entry, and the key and its expiry are stored once, in the queue.
#[derive(Default)]
pub(super) struct ExpiryQueue {
    entries: Entries,
    /// An entry whose number is not here has been removed, and only waits for its turn to leave.
    numbers: HashTable<u32>,
    hasher: RandomState,
}

/// Entries are numbered as they arrive. The numbers wrap around.
#[derive(Default)]
struct Entries {
    queue: VecDeque<(Key, Instant)>,
    first_number: u32,
}

impl Entries {
    fn get(&self, number: u32) -> (Key, Instant) {
        self.queue[number.wrapping_sub(self.first_number) as usize]
    }

    fn key(&self, number: u32) -> Key {
        self.get(number).0
    }
}

impl ExpiryQueue {
    pub(super) fn expiry(&self, key: Key) -> Option<Instant> {
        let is_key = |number: &u32| self.entries.key(*number) == key;
        let number = self.numbers.find(self.hasher.hash_one(key), is_key)?;
        Some(self.entries.get(*number).1)
    }

    pub(super) fn first_expiry(&self) -> Option<Instant> {
        self.entries.queue.front().map(|(_, expiry)| *expiry)
    }

    /// The key must not be in the queue.
    pub(super) fn push(&mut self, key: Key, expiry: Instant) {
        let entries = &mut self.entries;
        let number = entries
            .first_number
            .wrapping_add(entries.queue.len() as u32);
        entries.queue.push_back((key, expiry));
        let rehash = |number: &u32| self.hasher.hash_one(entries.key(*number));
        self.numbers
            .insert_unique(self.hasher.hash_one(key), number, rehash);
    }

    pub(super) fn remove(&mut self, key: Key) {
        let is_key = |number: &u32| self.entries.key(*number) == key;
        if let Ok(entry) = self.numbers.find_entry(self.hasher.hash_one(key), is_key) {
            entry.remove();
        }
    }

    /// Drops the oldest entry. Returns `false` if there is none, or if it had been removed already.
    pub(super) fn pop(&mut self) -> bool {
        let Some((key, _)) = self.entries.queue.pop_front() else {
            return false;
        };
        let first = self.entries.first_number;
        self.entries.first_number = first.wrapping_add(1);
        self.numbers
            .find_entry(self.hasher.hash_one(key), |number| *number == first)
            .map(|entry| entry.remove())
            .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Through the store, this would take four billion keys.
    #[test]
    fn keys_are_found_while_their_numbers_wrap_around() {
        let mut queue = ExpiryQueue::default();
        queue.entries.first_number = u32::MAX - 150;
        let start = Instant::now();
        let entry = |second: u64| (Key::random(), start + Duration::from_secs(second));
        let entries: Vec<_> = (0..400).map(entry).collect();
        for (index, (key, expiry)) in entries.iter().enumerate() {
            queue.push(*key, *expiry);
            let first = index.saturating_sub(99);
            if first > 0 {
                assert!(queue.pop());
                assert_eq!(queue.expiry(entries[first - 1].0), None);
            }
            for (key, expiry) in &entries[first..=index] {
                assert_eq!(queue.expiry(*key), Some(*expiry));
            }
        }
    }
}
