//! Your code goes here.
//!
//! Every delivery that reaches a handler is authentic. Answer 2xx only when the work is safely done
//! or stored: the sender then stops, and the event is not handled again. An error leaves it open
//! for a retry, and its text is logged and kept in the inbox. Senders wait only a few seconds, so
//! use an inbox for slow work.

use axum::http::StatusCode;
use tower_webhook::{Delivery, EventRouter, HandlerError};

use crate::samples;

/// Says which handler gets each type of event. A pattern such as `invoice.*` works too.
///
/// An event of another type is acknowledged and counted as ignored. Senders add new types, and an
/// error would make them retry, and eventually disable the endpoint.
pub fn router() -> EventRouter {
    // To give the handlers a database pool or a client, add `.with_state(state)` at the end.
    EventRouter::new()
        .on("page.published", samples::page_published) // from LinkHarbor
        .on("user.created", samples::user_created) // from Usher, or from Clerk
        .on("webhook.test", test_event) // from `tower-webhook send`
        .untyped(untyped)
}

/// Copy this handler for each type that you need. `delivery.json()?` reads the body into a struct
/// that derives `serde::Deserialize`.
async fn test_event(delivery: Delivery) -> Result<StatusCode, HandlerError> {
    tracing::info!(bytes = delivery.body().len(), "the test event arrived");
    Ok(StatusCode::NO_CONTENT)
}

/// Some senders' events have no type, and neither has a batch unless an inbox splits it.
async fn untyped(delivery: Delivery) -> StatusCode {
    tracing::info!(
        bytes = delivery.body().len(),
        "an event with no type arrived"
    );
    StatusCode::NO_CONTENT
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use axum::BoxError;
    use tower::{Layer, ServiceExt};
    use tower_webhook::{Body, OutcomeKind, Preset, Signer, WebhookLayer};

    use super::router;

    #[tokio::test]
    async fn handles_a_signed_event_and_refuses_a_forged_one() -> Result<(), BoxError> {
        let scheme = Preset::find("standard")?.test_scheme();
        let (ours, other) = (scheme.generate_secret()?, scheme.generate_secret()?);
        let (report, outcomes) = mpsc::channel();
        let layer = WebhookLayer::builder(scheme.clone())
            .secrets([&ours])
            .public_origin("http://localhost")
            .on_outcome(move |outcome| _ = report.send(outcome.kind()))
            .build()?;

        for (secret, expected) in [(other, OutcomeKind::Rejected), (ours, OutcomeKind::Handled)] {
            let request = Signer::new(scheme.clone(), [secret])?.sign_test_event()?;
            let service = layer.layer(router());
            service.oneshot(request.map(Body::from)).await?;
            assert_eq!(outcomes.try_recv()?, expected);
        }
        Ok(())
    }
}
