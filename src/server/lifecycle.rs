//! Starts a server, and stops it at a signal.

use std::convert::Infallible;
use std::fmt;
use std::future::{pending, ready};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use futures_util::future::join_all;
use http::{Request, Response};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tower_service::Service;

use super::config::{Config, variable};
use super::endpoint::{EndpointBuilder, PlannedEndpoint};
use super::endpoints::Endpoints;
use super::http::{Listener, bind};
use super::monitor::{Monitor, RenderMetrics, install_recorder};
use super::signals::StopSignals;
use super::stores::UrlStore;
use crate::error::ConfigError;
use crate::inbox::Inbox;
use crate::store::{DatabaseKind, DatabaseUrl};

const MAX_MONITOR_CONNECTIONS: usize = 64;
const REGISTERED_AT_ONCE: usize = 6;

/// Serves any number of endpoints until the process gets SIGTERM or Ctrl-C.
///
/// Beside the endpoints it serves `/healthz` and `/readyz`. [The gateway's
/// page](crate::manual::gateway) describes its settings, its limits and how it stops. Use it inside
/// a tokio runtime.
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
    max_connections: usize,
    metrics: Option<RenderMetrics>,
    sockets: Option<Sockets>,
}

struct Sockets {
    webhooks: (TcpListener, SocketAddr),
    monitor: Option<(TcpListener, SocketAddr)>,
    signals: StopSignals,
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
        let metrics = config.get::<SocketAddr>("metrics_listen")?;
        let metrics = metrics.map(|_| install_recorder()).transpose();
        Ok(Self {
            config: config.clone(),
            endpoints: Vec::new(),
            max_connections: usize::MAX,
            metrics: metrics.map_err(|cause| config.error("metrics_listen", cause))?,
            sockets: None,
        })
    }

    /// Adds an endpoint, after every check that needs no database.
    ///
    /// # Errors
    ///
    /// Fails if its layer cannot be built, or if an earlier endpoint has its path or its scope.
    pub fn add<S>(&mut self, endpoint: EndpointBuilder<S>) -> Result<(), ConfigError>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
            + Clone
            + Send
            + Sync
            + 'static,
    {
        let mut stores = self.endpoints.iter().flat_map(|it| &it.store);
        let endpoint = endpoint.plan(|url| match url.kind() {
            DatabaseKind::Memory => None,
            // Each database is opened once, however many endpoints use it.
            _ => match stores.find(|store| store.url == url && !url.is_in_memory()) {
                Some(shared) => Some(shared.clone()),
                None => Some(UrlStore::new(url)),
            },
        })?;
        if self.endpoints.iter().any(|it| it.path == endpoint.path) {
            return Err(endpoint
                .config
                .error("path", "an earlier endpoint has this path"));
        }
        if self.endpoints.iter().any(|it| it.scope == endpoint.scope) {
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

    /// Opens the databases, starts the workers, and serves until a signal has stopped it.
    ///
    /// # Errors
    ///
    /// Fails if a port or a database cannot be opened, or if a scope belongs to another service. It
    /// has then taken no event.
    pub async fn run(self) -> Result<(), ConfigError> {
        let stores_events = self.endpoints.iter().any(|it| it.stores_events);
        self.serve(stores_events.then_some(|_| ready(Ok(())))).await
    }

    /// Does the same as [`run`](Self::run), but opens the inbox even if no endpoint stores events,
    /// and gives it to `check` before the endpoints' scopes are registered in it.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `run`, and if `check` fails.
    pub async fn run_with_inbox<F>(self, check: impl FnOnce(Inbox) -> F) -> Result<(), ConfigError>
    where
        F: Future<Output = Result<(), ConfigError>>,
    {
        self.serve(Some(check)).await
    }

    async fn serve<F>(
        mut self,
        check_inbox: Option<impl FnOnce(Inbox) -> F>,
    ) -> Result<(), ConfigError>
    where
        F: Future<Output = Result<(), ConfigError>>,
    {
        let sockets = self.sockets.take();
        let sockets = sockets.map_or_else(|| Sockets::open(&self.config, None), Ok)?;
        let Sockets {
            webhooks: (socket, address),
            monitor,
            mut signals,
        } = sockets;
        let idle_timeout = self.config.require("idle_timeout")?;
        let limit: Duration = self.config.require("stop_timeout")?;
        let only_path = match &self.endpoints[..] {
            [endpoint] => endpoint.path.clone(),
            _ => String::new(),
        };
        let endpoints = tokio::select! {
            biased;
            () = signals.next() => return Ok(()),
            endpoints = self.start(check_inbox) => Arc::new(endpoints?),
        };

        let mut listener = Listener::new(
            endpoints.clone(),
            socket,
            self.max_connections,
            idle_timeout,
        );
        // Dropping the set closes the monitor's port.
        let mut tasks = JoinSet::new();
        if let Some(((socket, address), metrics)) = monitor.zip(self.metrics) {
            tracing::info!("health, readiness and metrics are at http://{address}");
            let endpoints = endpoints.clone();
            let monitor = Arc::new(Monitor { endpoints, metrics });
            let mut listener =
                Listener::new(monitor, socket, MAX_MONITOR_CONNECTIONS, idle_timeout);
            tasks.spawn(async move { listener.serve_until(pending()).await });
        }
        tracing::info!("listening on http://{address}{only_path}");
        listener.serve_until(signals.next()).await;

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

    /// No worker starts until every store is open and every scope is ours, so that a failed start
    /// takes no event.
    async fn start<F>(
        &mut self,
        check_inbox: Option<impl FnOnce(Inbox) -> F>,
    ) -> Result<Endpoints, ConfigError>
    where
        F: Future<Output = Result<(), ConfigError>>,
    {
        for endpoint in &self.endpoints {
            if let Some(store) = &endpoint.store {
                store
                    .open(false)
                    .await
                    .map_err(|cause| endpoint.config.error("store", cause))?;
            }
        }
        let mut inbox = None;
        if let Some(check) = check_inbox {
            let url = self.inbox_url()?;
            tracing::info!("the inbox is {url}");
            let opened = Inbox::connect(url.as_str()).await;
            let inbox = inbox.insert(opened.map_err(|cause| self.config.error("inbox", cause))?);
            check(inbox.clone()).await?;
            // Each takes several round trips, which add up for hundreds of endpoints.
            for some in self.endpoints.chunks(REGISTERED_AT_ONCE) {
                let results = join_all(some.iter().map(|it| it.register(inbox))).await;
                results.into_iter().collect::<Result<(), _>>()?;
            }
        }
        let served = self.endpoints.drain(..).map(|it| it.start(inbox.as_ref()));
        let served = served.collect::<Result<_, _>>()?;
        Ok(Endpoints::new(served, inbox, self.max_connections))
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}

impl Sockets {
    fn open(
        config: &Config,
        inherited: Option<std::net::TcpListener>,
    ) -> Result<Self, ConfigError> {
        let open = |name: &str, inherited: Option<std::net::TcpListener>| {
            let address = config.require(name)?;
            let socket = match inherited {
                Some(socket) => socket
                    .set_nonblocking(true)
                    .and_then(|()| TcpListener::from_std(socket)),
                None => bind(address),
            };
            let socket = socket.and_then(|socket| socket.local_addr().map(|own| (socket, own)));
            socket.map_err(|error| {
                config.error(name, format_args!("cannot listen on {address}: {error}"))
            })
        };
        let has_monitor = config.get::<String>("metrics_listen")?.is_some();
        Ok(Self {
            webhooks: open("listen", inherited)?,
            monitor: has_monitor
                .then(|| open("metrics_listen", None))
                .transpose()?,
            signals: StopSignals::listen()
                .map_err(|error| ConfigError::new(format!("cannot listen for signals: {error}")))?,
        })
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
