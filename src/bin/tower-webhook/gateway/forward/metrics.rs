//! Counts the requests to the application.

use std::sync::Arc;

use http::StatusCode;
use metrics::{counter, describe_counter};

const FORWARDS: &str = "tower_webhook_forwards_total";

/// The statuses whose counters start at 0. Prometheus misses the first increase of any other.
const USUAL_STATUSES: [u16; 20] = [
    200, 201, 202, 204, 301, 302, 307, 308, 400, 401, 403, 404, 405, 413, 422, 429, 500, 502, 503,
    504,
];

pub fn register(scope: &Arc<str>) {
    describe_counter!(
        FORWARDS,
        "Requests to the application, by the status of its answer."
    );
    let usual = USUAL_STATUSES.map(|status| StatusCode::from_u16(status).ok());
    for status in usual.into_iter().chain([None]) {
        count(scope, status, 0);
    }
}

pub fn count(scope: &Arc<str>, status: Option<StatusCode>, count: u64) {
    let status = status.as_ref().map_or("none", StatusCode::as_str);
    counter!(FORWARDS, "scope" => scope.clone(), "status" => status.to_owned()).increment(count);
}
