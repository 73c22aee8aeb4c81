//! The live claims of a store in memory. They are apart from its done keys, so that no eviction
//! can reach them.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::contract::Claim;
use crate::backend::{Key, MAX_DURATION, Token};

#[derive(Default)]
pub(super) struct Leases(HashMap<Key, Holder>);

struct Holder {
    token: Token,
    until: Instant,
}

impl Leases {
    /// The caller must have checked that the key is not done.
    pub(super) fn claim(&mut self, key: Key, token: Token, lease: Duration, now: Instant) -> Claim {
        // Remove the expired claims before the map has to grow.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, lease| lease.until > now);
        }
        let until = expiry(now, lease);
        let holder = self.0.entry(key).or_insert(Holder { token, until });
        if holder.token != token && holder.until > now {
            return Claim::Held;
        }
        *holder = Holder { token, until };
        Claim::Claimed
    }

    pub(super) fn renew(&mut self, key: Key, token: Token, lease: Duration, now: Instant) -> bool {
        match self.0.get_mut(&key) {
            Some(holder) if holder.token == token && holder.until > now => {
                holder.until = expiry(now, lease);
                true
            }
            _ => false,
        }
    }

    pub(super) fn release(&mut self, key: Key, token: Token) {
        if self.0.get(&key).is_some_and(|holder| holder.token == token) {
            self.remove(key);
        }
    }

    pub(super) fn remove(&mut self, key: Key) {
        self.0.remove(&key);
    }
}

pub(super) fn expiry(now: Instant, duration: Duration) -> Instant {
    now + duration.min(MAX_DURATION)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No answer of a store shows a lapsed claim, so this looks inside.
    #[test]
    fn abandoned_claims_do_not_pile_up() {
        let (mut leases, start, second) =
            (Leases::default(), Instant::now(), Duration::from_secs(1));
        for number in 0..1000 {
            leases.claim(
                Key::random(),
                Token::from_bytes([1; 16]),
                second,
                start + second * number,
            );
        }
        assert!(leases.0.len() < 10, "{} claims", leases.0.len());
    }
}
