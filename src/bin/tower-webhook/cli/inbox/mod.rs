//! `inbox`: looks at the events in an inbox, and retries, replays or deletes them.

mod change;
mod filters;
mod find;
mod list;
mod query;
mod request;
mod show;
mod stats;

use std::collections::BTreeSet;

use tower_webhook::inbox::{Filter, Inbox};

use self::change::Change;
use self::filters::Filters;
use crate::Error;
use crate::cli::options::Options;
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// The inbox: sqlite://PATH or postgres://... It must already exist
    #[arg(
        long,
        global = true,
        env = "WEBHOOK_INBOX",
        hide_env_values = true,
        value_name = "URL"
    )]
    inbox: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count the events of each endpoint, by state
    Stats(Filters),
    /// List events, oldest first
    List(list::Args),
    /// Show one event with its attempts, or write its request
    Show(show::Args),
    /// Retry the events with these ids, or the dead events that match the filters
    ///
    /// Their retry schedule starts again from the first delay. A done event is never retried.
    Retry(change::Args),
    /// Run done events again: those with these ids, or those that match the filters
    Replay(change::Args),
    /// Delete the events with these ids, or the dead events that match the filters
    Delete(change::Args),
}

pub fn run(args: &Args, options: &Options) -> Result<bool, Error> {
    let url = args.inbox.as_deref().filter(|url| !url.trim().is_empty());
    let url = url.ok_or("no inbox: give --inbox URL, or set WEBHOOK_INBOX")?;
    let json = options.json;
    runtime()?.block_on(async {
        let inbox = Inbox::connect_existing(url).await?;
        let verdict = match &args.command {
            Command::Stats(filters) => stats::run(&inbox, filters, json).await,
            Command::List(args) => list::run(&inbox, args, json).await,
            Command::Show(args) => show::run(&inbox, args, options).await,
            Command::Retry(args) => change::run(&inbox, Change::Retry, args, json).await,
            Command::Replay(args) => change::run(&inbox, Change::Replay, args, json).await,
            Command::Delete(args) => change::run(&inbox, Change::Delete, args, json).await,
        };
        // SQLite then removes the files that it keeps beside the database, if nobody else has it open.
        inbox.shutdown(std::time::Duration::ZERO).await;
        verdict
    })
}

/// The names of the scopes that `inbox` knows, in alphabetical order.
pub async fn scopes(inbox: &Inbox) -> Result<Vec<String>, Error> {
    let recorded = inbox.scopes().await?.into_iter().map(|record| record.scope);
    let with_events = inbox.stats(&Filter::new()).await?.into_iter();
    let names: BTreeSet<String> = recorded
        .chain(with_events.map(|stats| stats.scope))
        .collect();
    Ok(names.into_iter().collect())
}
