//! The commands, each in a file or a folder of its name, and what several of them share.

mod check;
mod client;
mod console;
mod curl;
mod diagnosers;
mod events;
mod forget;
mod handshakes;
mod inbox;
mod new;
mod options;
mod schemes;
mod secret;
mod send;
mod serve;
mod settings;
mod verify;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tower_webhook::server::Config;

use self::options::CommonOptions;
use crate::error::Error;
use crate::views::output;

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
    /// Print JSON, for scripts
    #[arg(long, global = true, help_heading = "Common options")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Verify, deduplicate and store webhooks, and forward them to an application
    Serve(serve::ServeArgs),
    /// Write a project that receives one sender's webhooks
    ///
    /// You must name the sender with --scheme. It overwrites nothing: if one of the project's files
    /// exists, it writes none of them.
    New(new::NewArgs),
    /// Sign a delivery and post it
    Send(send::SendArgs),
    /// Verify a captured request offline, and look for the cause of a mismatch
    Verify(verify::VerifyArgs),
    /// Test an endpoint, in any language, with good and bad deliveries
    Check(check::CheckArgs),
    /// Generate a secret or a key pair
    Secret(secret::SecretArgs),
    /// List the senders that have a preset, and what each protects
    Schemes(schemes::SchemesArgs),
    /// Inspect the events in an inbox, and retry, replay or delete them
    Inbox(inbox::InboxArgs),
    /// Serve the web console and its JSON API for an inbox
    ///
    /// Its token is in WEBHOOK_CONSOLE_TOKEN. Without one, it listens only on loopback, and prints a link.
    Console(console::ConsoleArgs),
    /// Make a dedup store forget an event, so that its next delivery is handled again
    Forget(forget::ForgetArgs),
}

pub fn run() -> ExitCode {
    let matches = match settings::add_options(Cli::command()).try_get_matches() {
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
    let Cli { command, json } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match dispatch(command, settings::read(&matches), json) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        // The reader has closed the pipe, as in `inbox list | head`.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error, json);
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command, config: Config, json: bool) -> Result<bool, Error> {
    let options = || CommonOptions::new(config.clone(), json);
    match command {
        Command::Serve(args) => serve::run(&args, &options()?),
        // The options need a whole scheme, and a preset such as PayPal's has no settings yet.
        Command::New(args) => new::run(&args, &config, json),
        Command::Send(args) => send::run(&args, &options()?),
        Command::Verify(args) => verify::run(&args, &options()?),
        Command::Check(args) => check::run(&args, &options()?),
        Command::Secret(args) => secret::run(&args, &options()?),
        Command::Schemes(args) => schemes::run(&args, &options()?),
        Command::Inbox(args) => inbox::run(&args, &options()?),
        Command::Console(args) => console::run(&args, &options()?),
        Command::Forget(args) => forget::run(&args, &options()?),
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    let error = error.downcast_ref::<io::Error>();
    error.is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
