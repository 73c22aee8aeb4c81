//! `inbox retry` and `inbox delete`.

use std::io::{IsTerminal, Write, stdin, stdout};

use anstream::{eprint, eprintln};
use serde_json::json;
use tower_webhook::inbox::{Event, Filter, Inbox, State};

use super::filters::Filters;
use super::list::for_each_page;
use super::show::no_such_event;
use crate::{Error, output};

const IDS_AT_ONCE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// The events' ids, as shown by `inbox list`
    #[arg(value_name = "ID", value_parser = super::parse_id)]
    ids: Vec<i64>,
    /// Do not ask before changing many events
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy)]
pub enum Change {
    Retry,
    Delete,
}

pub async fn run(inbox: &Inbox, change: Change, args: &Args, as_json: bool) -> Result<bool, Error> {
    let (verb, past) = match change {
        Change::Retry => ("retry", "retried"),
        Change::Delete => ("delete", "deleted"),
    };
    // Without ids, the default is dead events only, so that a forgotten option cannot replay or
    // delete other events.
    let state = args
        .filters
        .state
        .or(args.ids.is_empty().then_some(State::Dead));
    if state == Some(State::Running) {
        return Err(format!("cannot {verb} a running event; wait for its attempt to end").into());
    }
    let filter = state
        .into_iter()
        .fold(args.filters.to_filter(), Filter::state);
    for id in &args.ids {
        if let Some(refusal) = refusal(inbox, &filter, *id).await? {
            output::error(&refusal, as_json);
            return Ok(false);
        }
    }

    // Collect the ids before asking, so that the confirmation does not cover events that arrive
    // later.
    let ids = find_ids(inbox, &filter, &args.ids).await?;
    if args.ids.len() != 1 && !ids.is_empty() {
        let plan = format!("this will {verb} {}", events(ids.len() as u64, state));
        if !is_confirmed(&plan, args.yes)? {
            eprintln!("nothing was changed");
            return Ok(false);
        }
    }
    let mut count = 0;
    for ids in ids.chunks(IDS_AT_ONCE) {
        let filter = filter.clone().ids(ids.iter().copied());
        let changed = match change {
            Change::Retry => inbox.retry(&filter).await,
            Change::Delete => inbox.delete(&filter).await,
        };
        count += changed.map_err(|error| format!("{error} ({past} before that: {count})"))?;
    }
    if as_json {
        output::json_line(&json!({ past: count }))?;
    } else {
        writeln!(stdout(), "{past} {}", events(count, state))?;
        if ids.is_empty() && args.filters.state.is_none() {
            eprintln!("to {verb} events that are not dead, give --state");
        }
    }
    // A worker may have taken a named event meanwhile.
    Ok(args.ids.is_empty() || count == ids.len() as u64)
}

/// Why a named event cannot be changed.
async fn refusal(inbox: &Inbox, filter: &Filter, id: i64) -> Result<Option<String>, Error> {
    Ok(
        match inbox.list(&filter.clone().ids([id]), 1).await?.first() {
            Some(event) if event.state == State::Running => Some(format!(
                "event {id} is running; wait for its attempt to end"
            )),
            Some(_) => None,
            None if inbox.event(id).await?.is_some() => {
                Some(format!("event {id} does not match the filters"))
            }
            None => Some(no_such_event(id)),
        },
    )
}

async fn find_ids(inbox: &Inbox, filter: &Filter, named: &[i64]) -> Result<Vec<i64>, Error> {
    let mut ids = named.to_vec();
    if named.is_empty() {
        let collect = |events: &[Event]| {
            ids.extend(events.iter().map(|event| event.id));
            Ok(())
        };
        for_each_page(inbox, filter.clone(), None, collect).await?;
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

fn is_confirmed(plan: &str, yes: bool) -> Result<bool, Error> {
    if yes {
        eprintln!("{plan}");
        return Ok(true);
    }
    if !stdin().is_terminal() {
        return Err(format!("{plan}; give --yes to continue").into());
    }
    eprint!("{plan}; continue? [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Such as `1 event` or `12 dead events`.
fn events(count: u64, state: Option<State>) -> String {
    let state = state.map(|state| format!("{state} ")).unwrap_or_default();
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {state}event{plural}")
}
