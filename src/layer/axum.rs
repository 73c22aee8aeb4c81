//! What the layer knows of axum.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::{FromRequestParts, MatchedPath};
use axum::response::{IntoResponse, Response};
use http::request::Parts;

use super::response;
use crate::delivery::Delivery;
use crate::rejection::{Rejection, RejectionKind};

/// On a route without the layer it answers 500, and the handler does not run.
impl<S: Sync> FromRequestParts<S> for Delivery {
    type Rejection = Rejection;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Rejection> {
        head.extensions.get().cloned().ok_or_else(|| {
            let rejection = RejectionKind::LayerMissing
                .because("this route takes a Delivery, and has no WebhookLayer");
            tracing::error!(route = route(head), "{rejection}");
            rejection
        })
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        response::rejected(self, None)
    }
}

/// Notices one scope on two routes, where each would take the other's events for duplicates.
#[derive(Default)]
pub(super) struct Routes {
    first: OnceLock<Box<str>>,
    has_warned: AtomicBool,
}

impl Routes {
    pub(super) fn note(&self, scope: &str, head: &Parts) {
        let Some(route) = route(head) else { return };
        let first = &**self.first.get_or_init(|| route.into());
        if first != route && !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                scope,
                first,
                second = route,
                "one scope serves two routes, so an event sent to both is handled at one; use WebhookLayer::nested",
            );
        }
    }
}

fn route(head: &Parts) -> Option<&str> {
    head.extensions.get().map(MatchedPath::as_str)
}
