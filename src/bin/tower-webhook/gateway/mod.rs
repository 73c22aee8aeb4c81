//! The gateway: the library's server around an HTTP client, for an application in any language.

mod config;
mod endpoint;
mod forward;
mod rejected;
mod scopes;
mod system;

use std::env;
use std::net::TcpListener;

use tower_webhook::server::{Config, Server};

pub use self::config::SETTINGS;
use self::rejected::RejectedFolder;
use crate::error::Error;
use crate::views::report::Reporter;
use crate::views::summary;

/// With `only_checks`, it prints what it would serve, and opens no port and no database.
pub fn run(mut config: Config, only_checks: bool, as_json: bool) -> Result<(), Error> {
    let port = env::var("PORT").unwrap_or_default();
    if !port.trim().is_empty() && !config.is_given("listen") {
        let port: u16 = port
            .trim()
            .parse()
            .map_err(|error| format!("PORT: {error}"))?;
        config.set_default("listen", &format!("0.0.0.0:{port}"));
    }
    let reporter = Reporter::install(as_json)?;
    config.set_default("show_offered_secret", &reporter.is_terminal.to_string());
    let socket = system::inherited_socket()?;

    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(serve(&config, socket, reporter, only_checks, as_json));
    // A name lookup that hangs must not keep the process running past its deadline.
    runtime.shutdown_background();
    result
}

async fn serve(
    config: &Config,
    socket: Option<TcpListener>,
    reporter: Reporter,
    only_checks: bool,
    as_json: bool,
) -> Result<(), Error> {
    let mut server = Server::new(config)?;
    let max_connections = config.get("max_connections")?;
    let other_scopes: Vec<String> = config.get("other_scopes")?.unwrap_or_default();
    let rejected = RejectedFolder::open(config, only_checks)?;
    let (mut configs, mut endpoints) = (config.endpoints(), Vec::new());
    for config in &mut configs {
        endpoints.push(endpoint::add(
            &mut server,
            config,
            reporter,
            rejected.clone(),
        )?);
    }
    let uses_inbox = endpoints.iter().any(|it| it.uses_inbox);
    let inbox_url = uses_inbox.then(|| server.inbox_url()).transpose()?;
    if only_checks {
        return Ok(summary::print_check(&endpoints, inbox_url, as_json)?);
    }

    server.listen(socket)?;
    let for_workers = endpoints.iter().map(|it| it.worker_concurrency);
    let connections =
        system::max_connections(max_connections, for_workers.fold(0, usize::saturating_add));
    server
        .set_max_connections(connections.map_err(|cause| config.error("max_connections", cause))?);
    let announce = || endpoints.iter().for_each(|it| tracing::info!("{it}"));
    if !uses_inbox {
        announce();
        return Ok(server.run().await?);
    }
    let check = async |inbox| {
        let checked = scopes::check(&inbox, &endpoints, &configs, &other_scopes).await;
        checked.map(|()| announce())
    };
    Ok(server.run_with_inbox(check).await?)
}
