//! Starts a server, and reloads or stops it at a signal.

use std::convert::Infallible;
use std::fmt;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use http::{Request, Response};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::Instant;
use tower_service::Service;

use super::config::{Config, variable};
#[cfg(feature = "console")]
use super::console::ConsoleSettings;
use super::endpoint::EndpointBuilder;
use super::endpoints::Endpoints;
use super::http::Listener;
use super::monitor::{Monitor, RenderMetrics, install_recorder};
use super::planned::{InboxCheck, PlannedEndpoint, register};
use super::signals::ReloadSignal;
use super::sockets::{Sockets, cannot_listen};
use super::stores::StoreSet;
use crate::error::ConfigError;
use crate::inbox::Inbox;
use crate::observe::metrics;
use crate::store::{DatabaseKind, DatabaseUrl};

const MAX_MONITOR_CONNECTIONS: usize = 64;

type AddEndpoints = Arc<dyn Fn(&mut Server, &Config) -> Result<(), ConfigError> + Send + Sync>;

/// Serves any number of endpoints until the process gets SIGTERM or Ctrl-C.
///
/// Beside the endpoints it serves `/healthz` and `/readyz`. [The gateway's
/// page](crate::manual::gateway) describes its settings, and [Deploying](crate::manual::deploying) says
/// how it stops. Use it inside a tokio runtime.
///
/// ```no_run
/// use axum::routing::any;
/// use tower_webhook::server::{Config, EndpointBuilder, Server};
///
/// # async fn handle() {}
/// # async fn run() -> Result<(), tower_webhook::ConfigError> {
/// let mut config = Config::from_env();
/// config.read_file("webhooks.toml".as_ref())?;
/// let mut server = Server::new(&config)?;
/// for config in config.endpoints() {
///     server.add(EndpointBuilder::new(&config, config.scheme()?, any(handle))?)?;
/// }
/// server.run().await
/// # }
/// ```
pub struct Server {
    config: Config,
    endpoints: Vec<PlannedEndpoint>,
    stores: Arc<StoreSet>,
    check_inbox: Option<InboxCheck>,
    on_reload: Option<(AddEndpoints, ReloadSignal)>,
    max_connections: usize,
    metrics: Option<RenderMetrics>,
    #[cfg(feature = "console")]
    console: Option<ConsoleSettings>,
    sockets: Option<Sockets>,
}

impl Server {
    /// Checks the server's own settings. With `metrics_listen`, it installs the process's recorder
    /// for metrics, so call it before you make an endpoint. It opens no port and no database.
    ///
    /// # Errors
    ///
    /// Fails if a setting is not valid or needs a feature that is off, or if a variable resembles a
    /// setting that is not given.
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        config.refuse_misspelt_variables()?;
        config.require::<SocketAddr>("listen")?;
        config.require::<Duration>("idle_timeout")?;
        config.require::<Duration>("stop_timeout")?;
        config.require::<bool>("take_over")?;
        named_inbox(config)?;
        let has_console = config.get::<SocketAddr>("console_listen")?.is_some();
        if has_console && !cfg!(feature = "console") {
            return Err(config.error(
                "console_listen",
                "it needs the feature `console`, which is off in this build",
            ));
        }
        let metrics = config.get::<SocketAddr>("metrics_listen")?;
        let metrics = metrics.map(|_| install_recorder()).transpose();
        Ok(Self {
            metrics: metrics.map_err(|cause| config.error("metrics_listen", cause))?,
            #[cfg(feature = "console")]
            console: has_console
                .then(|| ConsoleSettings::read(config))
                .transpose()?,
            ..Self::empty(config.clone(), Arc::default())
        })
    }

    fn empty(config: Config, stores: Arc<StoreSet>) -> Self {
        Self {
            config,
            endpoints: Vec::new(),
            stores,
            check_inbox: None,
            on_reload: None,
            max_connections: usize::MAX,
            metrics: None,
            #[cfg(feature = "console")]
            console: None,
            sockets: None,
        }
    }

    /// Adds an endpoint, after every check that needs no database.
    ///
    /// # Errors
    ///
    /// Fails if its layer cannot be built, or if an earlier endpoint has one of its paths or scopes.
    pub fn add<S>(&mut self, endpoint: EndpointBuilder<S>) -> Result<(), ConfigError>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let endpoint = endpoint.plan(&self.stores)?;
        if self
            .endpoints
            .iter()
            .flat_map(|it| &it.paths)
            .any(|path| endpoint.paths.contains(path))
        {
            return Err(endpoint
                .config
                .error("path", "an earlier endpoint has this path"));
        }
        let is_own = |scope| endpoint.queues.scopes().any(|own| own == scope);
        if self
            .endpoints
            .iter()
            .flat_map(|it| it.queues.scopes())
            .any(is_own)
        {
            let cause =
                "an earlier endpoint has this scope, and the two would take each other's events";
            return Err(endpoint.config.error("scope", cause));
        }
        self.endpoints.push(endpoint);
        Ok(())
    }

    /// Limits the open connections from senders. By default only the system limits them.
    pub fn set_max_connections(&mut self, connections: usize) {
        self.max_connections = connections;
    }

    /// Returns the URL of the inbox.
    ///
    /// # Errors
    ///
    /// Fails if `PORT` is set and the default would make a new file, since a platform that sets it
    /// usually replaces the disk at each deploy.
    pub fn inbox_url(&self) -> Result<DatabaseUrl, ConfigError> {
        let url = named_inbox(&self.config)?;
        let is_new = url.sqlite_file().is_some_and(|file| !file.exists());
        if self.config.is_given("inbox") || !is_new || variable("PORT").is_none() {
            return Ok(url);
        }
        let example = variable("DATABASE_URL").map_or("", |_| " such as the one in DATABASE_URL,");
        Err(ConfigError::new(format!(
            "the inbox would be a new webhooks.db, but PORT is set, so the next deploy may replace \
             this disk, and acknowledged events would vanish; set WEBHOOK_INBOX to a postgres:// \
             URL,{example} or to a file on a disk that lasts, such as sqlite:///data/webhooks.db"
        )))
    }

    /// Opens the ports, and returns the senders' address. Senders then wait in the port's queue.
    /// [`run`](Self::run) does this by itself.
    ///
    /// A `socket` that is already open, such as one from systemd, replaces the setting `listen`.
    ///
    /// # Errors
    ///
    /// Fails if a port cannot be opened.
    pub fn listen(
        &mut self,
        socket: Option<std::net::TcpListener>,
    ) -> Result<SocketAddr, ConfigError> {
        let sockets = Sockets::open(&self.config, socket)?;
        Ok(self.sockets.insert(sockets).webhooks.1)
    }

    /// Opens the inbox even if no endpoint stores events, and gives it to `check` before the
    /// endpoints' scopes are registered in it. If `check` fails, the endpoints do not start.
    pub fn check_inbox<F>(&mut self, check: impl FnOnce(Inbox) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<(), ConfigError>> + Send + 'static,
    {
        self.check_inbox = Some(Box::new(|inbox| Box::pin(check(inbox))));
    }

    /// Makes the server read its settings again at each SIGHUP.
    ///
    /// `add_endpoints` then gets the new settings, and a server that has no endpoints. Those that it
    /// adds replace the present ones in one step, so no request is refused. If anything fails, the
    /// server logs the cause and keeps its present endpoints. `add_endpoints` may block.
    ///
    /// # Errors
    ///
    /// Fails if the process cannot listen for the signal.
    pub fn on_reload(
        &mut self,
        add_endpoints: impl Fn(&mut Self, &Config) -> Result<(), ConfigError> + Send + Sync + 'static,
    ) -> Result<(), ConfigError> {
        let signal = ReloadSignal::listen().map_err(cannot_listen)?;
        self.on_reload = Some((Arc::new(add_endpoints), signal));
        Ok(())
    }

    /// Opens the databases, starts the workers, and serves until a signal has stopped it.
    ///
    /// # Errors
    ///
    /// Fails if a port or a database cannot be opened, or if a scope belongs to another service. It
    /// has then taken no event.
    pub async fn run(mut self) -> Result<(), ConfigError> {
        let sockets = self.sockets.take();
        let sockets = sockets.map_or_else(|| Sockets::open(&self.config, None), Ok)?;
        let Sockets {
            webhooks: (socket, address),
            monitor,
            #[cfg(feature = "console")]
            console,
            mut signals,
        } = sockets;
        let idle_timeout = self.config.require("idle_timeout")?;
        let limit: Duration = self.config.require("stop_timeout")?;
        let only_path = match &self.endpoints[..] {
            [endpoint] => endpoint.paths[0].clone(),
            _ => String::new(),
        };
        #[cfg(feature = "console")]
        let first_stored = self.first_stored(address)?;
        let endpoints = Arc::new(Endpoints::new(self.max_connections));
        tokio::select! {
            biased;
            () = signals.next() => return Ok(()),
            started = self.start(&endpoints) => started?,
        }

        let mut listener = Listener::new(
            endpoints.clone(),
            socket,
            self.max_connections,
            idle_timeout,
        );
        // Dropping the set closes the other ports.
        let mut tasks = JoinSet::new();
        if let Some(((socket, address), metrics)) = monitor.zip(self.metrics.take()) {
            tracing::info!("health, readiness and metrics are at http://{address}");
            let endpoints = endpoints.clone();
            let monitor = Arc::new(Monitor { endpoints, metrics });
            let mut listener =
                Listener::new(monitor, socket, MAX_MONITOR_CONNECTIONS, idle_timeout);
            tasks.spawn(async move { listener.serve_until(pending()).await });
        }
        #[cfg(feature = "console")]
        if let (Some(settings), Some(port), Some(inbox), Some((url, sender))) =
            (&self.console, console, endpoints.inbox.get(), first_stored)
        {
            tasks.spawn(settings.start(&self.config, port, inbox.clone(), |it| {
                it.first_endpoint(&url, &sender)
            })?);
        }
        tracing::info!("listening on http://{address}{only_path}");
        let stop = async {
            tokio::select! {
                () = signals.next() => {}
                () = self.keep_reloading(&endpoints) => {}
            }
        };
        listener.serve_until(stop).await;

        let deadline = Instant::now() + limit;
        endpoints.begin_stop();
        tracing::info!("stopping within {limit:?}; a second signal stops the server immediately");
        let gently = async {
            listener.stop(endpoints.workers_stopped(), deadline).await;
            endpoints.stop(deadline - Instant::now()).await;
        };
        tokio::select! {
            () = gently => {}
            () = signals.next() => endpoints.stop(Duration::ZERO).await,
        }
        Ok(())
    }

    /// The URL and the sender of the first endpoint that stores events. A console needs one.
    #[cfg(feature = "console")]
    fn first_stored(&self, address: SocketAddr) -> Result<Option<(String, String)>, ConfigError> {
        let first = self
            .endpoints
            .iter()
            .find(|endpoint| endpoint.stores_events);
        if first.is_none() && self.console.is_some() {
            let cure = if self.config.has_options {
                "take an endpoint out of direct mode"
            } else {
                "set WEBHOOK_INBOX"
            };
            let cause = format!(
                "the console shows the events in an inbox, and this server stores none; {cure}"
            );
            return Err(self.config.error("console_listen", cause));
        }
        Ok(first.map(|it| {
            (
                format!("http://{address}{}", it.paths[0]),
                it.scheme.sender().to_owned(),
            )
        }))
    }

    /// It never returns.
    async fn keep_reloading(&mut self, running: &Endpoints) {
        let Some((add_endpoints, signal)) = &mut self.on_reload else {
            return pending().await;
        };
        metrics::settings_refused(false);
        loop {
            signal.next().await;
            let (config, stores, add_endpoints) = (
                self.config.clone(),
                self.stores.clone(),
                add_endpoints.clone(),
            );
            let plan = spawn_blocking(move || {
                let config = config.read_again()?;
                let mut next = Self::empty(config.clone(), stores);
                add_endpoints(&mut next, &config).map(|()| next)
            });
            let reload = async {
                let mut next = plan
                    .await
                    .map_err(|panic| ConfigError::new(panic.to_string()))??;
                next.start(running).await
            };
            let result = reload.await;
            running.leave_other_scopes();
            metrics::settings_refused(result.is_err());
            match result {
                Ok(()) => tracing::info!("reloaded the settings"),
                Err(error) => {
                    tracing::error!("cannot reload the settings, so the old ones stay: {error}")
                }
            }
        }
    }

    /// Replaces the endpoints that are `running`. Nothing changes until every store is open and every
    /// scope is ours, so that a failed start takes no event.
    async fn start(&mut self, running: &Endpoints) -> Result<(), ConfigError> {
        for endpoint in &self.endpoints {
            if let Some(store) = &endpoint.store {
                store
                    .open(false)
                    .await
                    .map_err(|cause| endpoint.config.error("store", cause))?;
            }
        }
        let needs_inbox =
            self.check_inbox.is_some() || self.endpoints.iter().any(|it| it.stores_events);
        if needs_inbox && running.inbox.get().is_none() {
            let url = self.inbox_url()?;
            tracing::info!("the inbox is {url}");
            let opened = Inbox::connect(url.as_str()).await;
            let opened = opened.map_err(|cause| self.config.error("inbox", cause))?;
            running.inbox.get_or_init(|| opened);
        }
        let inbox = running.inbox.get();
        if let Some(inbox) = inbox {
            if let Some(check) = self.check_inbox.take() {
                check(inbox.clone()).await?;
            }
            register(&mut self.endpoints, inbox).await?;
        }
        running.replace(self.endpoints.drain(..).map(|it| it.start(inbox)).collect());
        Ok(())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}

fn named_inbox(config: &Config) -> Result<DatabaseUrl, ConfigError> {
    let can_hold =
        |url: &DatabaseUrl| matches!(url.kind(), DatabaseKind::Postgres | DatabaseKind::Sqlite);
    let url = config.database("inbox")?.filter(can_hold);
    let url =
        url.ok_or_else(|| config.error("inbox", "it must be sqlite://PATH or postgres://..."))?;
    url.check_feature()
        .map_err(|cause| config.error("inbox", cause))?;
    Ok(url)
}
