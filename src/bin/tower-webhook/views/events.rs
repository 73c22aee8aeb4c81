//! An inbox's events and their attempts, as tables and as JSON.

use std::io::{self, Write, stdout};

use serde_json::{Value, json};
use tower_webhook::inbox::{Attempt, Event};

use super::output::printable;
use super::query::Queries;
use super::table::{self, short};

/// The names of the columns of [`to_row`].
pub const HEADING: [&str; 8] = [
    "id",
    "state",
    "endpoint",
    "type",
    "key",
    "received",
    "attempts",
    "last cause",
];
/// The most characters of a cause in the table of attempts.
const RESULT_WIDTH: usize = 100;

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

pub fn to_row(event: &Event, queries: Queries) -> [String; 8] {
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

pub fn to_json_with_history(event: &Event, attempts: &[Attempt], queries: Queries) -> Value {
    let history = attempts.iter().map(|attempt| {
        json!({
            "number": attempt.number,
            "started_at": table::millis(attempt.started_at),
            "ended_at": attempt.ended_at.map(table::millis),
            "cause": attempt.cause,
        })
    });
    let mut json = to_json(event, queries);
    json["history"] = history.collect();
    json
}

pub fn print(event: &Event, attempts: &[Attempt]) -> io::Result<()> {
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
            short(Some(result), RESULT_WIDTH),
        ]
    });
    let heading = ["attempt", "started", "took", "result"].map(String::from);
    table::print([heading].into_iter().chain(rows))?;
    print_long_causes(attempts)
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
