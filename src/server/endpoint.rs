//! Turns an endpoint's settings into its layer, its store, its registration and its worker.

use std::convert::Infallible;
use std::fmt;
use std::io::{Write, stdout};

use axum_core::BoxError;
use axum_core::body::Body;
use http::{Request, Response, Uri};
use tower_layer::Layer;
use tower_service::Service;

use super::config::{Config, SettingValue};
use super::endpoints::{AnswerFn, HandlerProbe, ServedEndpoint};
use super::stores::UrlStore;
use crate::error::ConfigError;
use crate::inbox::{Inbox, Registration, Worker};
use crate::layer::{WebhookLayer, WebhookLayerBuilder};
use crate::observe::Outcome;
use crate::scheme::Scheme;
use crate::store::{DatabaseUrl, StoreErrorKind};

type Inspector = Box<dyn Fn(&mut Request<Body>) -> Option<ResponseInspector> + Send + Sync>;
type ResponseInspector = Box<dyn FnOnce(&Response<Body>) + Send>;
type StartFn =
    Box<dyn FnOnce(WebhookLayer, Option<&Inbox>) -> Result<AnswerFn, ConfigError> + Send + Sync>;

/// One endpoint for [`Server::add`](super::Server::add). [`Server`](super::Server) has an example.
///
/// Its [`Config`] decides its path, its secrets, its store and whether it has an inbox. The methods
/// here add what a setting cannot say.
#[must_use]
pub struct EndpointBuilder<S> {
    config: Config,
    scheme: Scheme,
    handler: S,
    layer: WebhookLayerBuilder,
    shows_offered_secret: bool,
    inspect: Option<Inspector>,
    probe: Option<HandlerProbe>,
}

/// An endpoint that has passed every check which needs no database.
pub(super) struct PlannedEndpoint {
    pub(super) config: Config,
    pub(super) path: String,
    pub(super) scope: String,
    pub(super) stores_events: bool,
    pub(super) store: Option<UrlStore>,
    scheme: Scheme,
    layer: WebhookLayer,
    start: StartFn,
    probe: Option<HandlerProbe>,
}

#[derive(Clone, Copy, PartialEq)]
enum DeliveryMode {
    Inbox,
    Direct,
}

impl SettingValue for DeliveryMode {
    fn parse(text: &str) -> Result<Self, BoxError> {
        match text.to_ascii_lowercase().as_str() {
            "inbox" => Ok(Self::Inbox),
            "direct" => Ok(Self::Direct),
            _ => Err("it must be inbox or direct".into()),
        }
    }
}

impl<S> EndpointBuilder<S> {
    /// Reads an endpoint's settings and its secrets. `scheme` is usually [`Config::scheme`].
    ///
    /// # Errors
    ///
    /// Fails if a setting is not valid, or a secret cannot be read.
    pub fn new(config: &Config, scheme: Scheme, handler: S) -> Result<Self, ConfigError> {
        let scheme = match config.secret_text("verify_token")? {
            Some(token) => scheme
                .with_verify_token(&token)
                .map_err(|cause| config.error("verify_token", cause))?,
            None => scheme,
        };
        let endpoint = Self {
            config: config.clone(),
            layer: verification(config, &scheme)?,
            shows_offered_secret: config.get("show_offered_secret")?.unwrap_or(false),
            scheme,
            handler,
            inspect: None,
            probe: None,
        };
        Ok(endpoint.on_outcome(|_| {}))
    }

    /// Changes the layer's builder, for example to set a limit. The settings choose its scope and
    /// its store, and [`on_outcome`](Self::on_outcome) here sets that hook.
    pub fn map_layer(
        mut self,
        change: impl FnOnce(WebhookLayerBuilder) -> WebhookLayerBuilder,
    ) -> Self {
        self.layer = change(self.layer);
        self
    }

    /// Sets a function that gets the [`Outcome`] of each request and each attempt. It must not block.
    pub fn on_outcome(mut self, hook: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        let is_shown = self.shows_offered_secret;
        self.layer = self.layer.on_outcome(move |outcome| {
            report_offered_secret(outcome, is_shown);
            hook(outcome);
        });
        self
    }

    /// Sets a function that gets each request **before it is verified**. If it returns a function,
    /// that one gets the response.
    pub fn inspect<F>(
        mut self,
        hook: impl Fn(&mut Request<Body>) -> Option<F> + Send + Sync + 'static,
    ) -> Self
    where
        F: FnOnce(&Response<Body>) + Send + 'static,
    {
        self.inspect = Some(Box::new(move |request| Some(Box::new(hook(request)?))));
        self
    }

    /// Sets a function that says whether the handler can reach its application now. A server whose
    /// endpoints are all in direct mode is ready only while one of their handlers can.
    pub fn probe<F>(mut self, probe: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.probe = Some(Box::new(move || Box::pin(probe())));
        self
    }

    /// `store_at` returns the server's store for a URL, or `None` for the layer's default.
    pub(super) fn plan(
        self,
        store_at: impl FnOnce(DatabaseUrl) -> Option<UrlStore>,
    ) -> Result<PlannedEndpoint, ConfigError>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let Self {
            config,
            handler,
            inspect,
            ..
        } = self;
        let path = path(&config)?;
        let scope = config.get("scope")?.unwrap_or_else(|| path.clone());
        let stores_events = config.require::<DeliveryMode>("mode")? == DeliveryMode::Inbox;
        let (retries, concurrency) = (config.get("retries")?, config.get("concurrency")?);
        if !stores_events && retries.is_some() && config.is_for_this_endpoint("retries") {
            return Err(config.error("retries", "in direct mode only the sender retries"));
        }

        let (rate, order_by) = (config.get("rate")?, config.get("order_by")?);
        for (name, is_set) in [("rate", rate.is_some()), ("order_by", order_by.is_some())] {
            if is_set && !stores_events {
                return Err(config.error(
                    name,
                    "it needs the inbox, since in direct mode no event can wait",
                ));
            }
        }

        let mut layer = self.layer.scope(&scope);
        let store = config.database("store")?.and_then(store_at);
        if let Some(store) = &store {
            store
                .url
                .check_feature()
                .map_err(|cause| config.error("store", cause))?;
            layer = layer.store(&scope, store.clone());
        }
        let mut worker = Worker::new(handler.clone()).retries(retries.unwrap_or_default());
        worker = rate.into_iter().fold(worker, Worker::rate);
        worker = order_by.into_iter().fold(worker, Worker::order_by);
        match concurrency {
            Some(events) if stores_events => worker = worker.concurrency(events),
            Some(events) => layer = layer.max_in_progress(events),
            None => {}
        }
        let start: StartFn = Box::new(move |layer, inbox| {
            let service = match inbox {
                Some(inbox) => inbox.endpoint(layer, worker)?,
                None => layer.layer(handler),
            };
            Ok(Box::new(move |mut request| {
                let finish = inspect.as_ref().and_then(|inspect| inspect(&mut request));
                // The layer is always ready.
                let response = service.clone().call(request);
                Box::pin(async move {
                    let Ok(response) = response.await;
                    finish.into_iter().for_each(|finish| finish(&response));
                    response
                })
            }))
        });
        Ok(PlannedEndpoint {
            // An error that names no setting comes from the scheme, such as a window that is too
            // long for the retention.
            layer: layer
                .build()
                .map_err(|error| config.locate(&error, "scheme"))?,
            scheme: self.scheme,
            probe: self.probe,
            config,
            path,
            scope,
            stores_events,
            store,
            start,
        })
    }
}

impl PlannedEndpoint {
    /// Makes sure that no other service takes the events of this endpoint.
    pub(super) async fn register(&self, inbox: &Inbox) -> Result<(), ConfigError> {
        let config = &self.config;
        let cure = if config.has_options {
            ". Give this endpoint a scope of its own with --scope NAME, or with `scope` in a file. \
             If it replaces that service, start it once with --take-over. If the two are replicas \
             with different URLs, give both the same --service NAME"
        } else {
            "; give this service its own WEBHOOK_SCOPE, or start it once with WEBHOOK_TAKE_OVER=on \
             if it replaces that service"
        };
        let registration = Registration::new()
            .sender(self.scheme.sender())
            .target(config.get::<String>("service")?.unwrap_or_default())
            .take_over(config.require("take_over")?);
        let registered = inbox.register(&self.layer, registration).await;
        registered.map_err(|error| match error.kind() {
            StoreErrorKind::Config => config.error("scope", format_args!("{error}{cure}")),
            _ => config.error("inbox", error),
        })
    }

    pub(super) fn start(self, inbox: Option<&Inbox>) -> Result<ServedEndpoint, ConfigError> {
        let inbox = inbox.filter(|_| self.stores_events);
        let answer = (self.start)(self.layer.clone(), inbox);
        Ok(ServedEndpoint {
            answer: answer.map_err(|error| self.config.locate(&error, "inbox"))?,
            direct_layer: inbox.is_none().then_some(self.layer),
            path: self.path,
            scheme: self.scheme,
            probe: self.probe,
        })
    }
}

impl<S> fmt::Debug for EndpointBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EndpointBuilder")
            .field("layer", &self.layer)
            .finish_non_exhaustive()
    }
}

fn path(config: &Config) -> Result<String, ConfigError> {
    let path: String = config.require("path")?;
    let is_path = path.starts_with('/') && path.parse::<Uri>().is_ok_and(|uri| uri.path() == path);
    if is_path && path.is_ascii() && !path.contains(['{', '*']) {
        return Ok(path);
    }
    Err(config.error(
        "path",
        "it must be one exact path that starts with a slash, such as /github",
    ))
}

fn verification(config: &Config, scheme: &Scheme) -> Result<WebhookLayerBuilder, ConfigError> {
    let mut builder = WebhookLayer::builder(scheme.clone())
        .public_origin(config.get::<String>("public_origin")?.unwrap_or_default())
        .answer_challenges(config.require("challenge")?);
    if let Some(id) = config.get::<String>("endpoint_id")? {
        builder = builder.endpoint_id(id);
    }
    match config
        .source("secrets")?
        .map(|source| source.secrets(scheme))
    {
        Some(Ok(secrets)) => Ok(builder.secrets(secrets)),
        Some(Err(cause)) => Err(config.error("secrets", cause)),
        None if scheme.fetches_keys() => with_fetched_keys(builder, config),
        None => Err(config.error(
            "secrets",
            "it is not set, and the endpoint needs the sender's secret",
        )),
    }
}

fn report_offered_secret(outcome: &Outcome, is_shown: bool) {
    match outcome.offered_secret() {
        Some(secret) if is_shown => {
            // A terminal that has closed must not stop the server.
            let _ = writeln!(
                stdout(),
                "A handshake has offered this secret: {}",
                secret.escape_debug()
            );
        }
        Some(_) => tracing::warn!(
            "a handshake has offered a secret; to see it, set WEBHOOK_SHOW_OFFERED_SECRET=on and \
             ask the sender to send it again"
        ),
        None => {}
    }
}

#[cfg(feature = "fetch-keys")]
fn with_fetched_keys(
    builder: WebhookLayerBuilder,
    config: &Config,
) -> Result<WebhookLayerBuilder, ConfigError> {
    let mut https = crate::secrets::HttpsKeySource::new()?;
    if let Some(credentials) = config.secret_text("key_credentials")? {
        let (user, password) = credentials.split_once(':').ok_or_else(|| {
            config.error(
                "key_credentials",
                "it must be a client id, a colon and a secret",
            )
        })?;
        https = https.with_credentials(user, password);
    }
    Ok(builder
        .key_source(https.clone())
        .confirm_subscriptions(move |url| https.confirm(url)))
}

#[cfg(not(feature = "fetch-keys"))]
fn with_fetched_keys(
    _: WebhookLayerBuilder,
    config: &Config,
) -> Result<WebhookLayerBuilder, ConfigError> {
    let cause = "it is not set, and fetching the sender's keys needs the feature `fetch-keys`";
    Err(config.error("secrets", cause))
}
