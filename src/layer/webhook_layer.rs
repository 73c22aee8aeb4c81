use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;

use super::endpoint::Endpoint;
use super::service::Webhook;
use crate::process::Unfinished;
use crate::rejection::Rejection;
use crate::store::StoreError;

/// The scope of a layer whose store was given none.
pub(super) const DEFAULT_SCOPE: &str = "default";

/// Lets only authentic webhooks through to a service, and each event only until it is handled.
///
/// Clones share all state, so keep one as the handle for [`drain`](Self::drain),
/// [`ready`](Self::ready), [`forget`](Self::forget) and [`nested`](Self::nested).
///
/// - **Mount it on one route**, with `post(handler).route_layer(layer)`. Under `Router::layer`, a
///   fallback that answers 200 would mark the event of a mistyped path done.
/// - **Put timeouts outside it.** The handler runs in a tokio task of its own, which outlives a
///   sender that hangs up. It keeps the current `tracing` span, but no task-locals.
/// - **Do not block in the handler.** Its task also renews the lease; use `spawn_blocking`.
///
/// ```
/// use tower_webhook::store::MemoryStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets(["whsec_current", "whsec_previous"])
///     .store("billing", MemoryStore::with_capacity(100_000))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct WebhookLayer {
    pub(super) endpoint: Arc<Endpoint>,
}

impl WebhookLayer {
    /// A layer for a second endpoint, which shares this one's secrets, store, budgets and drain.
    ///
    /// A sender gives an event the same id at every endpoint that subscribes to it. In one scope,
    /// the second endpoint would take it for a duplicate.
    ///
    /// The new scope is this one's, a `/`, and `name` with each `%` and `/` percent-encoded. So
    /// `orders` under `billing` is `billing/orders`, and differs from `orders` under `shipping`.
    #[must_use]
    pub fn nested(&self, name: &str) -> Self {
        let name = name.replace('%', "%25").replace('/', "%2F");
        self.with_scope(&format!("{}/{name}", self.endpoint.processor.scope()))
    }

    /// As [`nested`](Self::nested), but `scope` **replaces** this layer's scope.
    ///
    /// Two services on one store that both use `scoped("orders")` take each other's events for
    /// duplicates, whatever their own scopes are. So it logs a warning if it replaces a named scope.
    /// Changing to `nested` changes the stored keys, and so forgets the handled events.
    #[must_use]
    pub fn scoped(&self, scope: impl Into<String>) -> Self {
        let scope = scope.into();
        let replaced = &**self.endpoint.processor.scope();
        if replaced != DEFAULT_SCOPE && replaced != scope {
            tracing::warn!(
                replaced,
                scope,
                "scoped replaces a named scope, so no other service on this store may use the new one; \
                 WebhookLayer::nested keeps both names"
            );
        }
        self.with_scope(&scope)
    }

    /// Whether the layer can take deliveries, for a readiness probe.
    ///
    /// It makes a real write to the store, and gives all callers that result for a second. A busy
    /// layer is ready, and so is one that may run without its store.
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
    /// The 503 that a delivery would get: the store fails, or the layer is draining. The store's
    /// own error is logged.
    pub async fn ready(&self) -> Result<(), Rejection> {
        self.endpoint.processor.ready().await
    }

    /// Answers 503 to new deliveries from now on, and waits for those in progress.
    ///
    /// Await it before the process exits: a server's graceful shutdown does not wait for a handler
    /// whose sender has hung up. It can take as long as `handler_timeout` and `record_retry`
    /// together; [`drain_within`](Self::drain_within) has a deadline.
    pub async fn drain(&self) {
        self.endpoint.processor.drain().await;
    }

    /// As [`drain`](Self::drain), but waits no longer than `limit`, and gives the deliveries that
    /// are still in progress. It does not stop them.
    ///
    /// ```
    /// # async fn stop(layer: tower_webhook::WebhookLayer) {
    /// for left in layer.drain_within(std::time::Duration::from_secs(10)).await {
    ///     eprintln!("not finished: {:?}", left.delivery().dedup_key());
    /// }
    /// # }
    /// ```
    #[must_use = "the deliveries that are left may be lost or run again"]
    pub async fn drain_within(&self, limit: Duration) -> Vec<Unfinished> {
        self.endpoint.processor.drain_within(limit).await
    }

    /// Forgets that the event with this dedup key is done, so that its next delivery runs the
    /// handler a second time. `tenant` is `None` unless the layer looks up tenants.
    ///
    /// It reaches only the layer's store. If that is not the Postgres database in which the handler
    /// calls `Delivery::commit`, forget the key there too.
    ///
    /// # Errors
    ///
    /// If the store fails or does not answer in time.
    pub async fn forget(&self, tenant: Option<&str>, dedup_key: &str) -> Result<(), StoreError> {
        self.endpoint.processor.forget(tenant, dedup_key).await
    }

    fn with_scope(&self, scope: &str) -> Self {
        Self {
            endpoint: Arc::new(self.endpoint.with_scope(scope)),
        }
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
            .field("scheme", &self.endpoint.intake.engine.scheme)
            .field("scope", self.endpoint.processor.scope())
            .finish_non_exhaustive()
    }
}
