//! The `tower-webhook` command line.

mod capture;
mod check;
mod client;
mod curl;
mod events;
mod mistakes;
mod options;
mod output;
mod secret;
mod send;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::options::Options;

/// A usage or connection error: one that leaves no verdict.
type Error = Box<dyn std::error::Error + Send + Sync>;

/// Send, verify and check signed webhooks.
///
/// Secrets come from WEBHOOK_SECRETS (comma-separated, newest first) or --secrets-file, and never
/// from an argument, which other users of the machine could read.
///
/// Exits with 0 for success, 1 for a negative verdict, and 2 for a usage or connection error.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Sign a delivery and post it
    Send(send::Args),
    /// Verify a captured HTTP request offline, and look for the cause of a mismatch
    Verify(verify::Args),
    /// Test an endpoint, in any language, with good and bad deliveries
    Check(check::Args),
    /// Make a secret or a key pair
    Secret(secret::Args),
}

fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let verdict = match command {
        Command::Send(args) => send::run(&args, &options),
        Command::Verify(args) => verify::run(&args, &options),
        Command::Check(args) => check::run(&args, &options),
        Command::Secret(args) => secret::run(&args, &options),
    };
    match verdict {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            output::error(&error, options.json);
            ExitCode::from(2)
        }
    }
}
