//! `serve`: the layer and the inbox around an HTTP client, for an application in any language.

mod activity;
mod config;
mod endpoint;
mod forward;
mod listener;
mod metrics;
mod monitor;
mod plan;
mod refusal;
mod rejected;
mod routes;
mod scopes;
mod server;
mod shares;
mod signals;
mod storage;
mod summary;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anstream::println;
use metrics_exporter_prometheus::PrometheusHandle;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::Instant;

pub use self::config::args::{Args, refuse_unused_options};
use self::config::file::{BadSetting, Config};
use self::config::variables;
use self::monitor::Monitor;
use self::plan::Plan;
use self::routes::Gateway;
use self::server::Server;
use self::signals::StopSignals;
use crate::Error;
use crate::cli::options::Options;
use crate::toml_file::TomlFile;
use crate::views::output;
use crate::views::report::Reporter;

const MAX_MONITOR_CONNECTIONS: usize = 64;
/// Longer than the 60 s of nginx and of AWS's load balancer. The proxy must be the one that closes
/// an idle connection, or it may send a request just as the gateway closes it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const _: () = assert!(IDLE_TIMEOUT.as_secs() > 60);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub fn run(args: &Args, options: &Options) -> Result<bool, Error> {
    let file = args.config.as_deref().map(TomlFile::read).transpose()?;
    let config = args.config(file.as_ref(), options)?;
    variables::refuse_misspelt(&config)?;
    let locate = |bad: BadSetting| bad.locate(file.as_ref());
    let reporter = Reporter::install(options.json, args.show_offered_secret()?)?;
    let inherited = listener::inherited()?;

    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let metrics = config.metrics_listen.map(|_| metrics::install());
        let metrics = metrics.transpose()?;
        let plan = Plan::new(&config, reporter).map_err(locate)?;
        if args.check {
            return print_check(&plan, options.json);
        }
        let listener = match (inherited, config.listen) {
            (Some(listener), _) => TcpListener::from_std(listener)?,
            (None, address) => {
                let address = address.map_or(([127, 0, 0, 1], 3000).into(), |it| it.0);
                listener::bind("listen", address).map_err(locate)?
            }
        };
        serve(&config, plan, listener, metrics, locate).await
    });
    // A name lookup that hangs must not keep the process running past its deadline.
    runtime.shutdown_background();
    result.map(|()| true)
}

fn print_check(plan: &Plan, as_json: bool) -> Result<(), Error> {
    let endpoints = plan.endpoints.iter().map(|endpoint| &endpoint.summary);
    let inbox = plan.inbox.as_ref().map(ToString::to_string);
    if as_json {
        let endpoints: Vec<_> = endpoints.collect();
        output::json_line(&json!({ "valid": true, "inbox": inbox, "endpoints": endpoints }))?;
    } else {
        endpoints.for_each(|endpoint| println!("{endpoint}"));
        if let Some(inbox) = inbox {
            println!("The inbox is {inbox}");
        }
        println!("The settings are valid. No database and no application was contacted.");
    }
    Ok(())
}

async fn serve(
    config: &Config,
    plan: Plan,
    listener: TcpListener,
    metrics: Option<PrometheusHandle>,
    locate: impl Fn(BadSetting) -> Error,
) -> Result<(), Error> {
    let mut signals = StopSignals::listen()?;
    let for_workers = plan.endpoints.iter().map(|it| it.worker_concurrency);
    let for_workers = for_workers.fold(0, usize::saturating_add);
    let wanted = config.max_connections.map(usize::from);
    let max_connections = listener::max_connections(wanted, for_workers).map_err(&locate)?;
    let idle_timeout = config.idle_timeout.map_or(IDLE_TIMEOUT, |it| it.0);
    let monitoring = config
        .metrics_listen
        .map(|address| listener::bind("metrics_listen", address.0));
    let monitoring = monitoring.transpose().map_err(&locate)?;

    let gateway = tokio::select! {
        gateway = Gateway::start(plan, max_connections) => Arc::new(gateway.map_err(&locate)?),
        () = signals.next() => return Ok(()),
    };
    let address = listener.local_addr()?;
    let mut server = Server::new(gateway.clone(), listener, max_connections, idle_timeout);
    if let Some((listener, metrics)) = monitoring.zip(metrics) {
        let address = listener.local_addr()?;
        tracing::info!("health, readiness and metrics are at http://{address}");
        let gateway = gateway.clone();
        let monitor = Arc::new(Monitor { gateway, metrics });
        let mut server = Server::new(monitor, listener, MAX_MONITOR_CONNECTIONS, idle_timeout);
        tokio::spawn(async move { server.serve_until(pending()).await });
    }
    gateway.announce(address);
    server.serve_until(signals.next()).await;

    let limit = config.stop_timeout.map_or(STOP_TIMEOUT, |it| it.0);
    let deadline = Instant::now() + limit;
    gateway.begin_stop();
    tracing::info!("stopping within {limit:?}; a second signal stops the gateway immediately");
    let gently = async {
        server.stop(gateway.workers_stopped(), deadline).await;
        gateway.stop(deadline - Instant::now()).await;
    };
    tokio::select! {
        () = gently => {}
        () = signals.next() => gateway.stop(Duration::ZERO).await,
    }
    Ok(())
}
