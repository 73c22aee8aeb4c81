//! Starts the workers of one inbox, and the poll that they share.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::timeout;

use super::call::ErasedHandler;
use super::context::{WorkerAccess, WorkerContext};
use super::handover::LocalWorker;
use super::leases::keep_leases;
use super::poll::{Contexts, poll};
use super::publish::RESULTS;
use super::slots::{Resources, Slots};
use super::taker::keep_taking;
use super::worker::WorkerOptions;
use crate::inbox::alarm::{WorkAlarm, WorkClock};
use crate::inbox::origins::Origins;
use crate::inbox::repository::Repository;
use crate::inbox::scopes::Standing;
use crate::inbox::stop::{Phase, Stop};
use crate::mutex::Mutex;
use crate::observe::{LogLimit, metrics};

/// With two batches each of new events and of results, this leaves one of Postgres's connections.
const TRANSACTIONS_AT_ONCE: usize = 3;

pub(in crate::inbox) struct Workers {
    access: Arc<WorkerAccess>,
    resources: Arc<Resources>,
    clock: WorkClock,
    contexts: Mutex<Contexts>,
    poll_soon: Notify,
    /// Each worker holds a receiver until its last attempt is recorded.
    running: watch::Sender<()>,
}

impl Workers {
    pub(in crate::inbox) fn new(
        repository: Repository,
        pool_size: Option<u32>,
        origins: Arc<Origins>,
        clock: WorkClock,
    ) -> Arc<Self> {
        let access = WorkerAccess {
            reports: repository.batcher(),
            renewals: repository.batcher(),
            transactions: Semaphore::new(TRANSACTIONS_AT_ONCE),
            repository,
            origins,
        };
        Arc::new(Self {
            access: Arc::new(access),
            resources: Arc::new(Resources::new(pool_size)),
            clock,
            contexts: Mutex::default(),
            poll_soon: Notify::new(),
            running: watch::Sender::new(()),
        })
    }

    pub(in crate::inbox) async fn stopped(&self) {
        self.running.closed().await;
    }

    /// Makes the workers see at once what this process has just changed.
    pub(in crate::inbox) fn poll_soon(&self) {
        self.poll_soon.notify_one();
    }

    /// Forgets the workers, each of which keeps a shutdown from ending.
    pub(in crate::inbox) fn clear(&self) {
        self.contexts.lock().clear();
    }

    /// Starts a worker, and returns a handle to it. If the scope has one, that gets the new
    /// handler and options, and keeps its gate and its running events.
    pub(in crate::inbox) fn start(
        self: &Arc<Self>,
        scope: Arc<str>,
        handler: ErasedHandler,
        options: WorkerOptions,
        standing: watch::Receiver<Standing>,
        stop: Stop,
    ) -> LocalWorker {
        if let Some(context) = self.contexts.lock().get(&scope) {
            context.slots.set_concurrency(options.concurrency);
            context.options.store(Arc::new(options));
            context.handler.store(Arc::new(handler));
            context.flow.lock().not_before = None;
            context.slots.probe_soon();
            return LocalWorker(Arc::downgrade(context));
        }
        metrics::start_worker(&scope, &RESULTS);
        let alarm = Arc::new(WorkAlarm::new(self.clock.clone()));
        let context = Arc::new(WorkerContext {
            scope: scope.clone(),
            slots: Arc::new(Slots::new(&options, self.resources.clone(), alarm.clone())),
            alarm,
            access: self.access.clone(),
            flow: Mutex::default(),
            may_recover: Notify::new(),
            was_unreachable: false.into(),
            errors: LogLimit::default(),
            stop: stop.clone(),
            runtime: Handle::current(),
            options: ArcSwap::from_pointee(options),
            handler: ArcSwap::from_pointee(handler),
            standing,
        });
        let worker = LocalWorker(Arc::downgrade(&context));
        let mut contexts = self.contexts.lock();
        contexts.insert(scope, context.clone());
        if self.clock.stands_still() {
            return worker;
        }
        if contexts.len() == 1 {
            let workers = self.clone();
            tokio::spawn(async move {
                stop.before(Phase::OnlyReceiving, workers.keep_polling())
                    .await
            });
        }
        self.poll_soon();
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
        worker
    }

    async fn keep_polling(&self) {
        let errors = LogLimit::default();
        self.poll_soon.notified().await;
        loop {
            let contexts = self.contexts.lock().clone();
            if let Err(error) = poll(&self.access.repository, &contexts).await
                && let Some(skipped) = errors.admit()
            {
                tracing::error!(%error, skipped, "cannot take events from the inbox");
            }
            self.access.origins.remove_old();
            let intervals = contexts
                .into_values()
                .map(|context| context.options().poll_interval);
            let Some(interval) = intervals.min() else {
                return;
            };
            let _ = timeout(interval, self.poll_soon.notified()).await;
        }
    }
}

/// For an inbox whose clock stands still, and whose workers have no tasks.
#[cfg(feature = "sqlite")]
impl Workers {
    pub(in crate::inbox) fn has_scope(&self, scope: &str) -> bool {
        self.contexts.lock().contains_key(scope)
    }

    /// Runs events until none is ready, and returns when the next one may be.
    pub(in crate::inbox) async fn run_until_idle(
        &self,
    ) -> Result<Option<tokio::time::Instant>, crate::backend::StoreError> {
        let now = self.clock.now();
        loop {
            let mut contexts = self.contexts.lock().clone();
            contexts.retain(|_, context| {
                context.has_scope() && !context.stop.has_reached(Phase::OnlyReceiving)
            });
            poll(&self.access.repository, &contexts).await?;
            let next = contexts
                .values()
                .filter_map(|context| context.next_take(now))
                .min();
            if next.is_none_or(|time| time > now) {
                return Ok(next);
            }
            let mut attempts = Vec::new();
            for context in contexts.values() {
                if context.next_take(now).is_some_and(|time| time <= now) {
                    attempts.extend(super::taker::take(context).await?);
                }
            }
            futures_util::future::join_all(attempts).await;
        }
    }
}
