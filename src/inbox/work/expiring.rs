//! A number that a worker has learnt, and forgets once it has been idle.

use tokio::time::Instant;

#[derive(Default)]
pub(super) struct ExpiringCount(Option<(usize, Instant)>);

impl ExpiringCount {
    pub(super) fn new(count: usize, until: Instant) -> Self {
        Self(Some((count, until)))
    }

    /// It is 0 once its time has passed.
    pub(super) fn at(&self, now: Instant) -> usize {
        let live = self.0.filter(|(_, until)| now < *until);
        live.map_or(0, |(count, _)| count)
    }
}
