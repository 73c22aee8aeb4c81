//! One attempt at an event: claim it, run the handler, and tell the store how that ended.

use std::future;
use std::pin::Pin;
use std::time::Duration;

use tokio::time::Instant;

use super::admission::{Place, Stage, Turn, still_running};
use super::handler::{self, RunResult};
use super::lease::{Ending, Lease};
use super::processor::{Processor, store_unavailable};
use crate::delivery::{CommitState, Delivery, Receipt};
use crate::observe::{Outcome, metrics};
use crate::rejection::Rejection;
use crate::store::{Claim, Key};

/// Call [`start`](Self::start), and [`finish`](Self::finish) once the result has been passed on. If
/// it says to run, call [`run`](Self::run) and [`record`](Self::record) in between, or [`abort`](Self::abort).
pub(crate) struct Attempt<'a> {
    processor: &'a Processor,
    receipt: Option<&'a Receipt>,
    /// A delivery with no dedup key has none.
    lease: Option<Lease<'a>>,
    /// What the store has yet to be told.
    pending: Option<Ending>,
    place: &'a mut Place,
}

/// Whether the handler is to run.
pub(crate) enum Start {
    Run,
    Duplicate,
    Refused(Rejection),
    Cancelled,
}

impl<'a> Attempt<'a> {
    pub(crate) fn new(
        processor: &'a Processor,
        delivery: &'a Delivery,
        place: &'a mut Place,
    ) -> Self {
        let receipt = delivery.receipt();
        let key = receipt.and_then(|receipt| receipt.key);
        let lease = key.map(|key| Lease::new(&processor.store, &processor.settings, Key(key)));
        Self {
            processor,
            receipt,
            lease,
            pending: None,
            place,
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
            self.place.is_held_elsewhere = true;
            self.place.set_stage(Stage::Running);
            let deadline = self
                .place
                .deadline
                .unwrap_or_else(|| Instant::now() + settings.duplicate_wait());
            match Box::pin(lease.wait_for_holder(deadline, cancelled)).await {
                Some(last) => claim = last,
                None => return Start::Cancelled,
            }
        }
        match claim {
            Ok(Claim::Claimed) => {
                self.place.is_held_elsewhere = false;
                Start::Run
            }
            Ok(Claim::Done) => {
                self.place.answer_copies(|| Turn::Duplicate);
                Start::Duplicate
            }
            Ok(Claim::Held) => Start::Refused(still_running()),
            Err(_) if settings.run_without_store && !self.place.is_held_elsewhere => Start::Run,
            Err(error) => {
                self.pending = error.may_have_executed().then_some(Ending::Release);
                self.place
                    .answer_copies(|| Turn::Refused(store_unavailable()));
                Start::Refused(store_unavailable())
            }
        }
    }

    /// Runs `handler` while it keeps the lease. Drop the handler before `record` frees the event, so
    /// that one which has reached its time limit does not work on beside a retry.
    pub(crate) async fn run<T, E>(
        &mut self,
        handler: Pin<&mut impl Future<Output = Result<T, E>>>,
        outcome: &mut Outcome,
    ) -> RunResult<T, E> {
        self.place.set_stage(Stage::Running);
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
        result
    }

    /// Tells the store how the run ended. Await it before you answer: a retry that follows the answer
    /// at once must find the key done, or free.
    pub(crate) async fn record<T, E>(
        &mut self,
        result: RunResult<T, E>,
        outcome: &mut Outcome,
    ) -> RunResult<T, E> {
        let result = result.with_commit(self.receipt.map_or(CommitState::Untried, Receipt::close));
        if result.is_success() {
            outcome.record_failed = !self.complete().await;
        } else {
            self.abort().await;
        }
        result
    }

    /// Frees the event for another attempt.
    pub(crate) async fn abort(&mut self) {
        self.place.set_stage(Stage::AwaitingStore);
        self.end(Ending::Release).await;
    }

    /// Goes on telling the store what is pending, for a bounded time.
    pub(crate) async fn finish(&mut self) {
        if let (Some(lease), Some(ending)) = (&mut self.lease, self.pending) {
            Box::pin(lease.retry_ending(ending)).await;
            // The event was handled, even if the store has never recorded it.
            if let Ending::Complete = ending {
                self.place.answer_copies(|| Turn::Duplicate);
            }
        }
    }

    /// Tells whether the store has recorded the event.
    async fn complete(&mut self) -> bool {
        self.place.set_stage(Stage::Recording);
        let is_recorded = self.end(Ending::Complete).await;
        if is_recorded {
            self.place.answer_copies(|| Turn::Duplicate);
        }
        is_recorded
    }

    /// Tells the store once, and tells whether that worked.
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
