//! A worker's main task, which takes the events that are ready to run and starts an attempt for
//! each.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::FutureExt;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::attempt::AttemptTask;
use super::call::ErasedHandler;
use super::context::{RESULTS, WorkerContext};
use super::leases::keep_leases;
use super::slots::{Resources, Slots};
use super::worker::WorkerOptions;
use crate::backend::{StoreError, within};
use crate::inbox::repository::{Reports, Repository, TakeRequest, TakenEvent};
use crate::inbox::scopes::Standing;
use crate::inbox::stop::{Phase, Stop};
use crate::observe::{LogLimit, metrics};
use crate::sql::{TRANSACTION_LIMIT, in_time};

const TAKEN_AT_ONCE: usize = 512;
/// Large bodies get more time, so that a slow link cannot keep them from ever being taken.
const SLOWEST_BYTES_A_SECOND: u64 = 256 << 10;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

/// What the workers of one inbox share.
pub(in crate::inbox) struct Workers {
    repository: Repository,
    reports: Reports,
    resources: Arc<Resources>,
    /// Each worker holds a receiver until its last attempt is recorded.
    running: watch::Sender<()>,
}

impl Workers {
    pub(in crate::inbox) fn new(repository: Repository, pool_size: Option<u32>) -> Self {
        Self {
            reports: repository.reports(),
            resources: Arc::new(Resources::new(pool_size)),
            running: watch::Sender::new(()),
            repository,
        }
    }

    pub(in crate::inbox) async fn stopped(&self) {
        self.running.closed().await;
    }

    /// Starts a worker, and returns the `Notify` that wakes it.
    pub(in crate::inbox) fn start(
        &self,
        scope: Arc<str>,
        handler: ErasedHandler,
        options: WorkerOptions,
        standing: watch::Receiver<Standing>,
        stop: Stop,
    ) -> Arc<Notify> {
        metrics::start_worker(&scope, &RESULTS);
        let context = Arc::new(WorkerContext {
            standing,
            errors: LogLimit::default(),
            scope,
            slots: Arc::new(Slots::new(&options, self.resources.clone())),
            options,
            repository: self.repository.clone(),
            reports: self.reports.clone(),
            handler,
            stop,
        });
        let wake = context.slots.wake.clone();
        let running = self.running.subscribe();
        tokio::spawn(async move {
            let work = async {
                context
                    .stop
                    .before(Phase::CutOff, keep_taking(&context))
                    .await;
                context.slots.wait_until_empty().await;
            };
            tokio::select! {
                () = work => {}
                () = keep_leases(&context) => {}
            }
            drop(running);
        });
        wake
    }
}

/// Ends when a shutdown begins, but not in the middle of a transaction.
async fn keep_taking(context: &Arc<WorkerContext>) {
    let WorkerContext {
        stop,
        slots,
        options,
        ..
    } = &**context;
    let mut standing = context.standing.clone();
    while !stop.has_reached(Phase::OnlyReceiving) {
        if !context.has_scope() {
            let held = standing.wait_for(|standing| *standing == Standing::Held);
            stop.before(Phase::OnlyReceiving, held.map(drop)).await;
        }
        if slots.free() > 0 {
            match take(context).await {
                Ok((attempts, may_be_more)) => {
                    for attempt in attempts {
                        tokio::spawn(attempt.run());
                    }
                    if may_be_more {
                        continue;
                    }
                }
                Err(error) => {
                    context.log_error(&error, "cannot take events from the inbox");
                    stop.before(Phase::OnlyReceiving, sleep(PAUSE_AFTER_ERROR))
                        .await;
                    continue;
                }
            }
        }
        let woken = timeout(options.poll_interval, slots.wake.notified());
        stop.before(Phase::OnlyReceiving, woken).await;
    }
}

/// Takes as many events as the worker has room for, and returns whether more may be ready.
async fn take(context: &Arc<WorkerContext>) -> Result<(Vec<AttemptTask>, bool), StoreError> {
    let WorkerContext {
        repository,
        slots,
        options,
        stop,
        ..
    } = &**context;
    let mut transaction = in_time(repository.begin()).await?;
    // While the transaction waits for its lock, the worker may be told to stop, and slots become
    // free.
    if stop.has_reached(Phase::OnlyReceiving) || !context.has_scope() {
        in_time(transaction.commit()).await?;
        return Ok((Vec::new(), false));
    }
    let wanted = TakeRequest {
        scope: &context.scope,
        limit: slots.free().min(TAKEN_AT_ONCE),
        delays: options.retries.0.len(),
        takes_suspects: slots.takes_suspects(),
        lease: options.lease,
        keep_done: options.keep_done,
    };
    let mut ready = in_time(transaction.find_ready(&wanted)).await?;
    let may_be_more = ready.len() == wanted.limit;

    let mut reserved = HashMap::default();
    let mut bytes = 0;
    ready.retain(|event| {
        // An event that is done without an attempt needs no room.
        let Some(attempt) = event.next_attempt(&wanted) else {
            return true;
        };
        let Some(slot) = slots.reserve(event, attempt) else {
            return false;
        };
        reserved.insert(attempt.0, slot);
        bytes += event.size as u64;
        true
    });
    let start = async {
        let events = transaction.take(&ready, &wanted).await?;
        transaction.commit().await.map(|()| events)
    };
    let limit = TRANSACTION_LIMIT + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND);
    let events = within(limit, start).await?;

    let attempts = events
        .into_iter()
        .filter_map(|TakenEvent { event, request }| {
            Some(AttemptTask {
                context: context.clone(),
                slot: reserved.remove(&event.id)?,
                event,
                request,
            })
        });
    Ok((attempts.collect(), may_be_more))
}
