use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::endpoint::Endpoint;
use super::service::Webhook;
use crate::process::{UnfinishedDelivery, nested_scope};
use crate::rejection::Rejection;
use crate::store::{Key, StoreError};

/// A layer that passes only authentic webhooks to a service, and stops passing an event once the
/// service has handled it.
///
/// Clones share all state. Keep a clone if you want to call [`drain`](Self::drain),
/// [`ready`](Self::ready), [`forget`](Self::forget) or [`nested`](Self::nested) later.
///
/// - **Mount it on one route**, with `post(handler).route_layer(layer)`. `Router::layer` also wraps
///   the fallback. If that answers 200, an event sent to a mistyped path is marked as done.
/// - **Put timeout layers outside it.** The handler runs in its own tokio task, which continues
///   when the sender disconnects. The task keeps the current `tracing` span, but no task-local
///   values.
/// - **It is always ready.** It makes a clone of the inner service ready only after verification, so
///   a forged request uses none of that service's capacity.
/// - **Do not block in the handler.** The handler's task also renews the lease on the event. Use
///   `spawn_blocking` for blocking work.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), axum::BoxError> {
/// use axum::{Router, http::StatusCode, routing::post};
/// use tower::ServiceExt;
/// use tower_webhook::{Body, Scheme, Signer, WebhookLayer};
///
/// # let secret = "whsec_c2VjcmV0IGZvciB0aGUgZG9jcw==";
/// let layer = WebhookLayer::new(Scheme::standard(), [secret])?;
/// let handler = async || StatusCode::NO_CONTENT;
/// let app: Router = Router::new().route("/", post(handler).route_layer(layer));
///
/// // The handler answers the first delivery of an event.
/// let signer = Signer::new(Scheme::standard(), [secret])?.with_id("evt_1");
/// let first = signer.sign("{}")?.map(Body::from);
/// assert_eq!(app.clone().oneshot(first).await?.status(), 204);
///
/// // The layer answers a retry itself.
/// let retry = signer.sign("{}")?.map(Body::from);
/// assert_eq!(app.oneshot(retry).await?.status(), 200);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct WebhookLayer {
    pub(super) endpoint: Arc<Endpoint>,
}

impl WebhookLayer {
    /// Returns a layer for another endpoint. It has its own scope, and shares this layer's secrets,
    /// store and limits. Draining one of the layers drains both.
    ///
    /// Use it when one sender calls several of your routes. A sender gives an event the same id at
    /// every endpoint that subscribes to it, so each endpoint needs its own keys. The layer keeps
    /// two axum routes apart by itself, but their logs and metrics then have one name, and it
    /// cannot see the routes of any other router.
    ///
    /// The new scope is this layer's scope, a `/`, and `name` with each `%` and `/`
    /// percent-encoded. For example, `orders` under `billing` is `billing/orders`, which differs
    /// from `orders` under `shipping`.
    ///
    /// ```
    /// use axum::{Router, routing::post};
    /// use tower_webhook::{Scheme, WebhookLayer};
    /// # async fn update_order() {}
    /// # async fn write_audit_log() {}
    ///
    /// let layer = WebhookLayer::new(Scheme::stripe(), ["whsec_current"])?;
    /// let app: Router = Router::new()
    ///     .route("/orders", post(update_order).route_layer(layer.nested("orders")))
    ///     .route("/audit", post(write_audit_log).route_layer(layer.nested("audit")));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    #[must_use]
    pub fn nested(&self, name: &str) -> Self {
        let scope = nested_scope(self.endpoint.processor.scope(), name);
        Self {
            endpoint: Arc::new(self.endpoint.with_scope(&scope)),
        }
    }

    /// Checks whether the layer can accept deliveries. Use it for a readiness probe.
    ///
    /// It makes a real write to the store, and reuses the result for all callers for one second. A
    /// busy layer counts as ready. So does a layer that is [allowed to run without its
    /// store](crate::WebhookLayerBuilder::danger_run_without_store).
    ///
    /// ```
    /// # #[cfg(feature = "axum")] {
    /// use axum::{Router, routing::get};
    /// use tower_webhook::{Scheme, WebhookLayer};
    ///
    /// let layer = WebhookLayer::new(Scheme::stripe(), ["whsec_current"])?;
    /// let app: Router = Router::new().route("/readyz", get(async move || layer.ready().await));
    /// # }
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Returns the 503 rejection that a delivery would get if the store fails or the layer is
    /// draining. The layer logs the store's own error.
    pub async fn ready(&self) -> Result<(), Rejection> {
        self.endpoint.processor.ready().await
    }

    /// Stops accepting deliveries, and waits for those in progress to finish. New deliveries get
    /// 503 from now on.
    ///
    /// Await it before the process exits, because a server's graceful shutdown does not wait for a
    /// handler whose sender has disconnected. It can take as long as `handler_timeout` plus
    /// `record_retry`. To set a deadline, use [`drain_within`](Self::drain_within).
    ///
    /// ```no_run
    /// # use tokio::net::TcpListener;
    /// # use tower_webhook::WebhookLayer;
    /// # async fn run(listener: TcpListener, app: axum::Router, layer: WebhookLayer) {
    /// let stop = async { tokio::signal::ctrl_c().await.expect("a signal handler") };
    /// axum::serve(listener, app).with_graceful_shutdown(stop).await.expect("the server runs");
    /// layer.drain().await;
    /// # }
    /// ```
    pub async fn drain(&self) {
        self.endpoint.processor.drain().await;
    }

    /// Drains the layer like [`drain`](Self::drain), but waits for at most `limit`.
    ///
    /// Returns the deliveries that are still in progress. It does not stop them.
    /// [`UnfinishedDelivery`] has an example.
    #[must_use = "the deliveries that are left may be lost or run again"]
    pub async fn drain_within(&self, limit: Duration) -> Vec<UnfinishedDelivery> {
        self.endpoint.processor.drain_within(limit).await
    }

    /// Makes the store forget that the event with this dedup key is done. The next delivery of the
    /// event runs the handler again.
    ///
    /// Pass `None` as `tenant`, unless the layer looks up tenants.
    ///
    /// This changes only the layer's store. If the handler calls `Delivery::commit` on a different
    /// database, forget the key there too. To replay an event in an inbox, use `Inbox::replay`.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), axum::BoxError> {
    /// # use axum::{Router, http::StatusCode, routing::post};
    /// # use tower::ServiceExt;
    /// # use tower_webhook::{Body, Scheme, Signer, WebhookLayer};
    /// # let secret = "whsec_c2VjcmV0IGZvciB0aGUgZG9jcw==";
    /// # let layer = WebhookLayer::new(Scheme::standard(), [secret])?;
    /// # let signer = Signer::new(Scheme::standard(), [secret])?;
    /// let handler = async || StatusCode::NO_CONTENT;
    /// let app: Router = Router::new().route("/", post(handler).route_layer(layer.clone()));
    /// let request = || signer.with_id("evt_1").sign("{}").unwrap().map(Body::from);
    ///
    /// assert_eq!(app.clone().oneshot(request()).await?.status(), 204);
    /// assert_eq!(app.clone().oneshot(request()).await?.status(), 200); // a duplicate
    ///
    /// layer.forget(None, "evt_1").await?;
    /// assert_eq!(app.oneshot(request()).await?.status(), 204); // the handler ran again
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the store returns an error or times out.
    pub async fn forget(&self, tenant: Option<&str>, dedup_key: &str) -> Result<(), StoreError> {
        let store = &self.endpoint.processor.store;
        let forget = |scope: &str, key: &str| store.forget(Key::new(scope, tenant, key));
        #[cfg(feature = "axum")]
        for scope in self.endpoint.routes.own_scopes() {
            forget(&scope, dedup_key).await?;
        }
        let scheme = self.endpoint.config.engine.scheme.spec();
        if let Some(earlier) = &scheme.dedup_key.without_app(dedup_key) {
            forget(store.scope(), earlier).await?;
        }
        forget(store.scope(), dedup_key).await
    }
}

/// What an inbox needs.
#[cfg(feature = "_sql")]
impl WebhookLayer {
    pub(crate) fn with_sink(&self, sink: Arc<dyn super::Sink>) -> Self {
        let mut endpoint = self.endpoint.with_scope(self.scope());
        endpoint.sink = Some(sink);
        Self {
            endpoint: Arc::new(endpoint),
        }
    }

    pub(crate) fn scope(&self) -> &Arc<str> {
        self.endpoint.processor.scope()
    }

    pub(crate) fn has_default_scope(&self) -> bool {
        &**self.scope() == super::endpoint::DEFAULT_SCOPE
    }

    pub(crate) fn scheme(&self) -> &crate::Scheme {
        &self.endpoint.config.engine.scheme
    }

    pub(crate) fn fixed_secrets(&self) -> Option<&crate::Secrets> {
        match &self.endpoint.config.secrets {
            super::secret_source::SecretSource::Fixed(secrets) => Some(secrets),
            _ => None,
        }
    }

    pub(crate) fn outcome_hook(&self) -> Option<&crate::observe::OutcomeHook> {
        self.endpoint.config.on_outcome.as_ref()
    }

    pub(crate) fn settings(&self) -> &crate::process::Settings {
        &self.endpoint.processor.settings
    }
}

/// A layer that lasts only as long as its requests and its other clones.
#[cfg(feature = "server")]
pub(crate) struct WeakLayer(std::sync::Weak<Endpoint>);

#[cfg(feature = "server")]
impl WeakLayer {
    pub(crate) fn of(layer: &WebhookLayer) -> Self {
        Self(Arc::downgrade(&layer.endpoint))
    }

    pub(crate) fn upgrade(&self) -> Option<WebhookLayer> {
        self.0.upgrade().map(|endpoint| WebhookLayer { endpoint })
    }
}

impl<S> Layer<S> for WebhookLayer {
    type Service = Webhook<S>;

    fn layer(&self, inner: S) -> Webhook<S> {
        Webhook {
            inner,
            endpoint: self.endpoint.clone(),
        }
    }
}

impl fmt::Debug for WebhookLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookLayer")
            .field("scheme", &self.endpoint.config.engine.scheme)
            .field("scope", self.endpoint.processor.scope())
            .finish_non_exhaustive()
    }
}
