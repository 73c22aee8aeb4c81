//! `inbox stats`.

use std::time::Duration;

use serde_json::json;
use tower_webhook::inbox::{Inbox, Stats};

use super::filters::Filters;
use crate::error::Error;
use crate::views::output;
use crate::views::table;

pub async fn run(inbox: &Inbox, filters: &Filters, as_json: bool) -> Result<bool, Error> {
    let endpoints = inbox.stats(&filters.to_filter(inbox).await?).await?;
    let total = total(&endpoints);
    let named = endpoints
        .iter()
        .map(|stats| (Some(stats.scope.as_str()), stats));
    let lines = named.chain([(None, &total)]);
    if as_json {
        for (endpoint, stats) in lines {
            output::json_line(&json!({
                "endpoint": endpoint,
                "pending": stats.pending,
                "running": stats.running,
                "done": stats.done,
                "dead": stats.dead,
                "oldest_pending_seconds": stats.oldest_pending_age.map(|age| age.as_secs_f64()),
            }))?;
        }
        return Ok(true);
    }
    let heading = [
        "endpoint",
        "pending",
        "running",
        "done",
        "dead",
        "oldest pending",
    ];
    let rows = lines.map(|(endpoint, stats)| {
        let whole = |age: Duration| {
            humantime::format_duration(Duration::from_secs(age.as_secs())).to_string()
        };
        [
            endpoint.unwrap_or("(all)").to_owned(),
            stats.pending.to_string(),
            stats.running.to_string(),
            stats.done.to_string(),
            stats.dead.to_string(),
            stats.oldest_pending_age.map_or("-".to_owned(), whole),
        ]
    });
    table::print([heading.map(String::from)].into_iter().chain(rows))?;
    Ok(true)
}

fn total(endpoints: &[Stats]) -> Stats {
    let mut total = Stats::default();
    for stats in endpoints {
        total.pending += stats.pending;
        total.running += stats.running;
        total.done += stats.done;
        total.dead += stats.dead;
        total.oldest_pending_age = total.oldest_pending_age.max(stats.oldest_pending_age);
    }
    total
}
