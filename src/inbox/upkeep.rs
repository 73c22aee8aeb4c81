//! Background work in every process that receives or handles events: purging, updating the
//! gauges, and checking that no order key is stuck.

use std::sync::Once;
use std::time::Duration;

use tokio::time::sleep;

use super::repository::Repository;
use super::stop::{Phase, Stop};
use crate::backend::StoreError;
use crate::observe::metrics;
use crate::sql::in_time;

const PURGE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Upkeep {
    repository: Repository,
    start: Once,
    #[cfg(feature = "metrics")]
    gauges: std::sync::Arc<super::gauges::Gauges>,
}

impl Upkeep {
    pub(super) fn new(repository: Repository) -> Self {
        Self {
            repository,
            start: Once::new(),
            #[cfg(feature = "metrics")]
            gauges: Default::default(),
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
                self.gauges.clone().update_forever(self.repository.clone()),
                stop.clone(),
            );
            spawn(keep_purging(self.repository.clone()), stop);
        });
    }
}

fn spawn(task: impl Future<Output = ()> + Send + 'static, stop: Stop) {
    tokio::spawn(async move { stop.before(Phase::Stopping, task).await });
}

async fn keep_purging(repository: Repository) {
    let mut needs_erasing = false;
    let mut has_failed = false;
    let mut last_checked = None;
    loop {
        // If it fails, the purge most likely reports why.
        last_checked = in_time(repository.mend_turns(last_checked))
            .await
            .unwrap_or(last_checked);
        let result = purge(&repository, &mut needs_erasing).await;
        if let (Err(error), false) = (&result, has_failed) {
            tracing::warn!(%error, "cannot purge the inbox yet");
        }
        has_failed = result.is_err();
        sleep(PURGE_INTERVAL).await;
    }
}

async fn purge(repository: &Repository, needs_erasing: &mut bool) -> Result<(), StoreError> {
    *needs_erasing |= repository.purge_events().await? > 0;
    while in_time(repository.purge_keys()).await? {}
    if *needs_erasing {
        repository.erase_deleted().await?;
        *needs_erasing = false;
    }
    Ok(())
}
