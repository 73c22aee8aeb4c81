use std::sync::Arc;

use crate::delivery::Delivery;

/// A delivery that was still in progress when [`drain_within`](crate::WebhookLayer::drain_within)
/// reached its deadline.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub(super) scope: Arc<str>,
    pub(super) delivery: Delivery,
    pub(super) is_handled: bool,
}

impl Unfinished {
    /// The scope of the endpoint that received it.
    pub fn scope(&self) -> &str {
        &self.scope
    }

    /// The delivery.
    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    /// Whether its handler has succeeded, so that only the record in the store is missing. If the
    /// process exits now, another copy of such an event runs again. Any other event is not
    /// acknowledged, and is lost unless its sender sends it again.
    pub fn is_handled(&self) -> bool {
        self.is_handled
    }
}
