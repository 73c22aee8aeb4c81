//! Health, readiness and metrics, on an address of their own. Nothing here reads or changes an event.

use std::sync::Arc;

use axum_core::BoxError;
use axum_core::body::Body;
use http::{Request, Response, StatusCode};

use super::endpoints::Endpoints;
use super::http::{Responder, text};

pub(super) type RenderMetrics = Box<dyn Fn() -> String + Send + Sync>;

pub(super) struct Monitor {
    pub(super) endpoints: Arc<Endpoints>,
    pub(super) metrics: RenderMetrics,
}

impl Responder for Monitor {
    const LISTENER: &'static str = "metrics";

    async fn answer(self: &Arc<Self>, request: Request<Body>) -> Response<Body> {
        let (head, _) = request.into_parts();
        match head.uri.path() {
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/readyz" => match self.endpoints.ready().await {
                Ok(()) => text(StatusCode::OK, "ready\n"),
                Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
            },
            "/metrics" => text(StatusCode::OK, (self.metrics)()),
            _ => text(
                StatusCode::NOT_FOUND,
                "this address has /healthz, /readyz and /metrics\n",
            ),
        }
    }
}

#[cfg(feature = "prometheus")]
pub(super) fn install_recorder() -> Result<RenderMetrics, BoxError> {
    use std::time::Duration;

    use metrics::{describe_counter, describe_gauge};

    const BUCKETS: &[f64] = &[
        0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 3.0, 5.0, 10.0, 15.0, 60.0,
    ];
    const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

    let handle = metrics_exporter_prometheus::PrometheusBuilder::new()
        .set_buckets(BUCKETS)?
        .install_recorder()?;
    describe_gauge!(
        "tower_webhook_connections",
        "Open connections to the server."
    );
    describe_counter!(
        "tower_webhook_connections_refused_total",
        "Connections that were refused because too many were open."
    );
    describe_counter!(
        "tower_webhook_refusals_total",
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
    Ok(Box::new(move || handle.render()))
}

#[cfg(not(feature = "prometheus"))]
pub(super) fn install_recorder() -> Result<RenderMetrics, BoxError> {
    Err("it needs the feature `prometheus`, which is off in this build".into())
}
