//! Stores the events of all endpoints, and wakes their workers.

use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use futures_util::TryFutureExt;
use http::request::Parts;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::arrival::ArrivedRequest;
use super::order_key::OrderKey;
use super::origins::Origins;
use super::repository::{NewEvent, NewRequest, Placement, Repository};
use super::routing::Routing;
use super::scopes::{Scopes, Standing};
use super::work::LocalWorker;
use crate::backend::{StoreError, within};
use crate::delivery::Delivery;
use crate::layer::{Arrival, Stored};
use crate::mutex::Mutex;
use crate::observe::{LogLimit, metrics};
use crate::sql::Batcher;

/// After the inbox fails to store an event, it reports "not ready" for this long, or until it
/// stores another event.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);
/// A larger event takes turns with other large ones, so that small ones never queue behind many.
const SMALL_EVENT: usize = 64 << 10;
/// The bytes of large events that are being written at once. A larger event is written alone.
const LARGE_BYTES: usize = 8 << 20;
/// How long a large event waits for its turn. No sender waits longer for its answer.
const TURN_LIMIT: Duration = Duration::from_secs(60);
/// A large event gets more time to be written.
const SLOWEST_BYTES_A_SECOND: usize = 1 << 20;
const IDLE_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Intake {
    arrivals: Arc<Batcher<ArrivedRequest>>,
    scopes: Arc<Scopes>,
    origins: Arc<Origins>,
    large_bytes: Semaphore,
    queues: Mutex<HashMap<Arc<str>, LocalQueue>>,
    /// When the last write ended, and whether it failed.
    last_write: Mutex<Option<(Instant, bool)>>,
    errors: LogLimit,
}

/// What this process has for one scope.
#[derive(Default)]
struct LocalQueue {
    worker: Option<LocalWorker>,
    /// The `Once` reports the first event that has no key.
    order: Option<Arc<(OrderKey, Once)>>,
}

impl Intake {
    pub(super) fn new(repository: &Repository, scopes: Arc<Scopes>, origins: Arc<Origins>) -> Self {
        Self {
            arrivals: repository.batcher(),
            scopes,
            origins,
            large_bytes: Semaphore::new(LARGE_BYTES),
            queues: Mutex::default(),
            last_write: Mutex::default(),
            errors: LogLimit::default(),
        }
    }

    pub(super) fn add_worker(&self, scope: Arc<str>, worker: LocalWorker) {
        self.queues.lock().entry(scope).or_default().worker = Some(worker);
    }

    pub(super) fn order_by(&self, scope: Arc<str>, key: Option<OrderKey>) {
        self.queues.lock().entry(scope).or_default().order =
            key.map(|key| Arc::new((key, Once::new())));
    }

    /// Readiness needs this as well as its test write. A nearly full disk can accept the few bytes
    /// of the test, and still refuse every event.
    pub(super) fn has_just_failed(&self) -> bool {
        let last_write = *self.last_write.lock();
        last_write.is_some_and(|(time, has_failed)| has_failed && time.elapsed() < FAILURE_MEMORY)
    }

    pub(super) fn is_busy(&self) -> bool {
        let last_write = *self.last_write.lock();
        last_write.is_some_and(|(time, _)| time.elapsed() < IDLE_AFTER)
    }

    /// Stores the events of a delivery, and returns once they are on disk.
    pub(super) async fn store(
        &self,
        routing: &Routing,
        arrival: &Arrival,
        limit: Duration,
    ) -> Result<Stored, StoreError> {
        let scope = &routing.own.scope;
        let request = self.events(routing, arrival, None)?;
        let are_ignored = Vec::from_iter(request.0.iter().map(|it| it.ignored_for.is_some()));
        let worker = |it: &NewEvent| self.worker(&it.scope).filter(|_| it.ignored_for.is_none());
        let workers = Vec::from_iter(request.0.iter().map(worker));
        // Before the write, since the worker may start the event before the write has returned.
        let first = request
            .0
            .first()
            .filter(|_| matches!(workers[..], [Some(_), ..]));
        let origin = first
            .map(|event| event.key)
            .filter(|key| self.origins.keep_current(*key));
        let request = ArrivedRequest { request, workers };

        let stop_timer = metrics::time_store(scope, "inbox");
        let result = self.write(routing, request, limit).await;
        stop_timer();
        *self.last_write.lock() = Some((Instant::now(), result.is_err()));
        let is_first_new = matches!(result.as_deref(), Ok([Placement { id: Some(_), .. }, ..]));
        if let Some(key) = origin.filter(|_| !is_first_new) {
            self.origins.remove(key);
        }
        let placements = result.inspect_err(|error| self.log(Some(scope), error))?;

        let (mut pending, mut ignored) = (None, None);
        for (Placement { id, .. }, is_ignored) in placements.into_iter().zip(are_ignored) {
            if !is_ignored {
                pending = pending.or(id);
            } else if id.is_some() {
                metrics::ignored(scope, 1);
                ignored = ignored.or(id);
            }
        }
        let stored = pending
            .map(Stored::Pending)
            .or(ignored.map(Stored::Ignored));
        Ok(stored.unwrap_or(Stored::Duplicate))
    }

    pub(super) fn events(
        &self,
        routing: &Routing,
        arrival: &Arrival,
        received_at: Option<SystemTime>,
    ) -> Result<NewRequest, StoreError> {
        routing.events(arrival, received_at, &|scope, delivery| {
            self.order_key(scope, &arrival.head, delivery)
        })
    }

    pub(super) fn wake(&self, scope: &str) {
        if let Some(worker) = self.worker(scope) {
            worker.wake();
        }
    }

    /// Fails if one of the queues belongs to another service.
    pub(super) async fn check_scopes(&self, routing: &Routing) -> Result<(), StoreError> {
        for queue in routing.queues() {
            let mut standing = self.scopes.standing(&queue.scope);
            let known = standing.wait_for(|standing| *standing != Standing::Unknown);
            if *known.await.map_err(StoreError::new)? == Standing::Lost {
                return Err(StoreError::config("its scope belongs to another service"));
            }
        }
        Ok(())
    }

    pub(super) fn log(&self, scope: Option<&str>, error: &StoreError) {
        if let Some(skipped) = self.errors.admit() {
            tracing::error!(scope, %error, skipped, "cannot store an event in the inbox");
        }
    }

    fn worker(&self, scope: &str) -> Option<LocalWorker> {
        self.queues.lock().get(scope)?.worker.clone()
    }

    fn order_key(&self, scope: &str, head: &Parts, delivery: &Delivery) -> Option<i64> {
        let order = self.queues.lock().get(scope)?.order.clone()?;
        let (order_by, warning) = &*order;
        let key = order_by.of(scope, head, delivery);
        if key.is_none() {
            // Otherwise nobody would notice a misspelt pointer.
            warning.call_once(|| {
                tracing::warn!(
                    scope,
                    event_type = delivery.event_type(),
                    ?order_by,
                    "an event has no order key, so it is not ordered; further such events are not logged"
                );
            });
        }
        key
    }

    async fn write(
        &self,
        routing: &Routing,
        request: ArrivedRequest,
        limit: Duration,
    ) -> Result<Vec<Placement>, StoreError> {
        let size = request.request.size();
        let mut _turn = None;
        if size > SMALL_EVENT {
            let turn = self.large_bytes.acquire_many(size.min(LARGE_BYTES) as u32);
            _turn = Some(within(TURN_LIMIT, turn.map_err(StoreError::new)).await?);
        }
        let write = async {
            self.check_scopes(routing).await?;
            self.arrivals.write(request).await
        };
        let more = Duration::from_secs((size / SLOWEST_BYTES_A_SECOND) as u64);
        within(limit + more, write).await
    }
}
