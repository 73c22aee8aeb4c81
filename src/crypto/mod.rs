//! Keys and signatures: one small interface over the libraries that do the cryptography.

mod algorithm;
#[cfg(feature = "public-keys")]
mod ecdsa_rsa;
#[cfg(feature = "ed25519")]
mod ed25519;
mod encoding;
mod key;
#[cfg(feature = "public-keys")]
pub(crate) mod key_formats;
mod mac;
mod signature;

pub use self::algorithm::Algorithm;
pub(crate) use self::algorithm::{Hash, KeyKind};
#[cfg(feature = "public-keys")]
pub(crate) use self::ecdsa_rsa::KeyPair;
pub use self::encoding::Encoding;
pub(crate) use self::key::CryptoKey;
pub(crate) use self::mac::MacKey;
pub(crate) use self::signature::Signature;

/// Why a key is refused, as the rest of a sentence that starts "secret 2".
pub(crate) type Fault = &'static str;
