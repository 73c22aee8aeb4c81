//! Deletes expired rows. The tables grow only with deliveries, so deliveries trigger the purge, and
//! there is no timer.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::statements;
use crate::backend::StoreError;
use crate::mutex::Mutex;
use crate::sql::postgres::Connections;

const INTERVAL: Duration = Duration::from_secs(10);
const ROWS_AT_ONCE: usize = 1000;

pub(super) struct Purger {
    connections: Arc<Connections>,
    next: Mutex<Instant>,
}

impl Purger {
    pub(super) fn new(connections: Arc<Connections>) -> Self {
        Self {
            connections,
            next: Mutex::new(Instant::now()),
        }
    }

    pub(super) fn start_if_due(&self) {
        let mut next = self.next.lock();
        let now = Instant::now();
        if now < *next {
            return;
        }
        *next = now + INTERVAL;
        let connections = self.connections.clone();
        // The timeout ends this purge before the next one starts, so purges use at most one
        // connection.
        tokio::spawn(timeout(INTERVAL, async move {
            if let Err(error) = purge(&connections).await {
                tracing::warn!(%error, "cannot purge expired webhook records");
            }
        }));
    }
}

async fn purge(connections: &Connections) -> Result<(), StoreError> {
    for sql in statements::purges(ROWS_AT_ONCE) {
        while connections.get_and_run(sql.clone()).await?.len() == ROWS_AT_ONCE {}
    }
    Ok(())
}
