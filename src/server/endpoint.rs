//! Turns an endpoint's settings into its layer, its store, its registration and its worker.
//!
//! The store is opened after the layer is built, so `serve --check` builds the real layer with no
//! database.

use std::convert::Infallible;
use std::fmt;
use std::io::{Write, stdout};

use axum_core::BoxError;
use axum_core::body::Body;
use http::{Request, Response};
use tower_layer::Layer;
use tower_service::Service;

use super::config::{Config, Retention, SettingValue};
use super::endpoints::HandlerProbe;
use super::planned::PlannedEndpoint;
use super::stores::StoreSet;
use crate::error::ConfigError;
use crate::inbox::{Registration, ServedQueues, Worker, target_scope};
use crate::layer::{WebhookLayer, WebhookLayerBuilder};
use crate::observe::Outcome;
use crate::scheme::Scheme;
use crate::store::DatabaseKind;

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
    targets: Vec<(Config, S)>,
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
        let scheme = match config.require("split")? {
            true => scheme,
            false => scheme.never_split(),
        };
        let endpoint = Self {
            config: config.clone(),
            layer: verification(config, &scheme)?,
            shows_offered_secret: config.get("show_offered_secret")?.unwrap_or(false),
            scheme,
            handler,
            targets: Vec::new(),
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

    /// Adds the handler of one of the endpoint's [targets](Config::targets).
    ///
    /// If the endpoint has no [application of its own](Config::has_own_application), its own handler
    /// gets only the requests that need a direct answer.
    pub fn target(mut self, config: &Config, handler: S) -> Self {
        self.targets.push((config.clone(), handler));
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

    pub(super) fn plan(self, stores: &StoreSet) -> Result<PlannedEndpoint, ConfigError>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let Self {
            config, handler, ..
        } = self;
        let (paths, scope) = (config.paths()?, config.scope()?);
        let stores_events = config.require::<DeliveryMode>("mode")? == DeliveryMode::Inbox;
        let mut worker = worker(&config, handler.clone())?;
        let mut layer = self.layer;
        if !stores_events {
            refuse_queue_settings(&config)?;
            layer = config
                .get("concurrency")?
                .into_iter()
                .fold(layer, WebhookLayerBuilder::max_in_progress);
        }
        let url = config
            .database("store")?
            .filter(|url| url.kind() != DatabaseKind::Memory);
        let store = url.map(|url| stores.at(url, &scope));
        layer = match &store {
            Some(store) => {
                store
                    .url
                    .check_feature()
                    .map_err(|cause| config.error("store", cause))?;
                layer.store(&scope, store.clone())
            }
            None => layer.store(&scope, stores.default_of(&scope)),
        };
        // An error that names no setting comes from the scheme, such as a window that is too long for
        // the retention.
        let layer = layer
            .build()
            .map_err(|error| config.locate(&error, "scheme"))?;

        let mut registrations = vec![registration(&config, &self.scheme)?];
        if !self.targets.is_empty() && !config.has_own_application() {
            worker = plain_worker(&config, handler.clone())?.types([""; 0]);
        }
        if let Some(target) = config.targets().get(self.targets.len()) {
            return Err(target.error("name", "this server has no handler for a target"));
        }
        for (target, handler) in self.targets {
            let (name, of_target): (String, _) =
                (target.require("name")?, self::worker(&target, handler)?);
            // It is checked alone first, so that an error has its place.
            target_scope(&scope, &name)
                .and_then(|_| ServedQueues::new(layer.clone(), Some(of_target.clone()), Vec::new()))
                .map_err(|error| target.locate(&error, "name"))?;
            worker = worker.target(name, of_target);
            registrations.push(registration(&target, &self.scheme)?);
        }
        let queues = ServedQueues::new(layer, stores_events.then_some(worker), registrations);
        Ok(PlannedEndpoint {
            queues: queues.map_err(|error| config.locate(&error, "inbox"))?,
            wrap: Box::new(move |layer| {
                let service = layer.layer(handler);
                // The layer is always ready.
                Box::new(move |request| service.clone().call(request))
            }),
            scheme: self.scheme,
            probe: self.probe,
            config,
            paths,
            stores_events,
            store,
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

/// It has only the settings of the whole server.
fn plain_worker<S>(config: &Config, handler: S) -> Result<Worker<S>, ConfigError> {
    let keep_done = config.get("keep_done")?.map(|Retention(time)| time);
    Ok(keep_done
        .into_iter()
        .fold(Worker::new(handler), Worker::keep_done))
}

fn worker<S>(config: &Config, handler: S) -> Result<Worker<S>, ConfigError> {
    let mut worker =
        plain_worker(config, handler)?.retries(config.get("retries")?.unwrap_or_default());
    worker = config
        .get("concurrency")?
        .into_iter()
        .fold(worker, Worker::concurrency);
    worker = config.get("rate")?.into_iter().fold(worker, Worker::rate);
    worker = config
        .get("order_by")?
        .into_iter()
        .fold(worker, Worker::order_by);
    Ok(config
        .get::<Vec<String>>("types")?
        .into_iter()
        .fold(worker, Worker::types))
}

fn refuse_queue_settings(config: &Config) -> Result<(), ConfigError> {
    if config.is_given("retries") && config.is_for_this_endpoint("retries") {
        return Err(config.error("retries", "in direct mode only the sender retries"));
    }
    if !config.targets().is_empty() {
        return Err(config.error("mode", "targets need the inbox, which has a queue for each"));
    }
    match ["rate", "order_by", "types"]
        .into_iter()
        .find(|name| config.is_given(name))
    {
        Some(name) => Err(config.error(
            name,
            "it needs the inbox, since in direct mode no event can wait",
        )),
        None => Ok(()),
    }
}

fn registration(config: &Config, scheme: &Scheme) -> Result<Registration, ConfigError> {
    Ok(Registration::new()
        .sender(scheme.sender())
        .target(config.get::<String>("service")?.unwrap_or_default())
        .take_over(config.require("take_over")?))
}

fn verification(config: &Config, scheme: &Scheme) -> Result<WebhookLayerBuilder, ConfigError> {
    let mut builder = WebhookLayer::builder(scheme.clone())
        .public_origin(config.get::<String>("public_origin")?.unwrap_or_default())
        .keep_rejected(config.require("keep_rejected")?)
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
