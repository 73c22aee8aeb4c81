use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum_core::BoxError;
use axum_core::body::Body;
use http::Response;
use http::request::Parts;

use super::budget::BodyBudget;
use super::endpoint::{Endpoint, Intake};
use super::limits::RequestLimits;
use super::response::RejectionHook;
use super::secret_source::{LookupFn, SecretSource, TenantLookup};
use super::tenant::Tenant;
use super::webhook_layer::{DEFAULT_SCOPE, WebhookLayer};
use crate::error::ConfigError;
use crate::observe::{Outcome, OutcomeHook};
use crate::process::{Processor, Settings};
use crate::rejection::Rejection;
use crate::scheme::Scheme;
use crate::store::{AnyStore, MemoryStore, Store, StoreClient};
use crate::verify::{IntoSecrets, VerifierBuilder};

/// Constructors.
impl WebhookLayer {
    /// A layer with the scheme's defaults and the memory store. List the newest secret first.
    ///
    /// # Errors
    ///
    /// As [`WebhookLayerBuilder::build`].
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        Self::builder(scheme).secrets(secrets).build()
    }

    /// Starts a layer with options.
    pub fn builder(scheme: Scheme) -> WebhookLayerBuilder {
        WebhookLayerBuilder::new(scheme)
    }
}

/// The options of a [`WebhookLayer`]. Only the secrets are required.
#[must_use]
pub struct WebhookLayerBuilder {
    verifier: VerifierBuilder,
    lookup: Option<LookupFn>,
    scope: String,
    store: Option<Result<AnyStore, ConfigError>>,
    limits: RequestLimits,
    settings: Settings,
    on_outcome: Option<OutcomeHook>,
    map_rejection: Option<RejectionHook>,
}

/// Verification.
impl WebhookLayerBuilder {
    /// The secrets, newest first: a list of texts, or a [`Secrets`](crate::Secrets) handle.
    pub fn secrets(self, secrets: impl IntoSecrets) -> Self {
        Self {
            verifier: self.verifier.secrets(secrets),
            ..self
        }
    }

    /// Looks up each request's [`Tenant`], in place of fixed secrets.
    ///
    /// `lookup` gets the head of a request that is **not yet verified**. `None` gives the same 401
    /// as a wrong signature, and an error gives 503. Under Standard Webhooks anyone can still learn
    /// that a tenant exists, unless [`answer_challenges`](Self::answer_challenges) is off.
    pub fn tenants<F>(mut self, lookup: impl Fn(Parts) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        self.lookup = Some(Box::new(move |head| Box::pin(lookup(head))));
        self
    }

    /// How long the tenant lookup may take. The default is 2 s.
    pub fn lookup_timeout(mut self, timeout: Duration) -> Self {
        self.limits.lookup_timeout = timeout;
        self
    }

    /// The clock for the window and for rotated secrets. Leases and retention go by the store's.
    pub fn clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self {
            verifier: self.verifier.clock(clock),
            ..self
        }
    }

    /// How far a signed time may be from the clock: see [`VerifierBuilder::window`].
    pub fn window(self, window: Duration) -> Self {
        Self {
            verifier: self.verifier.window(window),
            ..self
        }
    }

    /// The origin that a sender who signs the URL calls: see [`VerifierBuilder::public_origin`].
    pub fn public_origin(self, origin: impl Into<String>) -> Self {
        Self {
            verifier: self.verifier.public_origin(origin),
            ..self
        }
    }

    /// This endpoint's id, for Standard Webhooks `v2a`: see [`VerifierBuilder::endpoint_id`].
    pub fn endpoint_id(self, id: impl Into<String>) -> Self {
        Self {
            verifier: self.verifier.endpoint_id(id),
            ..self
        }
    }

    /// Whether to answer `webhook-challenge`: see [`VerifierBuilder::answer_challenges`].
    pub fn answer_challenges(self, answer: bool) -> Self {
        Self {
            verifier: self.verifier.answer_challenges(answer),
            ..self
        }
    }

    /// The most bytes in an id: see [`VerifierBuilder::id_limit`].
    pub fn id_limit(self, bytes: usize) -> Self {
        Self {
            verifier: self.verifier.id_limit(bytes),
            ..self
        }
    }

    /// The most bytes in the signature header: see [`VerifierBuilder::signature_limit`].
    pub fn signature_limit(self, bytes: usize) -> Self {
        Self {
            verifier: self.verifier.signature_limit(bytes),
            ..self
        }
    }

    /// The most entries in the signature header: see [`VerifierBuilder::max_signatures`].
    pub fn max_signatures(self, entries: usize) -> Self {
        Self {
            verifier: self.verifier.max_signatures(entries),
            ..self
        }
    }
}

/// Deduplication.
impl WebhookLayerBuilder {
    /// The store, in place of a new [`MemoryStore`], and this endpoint's name in it.
    ///
    /// One scope is one endpoint. It is part of every stored key: replicas must share it, and
    /// changing it forgets every event.
    pub fn store(mut self, scope: impl Into<String>, store: impl Store) -> Self {
        self.store = Some(AnyStore::new(store));
        self.scope = scope.into();
        self
    }

    /// How long one call to the store may take. The default is 2 s.
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.settings.store_timeout = timeout;
        self
    }

    /// How long a claim outlives a crash. It is renewed at each third of this time while the
    /// handler runs, so it does not limit a handler that leaves its thread free. Keep it above
    /// three times the store's timeout. The default is 30 s.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long a handled event is remembered. It should outlast the sender's retries. The default
    /// is 7 days, and 30 for LinkHarbor.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// How long to go on trying, in the background, to record a handled event that the store failed
    /// to record. The default is 60 s.
    pub fn record_retry(mut self, duration: Duration) -> Self {
        self.settings.record_retry = duration;
        self
    }

    /// How long the sender waits for an answer. A handler that takes longer gets a warning. The
    /// default is the preset's, or 10 s.
    pub fn sender_deadline(mut self, deadline: Duration) -> Self {
        self.settings.sender_deadline = deadline;
        self
    }

    /// How long a delivery waits for another attempt at its event to end, before it gets 503. The
    /// default is 2 s less than the sender's deadline, and at least 1 s.
    pub fn duplicate_wait(mut self, wait: Duration) -> Self {
        self.settings.duplicate_wait = Some(wait);
        self
    }

    /// Runs the handler while the store is down, in place of answering 503. **A handled event can
    /// then run again.**
    pub fn danger_run_without_store(mut self, run: bool) -> Self {
        self.settings.run_without_store = run;
        self
    }
}

/// Limits.
impl WebhookLayerBuilder {
    /// The most bytes in a body. The default is 2 MiB, and 25 MiB for GitHub.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.limits.body_limit = bytes;
        self
    }

    /// How long a body may take to arrive. The default is 10 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.limits.body_timeout = timeout;
        self
    }

    /// The bytes that all bodies together may hold beyond their allowances, until their work ends.
    /// The default is 256 MiB.
    pub fn body_budget(mut self, bytes: usize) -> Self {
        self.limits.body_budget = bytes;
        self
    }

    /// The bytes of each body that are not charged to the budget, so that large uploads cannot
    /// shut out small deliveries. The default is 64 KiB.
    pub fn body_allowance(mut self, bytes: usize) -> Self {
        self.limits.body_allowance = bytes;
        self
    }

    /// The most events in progress at once. The default is 4,096.
    ///
    /// Copies of an event that wait for it are not counted. A tenant gets another place only while
    /// it has fewer than are free, so one tenant can take half of them.
    pub fn max_in_progress(mut self, deliveries: usize) -> Self {
        self.settings.max_in_progress = deliveries;
        self
    }

    /// When a handler is dropped and its event freed for a retry. The default is 5 minutes.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handler_timeout = timeout;
        self
    }
}

/// Hooks, and the end.
impl WebhookLayerBuilder {
    /// Calls `hook` once for every request, also one whose sender has gone. It must not block.
    pub fn on_outcome(mut self, hook: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        self.on_outcome = Some(Box::new(hook));
        self
    }

    /// Lets `hook` change or replace the response to a rejection. A 2xx from it is ignored: that
    /// would acknowledge an event that was not handled.
    pub fn map_rejection(
        mut self,
        hook: impl Fn(&Rejection, Response<Body>) -> Response<Body> + Send + Sync + 'static,
    ) -> Self {
        self.map_rejection = Some(Box::new(hook));
        self
    }

    /// Makes the layer.
    ///
    /// # Errors
    ///
    /// As [`VerifierBuilder::build`], or if an option makes no sense: a limit of zero, a duration
    /// over 100 years, a retention under twice the window, a blank scope.
    pub fn build(mut self) -> Result<WebhookLayer, ConfigError> {
        let secrets = match (self.lookup, self.verifier.secrets.take()) {
            (Some(_), Some(_)) => {
                return Err(ConfigError::new("give either secrets or tenants, not both"));
            }
            (Some(lookup), None) => {
                SecretSource::Tenants(TenantLookup::new(lookup, self.limits.lookup_timeout))
            }
            (None, secrets) => {
                SecretSource::Fixed(secrets.unwrap_or_default().resolve(&self.verifier.scheme)?)
            }
        };
        let engine = self.verifier.engine()?;
        if let SecretSource::Fixed(secrets) = &secrets {
            secrets.warn_if_weak(engine.answers_challenges);
        }
        self.settings.check(engine.window)?;
        self.limits.check()?;
        ConfigError::ensure(!self.scope.trim().is_empty(), "the scope must not be blank")?;

        let store = self
            .store
            .unwrap_or_else(|| AnyStore::new(MemoryStore::new()))?;
        let store = StoreClient::new(store, &self.scope, self.settings.store_timeout);
        let budget = BodyBudget::new(self.limits.body_budget, self.limits.body_allowance);
        let intake = Intake {
            engine,
            secrets,
            limits: self.limits,
            budget: Arc::new(budget),
            on_outcome: self.on_outcome,
            map_rejection: self.map_rejection,
        };
        let endpoint = Endpoint::new(Arc::new(intake), Processor::new(self.settings, store));
        Ok(WebhookLayer {
            endpoint: Arc::new(endpoint),
        })
    }

    fn new(scheme: Scheme) -> Self {
        Self {
            limits: RequestLimits::new(&scheme),
            settings: Settings::new(&scheme),
            verifier: VerifierBuilder::new(scheme),
            lookup: None,
            scope: DEFAULT_SCOPE.to_owned(),
            store: None,
            on_outcome: None,
            map_rejection: None,
        }
    }
}

impl fmt::Debug for WebhookLayerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookLayerBuilder")
            .field("verifier", &self.verifier)
            .field("scope", &self.scope)
            .field("limits", &self.limits)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
