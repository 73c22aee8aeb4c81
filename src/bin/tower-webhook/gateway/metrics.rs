//! The Prometheus recorder, and the metrics that the gateway adds to the library's.

use std::time::Duration;

use http::StatusCode;
use metrics::{counter, describe_counter, describe_gauge, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use super::refusal::Refusal;
use crate::Error;

const FORWARDS: &str = "tower_webhook_forwards_total";
const CONNECTIONS: &str = "tower_webhook_connections";
const CONNECTIONS_REFUSED: &str = "tower_webhook_connections_refused_total";
const REFUSALS: &str = "tower_webhook_refusals_total";

/// The statuses whose counters start at 0. Prometheus misses the first increase of any other.
const USUAL_STATUSES: [u16; 20] = [
    200, 201, 202, 204, 301, 302, 307, 308, 400, 401, 403, 404, 405, 413, 422, 429, 500, 502, 503,
    504,
];

const BUCKETS: &[f64] = &[
    0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 3.0, 5.0, 10.0, 15.0, 60.0,
];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

pub fn install() -> Result<PrometheusHandle, Error> {
    let handle = PrometheusBuilder::new()
        .set_buckets(BUCKETS)?
        .install_recorder()?;
    describe_counter!(
        FORWARDS,
        "Requests to the application, by the status of its answer."
    );
    describe_gauge!(CONNECTIONS, "Open connections to the gateway.");
    describe_counter!(
        CONNECTIONS_REFUSED,
        "Connections that were refused because too many were open."
    );
    describe_counter!(
        REFUSALS,
        "Requests and connections that were refused before any endpoint saw them."
    );
    // Without this, histograms keep every sample until somebody asks for the metrics.
    let upkeep = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            upkeep.run_upkeep();
        }
    });
    Ok(handle)
}

pub fn register_endpoint(scope: &str) {
    let usual = USUAL_STATUSES.map(|status| StatusCode::from_u16(status).ok());
    for status in usual.into_iter().chain([None]) {
        count_forwards(scope, status, 0);
    }
}

pub fn register_listener(listener: &'static str) {
    connections(listener, 0);
    for refusal in Refusal::ALL {
        count_refusals(listener, refusal, 0);
    }
}

pub fn forwarded(scope: &str, status: Option<StatusCode>) {
    count_forwards(scope, status, 1);
}

pub fn refused(listener: &'static str, refusal: Refusal) {
    count_refusals(listener, refusal, 1);
}

pub fn connections(listener: &'static str, open: usize) {
    gauge!(CONNECTIONS, "listener" => listener).set(open as f64);
}

fn count_forwards(scope: &str, status: Option<StatusCode>, count: u64) {
    let status = status.as_ref().map_or("none", StatusCode::as_str);
    counter!(FORWARDS, "scope" => scope.to_owned(), "status" => status.to_owned()).increment(count);
}

fn count_refusals(listener: &'static str, refusal: Refusal, count: u64) {
    counter!(REFUSALS, "listener" => listener, "reason" => refusal.code()).increment(count);
    if matches!(refusal, Refusal::TooManyConnections) {
        counter!(CONNECTIONS_REFUSED, "listener" => listener).increment(count);
    }
}
