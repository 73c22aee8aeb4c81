//! A connection on loan from the pool.

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Connection, Postgres, Row};

use crate::store::error::StoreError;
use crate::store::remote::CONNECT_TIMEOUT;

const TRIES: usize = 16;
const SERIALIZATION_FAILURE: &str = "40001";
const READ_ONLY: &str = "25006";

pub(super) struct Session {
    /// Taken on drop alone.
    connection: Option<PoolConnection<Postgres>>,
    is_waiting: bool,
}

impl Session {
    pub(super) fn new(connection: PoolConnection<Postgres>) -> Self {
        Self {
            connection: Some(connection),
            is_waiting: false,
        }
    }

    /// Runs a statement, and gives the keys in its rows.
    pub(super) async fn run(&mut self, statement: &str) -> Result<Vec<[u8; 16]>, StoreError> {
        let connection = self
            .connection
            .as_mut()
            .expect("the session is not dropped");
        let mut tries = 0;
        loop {
            tries += 1;
            self.is_waiting = true;
            let result = sqlx::raw_sql(AssertSqlSafe(statement))
                .fetch_all(&mut **connection)
                .await;
            self.is_waiting = false;
            match result
                .as_ref()
                .err()
                .and_then(|error| error.as_database_error()?.code())
                .as_deref()
            {
                // What a race looks like where the default isolation is above READ COMMITTED.
                Some(SERIALIZATION_FAILURE) if tries < TRIES => continue,
                // After a failover the name leads to the new primary, and this connection does not.
                Some(READ_ONLY) => connection.close_on_drop(),
                _ => {}
            }
            let rows = result.map_err(StoreError::new)?;
            return Ok(rows
                .iter()
                .map(|row| row.try_get("key").unwrap_or_default())
                .collect());
        }
    }
}

/// The pool waits without limit for the answer to a statement that was given up, so a host that
/// vanishes would keep every connection. Closing at once would flood a server that is only slow.
impl Drop for Session {
    fn drop(&mut self) {
        if let Some(mut connection) = self.connection.take().filter(|_| self.is_waiting) {
            tokio::spawn(async move {
                if tokio::time::timeout(CONNECT_TIMEOUT, connection.ping())
                    .await
                    .is_err()
                {
                    drop(connection.detach());
                }
            });
        }
    }
}
