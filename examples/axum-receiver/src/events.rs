//! Your code goes here.
//!
//! Every delivery that reaches `handle` is authentic. Answer 2xx only when the work is safely done
//! or stored: the sender then stops, and the event is not handled again. An error leaves it open
//! for a retry, and its text is logged and kept in the inbox. Senders wait only a few seconds, so
//! use an inbox for slow work.

use axum::http::StatusCode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tower_webhook::{Delivery, HandlerError};

/// The status for the sender, and the cause for you.
type Failure = (StatusCode, HandlerError);

pub async fn handle(delivery: Delivery) -> Result<StatusCode, Failure> {
    // The type comes from the signed body. A header could have been changed on the way.
    match delivery.event_type() {
        // From LinkHarbor.
        Some("page.published") => {
            let PagePublished { page_id, version } = data(&delivery)?;
            tracing::info!(page_id, version, "a page was published");
        }
        // From Usher, or from Clerk.
        Some("user.created") => match data(&delivery)? {
            UserCreated::Usher { user } => tracing::info!(
                user = user.id,
                verified = user.email_verified,
                "a user was created"
            ),
            UserCreated::Clerk { id } => tracing::info!(user = id, "a user was created"),
        },
        Some("webhook.test") => tracing::info!("the test event arrived"),
        // Senders add new event types. An error would make them retry, and eventually disable the
        // endpoint.
        other => tracing::info!(
            event_type = other.or(delivery.unsigned_event_type()),
            "acknowledged an event of a type that is not handled"
        ),
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
struct PagePublished {
    page_id: u64,
    version: u64,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "data has neither a user with id and emailVerified, nor an id"
)]
enum UserCreated {
    Usher { user: User },
    Clerk { id: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct User {
    id: String,
    email_verified: bool,
}

/// Parses the event's `data`. An event with an unexpected shape is not acknowledged, so it can be
/// resent after a fix.
fn data<T: DeserializeOwned>(delivery: &Delivery) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Event<T> {
        data: T,
    }
    delivery.json().map(|Event { data }| data).map_err(|error| {
        let cause = format!("the event does not have the expected shape: {error}");
        (StatusCode::UNPROCESSABLE_ENTITY, HandlerError::new(cause))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tower_webhook::{Scheme, Signer};

    use super::*;

    async fn answer(scheme: Scheme, event: Value) -> Result<StatusCode, StatusCode> {
        let secret = scheme.generate_secret().unwrap();
        let signer = Signer::new(scheme, [secret]).unwrap();
        let delivery = signer.delivery(event.to_string()).unwrap();
        handle(delivery).await.map_err(|(status, _)| status)
    }

    #[tokio::test]
    async fn handles_a_published_page() {
        let event =
            json!({"id": "1", "event": "page.published", "data": {"page_id": 7, "version": 3}});
        assert_eq!(
            answer(Scheme::linkharbor(), event).await,
            Ok(StatusCode::NO_CONTENT)
        );
    }

    #[tokio::test]
    async fn handles_a_new_user() {
        let event = json!({"type": "user.created", "data": {"user": {"id": "u_1", "emailVerified": true, "image": null}}});
        assert_eq!(
            answer(Scheme::standard(), event).await,
            Ok(StatusCode::NO_CONTENT)
        );
    }

    #[tokio::test]
    async fn handles_a_new_user_from_clerk() {
        let event = json!({"type": "user.created", "data": {"id": "user_1", "object": "user"}});
        assert_eq!(
            answer(Scheme::standard(), event).await,
            Ok(StatusCode::NO_CONTENT)
        );
    }

    #[tokio::test]
    async fn acknowledges_an_unknown_type() {
        assert_eq!(
            answer(Scheme::standard(), json!({"type": "something.new"})).await,
            Ok(StatusCode::NO_CONTENT)
        );
    }

    #[tokio::test]
    async fn does_not_acknowledge_a_known_type_that_it_cannot_read() {
        let event = json!({"type": "user.created", "data": {}});
        assert_eq!(
            answer(Scheme::standard(), event).await,
            Err(StatusCode::UNPROCESSABLE_ENTITY)
        );
    }
}
