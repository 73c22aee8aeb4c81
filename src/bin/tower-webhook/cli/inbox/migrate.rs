//! `inbox migrate`.

use std::io::{Write, stderr, stdout};

use anstream::eprintln;
use serde_json::json;
use tower_webhook::inbox::Inbox;

use crate::error::Error;
use crate::views::output;

#[derive(clap::Args)]
pub struct MigrateArgs {
    /// Change nothing, and print the SQL that Postgres needs, to be run with psql
    #[arg(long)]
    print: bool,
}

pub async fn run(url: &str, args: &MigrateArgs, as_json: bool) -> Result<bool, Error> {
    if args.print {
        match Inbox::migration_sql(url).await? {
            sql if as_json => output::json_line(&json!({ "sql": sql }))?,
            sql if sql.is_empty() => {
                eprintln!("the inbox is up to date, so there is no SQL to run")
            }
            sql => write!(stdout(), "{sql}")?,
        }
        return Ok(true);
    }
    // The library says when it has to wait.
    let log = tracing_subscriber::fmt()
        .with_writer(stderr)
        .with_ansi(false);
    log.with_max_level(tracing::Level::WARN)
        .without_time()
        .with_target(false)
        .init();
    match Inbox::migrate(url).await? {
        (from, to) if as_json => output::json_line(&json!({ "from": from, "to": to }))?,
        (0, to) => writeln!(stdout(), "created the inbox, in stored format {to}")?,
        (from, to) if from == to => {
            writeln!(stdout(), "the inbox is up to date, in stored format {to}")?
        }
        (from, to) => writeln!(
            stdout(),
            "migrated the inbox from stored format {from} to {to}"
        )?,
    }
    Ok(true)
}
