//! Background work in every process that receives or handles events: purging, and updating the
//! gauges.

use std::sync::{Arc, Once};
use std::time::Duration;

use tokio::time::sleep;

use super::repository::in_time;
use super::repository::purge::{purge_events, purge_keys};
use super::stop::{Phase, Stop};
use crate::backend::StoreError;
use crate::observe::metrics;
use crate::sql::Database;

const PURGE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Upkeep {
    database: Arc<dyn Database>,
    start: Once,
    #[cfg(feature = "metrics")]
    gauges: Arc<super::gauges::Gauges>,
}

impl Upkeep {
    pub(super) fn new(database: Arc<dyn Database>) -> Self {
        Self {
            database,
            start: Once::new(),
            #[cfg(feature = "metrics")]
            gauges: Arc::default(),
        }
    }

    /// Starts the tasks with the first scope. A tool that only looks at the inbox runs none.
    #[cfg_attr(not(feature = "metrics"), allow(unused_variables))]
    pub(super) fn watch(&self, scope: &str, stop: Stop) {
        #[cfg(feature = "metrics")]
        self.gauges.add_scope(scope);
        self.start.call_once(|| {
            metrics::describe();
            #[cfg(feature = "metrics")]
            spawn(
                self.gauges.clone().update_forever(self.database.clone()),
                stop.clone(),
            );
            spawn(keep_purging(self.database.clone()), stop);
        });
    }
}

fn spawn(task: impl Future<Output = ()> + Send + 'static, stop: Stop) {
    tokio::spawn(async move { stop.before(Phase::Stopping, task).await });
}

async fn keep_purging(database: Arc<dyn Database>) {
    let mut needs_erasing = false;
    let mut has_failed = false;
    loop {
        let result = purge(&*database, &mut needs_erasing).await;
        if let (Err(error), false) = (&result, has_failed) {
            tracing::warn!(%error, "cannot purge the inbox yet");
        }
        has_failed = result.is_err();
        sleep(PURGE_INTERVAL).await;
    }
}

async fn purge(database: &dyn Database, needs_erasing: &mut bool) -> Result<(), StoreError> {
    *needs_erasing |= purge_events(database).await? > 0;
    while in_time(purge_keys(database)).await? {}
    if *needs_erasing {
        database.erase_deleted().await?;
        *needs_erasing = false;
    }
    Ok(())
}
