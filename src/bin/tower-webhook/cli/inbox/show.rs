//! `inbox show`.

use std::io::{self, Write, stdout};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tower_webhook::inbox::{Attempt, Event, Inbox};

use super::find::{self, no_such_event};
use super::list;
use super::query::Queries;
use super::request;
use crate::Error;
use crate::cli::options::{Options, parse_not_blank};
use crate::views::output::{self, printable};
use crate::views::table;

/// The most characters of a cause in the table of attempts.
const RESULT_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The event's id in `inbox list`, its sender's id, or the webhook-id that the gateway gave it
    #[arg(value_parser = parse_not_blank)]
    id: String,
    /// Write the stored request in the format that `verify` reads; - is standard output
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Write only the stored body; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "request")]
    body: Option<PathBuf>,
    #[command(flatten)]
    queries: Queries,
}

pub async fn run(inbox: &Inbox, args: &Args, options: &Options) -> Result<bool, Error> {
    let id = args.id.trim();
    let Some(event) = find::event(inbox, id, &options.scheme).await? else {
        output::error(&no_such_event(id), options.json);
        return Ok(false);
    };
    if let Some(path) = args.request.as_ref().or(args.body.as_ref()) {
        let stored = inbox.request(event.id).await?;
        let stored = stored.ok_or_else(|| no_such_event(id))?;
        let bytes = match args.request {
            Some(_) => request::to_bytes(stored, args.queries)?,
            None => stored.into_body().into(),
        };
        if path == Path::new("-") {
            return request::write_to_pipe(&bytes).map(|()| true);
        }
        request::write_to_file(path, &bytes)?;
    }
    let mut attempts = inbox.attempts(event.id).await?;
    for cause in attempts.iter_mut().flat_map(|attempt| &mut attempt.cause) {
        *cause = args.queries.apply(cause).into_owned();
    }
    if options.json {
        output::json_line(&to_json(&event, &attempts, args.queries))?;
    } else {
        print(&event, &attempts)?;
        print_long_causes(&attempts)?;
    }
    Ok(true)
}

fn to_json(event: &Event, attempts: &[Attempt], queries: Queries) -> Value {
    let history = attempts.iter().map(|attempt| {
        json!({
            "number": attempt.number,
            "started_at": table::millis(attempt.started_at),
            "ended_at": attempt.ended_at.map(table::millis),
            "cause": attempt.cause,
        })
    });
    let mut json = list::to_json(event, queries);
    json["history"] = history.collect();
    json
}

fn print(event: &Event, attempts: &[Attempt]) -> io::Result<()> {
    let fields = [
        ("id", Some(event.id.to_string())),
        ("state", Some(event.state.to_string())),
        ("endpoint", Some(event.scope.clone())),
        ("type", event.event_type.clone()),
        ("key", event.dedup_key.clone()),
        ("tenant", event.tenant.clone()),
        ("received", Some(table::seconds(event.received_at))),
        ("next attempt", event.next_attempt_at.map(table::seconds)),
    ];
    table::print(
        fields
            .into_iter()
            .filter_map(|(name, value)| Some([name.to_owned(), value?])),
    )?;
    if attempts.is_empty() {
        return Ok(());
    }
    writeln!(stdout())?;
    let rows = attempts.iter().map(|attempt| {
        let took = attempt
            .ended_at
            .map(|end| end.duration_since(attempt.started_at).unwrap_or_default());
        let result = match (&attempt.cause, took) {
            (Some(cause), _) => cause,
            (None, Some(_)) => "succeeded",
            (None, None) => "running",
        };
        [
            attempt.number.to_string(),
            table::seconds(attempt.started_at),
            took.map_or("-".to_owned(), |took| {
                humantime::format_duration(took).to_string()
            }),
            table::short(Some(result), RESULT_WIDTH),
        ]
    });
    let heading = ["attempt", "started", "took", "result"].map(String::from);
    table::print([heading].into_iter().chain(rows))
}

/// Prints each cause that does not fit in the table, once for all the attempts that had it.
fn print_long_causes(attempts: &[Attempt]) -> io::Result<()> {
    let mut causes: Vec<(&str, Vec<String>)> = Vec::new();
    for attempt in attempts {
        let cause = attempt.cause.as_deref().unwrap_or_default();
        let number = attempt.number.to_string();
        if let Some((_, numbers)) = causes.iter_mut().find(|(known, _)| *known == cause) {
            numbers.push(number);
        } else if cause.contains('\n') || printable(cause).chars().count() > RESULT_WIDTH {
            causes.push((cause, vec![number]));
        }
    }
    let mut out = stdout().lock();
    for (cause, numbers) in causes {
        let plural = if numbers.len() == 1 { "" } else { "s" };
        writeln!(out, "\ncause of attempt{plural} {}", numbers.join(", "))?;
        // The indent keeps an application's line from passing for one of ours.
        for line in cause.lines().filter(|line| !line.trim().is_empty()) {
            writeln!(out, "  {}", printable(&line.trim_end().replace('\t', "  ")))?;
        }
    }
    Ok(())
}
