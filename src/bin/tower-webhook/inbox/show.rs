//! `inbox show`.

use std::fs;
use std::io::{self, IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use http::header::CONTENT_LENGTH;
use serde_json::{Value, json};
use tower_webhook::inbox::{Attempt, Event, Inbox};

use super::{list, table};
use crate::capture::write_head;
use crate::{Error, output};

#[derive(clap::Args)]
pub struct Args {
    /// The event's id, as shown by `inbox list`
    #[arg(value_parser = super::parse_id)]
    id: i64,
    /// Write the stored request in the format that `verify` reads; - is standard output
    #[arg(long, value_name = "FILE")]
    request: Option<PathBuf>,
    /// Write only the stored body; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "request")]
    body: Option<PathBuf>,
}

pub async fn run(inbox: &Inbox, args: &Args, as_json: bool) -> Result<bool, Error> {
    let Some(event) = inbox.event(args.id).await? else {
        output::error(&no_such_event(args.id), as_json);
        return Ok(false);
    };
    if let Some(path) = args.request.as_ref().or(args.body.as_ref()) {
        let request = inbox.request(args.id).await?;
        let mut request = request.ok_or_else(|| no_such_event(args.id))?;
        let length = request.body().len();
        request.headers_mut().insert(CONTENT_LENGTH, length.into());
        let head = args
            .request
            .as_ref()
            .map(|_| write_head(&request, |_| true));
        let bytes = [&head.unwrap_or_default(), &request.body()[..]].concat();
        if path == Path::new("-") {
            return write_to_pipe(&bytes);
        }
        fs::write(path, bytes)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    let attempts = inbox.attempts(args.id).await?;
    if as_json {
        output::json_line(&to_json(&event, &attempts))?;
    } else {
        print(&event, &attempts)?;
    }
    Ok(true)
}

pub fn no_such_event(id: i64) -> String {
    format!("the inbox has no event {id}; a done event is purged after some time")
}

fn write_to_pipe(bytes: &[u8]) -> Result<bool, Error> {
    let mut out = stdout().lock();
    if out.is_terminal() {
        return Err(
            "a sender's bytes could control the terminal; write them to a file, or pipe them into a pager"
                .into(),
        );
    }
    out.write_all(bytes)?;
    out.flush()?;
    Ok(true)
}

fn to_json(event: &Event, attempts: &[Attempt]) -> Value {
    let history = attempts.iter().map(|attempt| {
        json!({
            "number": attempt.number,
            "started_at": table::millis(attempt.started_at),
            "ended_at": attempt.ended_at.map(table::millis),
            "cause": attempt.cause,
        })
    });
    let mut json = list::to_json(event);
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
            result.to_owned(),
        ]
    });
    let heading = ["attempt", "started", "took", "result"].map(String::from);
    table::print([heading].into_iter().chain(rows))
}
