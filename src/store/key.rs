use std::fmt;
use std::hash::{Hash, Hasher};

use sha2::{Digest, Sha256};

/// What a store knows an event by: 128 bits that hold none of the sender's text.
///
/// It displays as 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Key(pub(crate) [u8; 16]);

impl Key {
    /// The key under which the layer stores `dedup_key`.
    ///
    /// It is the first 16 bytes of a SHA-256 over `tower-webhook:1` and then the scope, the tenant
    /// (empty for none) and the dedup key, each after its length in bytes as a big-endian `u64`.
    /// This is a stored format, and does not change.
    pub fn new(scope: &str, tenant: Option<&str>, dedup_key: &str) -> Self {
        let mut hash = Sha256::new_with_prefix(b"tower-webhook:1");
        for part in [scope, tenant.unwrap_or_default(), dedup_key] {
            hash.update((part.len() as u64).to_be_bytes());
            hash.update(part);
        }
        let digest = hash.finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }

    /// The key's bytes.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }

    /// A key that belongs to no event, for a test of the store.
    pub(super) fn random() -> Self {
        Self(uuid::Uuid::new_v4().into_bytes())
    }
}

/// As one number, which a hasher takes much faster than an array and its length.
impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u128(u128::from_ne_bytes(self.0));
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// Tells one attempt at an event from every other. The layer mints one for each.
///
/// It displays as 32 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Token([u8; 16]);

impl Token {
    /// A token of these bytes.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The token's bytes.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Token({self})")
    }
}
