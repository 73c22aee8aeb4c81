//! One attempt at an event: claim it, run the handler, and tell the store how that ended.

use std::future;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Slot, Stage, Turn, still_running};
use super::handler::{self, RunResult};
use super::lease::{self, Ending, Lease};
use super::processor::{Processor, store_unavailable};
use crate::delivery::{CommitState, CommitTracker, Delivery};
use crate::observe::{Outcome, metrics};
use crate::rejection::Rejection;
use crate::store::{Claim, Key};

/// One attempt to handle an event.
///
/// Call [`start`](Self::start) first. If it returns `Start::Run`, call either [`run`](Self::run)
/// and [`record`](Self::record), or [`abort`](Self::abort), or [`hand_over`](Self::hand_over). Call
/// [`finish`](Self::finish) last, after the sender has been answered.
pub(crate) struct DeliveryAttempt<'a> {
    processor: &'a Processor,
    receipt: Option<&'a CommitTracker>,
    /// A delivery with no dedup key has none.
    lease: Option<Lease<'a>>,
    /// What the store has yet to be told.
    pending: Option<Ending>,
    slot: &'a mut Slot,
}

/// Whether the handler is to run.
pub(crate) enum Start {
    Run,
    Duplicate,
    Refused(Rejection),
    Cancelled,
}

impl<'a> DeliveryAttempt<'a> {
    pub(crate) fn new(
        processor: &'a Processor,
        delivery: &'a Delivery,
        slot: &'a mut Slot,
    ) -> Self {
        let receipt = delivery.receipt();
        let key = receipt.and_then(|receipt| receipt.key);
        let lease = key.map(|key| Lease::new(&processor.store, &processor.settings, Key(key)));
        Self {
            processor,
            receipt,
            lease,
            pending: None,
            slot,
        }
    }

    /// Claims the event. While another attempt holds it, waits for that to end or for `cancelled`.
    pub(crate) async fn start(&mut self, cancelled: impl Future<Output = ()>) -> Start {
        let Some(lease) = &mut self.lease else {
            return Start::Run;
        };
        let settings = &self.processor.settings;
        let mut claim = lease.take().await;
        if let Ok(Claim::Held) = claim {
            self.slot.is_held_elsewhere = true;
            self.slot.set_stage(Stage::Running);
            let deadline = self
                .slot
                .deadline
                .unwrap_or_else(|| Instant::now() + settings.duplicate_wait());
            match Box::pin(lease.wait_for_holder(deadline, cancelled)).await {
                Some(last) => claim = last,
                None => return Start::Cancelled,
            }
        }
        let earlier_key = self.receipt.and_then(|receipt| receipt.earlier_key);
        if let (Ok(Claim::Claimed), Some(key)) = (&claim, earlier_key.map(Key)) {
            let deadline = Instant::now() + settings.duplicate_wait();
            match Box::pin(lease::look_up(&self.processor.store, key, deadline)).await {
                Ok(Claim::Claimed) => {}
                Err(_) if settings.run_without_store => {}
                found => {
                    self.pending = Some(Ending::Release);
                    claim = found;
                }
            }
        }
        match claim {
            Ok(Claim::Claimed) => {
                self.slot.is_held_elsewhere = false;
                Start::Run
            }
            Ok(Claim::Done) => {
                self.slot.answer_copies(|| Turn::Duplicate);
                Start::Duplicate
            }
            Ok(Claim::Held) => Start::Refused(still_running()),
            Err(_) if settings.run_without_store && !self.slot.is_held_elsewhere => Start::Run,
            Err(error) => {
                if error.may_have_executed() {
                    self.pending = Some(Ending::Release);
                }
                self.slot
                    .answer_copies(|| Turn::Refused(store_unavailable()));
                Start::Refused(store_unavailable())
            }
        }
    }

    /// Runs `handler` and renews the lease meanwhile. Drop the handler before `record` frees the
    /// event, so that a handler that has timed out does not keep running at the same time as a
    /// retry.
    pub(crate) async fn run<T, E>(
        &mut self,
        handler: Pin<&mut impl Future<Output = Result<T, E>>>,
        outcome: &mut Outcome,
    ) -> RunResult<T, E> {
        self.slot.set_stage(Stage::Running);
        let start = Instant::now();
        let lease = self.lease.as_mut();
        let keep_lease = || async move {
            match lease {
                Some(lease) => lease.keep().await,
                None => future::pending().await,
            }
        };
        let limit = self.processor.settings.handler_timeout;
        let result = handler::run(handler, start, limit, keep_lease).await;
        let end = Instant::now();
        let lease_lost = self.lease.as_ref().is_some_and(|lease| lease.was_lost(end));
        self.observe(end - start, lease_lost, outcome);
        result
    }

    /// Tells the store how the run ended. Await it before you answer: a retry that follows the
    /// answer at once must find the key done, or free.
    pub(crate) async fn record<T, E>(
        &mut self,
        result: RunResult<T, E>,
        outcome: &mut Outcome,
    ) -> RunResult<T, E> {
        let commit = self.receipt.map(CommitTracker::close);
        let result = result.with_commit(commit.unwrap_or(CommitState::Untried));
        if result.is_success() {
            self.slot.set_stage(Stage::Recording);
            outcome.record_failed = !self.end(Ending::Complete).await;
            if !outcome.record_failed {
                self.slot.answer_copies(|| Turn::Duplicate);
            }
        } else {
            self.abort().await;
        }
        result
    }

    /// Frees the event for another attempt.
    pub(crate) async fn abort(&mut self) {
        self.slot.set_stage(Stage::AwaitingStore);
        self.end(Ending::Release).await;
    }

    /// Ends an attempt that gave its event to an inbox, or failed to. The inbox knows the key from
    /// now on, so `finish` frees it here: a done record would hide the redelivery of a dead event.
    pub(crate) fn hand_over(&mut self, failure: Option<&Rejection>) {
        self.pending = Some(Ending::Release);
        self.slot
            .answer_copies(|| failure.cloned().map_or(Turn::Duplicate, Turn::Refused));
    }

    /// Retries the pending store operation, for a limited time.
    pub(crate) async fn finish(&mut self) {
        if let (Some(lease), Some(ending)) = (&mut self.lease, self.pending) {
            Box::pin(lease.retry_ending(ending)).await;
            // The event was handled, even if the store has never recorded it.
            if let Ending::Complete = ending {
                self.slot.answer_copies(|| Turn::Duplicate);
            }
        }
    }

    /// Sends `ending` to the store once, and returns whether that succeeded.
    async fn end(&mut self, ending: Ending) -> bool {
        if let Some(lease) = &self.lease
            && lease.end(ending).await.is_err()
        {
            self.pending = Some(ending);
        }
        self.pending.is_none()
    }

    fn observe(&self, time: Duration, lease_lost: bool, outcome: &mut Outcome) {
        let scope = self.processor.scope();
        outcome.handler_time = Some(time);
        outcome.lease_lost = lease_lost;
        if lease_lost {
            tracing::warn!(
                scope = &**scope,
                "the handler ran for some time without its lease, so another attempt may have run too"
            );
        }
        let deadline = self.processor.settings.sender_deadline;
        if time > deadline {
            tracing::warn!(
                scope = &**scope,
                ?time,
                ?deadline,
                "the handler ran past the sender's deadline; queue the work and answer sooner"
            );
            metrics::slow_handler(scope);
        }
    }
}
