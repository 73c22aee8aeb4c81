//! A webhook endpoint. Your code goes in `events.rs`; the README lists the settings.

mod events;
mod server;
mod settings;

use std::io::{IsTerminal, stderr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

/// How long deliveries get to finish once the connections have closed.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);

#[tokio::main]
async fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .init();
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<()> {
    let listen = settings::address("LISTEN")?.unwrap_or(([127, 0, 0, 1], 3000).into());
    let listener = TcpListener::bind(listen)
        .await
        .with_context(|| format!("LISTEN: cannot listen on {listen}"))?;
    settings::serve_metrics()?;
    let layer = settings::layer(listener.local_addr()?).await?;

    let probed = layer.clone();
    let app = Router::new()
        .route("/webhooks", post(events::handle).route_layer(layer.clone()))
        .route("/healthz", get(|| async { "ok\n" }))
        .route(
            "/readyz",
            get(async move || probed.ready().await.map(|()| "ready\n")),
        );
    server::serve_until_signal(listener, app).await?;

    // Handlers whose senders have hung up may still be running.
    for left in layer.drain_within(DRAIN_TIMEOUT).await {
        let dedup_key = left.delivery().dedup_key();
        tracing::error!(
            dedup_key,
            handled = left.is_handled(),
            "stopping with a delivery in progress"
        );
    }
    Ok(())
}
