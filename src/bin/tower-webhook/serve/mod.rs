//! `serve`: the layer and the inbox around an HTTP client, for an application in any language.

mod args;
mod config;
mod endpoint;
mod event_id;
mod forward;
mod gateway;
mod headers;
mod metrics;
mod monitor;
mod rejected;
mod report;
mod server;
mod signals;
mod storage;
mod target;
mod values;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anstream::println;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};

pub use self::args::{Args, refuse_unused_options};
use self::config::{BadSetting, Config};
use self::gateway::{Gateway, Plan};
use self::monitor::Monitor;
use self::report::Reporter;
use self::server::Server;
use self::signals::StopSignals;
use crate::Error;
use crate::options::Options;
use crate::toml_file::TomlFile;

const MAX_CONNECTIONS: usize = 4096;
const MAX_MONITOR_CONNECTIONS: usize = 64;
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub fn run(args: &Args, options: &Options) -> Result<bool, Error> {
    let file = args.config.as_deref().map(TomlFile::read).transpose()?;
    let config = args.config(file.as_ref(), options)?;
    let locate = |bad: BadSetting| bad.locate(file.as_ref());
    let reporter = Reporter::install(options.json, args.show_offered_secret()?)?;

    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let plan = Plan::new(&config, reporter).map_err(locate)?;
        if args.check {
            print_check(&plan, options.json);
            return Ok(());
        }
        serve(&config, plan, locate).await
    });
    // A name lookup that hangs must not keep the process running past its deadline.
    runtime.shutdown_background();
    result.map(|()| true)
}

fn print_check(plan: &Plan, as_json: bool) {
    let endpoints = plan.endpoints.iter().map(|endpoint| &endpoint.summary);
    if as_json {
        let endpoints: Vec<_> = endpoints.collect();
        println!("{}", json!({ "valid": true, "endpoints": endpoints }));
    } else {
        endpoints.for_each(|endpoint| println!("{endpoint}"));
        println!("The settings are valid. No database and no application was contacted.");
    }
}

async fn serve(
    config: &Config,
    plan: Plan,
    locate: impl Fn(BadSetting) -> Error,
) -> Result<(), Error> {
    let mut signals = StopSignals::listen()?;
    let max_connections = config.max_connections.map_or(MAX_CONNECTIONS, usize::from);
    server::allow_connections(max_connections)?;
    let address = config
        .listen
        .map_or(([127, 0, 0, 1], 3000).into(), |it| it.0);
    let listener = bind("listen", address).map_err(&locate)?;
    let monitoring = match config.metrics_listen {
        Some(address) => {
            let listener = bind("metrics_listen", address.0).map_err(&locate)?;
            Some((listener, metrics::install()?))
        }
        None => None,
    };

    let gateway = tokio::select! {
        gateway = Gateway::start(plan) => Arc::new(gateway.map_err(&locate)?),
        () = signals.next() => return Ok(()),
    };
    if let Some((listener, metrics)) = monitoring {
        let address = listener.local_addr()?;
        tracing::info!("health, readiness and metrics are at http://{address}");
        let monitor = Arc::new(Monitor::new(gateway.clone(), metrics));
        let answer = move |request| monitor.clone().answer(request);
        let mut server = Server::new("metrics", listener, MAX_MONITOR_CONNECTIONS);
        tokio::spawn(async move { server.accept(answer).await });
    }
    gateway.announce(listener.local_addr()?);

    let mut server = Server::new("webhooks", listener, max_connections);
    let receiving = gateway.clone();
    tokio::select! {
        () = server.accept(move |request| receiving.clone().answer(request)) => {}
        () = signals.next() => {}
    }

    let limit = config.stop_timeout.map_or(STOP_TIMEOUT, |it| it.0);
    tracing::info!("stopping within {limit:?}; a second signal stops the gateway immediately");
    gateway.begin_stop();
    let deadline = Instant::now() + limit;
    let gently = async {
        if timeout_at(deadline, server.close()).await.is_err() {
            tracing::warn!("some connections did not close in time");
        }
        gateway
            .stop(deadline.saturating_duration_since(Instant::now()))
            .await;
    };
    tokio::select! {
        () = gently => {}
        () = signals.next() => gateway.stop(Duration::ZERO).await,
    }
    Ok(())
}

fn bind(field: &'static str, address: SocketAddr) -> Result<TcpListener, BadSetting> {
    server::listen(address)
        .map_err(|error| BadSetting::new(field, format!("cannot listen on {address}: {error}")))
}
