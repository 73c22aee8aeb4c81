//! A webhook endpoint. Your code goes in `events.rs`, and `SETTINGS.md` lists the settings.

mod events;
mod samples;

use std::io::{IsTerminal, stderr};
use std::process::ExitCode;

use axum::BoxError;
use tokio::runtime::Runtime;
use tracing_subscriber::EnvFilter;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), BoxError> {
    // This sets variables, which is safe only before the runtime starts its threads.
    dotenvy::from_read(include_str!("../defaults.env").as_bytes())?;
    log_to_stderr();

    // This verifies each request and drops duplicates, until SIGTERM or Ctrl-C.
    let server = async { tower_webhook::server::serve(events::router()).await };
    Ok(Runtime::new()?.block_on(server)?)
}

fn log_to_stderr() {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .with_ansi(stderr().is_terminal())
        .init();
}
