//! Bounds on what all requests together hold: bytes of bodies, and deliveries in progress.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;

use super::endpoint::Endpoint;
use crate::{Rejection, RejectionKind as Kind, meter};

#[derive(Default)]
pub(super) struct Load {
    bytes: AtomicUsize,
    deliveries: AtomicUsize,
    draining: AtomicBool,
    idle: Notify,
}

impl Load {
    pub(super) async fn drain(&self) {
        self.draining.store(true, SeqCst);
        loop {
            let idle = self.idle.notified();
            if self.deliveries.load(SeqCst) == 0 {
                return;
            }
            idle.await;
        }
    }
}

/// One request's part of the load, which it gives back when it is dropped.
pub(super) struct Share {
    pub(super) endpoint: Arc<Endpoint>,
    bytes: usize,
    is_counted: bool,
}

impl Share {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            endpoint,
            bytes: 0,
            is_counted: false,
        }
    }

    /// Pays for a buffer that is to grow to `size`.
    pub(super) fn grow_to(&mut self, size: usize) -> Result<(), Rejection> {
        let settings = self.endpoint.settings();
        let more = size
            .saturating_sub(settings.body_allowance)
            .saturating_sub(self.bytes);
        if more > 0 {
            let charge = |used: usize| {
                used.checked_add(more)
                    .filter(|used| *used <= settings.body_budget)
            };
            (self
                .endpoint
                .shared
                .load
                .bytes
                .fetch_update(Relaxed, Relaxed, charge))
            .map_err(|_| Kind::BudgetSpent.because("too many large bodies are in memory now"))?;
            self.bytes += more;
        }
        Ok(())
    }

    /// Counts the request as a delivery in progress.
    pub(super) fn begin_work(&mut self) -> Result<(), Rejection> {
        let load = &self.endpoint.shared.load;
        let count =
            |count: usize| (count < self.endpoint.settings().max_in_progress).then_some(count + 1);
        load.deliveries
            .fetch_update(SeqCst, SeqCst, count)
            .map_err(|_| Kind::Overloaded.because("too many deliveries are in progress"))?;
        self.is_counted = true;
        meter::in_progress(&self.endpoint.scope, 1);
        // Counted first and checked second, so that either `drain` sees this or this sees `drain`.
        if load.draining.load(SeqCst) {
            return Err(Kind::ShuttingDown.because("the service is shutting down"));
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let load = &self.endpoint.shared.load;
        if self.bytes > 0 {
            load.bytes.fetch_sub(self.bytes, Relaxed);
        }
        if self.is_counted {
            meter::in_progress(&self.endpoint.scope, -1);
            if load.deliveries.fetch_sub(1, SeqCst) == 1 && load.draining.load(SeqCst) {
                load.idle.notify_waiters();
            }
        }
    }
}
