//! Decides which calls to a store go together in one statement, and when.
//!
//! Calls that arrive while a statement is under way go in the next one. There is no timer, so a
//! lone call is sent at once. Each operation has statements of its own, so renewals and done
//! records never wait behind claims.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::oneshot;

use crate::backend::{Key, StoreError, Token};

const MAX_BATCH: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Renew,
    Complete,
    Release,
    Forget,
    Claim,
}

impl Operation {
    pub(crate) const ALL: [Self; 5] = [
        Self::Renew,
        Self::Complete,
        Self::Release,
        Self::Forget,
        Self::Claim,
    ];

    /// A second concurrent statement hides half of the latency to a remote server. More would only
    /// make the batches smaller.
    fn max_statements(self) -> usize {
        match self {
            Self::Claim | Self::Complete => 2,
            Self::Renew | Self::Release | Self::Forget => 1,
        }
    }
}

/// What the rows of a statement said about one key.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Found {
    /// The key is held under the call's token.
    pub(crate) is_ours: bool,
    pub(crate) is_done: bool,
}

pub(crate) struct Call {
    pub(crate) key: Key,
    /// Operations that take no token or no duration ignore them.
    pub(crate) token: Token,
    pub(crate) duration: Duration,
    pub(crate) reply: oneshot::Sender<Result<Found, StoreError>>,
}

impl Call {
    pub(crate) fn is_wanted(&self) -> bool {
        !self.reply.is_closed()
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    lanes: [Lane; Operation::ALL.len()],
    /// The keys in the statements that are running. Another call for such a key waits. So no batch
    /// has a key twice, and a release cannot overtake the slow claim that it should undo.
    busy_keys: HashSet<Key>,
}

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Call>,
    statements: usize,
    /// A statement has been started and has yet to take its calls.
    is_collecting: bool,
}

impl Queue {
    pub(crate) fn push(&mut self, operation: Operation, call: Call) {
        self.lanes[operation as usize].waiting.push_back(call);
    }

    /// Starts a statement, if one can go now. The caller must `take` its calls and then `finish`
    /// it.
    pub(crate) fn start(&mut self) -> Option<Operation> {
        for lane in &mut self.lanes {
            // Callers time out in the order in which they arrived, so cancelled calls cannot pile
            // up during an outage.
            while lane.waiting.front().is_some_and(|call| !call.is_wanted()) {
                lane.waiting.pop_front();
            }
        }
        let operation = Operation::ALL
            .into_iter()
            .find(|operation| self.can_start(*operation))?;
        let lane = &mut self.lanes[operation as usize];
        lane.statements += 1;
        lane.is_collecting = true;
        Some(operation)
    }

    /// The calls of a statement, sorted by key so that statements lock their rows in one order.
    pub(crate) fn take(&mut self, operation: Operation) -> Vec<Call> {
        let lane = &mut self.lanes[operation as usize];
        lane.is_collecting = false;
        let mut batch = Vec::new();
        for _ in 0..lane.waiting.len() {
            let Some(call) = lane.waiting.pop_front().filter(Call::is_wanted) else {
                continue;
            };
            if batch.len() < MAX_BATCH && self.busy_keys.insert(call.key) {
                batch.push(call);
            } else {
                lane.waiting.push_back(call);
            }
        }
        batch.sort_unstable_by_key(|call| call.key.0);
        batch
    }

    /// Ends a statement. `keys` are the keys that it took, or `None` if it never called `take`.
    pub(crate) fn finish(&mut self, operation: Operation, keys: Option<&[Key]>) {
        let lane = &mut self.lanes[operation as usize];
        lane.statements -= 1;
        lane.is_collecting &= keys.is_some();
        for key in keys.unwrap_or_default() {
            self.busy_keys.remove(key);
        }
    }

    fn can_start(&self, operation: Operation) -> bool {
        let lane = &self.lanes[operation as usize];
        // A claim is cheaper than a done record, so without this the backlog of done records could
        // grow without limit.
        let is_behind = self.lanes[Operation::Complete as usize].waiting.len() > MAX_BATCH;
        lane.statements < operation.max_statements()
            && !lane.is_collecting
            && !(operation == Operation::Claim && is_behind)
            && lane
                .waiting
                .iter()
                .any(|call| !self.busy_keys.contains(&call.key))
    }
}

#[cfg(test)]
mod tests {
    use super::Operation::{Claim, Complete, Release, Renew};
    use super::*;

    type Caller = oneshot::Receiver<Result<Found, StoreError>>;

    fn key(number: u16) -> Key {
        Key(u128::from(number).to_be_bytes())
    }

    fn push(
        queue: &mut Queue,
        operation: Operation,
        numbers: impl IntoIterator<Item = u16>,
    ) -> Vec<Caller> {
        let push = |number| {
            let (reply, caller) = oneshot::channel();
            let token = Token::from_bytes([0; 16]);
            queue.push(
                operation,
                Call {
                    key: key(number),
                    token,
                    duration: Duration::ZERO,
                    reply,
                },
            );
            caller
        };
        numbers.into_iter().map(push).collect()
    }

    fn next(queue: &mut Queue) -> Option<(Operation, Vec<Key>)> {
        let operation = queue.start()?;
        Some((
            operation,
            queue.take(operation).iter().map(|call| call.key).collect(),
        ))
    }

    #[test]
    fn a_batch_is_sorted_and_has_each_key_once_and_no_call_that_was_given_up() {
        let queue = &mut Queue::default();
        let mut callers = push(queue, Claim, [3, 1, 4, 1, 2]);
        callers.remove(2);
        assert_eq!(next(queue), Some((Claim, vec![key(1), key(2), key(3)])));
        assert_eq!(next(queue), None);
        queue.finish(Claim, Some(&[key(1), key(2), key(3)]));
        assert_eq!(next(queue), Some((Claim, vec![key(1)])));
    }

    #[test]
    fn a_release_waits_for_the_claim_of_its_key() {
        let queue = &mut Queue::default();
        let _claims = push(queue, Claim, [1]);
        next(queue);
        let _releases = push(queue, Release, [1, 2]);
        assert_eq!(next(queue), Some((Release, vec![key(2)])));
        queue.finish(Release, Some(&[key(2)]));
        assert_eq!(next(queue), None);
        queue.finish(Claim, Some(&[key(1)]));
        assert_eq!(next(queue), Some((Release, vec![key(1)])));
    }

    #[test]
    fn renewals_and_done_records_pass_claims_that_wait() {
        let queue = &mut Queue::default();
        let _claims = push(queue, Claim, 0..2000);
        let sizes = [(); 3].map(|()| next(queue).map(|(_, keys)| keys.len()));
        assert_eq!(sizes, [Some(MAX_BATCH), Some(MAX_BATCH), None]);
        let _old_work = (push(queue, Complete, [3000]), push(queue, Renew, [3001]));
        assert_eq!(next(queue), Some((Renew, vec![key(3001)])));
        assert_eq!(next(queue), Some((Complete, vec![key(3000)])));
    }

    #[test]
    fn claims_pause_while_done_records_are_behind() {
        let queue = &mut Queue::default();
        let _callers = (push(queue, Claim, [3000]), push(queue, Complete, 0..2000));
        let first = next(queue).map(|(_, keys)| keys);
        next(queue);
        assert_eq!(next(queue), None);
        queue.finish(Complete, first.as_deref());
        next(queue);
        assert_eq!(next(queue), Some((Claim, vec![key(3000)])));
    }

    #[test]
    fn a_statement_that_is_dropped_before_it_takes_its_calls_leaves_them_to_the_next() {
        let queue = &mut Queue::default();
        let _callers = push(queue, Claim, [1]);
        assert_eq!([queue.start(), queue.start()], [Some(Claim), None]);
        queue.finish(Claim, None);
        assert_eq!(next(queue), Some((Claim, vec![key(1)])));
    }
}
