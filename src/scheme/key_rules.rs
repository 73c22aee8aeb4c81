//! What a scheme says about its secrets.

use std::sync::Arc;

use serde::Deserialize;

use crate::crypto::{Hash, KeyKind};

/// How the text of a secret is converted to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SecretFormat {
    /// The text is the key, even if it looks like hex or base64.
    Text,
    /// The text is decoded from hex.
    Hex,
    /// The text is decoded from base64, after an optional `whsec_`.
    Base64,
    /// The verifier tries both the base64-decoded bytes and the text. Use it if the sender has used
    /// both formats, and a secret does not show which one applies.
    Base64OrText,
    /// The text is the key, but the copied secret may have HTML entities in place of `& < > " '`.
    /// The verifier tries the text both with the entities decoded and as it is.
    HtmlText,
}

/// Everything that determines how a secret is converted to keys.
#[derive(Clone)]
pub(crate) struct KeyRules {
    pub(crate) kind: KeyKind,
    /// The hash of each HMAC that the sender signs with. A shared secret has a key for each.
    pub(crate) hashes: Vec<Hash>,
    /// Whether the scheme accepts a secret whose prefix marks it as an Ed25519 key.
    pub(crate) takes_ed25519: bool,
    pub(crate) format: SecretFormat,
    pub(crate) is_basic_auth: bool,
    /// Whether a secret may be PEM, which has many lines.
    pub(crate) takes_pem: bool,
    pub(crate) lookalikes: Arc<[Lookalike]>,
}

impl KeyRules {
    pub(crate) fn has_hmac(&self) -> bool {
        matches!(self.kind, KeyKind::Hmac(_))
    }

    /// Whether two schemes can share their `Secrets`.
    pub(crate) fn make_same_keys(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.hashes == other.hashes
            && self.takes_ed25519 == other.takes_ed25519
            && self.format == other.format
            && self.takes_pem == other.takes_pem
    }
}

/// A value from a sender's dashboard that people copy in place of the webhook's secret.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lookalike {
    pub(crate) prefixes: Vec<String>,
    /// The error message, which follows a subject such as "secret 2".
    pub(crate) error: String,
}

impl Lookalike {
    pub(crate) fn matches(&self, text: &str) -> bool {
        self.prefixes.iter().any(|prefix| text.starts_with(prefix))
    }
}
