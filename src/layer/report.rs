use std::sync::Arc;

use axum_core::body::Body;
use http::{Response, StatusCode};

use super::endpoint::Endpoint;
use crate::observe::{OfferedSecret, Outcome, OutcomeKind, publish};
use crate::rejection::Rejection;
use crate::verify::handshake::HandshakeAnswer;

/// Publishes the outcome when it is dropped, so that every request has exactly one outcome.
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

    pub(super) fn answer(mut self, kind: OutcomeKind, response: Response<Body>) -> Response<Body> {
        if kind == OutcomeKind::Failed {
            self.outcome.handler_error = response.extensions().get().cloned().map(Box::new);
        }
        self.end(kind, Some(response.status()));
        response
    }

    pub(super) fn answer_handshake(mut self, answer: HandshakeAnswer) -> Response<Body> {
        self.outcome.offered_secret = answer.offered_secret.map(OfferedSecret::new);
        self.answer(OutcomeKind::Challenge, answer.response.map(Body::from))
    }

    pub(super) fn reject(mut self, rejection: Rejection) -> Response<Body> {
        let kind = match self.outcome.handler_time {
            Some(_) => OutcomeKind::Failed,
            None => OutcomeKind::Rejected,
        };
        self.outcome.rejection = Some(rejection.clone());
        let response = self.endpoint.rejected(rejection);
        self.answer(kind, response)
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        self.outcome.sender_gone |= self.outcome.kind == OutcomeKind::Abandoned;
        let endpoint = &self.endpoint;
        publish(
            &self.outcome,
            &endpoint.outage_log,
            endpoint.config.on_outcome.as_ref(),
        );
    }
}
