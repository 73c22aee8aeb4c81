//! Lets writes that arrive together share one transaction, and so one flush to the disk.
//!
//! There is no timer, so a lone write starts at once. Writes that arrive while a transaction is
//! under way, or while the next one waits for its lock, go together in that next one.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::{Database, Dialect, Transaction};
use crate::backend::StoreError;

const MAX_WRITES: usize = 512;
/// A batch ends with the write that takes it past this size, since the driver copies what it sends.
const MAX_BYTES: usize = 4 << 20;
/// On Postgres, a second transaction hides half of the latency to a remote server. On SQLite, it is
/// next in line for the lock.
const MAX_TRANSACTIONS: usize = 2;
/// How long a transaction may go on after its last caller has given up.
const GRACE: Duration = Duration::from_secs(5);
/// How long a transaction may take if its callers never give up.
const TRANSACTION_LIMIT: Duration = Duration::from_secs(120);
/// Into how many parts a batch is split, to find the row that another transaction has locked.
const PARTS: usize = 24;

pub(crate) trait Write: Sized + Send + Sync + 'static {
    type Output: Send;

    /// Makes the writes, and gives an output for each, in their order.
    fn apply(
        writes: &[Self],
        transaction: &mut dyn Transaction,
        dialect: &Dialect,
    ) -> impl Future<Output = Result<Vec<Self::Output>, StoreError>> + Send;

    fn size(&self) -> usize {
        0
    }
}

pub(crate) struct Batcher<W: Write> {
    database: Arc<dyn Database>,
    queue: Mutex<Queue<W>>,
}

struct Queue<W: Write> {
    waiting: VecDeque<Call<W>>,
    transactions: usize,
    /// A transaction has been started and has yet to take its calls.
    is_collecting: bool,
}

struct Call<W: Write> {
    write: W,
    reply: Reply<W>,
    arrived: Instant,
}

type Reply<W> = oneshot::Sender<Result<<W as Write>::Output, StoreError>>;

impl<W: Write> Batcher<W> {
    pub(crate) fn new(database: Arc<dyn Database>) -> Arc<Self> {
        let queue = Mutex::new(Queue {
            waiting: VecDeque::new(),
            transactions: 0,
            is_collecting: false,
        });
        Arc::new(Self { database, queue })
    }

    /// Ends when the write is on disk. If this future is dropped before the write is sent, it is
    /// not sent.
    pub(crate) async fn write(self: &Arc<Self>, write: W) -> Result<W::Output, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.queue().waiting.push_back(Call {
            write,
            reply,
            arrived: Instant::now(),
        });
        self.dispatch();
        answer
            .await
            .unwrap_or_else(|_| Err(StoreError::unavailable("its transaction was interrupted")))
    }

    fn dispatch(self: &Arc<Self>) {
        let mut queue = self.queue();
        // Callers time out in the order in which they arrived, so cancelled calls cannot pile up
        // during an outage.
        let is_given_up = |call: &Call<W>| call.reply.is_closed();
        while queue.waiting.front().is_some_and(is_given_up) {
            queue.waiting.pop_front();
        }
        if queue.waiting.is_empty() || queue.is_collecting || queue.transactions == MAX_TRANSACTIONS
        {
            return;
        }
        queue.transactions += 1;
        queue.is_collecting = true;
        drop(queue);
        let mut turn = Turn {
            batcher: self.clone(),
            is_collecting: true,
        };
        tokio::spawn(async move {
            let batcher = turn.batcher.clone();
            batcher.run(&mut turn).await;
            drop(turn);
            batcher.dispatch();
        });
    }

    async fn run(self: &Arc<Self>, turn: &mut Turn<W>) {
        let started = Instant::now();
        let transaction = match self.database.write().await {
            Ok(transaction) => transaction,
            Err(error) => return self.refuse(started, error.set_may_have_executed(false)),
        };
        let batch = turn.take_calls();
        self.dispatch();
        let mut parts = self.commit(transaction, batch).await;
        while let Some(part) = parts.pop() {
            match self.database.write().await {
                Ok(transaction) => parts.extend(self.commit(transaction, part).await),
                Err(error) => fail(part.replies, &error),
            }
        }
    }

    /// Commits the batch and answers its callers. If a row was locked or the disk was full, returns
    /// the batches to try instead.
    async fn commit(
        &self,
        mut transaction: Box<dyn Transaction + '_>,
        mut batch: Batch<W>,
    ) -> Vec<Batch<W>> {
        let work = async {
            let mut outputs = Vec::new();
            if !batch.writes.is_empty() {
                outputs =
                    W::apply(&batch.writes, &mut *transaction, self.database.dialect()).await?;
            }
            transaction.commit().await?;
            Ok(outputs)
        };
        let given_up = async {
            for reply in &mut batch.replies {
                reply.closed().await;
            }
            sleep(GRACE).await;
        };
        let result = tokio::select! {
            biased;
            result = work => result,
            _ = timeout(TRANSACTION_LIMIT, given_up) => {
                Err(StoreError::unavailable("the database did not answer, so its connection is closed"))
            }
        };
        match result {
            Ok(outputs) => {
                for (reply, output) in batch.replies.into_iter().zip(outputs) {
                    let _ = reply.send(Ok(output));
                }
            }
            Err(error) if self.database.is_contention(&error) && batch.writes.len() > 1 => {
                return batch.split();
            }
            Err(error) if self.database.is_full(&error) && !batch.is_second_try => {
                batch.is_second_try = true;
                return vec![batch];
            }
            Err(error) => fail(batch.replies, &error),
        }
        Vec::new()
    }

    /// Fails the calls that were already waiting when the failed transaction was started. Later
    /// calls get their own try.
    fn refuse(&self, started: Instant, error: StoreError) {
        let mut queue = self.queue();
        let count = queue
            .waiting
            .iter()
            .take_while(|call| call.arrived <= started)
            .count();
        let replies = queue
            .waiting
            .drain(..count)
            .map(|call| call.reply)
            .collect();
        drop(queue);
        fail(replies, &error);
    }

    fn queue(&self) -> MutexGuard<'_, Queue<W>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The right to run a transaction. Dropping it gives it back, also when the runtime shuts down.
struct Turn<W: Write> {
    batcher: Arc<Batcher<W>>,
    is_collecting: bool,
}

impl<W: Write> Turn<W> {
    fn take_calls(&mut self) -> Batch<W> {
        let mut queue = self.batcher.queue();
        queue.is_collecting = false;
        self.is_collecting = false;
        let mut writes = Vec::new();
        let mut replies = Vec::new();
        let mut bytes = 0;
        while writes.len() < MAX_WRITES
            && bytes < MAX_BYTES
            && let Some(call) = queue.waiting.pop_front()
        {
            if !call.reply.is_closed() {
                bytes += call.write.size();
                writes.push(call.write);
                replies.push(call.reply);
            }
        }
        Batch {
            writes,
            replies,
            is_second_try: false,
        }
    }
}

impl<W: Write> Drop for Turn<W> {
    fn drop(&mut self) {
        let mut queue = self.batcher.queue();
        queue.transactions -= 1;
        queue.is_collecting &= !self.is_collecting;
    }
}

struct Batch<W: Write> {
    writes: Vec<W>,
    replies: Vec<Reply<W>>,
    is_second_try: bool,
}

impl<W: Write> Batch<W> {
    fn split(mut self) -> Vec<Self> {
        let size = self.writes.len().div_ceil(PARTS);
        let mut parts = Vec::new();
        while !self.writes.is_empty() {
            let start = self.writes.len().saturating_sub(size);
            parts.push(Self {
                writes: self.writes.split_off(start),
                replies: self.replies.split_off(start),
                is_second_try: self.is_second_try,
            });
        }
        parts
    }
}

fn fail<T>(replies: Vec<oneshot::Sender<Result<T, StoreError>>>, error: &StoreError) {
    let mut is_reported = false;
    for reply in replies {
        is_reported |= reply.send(Err(error.clone())).is_ok();
    }
    if !is_reported {
        // The callers have logged only that there was no answer.
        tracing::error!(%error, "cannot write to the webhook database");
    }
}
