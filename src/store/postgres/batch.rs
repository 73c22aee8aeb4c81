//! Sends the calls of one operation in one statement.
//!
//! Planning is a third of the time of a small batch, so each connection prepares the statements
//! with SQL's `PREPARE`. Behind a transaction pooler that soon fails, because a transaction meets a
//! server connection that lacks them, or has them already. The store then sends whole statements
//! for the rest of its life. Nothing else can go wrong there: a name is a hash of its statement,
//! and `EXECUTE` travels in one message with its values.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::statements::{Batch, Operation, PostgresCall, prepare_all};
use crate::backend::{Key, StoreError};
use crate::sql::postgres::{
    Connections, PostgresConnection, Script, is_refusal, is_unknown_statement,
};
use crate::sql::{Lane, Write};

/// What the rows of a statement said about one key.
#[derive(Clone, Copy, Default)]
pub(crate) struct KeyStatus {
    /// The key is held under the call's token.
    pub(super) is_ours: bool,
    pub(super) is_done: bool,
}

impl Write for PostgresCall {
    type Output = KeyStatus;
    type Destination = Arc<Connections>;

    /// One for each of [`Operation::ALL`], so renewals and done records never wait behind claims.
    const LANES: &[Lane] = &[
        Lane {
            batches: 1,
            yields_to: None,
        },
        Lane {
            batches: 2,
            yields_to: None,
        },
        Lane {
            batches: 1,
            yields_to: None,
        },
        Lane {
            batches: 1,
            yields_to: None,
        },
        // A claim is cheaper than a done record, whose backlog could otherwise grow without limit.
        Lane {
            batches: 2,
            yields_to: Some(Operation::Complete as usize),
        },
    ];

    async fn send(
        calls: &[Self],
        connection: PostgresConnection,
        connections: &Arc<Connections>,
    ) -> Result<Vec<KeyStatus>, StoreError> {
        let batch = Batch::new(calls[0].operation, calls);
        let mut answers = vec![KeyStatus::default(); calls.len()];
        // Only a row that names a key says anything about it.
        for row in connections
            .run(connection, &Prepared { batch, connections })
            .await?
        {
            // In the reply to plain text, sqlx cannot lend a `bytea` as `FromRow` would need.
            let key: [u8; 16] = row.try_get("key").map_err(StoreError::new)?;
            let is_done: bool = row.try_get("is_done").map_err(StoreError::new)?;
            let index = calls.binary_search_by_key(&key, |call| call.key.0);
            let index = index.map_err(|_| {
                StoreError::new("the database returned a key that was not requested")
            })?;
            answers[index].is_done |= is_done;
            answers[index].is_ours |= !is_done;
        }
        Ok(answers)
    }

    fn lane(&self) -> usize {
        self.operation as usize
    }

    fn key(&self) -> Option<Key> {
        Some(self.key)
    }
}

/// A batch that uses prepared statements where it can.
struct Prepared<'a> {
    batch: Batch,
    connections: &'a Connections,
}

impl Script for Prepared<'_> {
    async fn run(&self, connection: &mut PostgresConnection) -> sqlx::Result<Vec<PgRow>> {
        let may_prepare = || self.connections.may_prepare.load(Ordering::Relaxed);
        if may_prepare() && !connection.is_prepared {
            match connection.send(prepare_all()).await {
                Ok(_) => connection.is_prepared = true,
                Err(error) if is_refusal(&error) => self.give_up(),
                Err(error) => return Err(error),
            }
        }
        if may_prepare() {
            match connection.send(self.batch.by_name()).await {
                Err(error) if is_unknown_statement(&error) => self.give_up(),
                result => return result,
            }
        }
        connection.send(self.batch.in_full()).await
    }
}

impl Prepared<'_> {
    fn give_up(&self) {
        if self.connections.may_prepare.swap(false, Ordering::Relaxed) {
            tracing::info!(
                "Postgres does not keep prepared statements, as happens behind a connection \
                 pooler; sending the full SQL each time"
            );
        }
    }
}
