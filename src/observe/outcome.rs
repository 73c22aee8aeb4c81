use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use crate::delivery::Delivery;
use crate::rejection::Rejection;

/// How one request ended, as [`on_outcome`](crate::WebhookLayerBuilder::on_outcome) gets it.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(crate) scope: Arc<str>,
    pub(crate) kind: OutcomeKind,
    pub(crate) status: Option<StatusCode>,
    pub(crate) rejection: Option<Rejection>,
    pub(crate) delivery: Option<Delivery>,
    pub(crate) handler_time: Option<Duration>,
    pub(crate) lease_lost: bool,
    pub(crate) record_failed: bool,
    pub(crate) sender_gone: bool,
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

    /// What holds for a request until something else becomes of it.
    pub(crate) fn abandoned(scope: Arc<str>) -> Self {
        Self {
            scope,
            kind: OutcomeKind::Abandoned,
            status: None,
            rejection: None,
            delivery: None,
            handler_time: None,
            lease_lost: false,
            record_failed: false,
            sender_gone: false,
        }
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
