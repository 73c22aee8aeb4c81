//! Ed25519 keys, over ed25519-dalek.

use std::sync::Arc;

use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use super::mac::Signature;
use crate::scheme::{Primitive, Values, Version};

#[derive(Clone)]
pub(super) struct Ed25519Key {
    public: VerifyingKey,
    private: Option<Arc<SigningKey>>,
}

impl Ed25519Key {
    pub(super) fn public(bytes: &[u8]) -> Result<Self, &'static str> {
        let bytes = bytes
            .try_into()
            .map_err(|_| "is not 32 bytes long, as an Ed25519 public key is")?;
        match VerifyingKey::from_bytes(bytes) {
            Ok(public) if !public.is_weak() => Ok(Self {
                public,
                private: None,
            }),
            _ => Err("is not a valid Ed25519 public key"),
        }
    }

    /// From a seed, or from Svix's form: the seed and then the public key.
    pub(super) fn private(bytes: &[u8]) -> Result<Self, &'static str> {
        let private = match (bytes.try_into(), bytes.try_into()) {
            (Ok(seed), _) => SigningKey::from_bytes(seed),
            (_, Ok(pair)) => SigningKey::from_keypair_bytes(pair)
                .map_err(|_| "has two halves that are not one Ed25519 key pair")?,
            _ => return Err("is not 32 or 64 bytes long, as an Ed25519 private key is"),
        };
        Ok(Self {
            public: private.verifying_key(),
            private: Some(Arc::new(private)),
        })
    }

    pub(super) fn public_bytes(&self) -> &[u8] {
        self.public.as_bytes()
    }

    pub(super) fn can_sign(&self) -> bool {
        self.private.is_some()
    }

    pub(super) fn sign(&self, version: &Version, values: &Values<'_>) -> Option<Signature> {
        Some(Signature::new(
            &self
                .private
                .as_ref()?
                .sign(&input(version, values))
                .to_bytes(),
        ))
    }

    pub(super) fn verifies<'a>(
        &self,
        version: &Version,
        values: &Values<'_>,
        offered: impl Iterator<Item = &'a Signature>,
    ) -> bool {
        let mut message = None;
        offered
            .filter_map(|signature| ed25519_dalek::Signature::from_slice(signature.as_bytes()).ok())
            .any(|signature| {
                self.public
                    .verify_strict(
                        message.get_or_insert_with(|| input(version, values)),
                        &signature,
                    )
                    .is_ok()
            })
    }
}

fn input(version: &Version, values: &Values<'_>) -> Vec<u8> {
    let pieces = version.message.pieces(values);
    match version.primitive {
        Primitive::Ed25519OfSha256 => pieces
            .fold(Sha256::new(), Sha256::chain_update)
            .finalize()
            .to_vec(),
        _ => pieces.collect::<Vec<_>>().concat(),
    }
}
