use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::admission::{Admission, Admitted, Turn, shutting_down, still_running};
use super::readiness::Readiness;
use super::settings::Settings;
use super::unfinished::UnfinishedDelivery;
use crate::delivery::{CommitTracker, Delivery, VerifiedRequest};
use crate::rejection::{Rejection, RejectionKind};
use crate::store::{Key, StoreClient};

/// Runs the deliveries of one scope. The scopes of one layer share their limits and their store.
pub(crate) struct Processor {
    pub(crate) settings: Settings,
    pub(crate) store: StoreClient,
    admission: Arc<Admission>,
    readiness: Readiness,
}

impl Processor {
    pub(crate) fn new(settings: Settings, store: StoreClient) -> Self {
        Self {
            admission: Arc::new(Admission::new(settings.max_in_progress)),
            readiness: Readiness::default(),
            settings,
            store,
        }
    }

    pub(crate) fn with_scope(&self, scope: &str) -> Self {
        Self {
            settings: self.settings.clone(),
            store: self.store.with_scope(scope),
            admission: self.admission.clone(),
            readiness: self.readiness.clone(),
        }
    }

    pub(crate) fn scope(&self) -> &Arc<str> {
        self.store.scope()
    }

    /// Makes the delivery that the handler gets, which knows its key in `scope`.
    pub(crate) fn delivery(&self, scope: &str, verified: VerifiedRequest) -> Delivery {
        let stored = |key| Key::new(scope, verified.tenant.as_deref(), key).0;
        let mut receipt =
            CommitTracker::new(verified.dedup_key().map(stored), self.settings.retention);
        receipt.earlier_key = verified.earlier_dedup_key().map(stored);
        Delivery::new(verified, Some(receipt))
    }

    /// Reserves a slot for the delivery. A duplicate of an event in progress waits for its turn, if
    /// it `may_wait`.
    pub(crate) async fn admit(&self, delivery: &Delivery, may_wait: impl FnOnce() -> bool) -> Turn {
        match self.admission.enter(self.scope(), delivery) {
            Ok(Admitted::Slot(slot)) => Turn::Slot(slot),
            Ok(Admitted::Copy(copy)) if may_wait() => Box::pin(copy.wait(&self.settings)).await,
            Ok(Admitted::Copy(_)) => Turn::Refused(still_running()),
            Err(rejection) => Turn::Refused(rejection),
        }
    }

    pub(crate) async fn ready(&self) -> Result<(), Rejection> {
        let store = self.store.clone();
        let test = async move { store.test_write().await.is_ok() };
        if self.admission.is_draining() {
            Err(shutting_down())
        } else if self.settings.run_without_store || self.readiness.is_ready(test).await {
            Ok(())
        } else {
            Err(store_unavailable())
        }
    }

    pub(crate) async fn drain(&self) {
        self.admission.drain().await;
    }

    pub(crate) async fn drain_within(&self, limit: Duration) -> Vec<UnfinishedDelivery> {
        let _ = timeout(limit, self.drain()).await;
        self.admission.unfinished()
    }
}

pub(crate) fn store_unavailable() -> Rejection {
    RejectionKind::StoreUnavailable.because("the deduplication store is not answering")
}

/// This is part of the stored keys, so it must never change.
pub(crate) fn nested_scope(scope: &str, name: &str) -> String {
    format!("{scope}/{}", name.replace('%', "%25").replace('/', "%2F"))
}
