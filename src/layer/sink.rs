//! The interface through which the layer uses an inbox.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::request::Parts;

use crate::delivery::Delivery;
use crate::process::Settings;
use crate::rejection::Rejection;
#[cfg(feature = "axum")]
use crate::store::{Key, StoreError};

/// Takes verified deliveries in place of the inner service.
pub(crate) trait Sink: Send + Sync {
    /// Stores the event, and returns once it is on disk. Returns its id, or `None` for a duplicate.
    fn store<'a>(&'a self, arrival: Arrival<'a>) -> BoxFuture<'a, Result<Option<i64>, Rejection>>;

    /// Records a key that belongs to no event, for good.
    #[cfg(feature = "axum")]
    fn mark(&self, key: Key) -> BoxFuture<'_, Result<(), StoreError>>;

    #[cfg(feature = "axum")]
    fn is_marked(&self, key: Key) -> BoxFuture<'_, Result<bool, StoreError>>;
}

#[cfg_attr(
    not(feature = "_sql"),
    allow(dead_code, reason = "only an inbox reads it")
)]
pub(crate) struct Arrival<'a> {
    pub(crate) scope: &'a Arc<str>,
    pub(crate) settings: &'a Settings,
    pub(crate) head: Box<Parts>,
    pub(crate) delivery: &'a Delivery,
}

#[cfg(any(feature = "axum", feature = "_sql"))]
pub(crate) fn inbox_unavailable() -> Rejection {
    crate::RejectionKind::InboxUnavailable.because("the inbox cannot store events now")
}
