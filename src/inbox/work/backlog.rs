//! Decides whether new events may go to a worker ahead of those that wait in the database.

use std::time::Duration;

use tokio::time::Instant;

/// A burst leaves some events behind while the worker gathers speed. If all later ones had to queue
/// behind those, each would cost another transaction, and the worker might never catch up.
const YOUNG: Duration = Duration::from_secs(2);

/// The events that are ready in the database.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ReadyBacklog {
    Empty,
    Since(Instant),
    /// There may be some, of any age.
    #[default]
    Unknown,
}

impl ReadyBacklog {
    /// Notes whether a transaction has left any event behind.
    pub(super) fn note_take(&mut self, has_left_any: bool, now: Instant) {
        *self = match (*self, has_left_any) {
            (_, false) => Self::Empty,
            (Self::Empty, true) => Self::Since(now),
            (earlier, true) => earlier,
        };
    }

    pub(super) fn may_be_passed(self, now: Instant) -> bool {
        match self {
            Self::Empty => true,
            Self::Since(start) => now < start + YOUNG,
            Self::Unknown => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_backlog_that_is_known_to_be_young_may_be_passed() {
        let (mut backlog, start) = (ReadyBacklog::default(), Instant::now());
        let steps = [
            (0, true),
            (1, false),
            (2, true),
            (3, true),
            (4, true),
            (5, false),
        ];
        let may_pass = steps.map(|(seconds, has_left_any)| {
            let now = start + Duration::from_secs(seconds);
            backlog.note_take(has_left_any, now);
            backlog.may_be_passed(now)
        });
        assert_eq!(may_pass, [false, true, true, true, false, true]);
    }
}
