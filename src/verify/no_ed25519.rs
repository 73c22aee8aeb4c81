//! Takes the place of `ed25519.rs` without the feature: no such key can be made.

use super::mac::Signature;
use crate::scheme::{Values, Version};

#[derive(Clone)]
pub(super) enum Ed25519Key {}

impl Ed25519Key {
    pub(super) fn public(_: &[u8]) -> Result<Self, &'static str> {
        Err("is an Ed25519 key, which needs the `ed25519` feature of tower-webhook")
    }

    pub(super) fn private(bytes: &[u8]) -> Result<Self, &'static str> {
        Self::public(bytes)
    }

    pub(super) fn public_bytes(&self) -> &[u8] {
        match *self {}
    }

    pub(super) fn can_sign(&self) -> bool {
        match *self {}
    }

    pub(super) fn sign(&self, _: &Version, _: &Values<'_>) -> Option<Signature> {
        match *self {}
    }

    pub(super) fn verifies<'a>(
        &self,
        _: &Version,
        _: &Values<'_>,
        _: impl Iterator<Item = &'a Signature>,
    ) -> bool {
        match *self {}
    }
}
