use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use http::{Response, StatusCode};
use tracing::Level;

use super::endpoint::Endpoint;
use super::response;
use crate::{Delivery, Rejection, meter};

/// How one request ended, as [`on_outcome`](crate::WebhookLayerBuilder::on_outcome) gets it.
#[derive(Clone, Debug)]
pub struct Outcome {
    scope: Arc<str>,
    kind: OutcomeKind,
    status: Option<StatusCode>,
    rejection: Option<Rejection>,
    pub(super) delivery: Option<Delivery>,
    pub(super) handler_time: Option<Duration>,
    pub(super) lease_lost: bool,
    pub(super) record_failed: bool,
    pub(super) sender_gone: bool,
}

impl Outcome {
    /// What became of the request.
    pub fn kind(&self) -> OutcomeKind {
        self.kind
    }

    /// The endpoint's scope, which is `default` unless one was named.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// The status of the answer. There is none for a service's `Err` or an abandoned request.
    pub fn status(&self) -> Option<StatusCode> {
        self.status
    }

    /// The cause, where it was the layer that answered with an error.
    pub fn rejection(&self) -> Option<&Rejection> {
        self.rejection.as_ref()
    }

    /// The delivery, if the request was authentic.
    pub fn delivery(&self) -> Option<&Delivery> {
        self.delivery.as_ref()
    }

    /// How long the handler ran, if it did.
    pub fn handler_time(&self) -> Option<Duration> {
        self.handler_time
    }

    /// Whether the handler ran for some time without a lease, so that another attempt may have run too.
    pub fn lease_lost(&self) -> bool {
        self.lease_lost
    }

    /// Whether the store failed to record a handled event. The layer goes on trying.
    pub fn record_failed(&self) -> bool {
        self.record_failed
    }

    /// Whether the response future was dropped before there was an answer.
    pub fn sender_gone(&self) -> bool {
        self.sender_gone
    }
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutcomeKind {
    /// The handler answered 2xx.
    Handled,
    /// The handler ran, and the event is not acknowledged.
    Failed,
    /// The event had been handled before.
    Duplicate,
    /// The layer refused the request, and the handler did not run.
    Rejected,
    /// The layer answered an endpoint verification challenge.
    Challenge,
    /// The request was dropped before its handler could start, or with the runtime.
    Abandoned,
}

impl OutcomeKind {
    /// Its name in logs and metrics: the variant's, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Handled => "handled",
            Self::Failed => "failed",
            Self::Duplicate => "duplicate",
            Self::Rejected => "rejected",
            Self::Challenge => "challenge",
            Self::Abandoned => "abandoned",
        }
    }
}

pub(super) type OutcomeHook = Box<dyn Fn(&Outcome) + Send + Sync>;

/// Tells the outcome when it is dropped, which makes it one for each request, whatever happens.
pub(super) struct Report {
    endpoint: Arc<Endpoint>,
    pub(super) outcome: Outcome,
}

impl Report {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        let outcome = Outcome {
            scope: endpoint.scope.clone(),
            kind: OutcomeKind::Abandoned,
            status: None,
            rejection: None,
            delivery: None,
            handler_time: None,
            lease_lost: false,
            record_failed: false,
            sender_gone: false,
        };
        Self { endpoint, outcome }
    }

    pub(super) fn end(mut self, kind: OutcomeKind, status: Option<StatusCode>) {
        (self.outcome.kind, self.outcome.status) = (kind, status);
    }

    pub(super) fn answer(self, kind: OutcomeKind, response: Response<Body>) -> Response<Body> {
        self.end(kind, Some(response.status()));
        response
    }

    pub(super) fn reject(mut self, rejection: Rejection) -> Response<Body> {
        let kind = if self.outcome.handler_time.is_some() {
            OutcomeKind::Failed
        } else {
            OutcomeKind::Rejected
        };
        self.outcome.rejection = Some(rejection.clone());
        let response = response::rejected(rejection, self.endpoint.shared.map_rejection.as_ref());
        self.answer(kind, response)
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.outcome.sender_gone |= self.outcome.kind == OutcomeKind::Abandoned;
        log(&self.outcome);
        count(&self.outcome);
        if let Some(hook) = &self.endpoint.shared.on_outcome {
            // The panic hook has reported it, and it must not change the answer.
            let _ = catch_unwind(AssertUnwindSafe(|| hook(&self.outcome)));
        }
    }
}

/// Nothing from a request that is not authentic is logged, and no header but the id ever is.
fn log(outcome: &Outcome) {
    macro_rules! log_at {
        ($level:expr) => {
            tracing::event!(
                $level,
                scope = outcome.scope(),
                outcome = outcome.kind.as_str(),
                status = outcome.status.map(|status| status.as_u16()),
                code = outcome.rejection().map(Rejection::code),
                detail = outcome.rejection().map(ToString::to_string),
                dedup_key = outcome.delivery().and_then(Delivery::dedup_key),
                tenant = outcome.delivery().and_then(Delivery::tenant),
                secret = outcome.delivery().map(Delivery::secret_index),
                handler_time = outcome.handler_time.map(tracing::field::debug),
                sender_gone = outcome.sender_gone.then_some(true),
                "webhook",
            )
        };
    }
    match outcome.kind {
        OutcomeKind::Handled | OutcomeKind::Duplicate | OutcomeKind::Challenge => {
            log_at!(Level::INFO)
        }
        OutcomeKind::Failed | OutcomeKind::Rejected | OutcomeKind::Abandoned => {
            log_at!(Level::WARN)
        }
    }
}

fn count(outcome: &Outcome) {
    let scope = &outcome.scope;
    meter::request(
        scope,
        outcome.kind.as_str(),
        outcome.rejection().map_or("none", Rejection::code),
    );
    if let Some(delivery) = &outcome.delivery {
        meter::secret_matched(scope, delivery.secret_index());
    }
    if let Some(time) = outcome.handler_time {
        meter::handler_time(scope, time);
    }
    if outcome.lease_lost {
        meter::lease_lost(scope);
    }
    if outcome.record_failed {
        meter::record_failed(scope);
    }
}
