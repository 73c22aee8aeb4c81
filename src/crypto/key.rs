//! A key of any kind.

use subtle::Choice;
use zeroize::Zeroizing;

#[cfg(feature = "public-keys")]
use super::KeyPair;
#[cfg(feature = "ed25519")]
use super::ed25519::Ed25519Key;
use super::{Algorithm, Fault, KeyKind, MacKey, Signature};

#[derive(Clone)]
#[allow(
    clippy::large_enum_variant,
    reason = "the large variant is the usual one"
)]
pub(crate) enum CryptoKey {
    Mac(MacKey),
    Plain(Zeroizing<Vec<u8>>),
    #[cfg(feature = "ed25519")]
    Ed25519(Ed25519Key),
    #[cfg(feature = "public-keys")]
    Pair(KeyPair),
}

impl CryptoKey {
    #[cfg_attr(not(feature = "ed25519"), allow(unused_variables))]
    pub(crate) fn ed25519(bytes: &[u8], is_private: bool) -> Result<Self, Fault> {
        #[cfg(not(feature = "ed25519"))]
        return Err("is an Ed25519 key, which needs the `ed25519` feature of tower-webhook");
        #[cfg(feature = "ed25519")]
        if is_private {
            Ed25519Key::private(bytes).map(Self::Ed25519)
        } else {
            Ed25519Key::public(bytes).map(Self::Ed25519)
        }
    }

    #[inline]
    pub(crate) fn is_for(&self, algorithm: Algorithm) -> bool {
        let kind = algorithm.key_kind();
        match self {
            Self::Mac(key) => kind == KeyKind::Hmac(key.hash()),
            Self::Plain(_) => kind == KeyKind::Plain,
            #[cfg(feature = "ed25519")]
            Self::Ed25519(_) => kind == KeyKind::Ed25519,
            #[cfg(feature = "public-keys")]
            Self::Pair(key) => kind == key.kind,
        }
    }

    /// Returns whether any of `offered` is this key's signature of `message`.
    ///
    /// With a shared secret, it compares all of them in constant time. A public key has nothing to
    /// hide, and each verification is slow, so it tries only a limited number.
    #[inline]
    #[cfg_attr(not(feature = "ed25519"), allow(unused_variables))]
    pub(crate) fn verifies<'a>(
        &self,
        algorithm: Algorithm,
        message: impl Iterator<Item = &'a [u8]>,
        offered: impl Iterator<Item = &'a Signature>,
    ) -> Choice {
        let expected = match self {
            Self::Mac(key) => key.sign(message),
            Self::Plain(token) => Signature::of_token(token),
            #[cfg(feature = "ed25519")]
            Self::Ed25519(key) => {
                let message = whole(algorithm, message);
                let mut tries = offered.take(16);
                let is_match = tries.any(|offer| key.verifies(&message, offer.as_bytes()));
                return Choice::from(u8::from(is_match));
            }
            #[cfg(feature = "public-keys")]
            Self::Pair(key) => {
                let message = whole(algorithm, message);
                let verifies =
                    |offer: &Signature| key.verifies(algorithm, &message, offer.as_bytes());
                return Choice::from(u8::from(offered.take(4).any(verifies)));
            }
        };
        offered.fold(Choice::from(0), |any, offer| any | expected.matches(offer))
    }

    /// `None` if this is a public key, or the algorithm only verifies.
    #[cfg_attr(not(feature = "ed25519"), allow(unused_variables))]
    pub(crate) fn sign<'a>(
        &self,
        algorithm: Algorithm,
        message: impl Iterator<Item = &'a [u8]>,
    ) -> Option<Vec<u8>> {
        match self {
            Self::Mac(key) => Some(key.sign(message).as_bytes().to_vec()),
            Self::Plain(token) => Some(token.to_vec()),
            #[cfg(feature = "ed25519")]
            Self::Ed25519(key) => key.sign(&whole(algorithm, message)),
            #[cfg(feature = "public-keys")]
            Self::Pair(key) => key.sign(algorithm, &whole(algorithm, message)),
        }
    }

    pub(crate) fn can_sign(&self) -> bool {
        match self {
            Self::Mac(_) | Self::Plain(_) => true,
            #[cfg(feature = "ed25519")]
            Self::Ed25519(key) => key.private.is_some(),
            #[cfg(feature = "public-keys")]
            Self::Pair(key) => key.private.is_some(),
        }
    }

    /// The 32 bytes of an Ed25519 public key, or the DER of another one.
    pub(crate) fn public_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Mac(_) | Self::Plain(_) => None,
            #[cfg(feature = "ed25519")]
            Self::Ed25519(key) => Some(key.public.as_bytes()),
            #[cfg(feature = "public-keys")]
            Self::Pair(key) => Some(&key.public_der),
        }
    }
}

/// What a public key signs.
#[cfg(feature = "ed25519")]
fn whole<'a>(algorithm: Algorithm, pieces: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    use sha2::{Digest, Sha256};
    if algorithm == Algorithm::Ed25519OfSha256 {
        let hash = pieces.fold(Sha256::new(), Sha256::chain_update);
        hash.finalize().to_vec()
    } else {
        pieces.collect::<Vec<_>>().concat()
    }
}
