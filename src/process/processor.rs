use std::sync::Arc;

use super::admission::{Admission, Place};
use super::settings::Settings;
use crate::delivery::{Delivery, Receipt, VerifiedRequest};
use crate::rejection::Rejection;
use crate::store::{Key, StoreClient, StoreError};

/// Runs the deliveries of one scope. The scopes of one layer share their limits and their store.
pub(crate) struct Processor {
    pub(crate) settings: Settings,
    pub(super) store: StoreClient,
    admission: Arc<Admission>,
}

impl Processor {
    pub(crate) fn new(settings: Settings, store: StoreClient) -> Self {
        Self {
            admission: Arc::new(Admission::new(settings.max_in_progress)),
            settings,
            store,
        }
    }

    pub(crate) fn with_scope(&self, scope: &str) -> Self {
        Self {
            settings: self.settings.clone(),
            store: self.store.with_scope(scope),
            admission: self.admission.clone(),
        }
    }

    pub(crate) fn scope(&self) -> &Arc<str> {
        self.store.scope()
    }

    /// Makes the delivery that the handler gets, which knows its key in the store.
    pub(crate) fn delivery(&self, verified: VerifiedRequest) -> Delivery {
        let key = verified
            .dedup_key()
            .map(|key| Key::new(self.scope(), verified.tenant.as_deref(), key).0);
        Delivery::new(verified, Some(Receipt::new(key, self.settings.retention)))
    }

    pub(crate) fn admit(&self) -> Result<Place, Rejection> {
        self.admission.enter(self.scope())
    }

    pub(crate) async fn drain(&self) {
        self.admission.drain().await;
    }

    pub(crate) async fn forget(
        &self,
        tenant: Option<&str>,
        dedup_key: &str,
    ) -> Result<(), StoreError> {
        self.store
            .forget(Key::new(self.scope(), tenant, dedup_key))
            .await
    }
}
