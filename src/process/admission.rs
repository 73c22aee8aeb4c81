//! Bounds the deliveries in progress.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;

use crate::observe::metrics;
use crate::rejection::{Rejection, RejectionKind as Kind};

pub(super) struct Admission {
    limit: usize,
    deliveries: AtomicUsize,
    is_draining: AtomicBool,
    idle: Notify,
}

impl Admission {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            deliveries: 0.into(),
            is_draining: false.into(),
            idle: Notify::new(),
        }
    }

    pub(super) fn enter(self: &Arc<Self>, scope: &Arc<str>) -> Result<Place, Rejection> {
        self.deliveries
            .fetch_update(SeqCst, SeqCst, |count| {
                (count < self.limit).then_some(count + 1)
            })
            .map_err(|_| Kind::Overloaded.because("too many deliveries are in progress"))?;
        let place = Place {
            admission: self.clone(),
            scope: scope.clone(),
        };
        metrics::in_progress(scope, 1);
        // Counted first and checked second, so that either `drain` sees this or this sees `drain`.
        if self.is_draining.load(SeqCst) {
            return Err(Kind::ShuttingDown.because("the service is shutting down"));
        }
        Ok(place)
    }

    pub(super) async fn drain(&self) {
        self.is_draining.store(true, SeqCst);
        loop {
            let idle = self.idle.notified();
            if self.deliveries.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}

/// One of the places that `max_in_progress` counts. Dropping it gives it back.
pub(crate) struct Place {
    admission: Arc<Admission>,
    scope: Arc<str>,
}

impl Drop for Place {
    fn drop(&mut self) {
        metrics::in_progress(&self.scope, -1);
        let was_last = self.admission.deliveries.fetch_sub(1, SeqCst) == 1;
        if was_last && self.admission.is_draining.load(SeqCst) {
            self.admission.idle.notify_waiters();
        }
    }
}
