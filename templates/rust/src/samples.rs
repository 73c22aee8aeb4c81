//! Two handlers that read their events, for LinkHarbor, Usher and Clerk. Change them or delete them.

use axum::http::StatusCode;
use serde::Deserialize;
use tower_webhook::{Delivery, HandlerError, JsonBody};

/// If the body has another shape, `JsonBody` fails and names the field. The event is then not
/// acknowledged, or the inbox keeps it as a dead event, so it can run after a fix.
pub async fn page_published(JsonBody(event): JsonBody<Event<PagePublished>>) -> StatusCode {
    let PagePublished { page_id, version } = event.data;
    tracing::info!(page_id, version, "a page was published");
    StatusCode::NO_CONTENT
}

/// A handler can also read the `Delivery` itself, and fail with a status for the sender and a cause
/// for you. The event is then tried again.
pub async fn user_created(delivery: Delivery) -> Result<StatusCode, (StatusCode, HandlerError)> {
    let Event { data } = delivery.json().map_err(|error| {
        let cause = format!("the event does not have the expected shape: {error}");
        (StatusCode::UNPROCESSABLE_ENTITY, HandlerError::new(cause))
    })?;
    match data {
        UserCreated::Usher { user } => tracing::info!(
            user = user.id,
            verified = user.email_verified,
            "a user was created"
        ),
        UserCreated::Clerk { id } => tracing::info!(user = id, "a user was created"),
    }
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize)]
pub struct Event<T> {
    data: T,
}

#[derive(Deserialize)]
pub struct PagePublished {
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

#[cfg(test)]
mod tests {
    use axum::http::Request;
    use serde_json::{Value, json};
    use tower::ServiceExt;
    use tower_webhook::{Body, Scheme, Signer};

    use crate::events::router;

    async fn answer(scheme: Scheme, event: Value) -> u16 {
        let secret = scheme.generate_secret().unwrap();
        let signer = Signer::new(scheme, [secret]).unwrap();
        let delivery = signer.delivery(event.to_string()).unwrap();
        let request = Request::post("/").extension(delivery).body(Body::empty());
        let Ok(response) = router().oneshot(request.unwrap()).await;
        response.status().as_u16()
    }

    #[tokio::test]
    async fn handles_a_published_page() {
        let event =
            json!({"id": "1", "event": "page.published", "data": {"page_id": 7, "version": 3}});
        assert_eq!(answer(Scheme::linkharbor(), event).await, 204);
    }

    #[tokio::test]
    async fn handles_a_new_user() {
        let event = json!({"type": "user.created", "data": {"user": {"id": "u_1", "emailVerified": true, "image": null}}});
        assert_eq!(answer(Scheme::standard(), event).await, 204);
    }

    #[tokio::test]
    async fn handles_a_new_user_from_clerk() {
        let event = json!({"type": "user.created", "data": {"id": "user_1", "object": "user"}});
        assert_eq!(answer(Scheme::standard(), event).await, 204);
    }

    #[tokio::test]
    async fn acknowledges_an_unknown_type() {
        assert_eq!(
            answer(Scheme::standard(), json!({"type": "something.new"})).await,
            200
        );
    }

    #[tokio::test]
    async fn does_not_acknowledge_a_known_type_that_it_cannot_read() {
        let event = json!({"type": "user.created", "data": {}});
        assert_eq!(answer(Scheme::standard(), event).await, 422);
        let event = json!({"id": "1", "event": "page.published", "data": {}});
        assert_eq!(answer(Scheme::linkharbor(), event).await, 500);
    }
}
