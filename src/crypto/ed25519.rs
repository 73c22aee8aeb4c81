//! Ed25519 keys, over ed25519-dalek.

use std::sync::Arc;

use ed25519_dalek::{Signer as _, SigningKey, VerifyingKey};

#[derive(Clone)]
pub(crate) struct Ed25519Key {
    pub(super) public: VerifyingKey,
    pub(super) private: Option<Arc<SigningKey>>,
}

impl Ed25519Key {
    pub(super) fn public(bytes: &[u8]) -> Result<Self, &'static str> {
        let bytes = bytes
            .try_into()
            .map_err(|_| "is not 32 bytes long, as an Ed25519 public key must be")?;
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
                .map_err(|_| "has two halves that do not form one Ed25519 key pair")?,
            _ => return Err("is not 32 or 64 bytes long, as an Ed25519 private key must be"),
        };
        Ok(Self {
            public: private.verifying_key(),
            private: Some(Arc::new(private)),
        })
    }

    pub(super) fn sign(&self, message: &[u8]) -> Option<Vec<u8>> {
        Some(self.private.as_ref()?.sign(message).to_bytes().into())
    }

    pub(super) fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        ed25519_dalek::Signature::from_slice(signature)
            .is_ok_and(|signature| self.public.verify_strict(message, &signature).is_ok())
    }
}
