//! Takes the place of `axum.rs` without the feature.

use http::Uri;
use http::request::Parts;

pub(super) fn original_uri(head: &Parts) -> &Uri {
    &head.uri
}

#[derive(Default)]
pub(super) struct Routes {}

impl Routes {
    pub(super) fn see(&self, _: &str, _: &Parts) {}
}
