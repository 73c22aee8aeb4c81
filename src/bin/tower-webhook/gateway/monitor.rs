//! Health, readiness and metrics. Nothing here reads or changes an event.

use std::sync::Arc;

use http::{Request, Response, StatusCode};
use metrics_exporter_prometheus::PrometheusHandle;
use tower_webhook::Body;

use super::routes::Gateway;
use super::server::{Responder, text};

pub struct Monitor {
    pub gateway: Arc<Gateway>,
    pub metrics: PrometheusHandle,
}

impl Responder for Monitor {
    const LISTENER: &'static str = "metrics";

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let (head, _) = request.into_parts();
        match head.uri.path() {
            "/healthz" => text(StatusCode::OK, "ok\n"),
            "/readyz" => match self.gateway.ready().await {
                Ok(()) => text(StatusCode::OK, "ready\n"),
                Err(cause) => text(StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
            },
            "/metrics" => text(StatusCode::OK, self.metrics.render()),
            _ => text(
                StatusCode::NOT_FOUND,
                "this address has /healthz, /readyz and /metrics\n",
            ),
        }
    }
}
