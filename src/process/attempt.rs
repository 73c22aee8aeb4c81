//! One attempt at an event: claim it, run the handler, and tell the store how that ended.

use std::future;
use std::time::Duration;

use tokio::time::Instant;

use super::admission::Place;
use super::handler::{self, RunResult};
use super::lease::{ClaimResult, Ending, Lease};
use super::processor::Processor;
use crate::delivery::{CommitState, Delivery, Receipt};
use crate::observe::{Outcome, metrics};
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::store::Key;

/// Call [`start`](Self::start), then [`run`](Self::run) if it says so, and [`finish`](Self::finish)
/// once the result has been passed on.
pub(crate) struct Attempt<'a> {
    processor: &'a Processor,
    receipt: Option<&'a Receipt>,
    /// A delivery with no dedup key has none.
    lease: Option<Lease<'a>>,
    /// What the store has yet to be told.
    pending: Option<Ending>,
    /// Held to the very end, so that `drain` waits for what is pending too.
    _place: Place,
}

/// Whether the handler is to run.
pub(crate) enum Start {
    Run,
    Duplicate,
    Refused(Rejection),
    Cancelled,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(processor: &'a Processor, delivery: &'a Delivery, place: Place) -> Self {
        let receipt = delivery.receipt();
        let key = receipt.and_then(|receipt| receipt.key);
        let lease = key.map(|key| Lease::new(&processor.store, &processor.settings, Key(key)));
        Self {
            processor,
            receipt,
            lease,
            pending: None,
            _place: place,
        }
    }

    /// Claims the event. While another attempt holds it, waits for that to end or for `cancelled`.
    pub(crate) async fn start(&mut self, cancelled: impl Future<Output = ()>) -> Start {
        let Some(lease) = &mut self.lease else {
            return Start::Run;
        };
        match lease.take(cancelled).await {
            ClaimResult::Claimed => Start::Run,
            ClaimResult::Done => Start::Duplicate,
            ClaimResult::StillHeld => Start::Refused(
                Kind::InProgress.because("another attempt at this event is still running"),
            ),
            ClaimResult::Cancelled => Start::Cancelled,
            ClaimResult::StoreFailed { was_held: false }
                if self.processor.settings.run_without_store =>
            {
                Start::Run
            }
            ClaimResult::StoreFailed { .. } => {
                self.pending = Some(Ending::Release);
                Start::Refused(
                    Kind::StoreUnavailable.because("the deduplication store is not answering"),
                )
            }
        }
    }

    /// Runs `handler` while it keeps the lease. It then tells the store, before it returns: a retry
    /// that follows the answer at once must find the key done, or free.
    pub(crate) async fn run<T, E>(
        &mut self,
        handler: impl Future<Output = Result<T, E>>,
        outcome: &mut Outcome,
    ) -> RunResult<T, E> {
        let start = Instant::now();
        let lease = self.lease.as_mut();
        let keep_lease = || async move {
            match lease {
                Some(lease) => lease.keep().await,
                None => future::pending().await,
            }
        };
        let result = handler::run(
            handler,
            start,
            self.processor.settings.handler_timeout,
            keep_lease,
        )
        .await;
        let end = Instant::now();
        let lease_lost = self.lease.as_ref().is_some_and(|lease| lease.was_lost(end));
        self.observe(end - start, lease_lost, outcome);

        let result = result.with_commit(self.receipt.map_or(CommitState::Untried, Receipt::close));
        let ending = if result.is_success() {
            Ending::Complete
        } else {
            Ending::Release
        };
        if let Some(lease) = &self.lease
            && lease.end(ending).await.is_err()
        {
            self.pending = Some(ending);
            outcome.record_failed = result.is_success();
        }
        result
    }

    /// Goes on telling the store what is pending, for a bounded time.
    pub(crate) async fn finish(&mut self) {
        if let (Some(lease), Some(ending)) = (&mut self.lease, self.pending) {
            Box::pin(lease.retry_ending(ending)).await;
        }
    }

    fn observe(&self, time: Duration, lease_lost: bool, outcome: &mut Outcome) {
        let scope = self.processor.scope();
        outcome.handler_time = Some(time);
        outcome.lease_lost = lease_lost;
        if lease_lost {
            tracing::warn!(
                scope = &**scope,
                "the handler ran for a time without its lease, so another attempt may have run too"
            );
        }
        let deadline = self.processor.settings.sender_deadline;
        if time > deadline {
            tracing::warn!(
                scope = &**scope,
                ?time,
                ?deadline,
                "the handler outlasted the sender's deadline; queue the work and answer sooner"
            );
            metrics::slow_handler(scope);
        }
    }
}
