//! The `webhook-id` that the application gets.

use tower_webhook::Delivery;

use crate::webhook_id;

/// It is the same on every attempt and every replica, and differs between events and endpoints.
pub fn of(scheme: &str, scope: &str, delivery: &Delivery) -> String {
    let stored = delivery.inbox_id().zip(delivery.received_at());
    match (delivery.dedup_key(), stored) {
        (Some(key), _) => webhook_id::of_key(scheme, scope, key),
        (None, Some((id, received_at))) => webhook_id::of_stored(scheme, scope, id, received_at),
        // Distinct events can have equal bodies, so nothing identifies this event, and its id is
        // random.
        (None, None) => format!("msg_{}", uuid::Uuid::new_v4().simple()),
    }
}
