//! Verifies the kept requests again, and moves those that pass into the inbox.
//!
//! A process checks each request once with each set of secrets that it has. That includes new
//! requests, because another replica may still be refusing what this one would accept.

use std::collections::BTreeMap;
use std::sync::{Arc, Once};
use std::time::Duration;

use futures_util::TryFutureExt;
use sha2::{Digest, Sha256};
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::backend::{Key, StoreError, within};
use crate::delivery::{CommitTracker, Delivery};
use crate::inbox::alarm::WorkClock;
use crate::inbox::filter::Filter;
use crate::inbox::head::{RejectedHead, from_json};
use crate::inbox::intake::Intake;
use crate::inbox::repository::{MOST_REJECTED_BYTES, NewRequest, RejectedRow, Repository};
use crate::inbox::routing::Routing;
use crate::inbox::stop::{Phase, Stop};
use crate::layer::{Arrival, SecondVerdict, WebhookLayer, original_uri};
use crate::mutex::Mutex;
use crate::observe::{LogLimit, metrics};
use crate::rejection::RejectionKind;
use crate::scheme::SenderRetries;
use crate::secrets::Secret;
use crate::sql::{TRANSACTION_LIMIT, in_time, transfer_time};

const INTERVAL: Duration = Duration::from_secs(1);
/// Nothing says when a tenant's secrets change, so its requests are checked this often.
const TENANT_INTERVAL: Duration = Duration::from_secs(60);
/// They are checked less often if that takes long, since each costs a lookup.
const TENANT_PAUSE_FACTOR: u32 = 20;
const REQUESTS_AT_ONCE: u32 = 100;
const BYTES_AT_ONCE: usize = 1 << 20;

pub(in crate::inbox) struct Recovery {
    repository: Repository,
    intake: Arc<Intake>,
    clock: WorkClock,
    endpoints: Mutex<BTreeMap<Arc<str>, Arc<WatchedEndpoint>>>,
    #[cfg(feature = "axum")]
    extensions: crate::inbox::extensions::RouteExtensions,
    start: Once,
    errors: LogLimit,
}

struct WatchedEndpoint {
    layer: WebhookLayer,
    routing: Arc<Routing>,
    /// It is locked while requests are being checked.
    checked: Arc<tokio::sync::Mutex<Checked>>,
}

#[derive(Default)]
struct Checked {
    /// The requests up to this id have failed with `secrets`.
    last_id: i64,
    secrets: Option<Arc<Vec<Secret>>>,
    /// When to start again with the first, if the layer has tenants.
    until: Option<Instant>,
}

impl Recovery {
    pub(in crate::inbox) fn new(
        repository: Repository,
        intake: Arc<Intake>,
        clock: WorkClock,
    ) -> Arc<Self> {
        Arc::new(Self {
            repository,
            intake,
            clock,
            endpoints: Mutex::default(),
            #[cfg(feature = "axum")]
            extensions: Default::default(),
            start: Once::new(),
            errors: LogLimit::default(),
        })
    }

    /// Starts its task with the first endpoint. Fetched keys are never out of date, so a layer that
    /// has them recovers nothing.
    pub(in crate::inbox) fn watch(
        self: &Arc<Self>,
        layer: &WebhookLayer,
        routing: Arc<Routing>,
        stop: Stop,
    ) {
        if !layer.keeps_rejected() || layer.fixed_secrets().is_none() && !layer.has_tenants() {
            return self.forget(layer.scope());
        }
        let endpoint = WatchedEndpoint {
            layer: layer.clone(),
            routing,
            checked: Arc::default(),
        };
        self.endpoints
            .lock()
            .insert(layer.scope().clone(), Arc::new(endpoint));
        if self.clock.stands_still() {
            return;
        }
        self.start.call_once(|| {
            let recovery = self.clone();
            tokio::spawn(async move {
                let keep_checking = async {
                    loop {
                        if let Err(error) = recovery.start_checks(&stop).await {
                            recovery.log(&error);
                        }
                        sleep(INTERVAL).await;
                    }
                };
                stop.before(Phase::OnlyReceiving, keep_checking).await;
            });
        });
    }

    pub(in crate::inbox) fn forget(&self, scope: &str) {
        self.endpoints.lock().remove(scope);
    }

    /// Each endpoint that has requests to check gets a task, so that a slow lookup delays no other.
    pub(in crate::inbox) async fn start_checks(
        self: &Arc<Self>,
        stop: &Stop,
    ) -> Result<Vec<JoinHandle<()>>, StoreError> {
        let endpoints = self.endpoints.lock().clone();
        let scopes = Vec::from_iter(endpoints.keys().map(|scope| &**scope));
        if scopes.is_empty() {
            return Ok(Vec::new());
        }
        let lasts = in_time(self.repository.last_rejected(&scopes)).await?;
        let tasks = lasts.into_iter().filter_map(|last| {
            let endpoint = endpoints.get(&*last.scope)?.clone();
            let mut checked = endpoint.checked.clone().try_lock_owned().ok()?;
            checked.update(&endpoint.layer, self.clock.now());
            let last_id = last.id.filter(|id| *id > checked.last_id)?;
            let (recovery, stop) = (self.clone(), stop.clone());
            Some(tokio::spawn(async move {
                let check = recovery.check(&endpoint, checked, last_id);
                let check = check.unwrap_or_else(|error| recovery.log(&error));
                stop.before(Phase::OnlyReceiving, check).await;
            }))
        });
        Ok(tasks.collect())
    }

    async fn check(
        &self,
        endpoint: &WatchedEndpoint,
        mut checked: OwnedMutexGuard<Checked>,
        last_id: i64,
    ) -> Result<(), StoreError> {
        let WatchedEndpoint { layer, routing, .. } = endpoint;
        let (scope, start) = (layer.scope(), self.clock.now());
        in_time(self.intake.check_scopes(routing)).await?;
        // Other secrets must get the earlier requests first.
        while checked.last_id < last_id && checked.has_secrets_of(layer) {
            let filter = Filter::new().scope(scope).after_id(checked.last_id);
            let page = self
                .repository
                .rejected(&filter, REQUESTS_AT_ONCE, BYTES_AT_ONCE);
            let rows = within(TRANSACTION_LIMIT + transfer_time(MOST_REJECTED_BYTES), page).await?;
            let page_end = rows.last().map_or(last_id, |row| row.id);
            let mut authentic = Vec::new();
            for row in rows {
                let id = row.id;
                authentic.extend(self.verify(endpoint, row).await?.map(|events| (id, events)));
            }
            if !checked.has_secrets_of(layer) {
                break;
            }
            self.let_in(routing, authentic).await?;
            checked.last_id = page_end;
        }
        let now = self.clock.now();
        let pause = TENANT_INTERVAL.max((now - start) * TENANT_PAUSE_FACTOR);
        checked.until = checked.until.or(layer.has_tenants().then(|| now + pause));
        Ok(())
    }

    /// Returns the request's events, if it is authentic.
    async fn verify(
        &self,
        endpoint: &WatchedEndpoint,
        row: RejectedRow,
    ) -> Result<Option<NewRequest>, StoreError> {
        // A wider window must not let in what may have been a replay.
        let was_stale = [
            RejectionKind::TimestampTooOld,
            RejectionKind::TimestampInFuture,
        ]
        .iter()
        .any(|kind| kind.describe().1 == row.code);
        let head = from_json::<RejectedHead<'_>>(&row.head)
            .ok()
            .filter(|_| !was_stale);
        let Some((request, head)) =
            head.and_then(|head| Some((head.request.request(()).ok()?, head)))
        else {
            return Ok(None);
        };
        #[cfg_attr(not(feature = "axum"), allow(unused_mut))]
        let mut parts = Box::new(request.into_parts().0);
        #[cfg(feature = "axum")]
        {
            parts.extensions = self.extensions.before_layer(&head.request).await;
        }
        let verdict = endpoint.layer.verify_again(
            parts,
            row.body,
            head.arrived_at,
            head.token_hash.as_deref(),
        );
        match verdict.await.map_err(StoreError::new)? {
            SecondVerdict::Authentic(mut arrival) => {
                merge_retries(&mut arrival, &endpoint.routing);
                self.intake
                    .events(&endpoint.routing, &arrival, Some(row.received_at))
                    .map(Some)
            }
            SecondVerdict::Handled => Ok(Some(NewRequest(Vec::new()))),
            SecondVerdict::Refused => Ok(None),
        }
    }

    async fn let_in(
        &self,
        routing: &Routing,
        requests: Vec<(i64, NewRequest)>,
    ) -> Result<(), StoreError> {
        if requests.is_empty() {
            return Ok(());
        }
        let scope = &routing.own.scope;
        let bytes = requests.iter().map(|(_, request)| request.size()).sum();
        let recover = self.repository.recover(requests);
        let ids = within(TRANSACTION_LIMIT + transfer_time(bytes), recover).await?;
        if !ids.is_empty() {
            routing
                .queues()
                .for_each(|queue| self.intake.wake(&queue.scope));
            metrics::inbox_rejected(scope, "recovered", ids.len());
            tracing::info!(
                scope = &**scope,
                requests = ids.len(),
                new_events = ids.iter().flatten().filter(|it| it.id.is_some()).count(),
                "recovered requests that were rejected, and that the present secrets accept"
            );
        }
        Ok(())
    }

    fn log(&self, error: &StoreError) {
        if let Some(skipped) = self.errors.admit() {
            tracing::warn!(%error, skipped, "cannot check the rejected requests yet");
        }
    }
}

impl Checked {
    fn has_secrets_of(&self, layer: &WebhookLayer) -> bool {
        let both = self.secrets.as_ref().zip(layer.fixed_secrets());
        both.is_none_or(|(ours, present)| Arc::ptr_eq(ours, &present.load()))
    }

    /// Starts again with the first request if the secrets may have changed.
    fn update(&mut self, layer: &WebhookLayer, now: Instant) {
        if !self.has_secrets_of(layer) || self.until.is_some_and(|time| time <= now) {
            *self = Self::default();
        }
        let present = || layer.fixed_secrets().map(|secrets| secrets.load().clone());
        self.secrets = self.secrets.take().or_else(present);
    }
}

/// A sender that retries has sent each refused event many times. Where events have no dedup key, the
/// copies that are the same in every byte become one event.
fn merge_retries(arrival: &mut Arrival, routing: &Routing) {
    let delivery = &arrival.delivery;
    if delivery.dedup_key().is_some() || routing.scheme.sender_retries() != SenderRetries::Automatic
    {
        return;
    }
    let hash = const_hex::encode(Sha256::digest(delivery.body()));
    let request = format!("recovered {} {hash}", original_uri(&arrival.head));
    let key = Key::new(&routing.own.scope, delivery.tenant(), &request);
    let receipt = CommitTracker::new(Some(key.0), routing.retention);
    arrival.delivery = Delivery::new(delivery.verified().clone(), Some(receipt));
}
