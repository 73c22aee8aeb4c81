use base64::prelude::{BASE64_STANDARD, Engine as _};

/// How bytes are written as text in a custom scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Hexadecimal, in either letter case.
    Hex,
    /// Base64. A signature must be padded and in the standard alphabet; a secret need be neither.
    Base64,
}

impl Encoding {
    pub(crate) fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => const_hex::encode(bytes),
            Self::Base64 => BASE64_STANDARD.encode(bytes),
        }
    }

    /// Whether `text` is exactly as many bytes as `out` holds, which it then fills.
    pub(crate) fn decode_exact(self, text: &[u8], out: &mut [u8]) -> bool {
        match self {
            // The length is checked here because the decoder would pass over a leading `0x`.
            Self::Hex => {
                text.len() == out.len() * 2 && const_hex::decode_to_slice(text, out).is_ok()
            }
            Self::Base64 => BASE64_STANDARD.decode_slice(text, out) == Ok(out.len()),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hex => "hex",
            Self::Base64 => "base64",
        }
    }
}
