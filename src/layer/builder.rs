use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum_core::BoxError;
use axum_core::body::Body;
use http::request::Parts;
use http::{Response, Uri};

use super::budget::BodyBudget;
use super::endpoint::{ConfirmHook, DEFAULT_SCOPE, Endpoint, SharedConfig};
use super::limits::RequestLimits;
use super::response::RejectionHook;
use super::secret_source::{LookupFn, SecretSource, TenantLookup};
use super::tenant::Tenant;
use super::webhook_layer::WebhookLayer;
use crate::error::{Blame, ConfigError};
use crate::observe::{Outcome, OutcomeHook, metrics};
use crate::process::{Processor, Settings};
use crate::rejection::Rejection;
use crate::scheme::Scheme;
#[cfg(feature = "public-keys")]
use crate::secrets::{AnySource, KeyCache, KeySource};
use crate::secrets::{IntoSecrets, Source};
use crate::store::{AnyStore, MemoryStore, Store, StoreClient};
use crate::verify::{Verifier, VerifierBuilder};

/// Constructors.
impl WebhookLayer {
    /// Creates a layer with the scheme's default settings and a new [`MemoryStore`].
    ///
    /// List the newest secret first. To change a setting, use [`builder`](Self::builder) instead.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`WebhookLayerBuilder::build`].
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        Self::builder(scheme).secrets(secrets).build()
    }

    /// Returns a builder, with which you can set the store, the limits and the hooks.
    pub fn builder(scheme: Scheme) -> WebhookLayerBuilder {
        WebhookLayerBuilder {
            limits: RequestLimits::new(&scheme),
            settings: Settings::new(&scheme),
            verifier: Verifier::builder(scheme),
            lookup: None,
            #[cfg(feature = "public-keys")]
            key_source: None,
            #[cfg(feature = "_sql")]
            keeps_rejected: true,
            confirm: None,
            scopes: Vec::new(),
            store: None,
            on_outcome: None,
            map_rejection: None,
        }
    }
}

/// A builder for a [`WebhookLayer`], created by [`WebhookLayer::builder`].
///
/// Only the secrets are required. Every other setting has a default.
///
/// ```
/// use std::time::Duration;
///
/// use tower_webhook::store::MemoryStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets(["whsec_current", "whsec_previous"])
///     .store("billing", MemoryStore::with_capacity(100_000))
///     .body_limit(512 * 1024)
///     .handler_timeout(Duration::from_secs(60))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[must_use]
pub struct WebhookLayerBuilder {
    verifier: VerifierBuilder,
    lookup: Option<LookupFn>,
    #[cfg(feature = "public-keys")]
    key_source: Option<AnySource>,
    #[cfg(feature = "_sql")]
    keeps_rejected: bool,
    confirm: Option<ConfirmHook>,
    /// Each scope that was given. They must all be the same.
    scopes: Vec<String>,
    store: Option<Result<AnyStore, ConfigError>>,
    limits: RequestLimits,
    settings: Settings,
    on_outcome: Option<OutcomeHook>,
    map_rejection: Option<RejectionHook>,
}

/// Verification.
impl WebhookLayerBuilder {
    /// Sets the secrets, newest first.
    ///
    /// Pass a list of strings, or a [`Secrets`](crate::Secrets) handle if you want to change the
    /// secrets while the service runs.
    pub fn secrets(mut self, secrets: impl IntoSecrets) -> Self {
        self.verifier = self.verifier.secrets(secrets);
        self
    }

    /// Sets a function that looks up the [`Tenant`] of each request. Use it instead of
    /// [`secrets`](Self::secrets) when each of your customers has its own secret.
    ///
    /// `lookup` receives the head of a request that is **not yet verified**. If it returns `None`,
    /// the sender gets the same 401 as for a wrong signature. If it returns an error, the sender
    /// gets 503. [`Tenant`] has an example.
    ///
    /// With Standard Webhooks, anyone can still find out whether a tenant exists, unless you turn
    /// [`answer_challenges`](Self::answer_challenges) off.
    pub fn tenants<F>(mut self, lookup: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        self.lookup = Some(Box::new(move |head| Box::pin(lookup(head))));
        self
    }

    /// Sets the source from which the layer fetches the public keys of PayPal, SNS, Pub/Sub and
    /// Plaid. The `fetch-keys` feature provides `HttpsKeySource`, which has an example.
    ///
    /// If you also set [`secrets`](Self::secrets) or [`tenants`](Self::tenants), the layer uses
    /// only those keys and fetches nothing.
    ///
    /// - The layer caches a key for one hour. If it cannot fetch the key again, it keeps using the
    ///   cached key for up to one day.
    /// - If the sender does not know a key name, the layer remembers that for one minute.
    /// - The layer fetches up to 10 new key names in a burst, and then one per second.
    /// - A fetch times out after 5 s. A request whose key cannot be fetched gets 503.
    #[cfg(feature = "public-keys")]
    pub fn key_source(mut self, source: impl KeySource) -> Self {
        self.key_source = Some(AnySource::new(source));
        self
    }

    /// Sets how long the tenant lookup may take before the sender gets 503. The default is 2 s.
    pub fn lookup_timeout(mut self, timeout: Duration) -> Self {
        self.limits.lookup_timeout = timeout;
        self
    }

    /// Sets the clock with which the layer checks signed timestamps and the expiry of rotated
    /// secrets. The default is the system clock.
    ///
    /// Leases and retention use the store's own clock. [`VerifierBuilder::clock`] has an example.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.verifier = self.verifier.clock(clock);
        self
    }

    /// Sets how far a signed timestamp may differ from the clock. The default comes from the
    /// scheme, and is 300 s for most senders. See [`VerifierBuilder::window`].
    pub fn window(mut self, window: Duration) -> Self {
        self.verifier = self.verifier.window(window);
        self
    }

    /// Sets the origin that the sender calls, such as `https://example.com`. A scheme that signs
    /// the URL requires it. See [`VerifierBuilder::public_origin`].
    pub fn public_origin(mut self, origin: impl Into<String>) -> Self {
        self.verifier = self.verifier.public_origin(origin);
        self
    }

    /// Sets a path prefix that your platform adds and the sender did not sign. See
    /// [`VerifierBuilder::strip_path_prefix`].
    pub fn strip_path_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.verifier = self.verifier.strip_path_prefix(prefix);
        self
    }

    /// Sets this endpoint's id, for Standard Webhooks `v2a`. See [`VerifierBuilder::endpoint_id`].
    pub fn endpoint_id(mut self, id: impl Into<String>) -> Self {
        self.verifier = self.verifier.endpoint_id(id);
        self
    }

    /// Sets whether the layer answers the `webhook-challenge` request of Standard Webhooks. The
    /// default is `true`. See [`VerifierBuilder::answer_challenges`].
    pub fn answer_challenges(mut self, answer: bool) -> Self {
        self.verifier = self.verifier.answer_challenges(answer);
        self
    }

    /// Sets a function with which the layer confirms a subscription to the endpoint's SNS topic. By
    /// default, the layer passes the confirmation request to the handler.
    ///
    /// `confirm` must send a GET request to the URL, as `HttpsKeySource::confirm` does. The layer
    /// has already checked that the URL is signed and belongs to the sender. If `confirm` fails or
    /// takes more than 10 s, the layer logs the error and the sender gets 503. `HttpsKeySource` has
    /// an example.
    pub fn confirm_subscriptions<F>(
        mut self,
        confirm: impl Fn(Uri) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.confirm = Some(Box::new(move |url| Box::pin(confirm(url))));
        self
    }

    /// Sets whether an inbox keeps the requests that fail on their signature or their time. The
    /// default is `true`.
    ///
    /// The inbox [verifies them again](crate::manual::outages#your-secret-is-wrong) when the secrets change, so an event
    /// that arrives before its secret is not lost. Without an inbox this has no effect.
    #[cfg(any(feature = "sqlite", feature = "postgres", feature = "postgres-core"))]
    pub fn keep_rejected(mut self, keep: bool) -> Self {
        self.keeps_rejected = keep;
        self
    }

    /// Sets the maximum length of a delivery id. The default is 256 bytes. See
    /// [`VerifierBuilder::id_limit`].
    pub fn id_limit(mut self, bytes: usize) -> Self {
        self.verifier = self.verifier.id_limit(bytes);
        self
    }

    /// Sets the maximum length of the signature header. The default is 8 KiB. See
    /// [`VerifierBuilder::signature_limit`].
    pub fn signature_limit(mut self, bytes: usize) -> Self {
        self.verifier = self.verifier.signature_limit(bytes);
        self
    }

    /// Sets the maximum number of entries in the signature header. The default is 32 for most
    /// senders. See [`VerifierBuilder::max_signatures`].
    pub fn max_signatures(mut self, entries: usize) -> Self {
        self.verifier = self.verifier.max_signatures(entries);
        self
    }
}

/// Deduplication.
impl WebhookLayerBuilder {
    /// Sets the store that remembers handled events, and this endpoint's scope in it. The default
    /// is a new [`MemoryStore`].
    ///
    /// A scope is the name of one endpoint, and is part of every stored key. All replicas of the
    /// endpoint must use the same scope. If you change the scope, the layer no longer recognises
    /// the events that it has handled.
    ///
    /// ```
    /// use tower_webhook::store::MemoryStore;
    /// use tower_webhook::{Scheme, WebhookLayer};
    ///
    /// // Two endpoints can share a store if each has its own scope.
    /// let store = MemoryStore::new();
    /// let billing = WebhookLayer::builder(Scheme::stripe())
    ///     .secrets(["whsec_billing"])
    ///     .store("billing", store.clone())
    ///     .build()?;
    /// let shipping = WebhookLayer::builder(Scheme::stripe())
    ///     .secrets(["whsec_shipping"])
    ///     .store("shipping", store)
    ///     .build()?;
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn store(mut self, scope: impl Into<String>, store: impl Store) -> Self {
        self.store = Some(AnyStore::new(store));
        self.scope(scope)
    }

    /// Sets the scope, which is this endpoint's name in an inbox, in logs and in metrics. The
    /// default is `default`.
    ///
    /// A layer has one scope, so `build` fails if [`store`](Self::store) names another.
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scopes.push(scope.into());
        self
    }

    /// Sets how long one call to the store may take. The default is 2 s, or 5 s for storing an
    /// event in an inbox.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.settings.store_timeout = timeout;
        self.settings.inbox_timeout = timeout;
        self
    }

    /// Sets the length of the lease, which is how long an event stays claimed after the process
    /// that was handling it has crashed. The default is 30 s.
    ///
    /// While the handler runs, the layer renews the lease each time a third of it has passed. The
    /// lease therefore does not limit how long a handler may run, unless the handler blocks its
    /// thread. Keep it longer than three times the [`store_timeout`](Self::store_timeout).
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Sets how long the store remembers a handled event. The default comes from the scheme, and is
    /// 7 days for most senders.
    ///
    /// It should be longer than the period in which the sender retries.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// Sets how long the layer keeps trying to record a handled event after the store has failed to
    /// record it. The layer retries in the background. The default is 60 s.
    pub fn record_retry(mut self, duration: Duration) -> Self {
        self.settings.record_retry = duration;
        self
    }

    /// Tells the layer how long the sender waits for a response. The default comes from the preset,
    /// or is 10 s.
    ///
    /// The layer logs a warning when a handler takes longer, but does not stop the handler.
    pub fn sender_deadline(mut self, deadline: Duration) -> Self {
        self.settings.sender_deadline = deadline;
        self.limits.sender_deadline = deadline;
        self
    }

    /// Sets how long a delivery waits while another attempt at the same event is running. After
    /// that time, the sender gets 503.
    ///
    /// The default is the [`sender_deadline`](Self::sender_deadline) minus 2 s, and at least 1 s.
    ///
    /// About 4,096 copies may wait in total. One event may take half of the places that others leave
    /// free, and four of its copies may always wait. A copy that is larger than the
    /// [`body_allowance`](Self::body_allowance) may wait only while half of the budget is free.
    pub fn duplicate_wait(mut self, wait: Duration) -> Self {
        self.settings.duplicate_wait = Some(wait);
        self
    }

    /// Sets whether the layer runs the handler while the store is down. The default is `false`, and
    /// the sender then gets 503.
    ///
    /// **With `true`, an event that was already handled can run again.**
    pub fn danger_run_without_store(mut self, run: bool) -> Self {
        self.settings.run_without_store = run;
        self
    }
}

/// Limits.
impl WebhookLayerBuilder {
    /// Sets the maximum size of a request body. The default comes from the scheme, and is 2 MiB for
    /// most senders.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.limits.body_limit = bytes;
        self
    }

    /// Sets how long the layer waits for the body to arrive. The default is 10 s.
    ///
    /// A large body gets this time again whenever at least 1 MiB of it has arrived in the last
    /// period.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.limits.body_timeout = timeout;
        self
    }

    /// Gives this layer its own memory budget for bodies. By default, all layers of the process
    /// share one budget of 256 MiB.
    ///
    /// Each request may buffer its [`body_allowance`](Self::body_allowance). Anything above that
    /// counts against the budget until the layer has finished with the request. A body that does
    /// not fit waits for room, for the [`sender_deadline`](Self::sender_deadline) and 2 s more for
    /// each MiB of its size. After that it gets 503.
    pub fn body_budget(mut self, bytes: usize) -> Self {
        self.limits.body_budget = BodyBudget::new(bytes);
        self
    }

    /// Sets how many bytes each request may buffer without using the shared
    /// [`body_budget`](Self::body_budget). The default is 64 KiB.
    ///
    /// The allowance lets small deliveries through even when large uploads have used up the budget.
    pub fn body_allowance(mut self, bytes: usize) -> Self {
        self.limits.body_allowance = bytes;
        self
    }

    /// Sets the maximum number of events that can be in progress at the same time. Further events
    /// get 503. The default is 4,096.
    ///
    /// Duplicates that wait for an event in progress do not count. A tenant can start another event
    /// only while it has fewer events in progress than there are free slots, so one tenant can use
    /// at most half of the slots.
    pub fn max_in_progress(mut self, deliveries: usize) -> Self {
        self.settings.max_in_progress = deliveries;
        self
    }

    /// Sets how long the handler may run. The default is 5 minutes.
    ///
    /// After that time, the layer drops the handler's future and releases the event, so that a
    /// retry can run it.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handler_timeout = timeout;
        self
    }
}

/// Hooks and building.
impl WebhookLayerBuilder {
    /// Sets a function that the layer calls once for every request, with the request's [`Outcome`].
    ///
    /// The layer calls `hook` even if the sender has disconnected. With an inbox, the worker also
    /// calls it for each [attempt](Outcome::attempt). `hook` must not block.
    /// [`Outcome`] has an example.
    pub fn on_outcome(mut self, hook: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        self.on_outcome = Some(Arc::new(hook));
        self
    }

    /// Sets a function that changes or replaces the response to a rejected request.
    ///
    /// If `hook` returns a 2xx response, the layer ignores it and sends the default response. A 2xx
    /// would acknowledge an event that was not handled.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), axum::BoxError> {
    /// use axum::{Router, http::Request, response::IntoResponse, routing::post};
    /// use tower::ServiceExt;
    /// use tower_webhook::{Body, Scheme, WebhookLayer};
    ///
    /// // Answer in plain text instead of JSON.
    /// let layer = WebhookLayer::builder(Scheme::stripe())
    ///     .secrets(["whsec_current"])
    ///     .map_rejection(|rejection, _| (rejection.status(), rejection.code()).into_response())
    ///     .build()?;
    /// let app: Router = Router::new().route("/", post(async || "handled").route_layer(layer));
    ///
    /// let unsigned = Request::post("/").body(Body::empty())?;
    /// let response = app.oneshot(unsigned).await?;
    /// assert!(response.status().is_client_error());
    /// assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
    /// # Ok(()) }
    /// ```
    pub fn map_rejection(
        mut self,
        hook: impl Fn(&Rejection, Response<Body>) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        self.map_rejection = Some(Box::new(hook));
        self
    }

    /// Builds the layer.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`VerifierBuilder::build`], and if a setting is invalid. For
    /// example:
    ///
    /// - a limit is zero, or a duration is longer than 100 years;
    /// - the retention is shorter than twice the window;
    /// - the body budget is too small for one body of the maximum size;
    /// - the scope is blank, or two different scopes were given;
    /// - both `secrets` and `tenants` are set.
    pub fn build(mut self) -> Result<WebhookLayer, ConfigError> {
        let secrets = self.take_secrets()?;
        let engine = self.verifier.engine()?;
        if let SecretSource::Fixed(secrets) = &secrets {
            secrets.warn_of_weak_key();
        }
        self.settings.check(engine.window.width)?;
        self.limits.check()?;
        let scope = only_scope(&self.scopes)?;

        metrics::describe();
        let store = self
            .store
            .unwrap_or_else(|| AnyStore::new(MemoryStore::new()))?;
        let store = StoreClient::new(store, scope, self.settings.store_timeout);
        let config = SharedConfig {
            engine,
            secrets,
            limits: self.limits,
            #[cfg(feature = "axum")]
            routes: Default::default(),
            #[cfg(feature = "_sql")]
            keeps_rejected: self.keeps_rejected,
            confirm: self.confirm,
            on_outcome: self.on_outcome,
            map_rejection: self.map_rejection,
        };
        let endpoint = Endpoint::new(Arc::new(config), Processor::new(self.settings, store));
        Ok(WebhookLayer {
            endpoint: Arc::new(endpoint),
        })
    }

    fn take_secrets(&mut self) -> Result<SecretSource, ConfigError> {
        let scheme = &self.verifier.scheme;
        match (self.lookup.take(), self.verifier.secrets.take()) {
            (Some(_), Some(_)) => Err(ConfigError::new("give either secrets or tenants, not both")),
            (Some(lookup), None) => Ok(SecretSource::Tenants(TenantLookup::new(
                lookup,
                self.limits.lookup_timeout,
            ))),
            (None, None) if scheme.fetches_keys() => {
                #[cfg(feature = "public-keys")]
                if let Some(source) = self.key_source.take() {
                    return Ok(SecretSource::Fetched(KeyCache::new(scheme.clone(), source)));
                }
                Err(ConfigError::new(format!(
                    "{} needs a key_source, such as the HttpsKeySource of the `fetch-keys` feature, or its public key as the secret",
                    scheme.name()
                )).about("key_source"))
            }
            (None, secrets) => secrets
                .unwrap_or(Source::NONE)
                .resolve(scheme)
                .map(SecretSource::Fixed),
        }
    }
}

impl fmt::Debug for WebhookLayerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookLayerBuilder")
            .field("verifier", &self.verifier)
            .field("scopes", &self.scopes)
            .field("limits", &self.limits)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// If the later of two scopes won, the order of two calls would decide which stored keys count.
fn only_scope(scopes: &[String]) -> Result<&str, ConfigError> {
    let scope = scopes.first().map_or(DEFAULT_SCOPE, String::as_str);
    if let Some(other) = scopes.iter().find(|other| *other != scope) {
        return Err(ConfigError::new(format!(
            "the layer was given two scopes, {scope:?} and {other:?}; keep the one under which its events are stored"
        )).about("scope"));
    }
    ConfigError::ensure(!scope.trim().is_empty(), "the scope must not be blank").about("scope")?;
    Ok(scope)
}
