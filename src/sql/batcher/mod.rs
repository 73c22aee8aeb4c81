//! Lets writes that arrive together share one transaction, and so one flush to the disk.
//!
//! There is no timer, so a lone write starts at once. Writes that arrive while a batch is under
//! way, or while the next one waits for its lock, go together in that next one.

mod queue;
#[cfg(test)]
mod tests;
mod write;

use std::iter;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use self::queue::{Answer, Queue, Waiting};
#[cfg(feature = "postgres-core")]
pub(crate) use self::write::Lane;
pub(crate) use self::write::{Destination, Write};
use crate::backend::{Key, Obstacle, StoreError};
use crate::mutex::Mutex;

/// How long a batch may take if its callers never give up.
const BATCH_LIMIT: Duration = Duration::from_secs(120);
/// Into how many parts a batch is split, to find the row that another transaction has locked.
const PARTS: usize = 24;

pub(crate) struct Batcher<W: Write> {
    destination: W::Destination,
    queue: Mutex<Queue<W>>,
}

impl<W: Write> Batcher<W> {
    pub(crate) fn new(destination: W::Destination) -> Arc<Self> {
        let queue = Mutex::new(Queue::new());
        Arc::new(Self { destination, queue })
    }

    /// Ends when the write is on disk. If this future is dropped before the write is sent, it is
    /// not sent.
    pub(crate) async fn write(self: &Arc<Self>, write: W) -> Result<W::Output, StoreError> {
        let (answer, output) = oneshot::channel();
        self.queue.lock().push(write, answer);
        self.dispatch();
        let interrupted = |_| Err(StoreError::unavailable("its transaction was interrupted"));
        output.await.unwrap_or_else(interrupted)
    }

    fn dispatch(self: &Arc<Self>) {
        // All are started before any is spawned. A runtime that is shutting down drops a new task
        // at once, which would let its batch start again without end.
        let mut queue = self.queue.lock();
        let lanes: Vec<usize> = iter::from_fn(|| queue.start()).collect();
        drop(queue);
        for lane in lanes {
            let mut turn = BatchTurn {
                batcher: self.clone(),
                lane,
                keys: None,
            };
            self.destination.runtime().spawn(async move {
                let batcher = turn.batcher.clone();
                batcher.run(&mut turn).await;
                drop(turn);
                batcher.dispatch();
            });
        }
    }

    async fn run(self: &Arc<Self>, turn: &mut BatchTurn<W>) {
        let mut session = None;
        if W::Destination::OPENS_FIRST {
            let started = Instant::now();
            match self.destination.open().await {
                Ok(opened) => session = Some(opened),
                Err(error) => {
                    // Later writes get their own try.
                    let answers = self.queue.lock().remove_until(turn.lane, started);
                    return fail(answers, &error.set_may_have_executed(false));
                }
            }
        }
        let batch = self.queue.lock().take(turn.lane);
        turn.keys = Some(batch.iter().filter_map(|(write, _)| write.key()).collect());
        // More may be waiting than one batch holds.
        self.dispatch();
        let mut has_met_full_disk = false;
        let mut parts = vec![batch];
        while let Some(part) = parts.pop() {
            let session = match session.take() {
                Some(session) => Ok(session),
                None => self.destination.open().await,
            };
            match session {
                Ok(session) => parts.extend(self.send(session, part, &mut has_met_full_disk).await),
                Err(error) => fail(part.into_iter().map(|(_, answer)| answer), &error),
            }
        }
    }

    /// Sends the batch and answers its callers. If a row was locked or the disk was full, returns
    /// the batches to try instead.
    async fn send(
        &self,
        session: <W::Destination as Destination>::Session,
        batch: Vec<Waiting<W>>,
        has_met_full_disk: &mut bool,
    ) -> Vec<Vec<Waiting<W>>> {
        let wanted = batch.into_iter().filter(|(_, answer)| !answer.is_closed());
        let (writes, mut answers): (Vec<W>, Vec<Answer<W>>) = wanted.unzip();
        let work = async {
            if writes.is_empty() {
                return self
                    .destination
                    .give_back(session)
                    .await
                    .map(|()| Vec::new());
            }
            W::send(&writes, session, &self.destination).await
        };
        let given_up = async {
            for answer in &mut answers {
                answer.closed().await;
            }
            sleep(W::Destination::GRACE).await;
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            _ = timeout(BATCH_LIMIT, given_up) => {
                self.destination.note_silence();
                Err(StoreError::unavailable("the database did not answer, so its connection is closed"))
            }
        };
        let part_size = match result.map_err(|error| (error.obstacle, error)) {
            Ok(outputs) => {
                for (answer, output) in answers.into_iter().zip(outputs) {
                    let _ = answer.send(Ok(output));
                }
                return Vec::new();
            }
            Err((Some(Obstacle::Locked), _)) if writes.len() > 1 => writes.len().div_ceil(PARTS),
            Err((Some(Obstacle::Full), _)) if !*has_met_full_disk => {
                *has_met_full_disk = true;
                writes.len().max(1)
            }
            Err((_, error)) => {
                fail(answers, &error);
                return Vec::new();
            }
        };
        let mut batch: Vec<_> = writes.into_iter().zip(answers).collect();
        let last_part =
            || (!batch.is_empty()).then(|| batch.split_off(batch.len().saturating_sub(part_size)));
        iter::from_fn(last_part).collect()
    }
}

/// The right to run a batch. Dropping it gives it back, also when the runtime shuts down.
struct BatchTurn<W: Write> {
    batcher: Arc<Batcher<W>>,
    lane: usize,
    /// The keys of its writes, once it has taken them.
    keys: Option<Vec<Key>>,
}

impl<W: Write> Drop for BatchTurn<W> {
    fn drop(&mut self) {
        self.batcher
            .queue
            .lock()
            .finish(self.lane, self.keys.as_deref());
    }
}

fn fail<T>(
    answers: impl IntoIterator<Item = oneshot::Sender<Result<T, StoreError>>>,
    error: &StoreError,
) {
    let mut is_reported = false;
    for answer in answers {
        is_reported |= answer.send(Err(error.clone())).is_ok();
    }
    if !is_reported {
        // The callers have logged only that there was no answer.
        tracing::error!(%error, "cannot write to the webhook database");
    }
}
