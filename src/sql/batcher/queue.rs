//! Decides which writes go together, and when.

use std::collections::VecDeque;

use foldhash::HashSet;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::write::Write;
use crate::backend::{Key, StoreError};

const MAX_WRITES: usize = 512;
/// A batch ends with the write that takes it past this size, since the driver copies what it sends.
const MAX_BYTES: usize = 4 << 20;

/// It is closed if the caller has given up.
pub(super) type Answer<W> = oneshot::Sender<Result<<W as Write>::Output, StoreError>>;
pub(super) type Waiting<W> = (W, Answer<W>);

pub(super) struct Queue<W: Write> {
    pub(super) lanes: Vec<LaneState<W>>,
    /// The keys in the batches that are under way.
    busy_keys: HashSet<Key>,
}

pub(super) struct LaneState<W: Write> {
    /// Each write has the time at which it arrived.
    pub(super) waiting: VecDeque<(Waiting<W>, Instant)>,
    batches: usize,
    /// A batch has been started and has yet to take its writes.
    is_collecting: bool,
}

impl<W: Write> Queue<W> {
    pub(super) fn new() -> Self {
        let empty = |_| LaneState {
            waiting: VecDeque::new(),
            batches: 0,
            is_collecting: false,
        };
        Self {
            lanes: W::LANES.iter().map(empty).collect(),
            busy_keys: HashSet::default(),
        }
    }

    pub(super) fn push(&mut self, write: W, answer: Answer<W>) {
        let lane = &mut self.lanes[write.lane()];
        lane.waiting.push_back(((write, answer), Instant::now()));
    }

    /// Starts a batch if one can go now, and returns its lane. The caller must `finish` it.
    pub(super) fn start(&mut self) -> Option<usize> {
        for LaneState { waiting, .. } in &mut self.lanes {
            // Callers time out in the order in which they arrived, so their writes cannot pile up
            // during an outage.
            while waiting
                .front()
                .is_some_and(|((_, answer), _)| answer.is_closed())
            {
                waiting.pop_front();
            }
        }
        let index = (0..self.lanes.len()).find(|index| self.can_start(*index))?;
        self.lanes[index].batches += 1;
        self.lanes[index].is_collecting = true;
        Some(index)
    }

    /// The writes of a batch that has been started.
    pub(super) fn take(&mut self, lane: usize) -> Vec<Waiting<W>> {
        let lane = &mut self.lanes[lane];
        lane.is_collecting = false;
        let (mut batch, mut skipped, mut bytes) = (Vec::new(), Vec::new(), 0);
        while batch.len() < MAX_WRITES
            && bytes < MAX_BYTES
            && let Some(((write, answer), arrived)) = lane.waiting.pop_front()
        {
            if answer.is_closed() {
                continue;
            }
            if write.key().is_none_or(|key| self.busy_keys.insert(key)) {
                bytes += write.size();
                batch.push((write, answer));
            } else {
                skipped.push(((write, answer), arrived));
            }
        }
        for waiting in skipped.into_iter().rev() {
            lane.waiting.push_front(waiting);
        }
        batch.sort_by_key(|(write, _)| write.key().map(|key| key.0));
        batch
    }

    /// Removes the writes that were already waiting at `time`.
    pub(super) fn remove_until(&mut self, lane: usize, time: Instant) -> Vec<Answer<W>> {
        let waiting = &mut self.lanes[lane].waiting;
        let count = waiting.partition_point(|(_, arrived)| *arrived <= time);
        waiting
            .drain(..count)
            .map(|((_, answer), _)| answer)
            .collect()
    }

    /// Ends a batch. `keys` are the keys that it took, or `None` if it never called `take`.
    pub(super) fn finish(&mut self, lane: usize, keys: Option<&[Key]>) {
        let lane = &mut self.lanes[lane];
        lane.batches -= 1;
        lane.is_collecting &= keys.is_some();
        for key in keys.unwrap_or_default() {
            self.busy_keys.remove(key);
        }
    }

    fn can_start(&self, index: usize) -> bool {
        let (lane, rules) = (&self.lanes[index], &W::LANES[index]);
        let is_behind = |other: usize| self.lanes[other].waiting.len() > MAX_WRITES;
        let is_free = |write: &W| write.key().is_none_or(|key| !self.busy_keys.contains(&key));
        lane.batches < rules.batches
            && !lane.is_collecting
            && !rules.yields_to.is_some_and(is_behind)
            && lane.waiting.iter().any(|((write, _), _)| is_free(write))
    }
}

#[cfg(all(test, feature = "postgres-core"))]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::backend::Token;
    use crate::store::postgres::{KeyStatus, Operation, PostgresCall};

    const CLAIM: usize = Operation::Claim as usize;
    const COMPLETE: usize = Operation::Complete as usize;
    const RELEASE: usize = Operation::Release as usize;
    const RENEW: usize = Operation::Renew as usize;

    type Calls = Queue<PostgresCall>;
    type Caller = oneshot::Receiver<Result<KeyStatus, StoreError>>;

    fn key(number: u16) -> Key {
        Key(u128::from(number).to_be_bytes())
    }

    fn push(queue: &mut Calls, lane: usize, numbers: impl IntoIterator<Item = u16>) -> Vec<Caller> {
        let push = |number| {
            let (answer, caller) = oneshot::channel();
            let call = PostgresCall {
                operation: Operation::ALL[lane],
                key: key(number),
                token: Token::from_bytes([0; 16]),
                duration: Duration::ZERO,
            };
            queue.push(call, answer);
            caller
        };
        numbers.into_iter().map(push).collect()
    }

    fn next(queue: &mut Calls) -> Option<(usize, Vec<Key>)> {
        let lane = queue.start()?;
        Some((
            lane,
            queue.take(lane).iter().map(|(call, _)| call.key).collect(),
        ))
    }

    #[test]
    fn a_batch_is_sorted_and_has_each_key_once_and_no_call_that_was_given_up() {
        let queue = &mut Calls::new();
        let mut callers = push(queue, CLAIM, [3, 1, 4, 1, 2]);
        callers.remove(2);
        assert_eq!(next(queue), Some((CLAIM, vec![key(1), key(2), key(3)])));
        assert_eq!(next(queue), None);
        queue.finish(CLAIM, Some(&[key(1), key(2), key(3)]));
        assert_eq!(next(queue), Some((CLAIM, vec![key(1)])));
    }

    #[test]
    fn a_release_waits_for_the_claim_of_its_key() {
        let queue = &mut Calls::new();
        let _claims = push(queue, CLAIM, [1]);
        next(queue);
        let _releases = push(queue, RELEASE, [1, 2]);
        assert_eq!(next(queue), Some((RELEASE, vec![key(2)])));
        queue.finish(RELEASE, Some(&[key(2)]));
        assert_eq!(next(queue), None);
        queue.finish(CLAIM, Some(&[key(1)]));
        assert_eq!(next(queue), Some((RELEASE, vec![key(1)])));
    }

    #[test]
    fn renewals_and_done_records_pass_claims_that_wait() {
        let queue = &mut Calls::new();
        let _claims = push(queue, CLAIM, 0..2000);
        let sizes = [(); 3].map(|()| next(queue).map(|(_, keys)| keys.len()));
        assert_eq!(sizes, [Some(MAX_WRITES), Some(MAX_WRITES), None]);
        let _old_work = (push(queue, COMPLETE, [3000]), push(queue, RENEW, [3001]));
        assert_eq!(next(queue), Some((RENEW, vec![key(3001)])));
        assert_eq!(next(queue), Some((COMPLETE, vec![key(3000)])));
    }

    #[test]
    fn claims_pause_while_done_records_are_behind() {
        let queue = &mut Calls::new();
        let _callers = (push(queue, CLAIM, [3000]), push(queue, COMPLETE, 0..2000));
        let first = next(queue).map(|(_, keys)| keys);
        next(queue);
        assert_eq!(next(queue), None);
        queue.finish(COMPLETE, first.as_deref());
        next(queue);
        assert_eq!(next(queue), Some((CLAIM, vec![key(3000)])));
    }

    #[test]
    fn a_batch_that_is_dropped_before_it_takes_its_calls_leaves_them_to_the_next() {
        let queue = &mut Calls::new();
        let _callers = push(queue, CLAIM, [1]);
        assert_eq!([queue.start(), queue.start()], [Some(CLAIM), None]);
        queue.finish(CLAIM, None);
        assert_eq!(next(queue), Some((CLAIM, vec![key(1)])));
    }
}
