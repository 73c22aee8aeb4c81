//! Sends the batches that the queue makes, each in a task of its own.

use std::iter;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use smallvec::SmallVec;
use sqlx::Row;
use sqlx::postgres::PgRow;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::sql::{Batch, Script};
use crate::backend::{Key, StoreError, Token};
use crate::sql::postgres::connections::Connections;
use crate::sql::postgres::errors::{is_contention, store_error};
use crate::store::batch::{Call, Found, Operation, Queue};

/// How long a statement may go on after its last caller has given up. Closing its connection at
/// once would flood a server that is only slow, and let a release overtake its claim.
const GRACE: Duration = Duration::from_secs(2);
/// How long a statement may take if its callers never give up.
const STATEMENT_LIMIT: Duration = Duration::from_secs(60);
/// Into how many parts a batch is split, to find the row that another transaction has locked.
const PARTS: usize = 24;

pub(crate) struct Batcher {
    pub(crate) connections: Connections,
    queue: Mutex<Queue>,
}

impl Batcher {
    pub(crate) fn new(connections: Connections) -> Self {
        Self {
            connections,
            queue: Mutex::default(),
        }
    }

    pub(crate) async fn call(
        self: &Arc<Self>,
        operation: Operation,
        key: Key,
        token: Token,
        duration: Duration,
    ) -> Result<Found, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.queue().push(
            operation,
            Call {
                key,
                token,
                duration,
                reply,
            },
        );
        self.dispatch();
        let answer = answer.await;
        answer.unwrap_or_else(|_| {
            Err(StoreError::unavailable(
                "the runtime that ran its statement has shut down",
            ))
        })
    }

    fn dispatch(self: &Arc<Self>) {
        // All are started before any is spawned. A runtime that is shutting down drops a new task
        // at once, which would let its statement start again without end.
        let mut queue = self.queue();
        let operations: SmallVec<[Operation; 5]> = iter::from_fn(|| queue.start()).collect();
        drop(queue);
        for operation in operations {
            tokio::spawn(
                Statement {
                    batcher: self.clone(),
                    operation,
                    keys: None,
                }
                .run(),
            );
        }
    }

    async fn send(&self, operation: Operation, batch: Vec<Call>) {
        let mut parts = vec![batch];
        while let Some(mut calls) = parts.pop() {
            match self.execute(operation, &mut calls).await {
                Ok(answers) => {
                    for (call, found) in calls.into_iter().zip(answers) {
                        let _ = call.reply.send(Ok(found));
                    }
                }
                Err(error) if is_contention(&error) && calls.len() > 1 => {
                    let size = calls.len().div_ceil(PARTS);
                    while !calls.is_empty() {
                        parts.push(calls.split_off(calls.len().saturating_sub(size)));
                    }
                }
                Err(error) => {
                    for call in calls {
                        let _ = call.reply.send(Err(error.clone()));
                    }
                }
            }
        }
    }

    /// Sends the calls that are still wanted, removes the others from `calls`, and returns an
    /// answer for each one sent.
    async fn execute(
        &self,
        operation: Operation,
        calls: &mut Vec<Call>,
    ) -> Result<Vec<Found>, StoreError> {
        let connection = self.connections.get().await.inspect_err(|error| {
            if !calls.iter().any(Call::is_wanted) {
                // The callers have logged only that there was no answer.
                tracing::error!(%error, "cannot connect to Postgres");
            }
        })?;
        calls.retain(Call::is_wanted);
        if calls.is_empty() {
            self.connections.put(connection);
            return Ok(Vec::new());
        }
        let script = Script::Batch(Batch::new(operation, calls));
        let rows = tokio::select! {
            biased;
            rows = self.connections.run(connection, &script) => rows?,
            _ = timeout(STATEMENT_LIMIT, given_up(calls)) => {
                self.connections.close_idle();
                return Err(StoreError::unavailable("Postgres did not answer, so its connection is closed"));
            }
        };
        answers(calls, &rows).map_err(store_error)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A statement that the queue has started. Dropping it tells the queue that it has ended.
struct Statement {
    batcher: Arc<Batcher>,
    operation: Operation,
    keys: Option<Vec<Key>>,
}

impl Statement {
    /// It takes its calls only now, so that all which arrived while its task waited go with it.
    async fn run(mut self) {
        let batcher = self.batcher.clone();
        let batch = batcher.queue().take(self.operation);
        self.keys = Some(batch.iter().map(|call| call.key).collect());
        // More may be waiting than one batch holds.
        batcher.dispatch();
        batcher.send(self.operation, batch).await;
        drop(self);
        batcher.dispatch();
    }
}

impl Drop for Statement {
    fn drop(&mut self) {
        self.batcher
            .queue()
            .finish(self.operation, self.keys.as_deref());
    }
}

async fn given_up(calls: &mut [Call]) {
    for call in calls {
        call.reply.closed().await;
    }
    sleep(GRACE).await;
}

/// Only a row that names a key says anything about it. `calls` are sorted by key.
fn answers(calls: &[Call], rows: &[PgRow]) -> Result<Vec<Found>, sqlx::Error> {
    let mut answers = vec![Found::default(); calls.len()];
    for row in rows {
        let key: [u8; 16] = row.try_get(0)?;
        let index = calls.binary_search_by_key(&key, |call| call.key.0).ok();
        let Some(found) = index.and_then(|index| answers.get_mut(index)) else {
            return Err(sqlx::Error::Protocol(
                "the database returned a key that was not requested".into(),
            ));
        };
        if row.try_get(1)? {
            found.is_done = true;
        } else {
            found.is_ours = true;
        }
    }
    Ok(answers)
}
