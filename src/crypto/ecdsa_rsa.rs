//! ECDSA and RSA keys, over aws-lc-rs.

use std::sync::Arc;

use aws_lc_rs::encoding::{AsDer, PublicKeyX509Der};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    self as aws, EcdsaKeyPair, KeyPair as _, ParsedPublicKey, UnparsedPublicKey,
};
use zeroize::Zeroizing;

use super::{Algorithm, Fault, KeyKind};

/// A public key, and perhaps its private half.
#[derive(Clone)]
pub(crate) struct KeyPair {
    pub(super) kind: KeyKind,
    /// A `SubjectPublicKeyInfo`.
    pub(super) public_der: Arc<[u8]>,
    pub(super) private: Option<Arc<Private>>,
}

pub(super) enum Private {
    Ecdsa(EcdsaKeyPair),
    Rsa(rsa::KeyPair),
}

impl KeyPair {
    /// From a `SubjectPublicKeyInfo`, or from the bare key inside one.
    pub(super) fn public(kind: KeyKind, bytes: &[u8]) -> Result<Self, Fault> {
        let der: Option<PublicKeyX509Der<'_>> = if kind == KeyKind::Rsa {
            let key = rsa::PublicKey::from_der(bytes).ok();
            let key = key.filter(|key| (256..=1024).contains(&key.modulus_len()));
            key.and_then(|key| key.as_der().ok())
        } else {
            let key = ParsedPublicKey::new(&aws::ECDSA_P256_SHA256_ASN1, bytes);
            key.ok().and_then(|key| key.as_der().ok())
        };
        Ok(Self {
            kind,
            public_der: der.ok_or(wrong_kind(kind))?.as_ref().into(),
            private: None,
        })
    }

    /// From PKCS#8.
    pub(super) fn private(kind: KeyKind, der: &[u8]) -> Result<Self, Fault> {
        let private = if kind == KeyKind::Rsa {
            rsa::KeyPair::from_pkcs8(der).map(Private::Rsa)
        } else {
            EcdsaKeyPair::from_pkcs8(&aws::ECDSA_P256_SHA256_ASN1_SIGNING, der).map(Private::Ecdsa)
        };
        let private = private.map_err(|_| wrong_kind(kind))?;
        let public = match &private {
            Private::Ecdsa(key) => Self::public(kind, key.public_key().as_ref()),
            Private::Rsa(key) => Self::public(kind, key.public_key().as_ref()),
        };
        Ok(Self {
            private: Some(Arc::new(private)),
            ..public?
        })
    }

    /// A new private key, in PKCS#8.
    pub(crate) fn generate(kind: KeyKind) -> Result<Zeroizing<Vec<u8>>, Unspecified> {
        Ok(Zeroizing::new(if kind == KeyKind::Rsa {
            let key = rsa::KeyPair::generate(KeySize::Rsa2048)?;
            key.as_der()?.as_ref().to_vec()
        } else {
            let key = EcdsaKeyPair::generate(&aws::ECDSA_P256_SHA256_ASN1_SIGNING)?;
            key.to_pkcs8v1()?.as_ref().to_vec()
        }))
    }

    pub(super) fn verifies(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        let algorithm: &dyn aws::VerificationAlgorithm = match algorithm {
            Algorithm::EcdsaP256Der => &aws::ECDSA_P256_SHA256_ASN1,
            Algorithm::EcdsaP256Raw => &aws::ECDSA_P256_SHA256_FIXED,
            Algorithm::RsaSha1 => &aws::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::RsaSha256 => &aws::RSA_PKCS1_2048_8192_SHA256,
            _ => return false,
        };
        let key = UnparsedPublicKey::new(algorithm, &self.public_der);
        key.verify(message, signature).is_ok()
    }

    pub(super) fn sign(&self, algorithm: Algorithm, message: &[u8]) -> Option<Vec<u8>> {
        let random = SystemRandom::new();
        let ecdsa = |key: &EcdsaKeyPair| Some(key.sign(&random, message).ok()?.as_ref().to_vec());
        match (self.private.as_deref()?, algorithm) {
            (Private::Ecdsa(key), Algorithm::EcdsaP256Der) => ecdsa(key),
            (Private::Ecdsa(key), Algorithm::EcdsaP256Raw) => ecdsa(
                &key.with_algorithm(&aws::ECDSA_P256_SHA256_FIXED_SIGNING)
                    .ok()?,
            ),
            (Private::Rsa(key), Algorithm::RsaSha256) => {
                let mut signature = vec![0; key.public_modulus_len()];
                let signed = key.sign(&aws::RSA_PKCS1_SHA256, &random, message, &mut signature);
                signed.ok().map(|()| signature)
            }
            _ => None,
        }
    }
}

pub(super) fn wrong_kind(kind: KeyKind) -> Fault {
    if kind == KeyKind::Rsa {
        "is not an RSA key of 2,048 to 8,192 bits, which this scheme requires"
    } else {
        "is not an ECDSA key on P-256, which this scheme requires"
    }
}
