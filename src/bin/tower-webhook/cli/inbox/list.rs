//! `inbox list`.

use serde_json::{Value, json};
use tower_webhook::inbox::{Event, Filter, Inbox};

use super::filters::Filters;
use super::query::Queries;
use crate::Error;
use crate::views::output;
use crate::views::table::{self, short};

const PAGE: u32 = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// List no more than this many events
    #[arg(long, value_name = "COUNT")]
    limit: Option<u32>,
    #[command(flatten)]
    queries: Queries,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(inbox: &Inbox, args: &Args, as_json: bool) -> Result<bool, Error> {
    let heading = [
        "id",
        "state",
        "endpoint",
        "type",
        "key",
        "received",
        "attempts",
        "last cause",
    ];
    let mut heading = Some(heading.map(String::from));
    let print = |events: &[Event]| {
        if as_json {
            events
                .iter()
                .try_for_each(|event| output::json_line(&to_json(event, args.queries)))
        } else {
            let rows = events.iter().map(|event| to_row(event, args.queries));
            table::print(heading.take().into_iter().chain(rows))
        }
    };
    let filter = args.filters.to_filter(inbox).await?;
    for_each_page(inbox, filter, args.limit, print).await?;
    Ok(true)
}

/// Reads a page at a time, so that any number of events fits in memory.
pub async fn for_each_page(
    inbox: &Inbox,
    mut filter: Filter,
    mut left: Option<u32>,
    mut take: impl FnMut(&[Event]) -> std::io::Result<()>,
) -> Result<(), Error> {
    loop {
        let events = inbox.list(&filter, left.unwrap_or(PAGE).min(PAGE)).await?;
        take(&events)?;
        match events.get(PAGE as usize - 1) {
            Some(last) => filter = filter.after_id(last.id),
            None => return Ok(()),
        }
        left = left.map(|left| left - PAGE);
    }
}

pub fn to_json(event: &Event, queries: Queries) -> Value {
    json!({
        "id": event.id,
        "endpoint": event.scope,
        "state": event.state.as_str(),
        "type": event.event_type,
        "key": event.dedup_key,
        "tenant": event.tenant,
        "received_at": table::millis(event.received_at),
        "attempts": event.attempts,
        "next_attempt_at": event.next_attempt_at.map(table::millis),
        "last_cause": event.last_cause.as_deref().map(|cause| queries.apply(cause)),
    })
}

fn to_row(event: &Event, queries: Queries) -> [String; 8] {
    let cause = event
        .last_cause
        .as_deref()
        .map(|cause| queries.apply(cause));
    [
        event.id.to_string(),
        event.state.to_string(),
        short(Some(&event.scope), 24),
        short(event.event_type.as_deref(), 32),
        short(event.dedup_key.as_deref(), 40),
        table::seconds(event.received_at),
        event.attempts.to_string(),
        short(cause.as_deref(), 60),
    ]
}
