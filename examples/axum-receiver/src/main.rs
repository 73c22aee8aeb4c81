//! A webhook endpoint. Your code goes in `events.rs`; the README lists the settings.

mod events;
mod server;
mod settings;

use std::io::{IsTerminal, stderr};
use std::process::ExitCode;

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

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

    let app = Router::new()
        .route("/webhooks", post(events::handle).route_layer(layer.clone()))
        .route("/healthz", get(|| async { "ok\n" }));
    server::serve_until_signal(listener, app).await?;

    // Handlers whose senders have hung up may still be running.
    layer.drain().await;
    Ok(())
}
