//! The `tower-webhook` command line.

mod capture;
mod cli;
mod duration;
mod gateway;
mod loopback;
mod toml_file;
mod views;
mod webhook_id;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::options::Options;
use crate::cli::{check, forget, inbox, schemes, secret, send, verify};
use crate::views::output;

/// A usage or connection error, which stops a command before it has a result.
type Error = Box<dyn std::error::Error + Send + Sync>;

/// Receive webhooks for any application, test endpoints, and manage an inbox.
///
/// Secrets come from WEBHOOK_SECRETS (comma-separated, newest first) or --secrets-file, and never
/// from an argument, which other users of the machine could read.
///
/// Exits with 0 for success, 1 for a negative result, and 2 for a usage or connection error.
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
    /// Verify, deduplicate and store webhooks, and forward them to an application
    Serve(Box<gateway::Args>),
    /// Sign a delivery and post it
    Send(send::Args),
    /// Verify a captured request offline, and look for the cause of a mismatch
    Verify(verify::Args),
    /// Test an endpoint, in any language, with good and bad deliveries
    Check(check::Args),
    /// Generate a secret or a key pair
    Secret(secret::Args),
    /// List the senders that have a preset, and what each protects
    Schemes(schemes::Args),
    /// Inspect the events in an inbox, and retry, replay or delete them
    Inbox(inbox::Args),
    /// Make a dedup store forget an event, so that its next delivery is handled again
    Forget(forget::Args),
}

fn main() -> ExitCode {
    let matches = match Cli::command().try_get_matches() {
        Ok(matches) => matches,
        // The message quotes an argument, which may be a sender's text that someone has pasted.
        Err(error) if error.use_stderr() => {
            for line in error.to_string().lines() {
                anstream::eprintln!("{}", output::printable(line));
            }
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let Cli {
        command,
        mut options,
    } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let verdict = options.choose_scheme().and_then(|()| match command {
        Command::Serve(args) => {
            gateway::refuse_unused_options(&matches).and_then(|()| gateway::run(&args, &options))
        }
        Command::Send(args) => send::run(&args, &options),
        Command::Verify(args) => verify::run(&args, &options),
        Command::Check(args) => check::run(&args, &options),
        Command::Secret(args) => secret::run(&args, &options),
        Command::Schemes(args) => schemes::run(&args, &options),
        Command::Inbox(args) => inbox::run(&args, &options),
        Command::Forget(args) => forget::run(&args, &options),
    });
    match verdict {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        // The reader has closed the pipe, as in `inbox list | head`.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error, options.json);
            ExitCode::from(2)
        }
    }
}

/// For the subcommands that talk to a database.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn is_broken_pipe(error: &Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
