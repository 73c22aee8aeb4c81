//! Starts and stops the endpoints, routes each request to one, and reports their readiness.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use http::header::{ALLOW, RETRY_AFTER};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use tokio::sync::Mutex;
use tower_layer::Layer;
use tower_service::Service;
use tower_webhook::inbox::Inbox;
use tower_webhook::{Body, Webhook, WebhookLayer};

use super::config::file::BadSetting;
use super::forward::handler::{Forward, Forwarder};
use super::metrics;
use super::plan::Plan;
use super::refusal::Refusal;
use super::rejected::RejectedFolder;
use super::scopes;
use super::server::{Responder, text};
use super::shares::Shares;
use super::storage::Stores;
use super::summary::Summary;

/// Anyone can ask for readiness on the senders' address, and a check may connect to the application.
const PUBLIC_READINESS_AGE: Duration = Duration::from_secs(1);

pub struct Gateway {
    routes: Vec<Route>,
    inbox: Option<Inbox>,
    rejected: Option<RejectedFolder>,
    shares: Arc<Shares>,
    is_stopping: AtomicBool,
    public_readiness: Mutex<Option<(Instant, bool)>>,
}

struct Route {
    summary: Summary,
    forwarder: Arc<Forwarder>,
    service: Webhook<Forward>,
    /// Set only in direct mode. In inbox mode, the inbox manages the layer.
    direct_layer: Option<WebhookLayer>,
}

impl Gateway {
    pub async fn start(plan: Plan, max_connections: usize) -> Result<Self, BadSetting> {
        let rejected = plan.save_rejected.map(RejectedFolder::open).transpose();
        let rejected = rejected.map_err(|error| BadSetting::new("save_rejected", error))?;
        let mut inbox = None;
        if let Some(url) = &plan.inbox {
            tracing::info!("the inbox is {url}");
            let connected = Inbox::connect(url.as_str()).await;
            inbox = Some(connected.map_err(|error| BadSetting::new("inbox", error))?);
        }

        // No worker starts until every store is open and every scope is ours, so that a failed start takes no event.
        let mut stores = Stores::default();
        let mut opened = Vec::new();
        for (index, endpoint) in plan.endpoints.into_iter().enumerate() {
            let bad = |error: crate::Error| BadSetting::new("store", error).of_endpoint(index);
            let mut builder = endpoint.layer;
            if let Some(url) = &endpoint.store {
                let with_store = stores.add_to(builder, &endpoint.summary.scope, url).await;
                builder = with_store.map_err(|error| bad(error.into()))?;
            }
            let layer = builder.build().map_err(|error| bad(error.into()))?;
            opened.push((endpoint.summary, layer, endpoint.forward, endpoint.worker));
        }
        if let Some(inbox) = &inbox {
            let endpoints: Vec<_> = opened.iter().map(|it| (&it.0, &it.1)).collect();
            scopes::claim(inbox, &endpoints, &plan.scopes).await?;
        }
        let mut routes = Vec::new();
        for (index, (summary, layer, forward, worker)) in opened.into_iter().enumerate() {
            let (service, direct_layer) = match inbox.as_ref().zip(worker) {
                Some((inbox, worker)) => {
                    let bad = |error| BadSetting::new("retries", error).of_endpoint(index);
                    (inbox.endpoint(layer, worker).map_err(bad)?, None)
                }
                None => (layer.layer(forward.clone()), Some(layer)),
            };
            metrics::register_endpoint(&summary.scope);
            routes.push(Route {
                summary,
                forwarder: forward.0,
                service,
                direct_layer,
            });
        }
        Ok(Self {
            shares: Shares::new(max_connections, routes.len()),
            routes,
            inbox,
            rejected,
            is_stopping: AtomicBool::new(false),
            public_readiness: Mutex::default(),
        })
    }

    pub fn announce(&self, address: SocketAddr) {
        for route in &self.routes {
            tracing::info!("{}", route.summary);
        }
        let only_path = match &self.routes[..] {
            [route] => &route.summary.path,
            _ => "",
        };
        tracing::info!("listening on http://{address}{only_path}");
    }

    /// Fails with the reason if the gateway cannot accept an event now.
    pub async fn ready(&self) -> Result<(), String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return Err("the gateway is stopping".to_owned());
        }
        let stores_events = self.routes.iter().any(|route| route.direct_layer.is_none());
        if let Some(inbox) = self.inbox.as_ref().filter(|_| stores_events) {
            inbox.ready().await.map_err(|cause| cause.to_string())?;
        }
        for layer in self.direct_layers() {
            layer.ready().await.map_err(|cause| cause.to_string())?;
        }
        // One application that is down must not take the other endpoints out of a load balancer.
        let probes = self
            .routes
            .iter()
            .map(|route| route.forwarder.target.takes_connections());
        if stores_events || join_all(probes).await.contains(&true) {
            Ok(())
        } else {
            Err("no application accepts connections, and no endpoint has an inbox".to_owned())
        }
    }

    /// The gateway is not ready from now on, and its workers take no new events. The endpoints go
    /// on receiving.
    pub fn begin_stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.inbox.iter().for_each(Inbox::stop_taking);
    }

    pub async fn workers_stopped(&self) {
        join_all(self.inbox.iter().map(Inbox::workers_stopped)).await;
    }

    pub async fn stop(&self, limit: Duration) {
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
    fn route(&self, path: &str) -> Option<(usize, &Route)> {
        let mut routes = self.routes.iter().enumerate();
        let exact = routes.clone().find(|(_, route)| route.summary.path == path);
        let bare = path.trim_end_matches('/');
        exact.or_else(|| routes.find(|(_, route)| route.summary.path.trim_end_matches('/') == bare))
    }

    /// Answers a platform's probe. A stranger can ask too, so the answer gives no reason.
    async fn probe(&self, method: &Method, path: &str) -> Option<Response<Body>> {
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

    async fn was_just_ready(&self) -> bool {
        let mut last = self.public_readiness.lock().await;
        if last.is_none_or(|(time, _)| time.elapsed() >= PUBLIC_READINESS_AGE) {
            let is_ready = self.ready().await.is_ok();
            *last = Some((Instant::now(), is_ready));
        }
        last.is_some_and(|(_, is_ready)| is_ready) && !self.is_stopping.load(Ordering::Relaxed)
    }
}

impl Responder for Gateway {
    const LISTENER: &'static str = "webhooks";

    async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let refuse = |refusal: Refusal, status| {
            // The query is left out, since it may hold a token.
            let request = format!("{:.20} {:.100}", head.method.as_str(), head.uri.path());
            refusal.report(Self::LISTENER, Some(&request));
            text(status, format!("{}\n", refusal.cause()))
        };
        let Some((index, route)) = self.route(head.uri.path()) else {
            let probe = self.probe(&head.method, head.uri.path()).await;
            return probe.unwrap_or_else(|| refuse(Refusal::UnknownPath, StatusCode::NOT_FOUND));
        };
        let scheme = &route.forwarder.scheme;
        if !scheme.methods().contains(&head.method) {
            let mut response = refuse(Refusal::WrongMethod, StatusCode::METHOD_NOT_ALLOWED);
            let names: Vec<&str> = scheme.methods().iter().map(Method::as_str).collect();
            if let Ok(list) = HeaderValue::try_from(names.join(", ")) {
                response.headers_mut().insert(ALLOW, list);
            }
            return response;
        }
        let Some(place) = self.shares.take(index) else {
            let mut response = refuse(Refusal::EndpointBusy, StatusCode::SERVICE_UNAVAILABLE);
            response.headers_mut().insert(RETRY_AFTER, 5.into());
            return response;
        };
        // A forward keeps the head, and so the place, even if its sender hangs up.
        head.extensions.insert(place.clone());

        let request = Request::from_parts(head, body);
        let folder = self.rejected.as_ref();
        // The layer is always ready.
        let mut service = route.service.clone();
        let Ok(response) = match folder.and_then(|folder| folder.record(&request, scheme)) {
            Some(recording) => {
                let answer = service.call(request.map(|body| recording.copy(body))).await;
                answer.inspect(|response| recording.finish(response))
            }
            None => service.call(request).await,
        };
        response
    }
}
