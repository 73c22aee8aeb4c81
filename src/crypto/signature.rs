//! Decoded signatures, and their comparison in constant time.

use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{Algorithm, Encoding, KeyKind};

const SHORT: usize = 64;

/// A decoded signature. It does not implement `PartialEq`, which would not run in constant time.
pub(crate) enum Signature {
    Short {
        bytes: [u8; SHORT],
        len: usize,
    },
    /// Only public keys make these.
    Long(Vec<u8>),
}

impl Signature {
    #[inline]
    pub(super) fn short(signature: &[u8]) -> Self {
        let mut bytes = [0; SHORT];
        let len = signature.len();
        bytes[..len].copy_from_slice(signature);
        Self::Short { bytes, len }
    }

    /// A token is compared by its hash, so that the timing does not reveal its length.
    pub(crate) fn of_token(token: &[u8]) -> Self {
        Self::short(&Sha256::digest(token))
    }

    /// Accepts only a signature of a length that the algorithm makes.
    #[inline]
    pub(crate) fn decode(text: &[u8], encoding: Encoding, algorithm: Algorithm) -> Option<Self> {
        let len = *algorithm.signature_len().end();
        if len > SHORT {
            return Self::decode_any_length(text, encoding, algorithm);
        }
        let mut bytes = [0; SHORT];
        let is_exact = encoding.decode_exact(text, &mut bytes[..len]);
        is_exact.then_some(Self::Short { bytes, len })
    }

    fn decode_any_length(text: &[u8], encoding: Encoding, algorithm: Algorithm) -> Option<Self> {
        let bytes = match algorithm {
            Algorithm::Token => text.to_vec(),
            _ => encoding.decode(text)?,
        };
        let fits = algorithm.signature_len().contains(&bytes.len());
        fits.then(|| match algorithm.key_kind() {
            KeyKind::Plain => Self::of_token(&bytes),
            _ => Self::Long(bytes),
        })
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Short { bytes, len } => &bytes[..*len],
            Self::Long(bytes) => bytes,
        }
    }

    /// Compares in constant time. The lengths are no secret.
    #[inline]
    pub(crate) fn matches(&self, other: &Self) -> Choice {
        self.as_bytes().ct_eq(other.as_bytes())
    }
}
