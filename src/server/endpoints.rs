//! The running endpoints: it routes each request to one, reports their readiness, and stops them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum_core::body::Body;
use futures_util::future::{BoxFuture, join, join_all};
use http::header::{ALLOW, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode};

use super::http::{Responder, ServerRefusal, text};
use super::shares::Shares;
use crate::inbox::Inbox;
use crate::layer::WebhookLayer;
use crate::process::Readiness;
use crate::scheme::Scheme;

pub(super) type HandlerProbe = Box<dyn Fn() -> BoxFuture<'static, bool> + Send + Sync>;
pub(super) type AnswerFn =
    Box<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

pub(super) struct Endpoints {
    routes: Vec<ServedEndpoint>,
    inbox: Option<Inbox>,
    shares: Arc<Shares>,
    is_stopping: AtomicBool,
    /// Anyone can ask for it on the senders' address, and a check may connect to the application.
    public_readiness: Readiness,
}

pub(super) struct ServedEndpoint {
    pub(super) path: String,
    pub(super) scheme: Scheme,
    pub(super) answer: AnswerFn,
    /// Set only in direct mode. In inbox mode, the inbox manages the layer.
    pub(super) direct_layer: Option<WebhookLayer>,
    pub(super) probe: Option<HandlerProbe>,
}

impl Endpoints {
    pub(super) fn new(
        routes: Vec<ServedEndpoint>,
        inbox: Option<Inbox>,
        max_connections: usize,
    ) -> Self {
        Self {
            shares: Shares::new(max_connections, routes.len()),
            routes,
            inbox,
            is_stopping: AtomicBool::new(false),
            public_readiness: Readiness::default(),
        }
    }

    /// Fails with the reason if the server cannot accept an event now.
    pub(super) async fn ready(&self) -> Result<(), String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Err("the server is stopping".to_owned());
        }
        let stores_events = self.routes.iter().any(|route| route.direct_layer.is_none());
        if let Some(inbox) = self.inbox.as_ref().filter(|_| stores_events) {
            inbox.ready().await.map_err(|cause| cause.to_string())?;
        }
        for layer in self.direct_layers() {
            layer.ready().await.map_err(|cause| cause.to_string())?;
        }
        // One application that is down must not take the other endpoints out of a load balancer.
        let probes = self.routes.iter().map(ServedEndpoint::can_work);
        if stores_events || join_all(probes).await.contains(&true) {
            Ok(())
        } else {
            Err("no application accepts connections, and no endpoint has an inbox".to_owned())
        }
    }

    /// The server is not ready from now on, and its workers take no new events. The endpoints go
    /// on receiving.
    pub(super) fn begin_stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.inbox.iter().for_each(Inbox::stop_taking);
    }

    pub(super) async fn workers_stopped(&self) {
        join_all(self.inbox.iter().map(Inbox::workers_stopped)).await;
    }

    pub(super) async fn stop(&self, limit: Duration) {
        let direct = join_all(self.direct_layers().map(|layer| layer.drain_within(limit)));
        let inbox = join_all(self.inbox.iter().map(|inbox| inbox.shutdown(limit)));
        for left in join(direct, inbox).await.0.iter().flatten() {
            tracing::error!(
                scope = left.scope(),
                dedup_key = left.delivery().dedup_key(),
                handled = left.is_handled(),
                "stopping with a delivery in progress"
            );
        }
    }

    fn direct_layers(&self) -> impl Iterator<Item = &WebhookLayer> {
        self.routes
            .iter()
            .filter_map(|route| route.direct_layer.as_ref())
    }

    /// A slash at the end makes no difference, unless two endpoints differ only in that.
    fn route(&self, path: &str) -> Option<(usize, &ServedEndpoint)> {
        let mut routes = self.routes.iter().enumerate();
        let exact = routes.clone().find(|(_, route)| route.path == path);
        let bare = path.trim_end_matches('/');
        exact.or_else(|| routes.find(|(_, route)| route.path.trim_end_matches('/') == bare))
    }

    /// Answers a platform's probe. A stranger can ask too, so the answer gives no reason.
    async fn probe(self: &Arc<Self>, method: &Method, path: &str) -> Option<Response<Body>> {
        match (method, path) {
            (&Method::GET | &Method::HEAD, "/healthz") => Some(text(StatusCode::OK, "ok\n")),
            (&Method::GET | &Method::HEAD, "/readyz") => Some(if self.was_just_ready().await {
                text(StatusCode::OK, "ready\n")
            } else {
                text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
            }),
            _ => None,
        }
    }

    async fn was_just_ready(self: &Arc<Self>) -> bool {
        let endpoints = self.clone();
        let test = async move { endpoints.ready().await.is_ok() };
        self.public_readiness.is_ready(test).await && !self.is_stopping.load(Ordering::Relaxed)
    }
}

impl ServedEndpoint {
    async fn can_work(&self) -> bool {
        match &self.probe {
            Some(probe) => probe().await,
            None => true,
        }
    }
}

impl Responder for Endpoints {
    const LISTENER: &'static str = "webhooks";

    async fn answer(self: &Arc<Self>, request: Request<Body>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let refuse = |refusal: ServerRefusal, status| {
            // The query is left out, since it may hold a token.
            let request = format!("{:.20} {:.100}", head.method.as_str(), head.uri.path());
            refusal.report(Self::LISTENER, Some(&request));
            text(status, format!("{}\n", refusal.cause()))
        };
        let Some((index, route)) = self.route(head.uri.path()) else {
            let probe = self.probe(&head.method, head.uri.path()).await;
            return probe
                .unwrap_or_else(|| refuse(ServerRefusal::UnknownPath, StatusCode::NOT_FOUND));
        };
        let scheme = &route.scheme;
        if !scheme.methods().contains(&head.method) {
            let mut response = refuse(ServerRefusal::WrongMethod, StatusCode::METHOD_NOT_ALLOWED);
            let names: Vec<&str> = scheme.methods().iter().map(Method::as_str).collect();
            if let Ok(list) = HeaderValue::try_from(names.join(", ")) {
                response.headers_mut().insert(ALLOW, list);
            }
            return response;
        }
        let Some(place) = self.shares.take(index) else {
            let mut response = refuse(ServerRefusal::EndpointBusy, StatusCode::SERVICE_UNAVAILABLE);
            response.headers_mut().insert(RETRY_AFTER, 5.into());
            return response;
        };
        // A handler keeps the head, and so the place, even if its sender hangs up.
        head.extensions.insert(place.clone());

        (route.answer)(Request::from_parts(head, body)).await
    }
}
