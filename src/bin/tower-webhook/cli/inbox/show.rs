//! `inbox show`.

use std::path::{Path, PathBuf};

use tower_webhook::inbox::Inbox;

use super::find::{self, no_such_event};
use super::request;
use crate::cli::options::{CommonOptions, parse_not_blank};
use crate::error::Error;
use crate::views::events;
use crate::views::output;
use crate::views::query::Queries;

#[derive(clap::Args)]
pub struct ShowArgs {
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

pub async fn run(inbox: &Inbox, args: &ShowArgs, options: &CommonOptions) -> Result<bool, Error> {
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
    for answer in attempts.iter_mut().flat_map(|attempt| &mut attempt.answer) {
        *answer = args
            .queries
            .apply(&String::from_utf8_lossy(answer))
            .into_owned()
            .into();
    }
    if options.json {
        output::json_line(&events::to_json_with_history(
            &event,
            &attempts,
            args.queries,
        ))?;
    } else {
        events::print(&event, &attempts)?;
    }
    Ok(true)
}
