//! Stores the deliveries that the layers hand over.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::TryFutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;

use super::head::StoredHead;
use super::label::label;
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
    large_bytes: Semaphore,
    state: Mutex<IntakeState>,
    errors: LogLimit,
}

#[derive(Default)]
struct IntakeState {
    /// What wakes this process's worker for each scope.
    workers: HashMap<Arc<str>, Arc<Notify>>,
    last_failure: Option<Instant>,
}

impl Intake {
    pub(super) fn new(repository: Repository, scopes: Arc<Scopes>) -> Self {
        Self {
            #[cfg(feature = "axum")]
            repository: repository.clone(),
            arrivals: repository.arrivals(),
            scopes,
            large_bytes: Semaphore::new(LARGE_BYTES),
            state: Mutex::default(),
            errors: LogLimit::default(),
        }
    }

    pub(super) fn add_worker(&self, scope: Arc<str>, wake: Arc<Notify>) {
        self.state.lock().workers.insert(scope, wake);
    }

    pub(super) fn wake_workers(&self) {
        self.state
            .lock()
            .workers
            .values()
            .for_each(|wake| wake.notify_one());
    }

    /// Readiness needs this as well as its test write. A nearly full disk can accept the few bytes
    /// of the test, and still refuse every event.
    pub(super) fn has_just_failed(&self) -> bool {
        let last_failure = self.state.lock().last_failure;
        last_failure.is_some_and(|time| time.elapsed() < FAILURE_MEMORY)
    }

    async fn write(&self, event: NewEvent, limit: Duration) -> Result<bool, StoreError> {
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
    fn store<'a>(&'a self, arrival: Arrival<'a>) -> BoxFuture<'a, Result<bool, Rejection>> {
        let scope = arrival.scope;
        let limit = arrival.settings.inbox_timeout;
        let event = new_event(&arrival);
        Box::pin(async move {
            let stop_timer = metrics::time_store(scope, "inbox");
            let result = async { self.write(event?, limit).await }.await;
            stop_timer();
            let mut state = self.state.lock();
            state.last_failure = result.is_err().then(Instant::now);
            if let (Ok(true), Some(wake)) = (&result, state.workers.get(scope)) {
                wake.notify_one();
            }
            drop(state);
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

fn new_event(arrival: &Arrival<'_>) -> Result<NewEvent, StoreError> {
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
        head: StoredHead::new(&arrival.head, delivery).to_json()?,
        body: delivery.body().clone(),
    })
}
