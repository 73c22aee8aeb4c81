//! Keyed hashes, and their comparison in constant time.

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Sha256, Sha512};
use subtle::{Choice, ConstantTimeEq};

use crate::scheme::{Algorithm, Encoding, Message, Primitive, Values};

/// An HMAC that has absorbed its key, so that a request pays for its message alone. The state is
/// zeroized on drop.
#[derive(Clone)]
pub(super) enum MacKey {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
    Sha512(Hmac<Sha512>),
}

impl MacKey {
    pub(super) fn new(algorithm: Algorithm, key: &[u8]) -> Self {
        fn keyed<M: KeyInit>(key: &[u8]) -> M {
            M::new_from_slice(key).expect("HMAC takes a key of any length")
        }
        match algorithm {
            Algorithm::HmacSha1 => Self::Sha1(keyed(key)),
            Algorithm::HmacSha256 => Self::Sha256(keyed(key)),
            Algorithm::HmacSha512 => Self::Sha512(keyed(key)),
        }
    }

    pub(super) fn sign(&self, message: &Message, values: &Values<'_>) -> Signature {
        self.sign_pieces(message.pieces(values))
    }

    pub(super) fn sign_bytes(&self, bytes: &[u8]) -> Signature {
        self.sign_pieces([bytes])
    }

    fn sign_pieces<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) -> Signature {
        fn run<'a>(mut mac: impl Mac, pieces: impl IntoIterator<Item = &'a [u8]>) -> Signature {
            pieces.into_iter().for_each(|piece| mac.update(piece));
            Signature::new(mac.finalize().as_bytes())
        }
        match self {
            Self::Sha1(mac) => run(mac.clone(), pieces),
            Self::Sha256(mac) => run(mac.clone(), pieces),
            Self::Sha512(mac) => run(mac.clone(), pieces),
        }
    }
}

/// A signature of up to 64 bytes, padded with zeros. It has no `==`, which would exit early.
pub(super) struct Signature {
    bytes: [u8; 64],
    len: usize,
}

impl Signature {
    #[inline]
    pub(super) fn new(signature: &[u8]) -> Self {
        let mut bytes = [0; 64];
        bytes[..signature.len()].copy_from_slice(signature);
        Self {
            bytes,
            len: signature.len(),
        }
    }

    /// Accepts only a signature of the primitive's full length.
    #[inline]
    pub(super) fn decode(text: &[u8], encoding: Encoding, primitive: Primitive) -> Option<Self> {
        let (mut bytes, len) = ([0; 64], primitive.signature_len());
        encoding
            .decode_exact(text, &mut bytes[..len])
            .then_some(Self { bytes, len })
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Compares by words: `subtle` puts an optimisation barrier after each element, and one for
    /// every byte costs about as much as a block of SHA-256.
    #[inline]
    pub(super) fn matches(&self, other: &Self) -> Choice {
        let words = self.len.max(other.len).div_ceil(16);
        self.words()[..words].ct_eq(&other.words()[..words])
    }

    #[inline]
    fn words(&self) -> [u128; 4] {
        let (words, _) = self.bytes.as_chunks();
        std::array::from_fn(|index| u128::from_ne_bytes(words[index]))
    }
}
