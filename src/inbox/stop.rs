//! How a shutdown reaches the inbox's tasks.

use std::future;
use std::time::Duration;

use tokio::sync::watch;

/// How long a last write may take once a shutdown's deadline has passed.
pub(super) const LAST_REPORT_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Working,
    /// Workers take no new events, and the endpoints still store them.
    OnlyReceiving,
    /// The endpoints refuse events, and running handlers may finish.
    Stopping,
    /// The deadline has passed.
    CutOff,
}

/// Every task holds one, so a shutdown has ended when all are dropped.
#[derive(Clone)]
pub(super) struct Stop(pub(super) watch::Receiver<Phase>);

impl Stop {
    pub(super) fn has_reached(&self, phase: Phase) -> bool {
        *self.0.borrow() >= phase
    }

    /// The output of `work`, unless the shutdown reaches `phase` first.
    pub(super) async fn before<T>(&self, phase: Phase, work: impl Future<Output = T>) -> Option<T> {
        if self.has_reached(phase) {
            return None;
        }
        let reached = async {
            let mut phases = self.0.clone();
            if phases.wait_for(|now| *now >= phase).await.is_err() {
                // The application has dropped its `Inbox`, and the work goes on.
                future::pending().await
            }
        };
        tokio::select! {
            biased;
            () = reached => None,
            output = work => Some(output),
        }
    }
}
