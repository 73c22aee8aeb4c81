//! Stores the deliveries that the layers hand over.

use std::sync::{Arc, Once};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::alarm::WorkAlarm;
use super::head::StoredHead;
use super::label::label;
use super::order_key::OrderKey;
use super::origins::Origins;
use super::repository::{Arrivals, NewEvent, Repository};
use super::scopes::{Scopes, Standing};
use crate::backend::{Key, StoreError, within};
use crate::layer::{Arrival, Sink, inbox_unavailable};
use crate::mutex::Mutex;
use crate::observe::{LogLimit, metrics};
use crate::rejection::Rejection;
use crate::sql::Write;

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

pub(super) struct Intake {
    #[cfg(feature = "axum")]
    repository: Repository,
    arrivals: Arrivals,
    scopes: Arc<Scopes>,
    origins: Arc<Origins>,
    large_bytes: Semaphore,
    state: Mutex<IntakeState>,
    errors: LogLimit,
}

#[derive(Default)]
struct IntakeState {
    queues: HashMap<Arc<str>, LocalQueue>,
    last_failure: Option<Instant>,
}

/// What this process has for one scope.
#[derive(Clone, Default)]
struct LocalQueue {
    /// It wakes the worker.
    alarm: Option<Arc<WorkAlarm>>,
    /// The `Once` reports the first event that has no key.
    order: Option<Arc<(OrderKey, Once)>>,
}

impl LocalQueue {
    fn order_key(&self, arrival: &Arrival<'_>) -> Option<i64> {
        let (order_by, warning) = &**self.order.as_ref()?;
        let key = order_by.of(arrival.scope, &arrival.head, arrival.delivery);
        if key.is_none() {
            // Otherwise nobody would notice a misspelt pointer.
            warning.call_once(|| {
                tracing::warn!(
                    scope = &**arrival.scope,
                    event_type = arrival.delivery.event_type(),
                    ?order_by,
                    "an event has no order key, so it is not ordered; further such events are not logged"
                );
            });
        }
        key
    }
}

impl Intake {
    pub(super) fn new(repository: Repository, scopes: Arc<Scopes>, origins: Arc<Origins>) -> Self {
        Self {
            #[cfg(feature = "axum")]
            repository: repository.clone(),
            arrivals: repository.arrivals(),
            scopes,
            origins,
            large_bytes: Semaphore::new(LARGE_BYTES),
            state: Mutex::default(),
            errors: LogLimit::default(),
        }
    }

    pub(super) fn add_worker(&self, scope: Arc<str>, alarm: Arc<WorkAlarm>) {
        self.state.lock().queues.entry(scope).or_default().alarm = Some(alarm);
    }

    pub(super) fn order_by(&self, scope: Arc<str>, key: OrderKey) {
        self.state.lock().queues.entry(scope).or_default().order =
            Some(Arc::new((key, Once::new())));
    }

    /// Readiness needs this as well as its test write. A nearly full disk can accept the few bytes
    /// of the test, and still refuse every event.
    pub(super) fn has_just_failed(&self) -> bool {
        let last_failure = self.state.lock().last_failure;
        last_failure.is_some_and(|time| time.elapsed() < FAILURE_MEMORY)
    }

    async fn write(&self, event: NewEvent, limit: Duration) -> Result<Option<i64>, StoreError> {
        let size = event.size();
        let mut _turn = None;
        if size > SMALL_EVENT {
            let turn = self.large_bytes.acquire_many(size.min(LARGE_BYTES) as u32);
            _turn = Some(within(TURN_LIMIT, turn.map_err(StoreError::new)).await?);
        }
        let write = async {
            let mut standing = self.scopes.standing(&event.scope);
            let known = standing.wait_for(|standing| *standing != Standing::Unknown);
            if *known.await.map_err(StoreError::new)? == Standing::Lost {
                return Err(StoreError::config("its scope belongs to another service"));
            }
            self.arrivals.write(event).await
        };
        let more = Duration::from_secs((size / SLOWEST_BYTES_A_SECOND) as u64);
        within(limit + more, write).await
    }

    fn log(&self, scope: Option<&str>, error: &StoreError) {
        if let Some(skipped) = self.errors.admit() {
            tracing::error!(scope, %error, skipped, "cannot store an event in the inbox");
        }
    }
}

impl Sink for Intake {
    fn store<'a>(&'a self, arrival: Arrival<'a>) -> BoxFuture<'a, Result<Option<i64>, Rejection>> {
        let scope = arrival.scope;
        let limit = arrival.settings.inbox_timeout;
        let queue = self
            .state
            .lock()
            .queues
            .get(scope)
            .cloned()
            .unwrap_or_default();
        let event = new_event(&arrival, queue.order_key(&arrival));
        // Before the write, since the worker may take the event before the write has returned.
        let key = event.as_ref().ok().map(|event| event.key);
        let origin = key.filter(|key| queue.alarm.is_some() && self.origins.keep_current(*key));
        Box::pin(async move {
            let stop_timer = metrics::time_store(scope, "inbox");
            let result = async { self.write(event?, limit).await }.await;
            stop_timer();
            self.state.lock().last_failure = result.is_err().then(Instant::now);
            match (&result, queue.alarm, origin) {
                (Ok(Some(_)), Some(alarm), _) => alarm.set(Duration::ZERO),
                (_, _, Some(key)) => drop(self.origins.remove(key)),
                _ => {}
            }
            result.map_err(|error| {
                self.log(Some(scope), &error);
                inbox_unavailable()
            })
        })
    }

    #[cfg(feature = "axum")]
    fn mark(&self, key: Key) -> BoxFuture<'_, Result<(), StoreError>> {
        Box::pin(
            self.repository
                .mark(key)
                .inspect_err(|error| self.log(None, error)),
        )
    }

    #[cfg(feature = "axum")]
    fn is_marked(&self, key: Key) -> BoxFuture<'_, Result<bool, StoreError>> {
        Box::pin(
            self.repository
                .is_marked(key)
                .inspect_err(|error| self.log(None, error)),
        )
    }
}

fn new_event(arrival: &Arrival<'_>, order_key: Option<i64>) -> Result<NewEvent, StoreError> {
    let delivery = arrival.delivery;
    let key = delivery.receipt().and_then(|receipt| receipt.key);
    Ok(NewEvent {
        // An event without a dedup key gets a random key, so that its writes can also commit only
        // once.
        key: key.map_or_else(Key::random, Key),
        earlier_key: delivery
            .receipt()
            .and_then(|receipt| receipt.earlier_key)
            .map(Key),
        scope: arrival.scope.clone(),
        retention: arrival.settings.retention,
        event_type: delivery
            .event_type()
            .or(delivery.unsigned_event_type())
            .map(label),
        dedup_key: delivery.dedup_key().map(label),
        tenant: delivery.tenant().map(label),
        order_key,
        head: StoredHead::new(&arrival.head, delivery).to_json()?,
        body: delivery.body().clone(),
    })
}
