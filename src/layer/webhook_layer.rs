use std::fmt;
use std::sync::Arc;

use tower_layer::Layer;

use super::endpoint::Endpoint;
use super::service::Webhook;
use crate::store::StoreError;

/// Lets only authentic webhooks through to a service, and each event only until it is handled.
///
/// Clones share all state, so keep one as the handle for [`drain`](Self::drain),
/// [`forget`](Self::forget) and [`scoped`](Self::scoped).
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
    #[must_use]
    pub fn scoped(&self, scope: impl Into<String>) -> Self {
        Self {
            endpoint: Arc::new(self.endpoint.with_scope(&scope.into())),
        }
    }

    /// Answers 503 to new deliveries from now on, and waits for those in progress.
    ///
    /// Await it before the process exits: a server's graceful shutdown does not wait for a handler
    /// whose sender has hung up.
    pub async fn drain(&self) {
        self.endpoint.processor.drain().await;
    }

    /// Forgets that the event with this dedup key is done, so that its next delivery runs the
    /// handler a second time. `tenant` is `None` unless the layer looks up tenants.
    ///
    /// # Errors
    ///
    /// If the store fails or does not answer in time.
    pub async fn forget(&self, tenant: Option<&str>, dedup_key: &str) -> Result<(), StoreError> {
        self.endpoint.processor.forget(tenant, dedup_key).await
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
