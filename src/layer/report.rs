use std::sync::Arc;

use axum_core::body::Body;
use http::{Response, StatusCode};

use super::endpoint::Endpoint;
use super::response;
use crate::observe::{Outcome, OutcomeKind, publish};
use crate::rejection::Rejection;

/// Publishes the outcome when it is dropped, so that each request has one, whatever happens.
pub(super) struct Report {
    endpoint: Arc<Endpoint>,
    pub(super) outcome: Outcome,
}

impl Report {
    pub(super) fn new(endpoint: Arc<Endpoint>) -> Self {
        Self {
            outcome: Outcome::abandoned(endpoint.processor.scope().clone()),
            endpoint,
        }
    }

    pub(super) fn end(mut self, kind: OutcomeKind, status: Option<StatusCode>) {
        self.outcome.kind = kind;
        self.outcome.status = status;
    }

    pub(super) fn answer(self, kind: OutcomeKind, response: Response<Body>) -> Response<Body> {
        self.end(kind, Some(response.status()));
        response
    }

    pub(super) fn reject(mut self, rejection: Rejection) -> Response<Body> {
        let kind = match self.outcome.handler_time {
            Some(_) => OutcomeKind::Failed,
            None => OutcomeKind::Rejected,
        };
        self.outcome.rejection = Some(rejection.clone());
        let response = response::rejected(rejection, self.endpoint.intake.map_rejection.as_ref());
        self.answer(kind, response)
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.outcome.sender_gone |= self.outcome.kind == OutcomeKind::Abandoned;
        publish(&self.outcome, self.endpoint.intake.on_outcome.as_ref());
    }
}
