//! Finds out whether the store can take a claim.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::store::StoreClient;

/// Anyone may be able to ask, so the store is tested no more often than this.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub(super) struct Readiness {
    /// When the last test ended, and whether it passed.
    last_test: Arc<Mutex<Option<(Instant, bool)>>>,
}

impl Readiness {
    pub(super) async fn is_ready(&self, store: &StoreClient) -> bool {
        let mut last_test = self.last_test.clone().lock_owned().await;
        if let Some((time, has_passed)) = *last_test
            && time.elapsed() < INTERVAL
        {
            return has_passed;
        }
        // In a task, so that a caller who hangs up cannot cancel one test after another.
        let store = store.clone();
        let test = tokio::spawn(async move {
            let has_passed = store.test_write().await.is_ok();
            *last_test = Some((Instant::now(), has_passed));
            has_passed
        });
        test.await.unwrap_or(false)
    }
}
