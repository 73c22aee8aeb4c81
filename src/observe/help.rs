//! The help text of every metric.

use metrics::{describe_counter, describe_gauge, describe_histogram};

#[rustfmt::skip]
const COUNTERS: &[(&str, &str)] = &[
    ("requests_total", "Requests, by outcome and by the code of their rejection."),
    ("secret_matches_total", "Authentic requests, by the secret that matched. The newest is 0."),
    ("keyless_total", "Authentic deliveries that have no dedup key, so their retries run the handler again."),
    ("slow_handlers_total", "Handlers that took longer than the sender waits."),
    ("leases_lost_total", "Handlers that ran without their lease, so the event may have run twice."),
    ("record_failures_total", "Handled events that were not recorded at the first try."),
    ("evicted_early_total", "Keys that the memory store dropped before the end of their retention."),
    ("inbox_attempts_total", "Attempts to handle events in the inbox, by their result."),
];

#[rustfmt::skip]
const GAUGES: &[(&str, &str)] = &[
    ("in_progress", "Deliveries that are being handled or stored."),
    ("secrets_file_refused", "1 while a file of secrets cannot be read or its content is refused, and otherwise 0."),
    ("inbox_events", "Events in the inbox, by state. Every replica reports the same totals."),
    ("inbox_oldest_pending_seconds", "Time since the oldest pending event arrived, or 0 if there is none."),
];

#[rustfmt::skip]
const HISTOGRAMS: &[(&str, &str)] = &[
    ("handler_seconds", "Time that the handler took."),
    ("store_seconds", "Time that a call to the store or the inbox took, by operation."),
];

pub(super) fn describe() {
    for (name, help) in COUNTERS {
        describe_counter!(format!("tower_webhook_{name}"), *help);
    }
    for (name, help) in GAUGES {
        describe_gauge!(format!("tower_webhook_{name}"), *help);
    }
    for (name, help) in HISTOGRAMS {
        describe_histogram!(format!("tower_webhook_{name}"), *help);
    }
}
