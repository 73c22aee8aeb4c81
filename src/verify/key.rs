//! How a secret's text becomes keys, and how a new secret is made.

use std::time::SystemTime;

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use zeroize::Zeroizing;

use super::ed25519::Ed25519Key;
use super::mac::MacKey;
use super::not_a_secret;
use crate::scheme::{Encoding, KeyRules, Primitive, SecretFormat, Spec, Version};
use crate::{ConfigError, Scheme};

/// Why a secret is refused, as the rest of a sentence that starts "secret 2".
pub(super) type Fault = &'static str;

/// A shorter HMAC key gets a warning.
pub(super) const STRONG_KEY_BYTES: usize = 16;

#[derive(Clone)]
pub(super) struct Secret {
    /// The readings of the secret, likeliest first.
    pub(super) keys: Vec<KeyMaterial>,
    pub(super) until: Option<SystemTime>,
    pub(super) is_weak: bool,
}

#[derive(Clone)]
#[cfg_attr(
    not(feature = "ed25519"),
    allow(
        clippy::large_enum_variant,
        reason = "the small variant is uninhabited"
    )
)]
pub(super) enum KeyMaterial {
    Mac(MacKey),
    Ed25519(Ed25519Key),
}

impl KeyMaterial {
    /// The one kind of signature that this key makes and accepts.
    #[inline]
    pub(super) fn version<'a>(&self, spec: &'a Spec, has_endpoint_id: bool) -> Option<&'a Version> {
        let find = |primitive: Primitive| {
            spec.versions
                .iter()
                .find(|version| version.primitive == primitive)
        };
        match self {
            Self::Mac(_) => spec
                .versions
                .iter()
                .find(|version| matches!(version.primitive, Primitive::Hmac(_))),
            // One key pair may serve many endpoints. If `v1a` passed beside `v2a`, the owner of
            // another endpoint could strip the `v2a` entry from a delivery and replay it here.
            Self::Ed25519(_) => find(Primitive::Ed25519OfSha256)
                .filter(|_| has_endpoint_id)
                .or_else(|| find(Primitive::Ed25519)),
        }
    }
}

impl Secret {
    /// `text` has been through [`clean`].
    pub(super) fn parse(rules: KeyRules, text: &str) -> Result<Self, Fault> {
        let unprefixed = strip_prefix(text, "whsec_");
        let bare = unprefixed.unwrap_or(text);

        // These prefixes are valid URL-safe base64, so they are settled first, under every scheme:
        // a public key that became an HMAC secret would let anyone sign.
        let key = match (strip_prefix(bare, "whpk_"), strip_prefix(bare, "whsk_")) {
            (Some(_), _) | (_, Some(_)) if !rules.ed25519 => {
                return Err("is an Ed25519 key, and this scheme takes a shared secret");
            }
            (Some(public), _) => Some(Ed25519Key::public(&base64(public)?)?),
            (_, Some(private)) => Some(Ed25519Key::private(&base64(private)?)?),
            _ if rules.hmac.is_none() => Some(Ed25519Key::public(&hex(text)?)?),
            _ => None,
        };
        if let Some(key) = key {
            return Ok(Self {
                keys: vec![KeyMaterial::Ed25519(key)],
                until: None,
                is_weak: false,
            });
        }
        if bare.is_empty() {
            return Err("has nothing after whsec_");
        }
        let text = text.as_bytes();
        match rules.format {
            SecretFormat::Text => Self::shared(rules, &[text]),
            SecretFormat::Hex => Self::shared(rules, &[&hex(bare)?]),
            SecretFormat::Base64 => Self::shared(rules, &[&base64(bare)?]),
            SecretFormat::Base64OrText => match base64(bare) {
                Ok(decoded) if unprefixed.is_some() => Self::shared(rules, &[&decoded, text]),
                Ok(decoded) => Self::shared(rules, &[text, &decoded]),
                Err(_) => Self::shared(rules, &[text]),
            },
        }
    }

    /// An HMAC secret, from the key bytes of each of its readings.
    pub(super) fn shared(rules: KeyRules, readings: &[&[u8]]) -> Result<Self, Fault> {
        let algorithm = rules
            .hmac
            .ok_or("is a shared secret, and this scheme takes a public key")?;
        // HMAC pads its key with zeros, so a key of zeros is the empty key.
        if readings.iter().any(|key| key.iter().all(|byte| *byte == 0)) {
            return Err("is empty or all zeros");
        }
        Ok(Self {
            keys: readings
                .iter()
                .map(|key| KeyMaterial::Mac(MacKey::new(algorithm, key)))
                .collect(),
            until: None,
            is_weak: readings.iter().any(|key| key.len() < STRONG_KEY_BYTES),
        })
    }

    pub(super) fn is_live(&self, now: SystemTime) -> bool {
        self.until.is_none_or(|until| now <= until)
    }
}

impl Scheme {
    /// A new random secret in this sender's form, for both a [`Signer`](crate::Signer) and a
    /// receiver. Where the sender uses key pairs alone, it is a `whsk_` private key.
    ///
    /// # Errors
    ///
    /// If the operating system gives no randomness.
    pub fn generate_secret(&self) -> Result<String, ConfigError> {
        let mut bytes = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *bytes)
            .map_err(|error| ConfigError::new(format!("no randomness for a secret: {error}")))?;
        let rules = self.spec().key_rules();
        let (prefix, encoding, len) = match rules.format {
            _ if rules.hmac.is_none() => ("whsk_", Encoding::Base64, 32),
            SecretFormat::Base64 | SecretFormat::Base64OrText => ("whsec_", Encoding::Base64, 32),
            SecretFormat::Hex => ("", Encoding::Hex, 32),
            SecretFormat::Text => (self.spec().signing_style.secret_prefix, Encoding::Hex, 16),
        };
        Ok([prefix, &Zeroizing::new(encoding.encode(&bytes[..len]))].concat())
    }
}

/// Takes off white space, and the invisible marks that editors and web pages leave.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{200B}'))
}

/// Whether a quotation opens `first` and closes `last`.
pub(super) fn is_quoted(first: &str, last: &str) -> bool {
    const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
    trim(first).starts_with(QUOTES) && trim(last).ends_with(QUOTES)
}

/// Whether `label` is the version that a sender shows before `secret`, as in `v1,whsec_...`.
pub(super) fn is_label_of(label: &str, secret: &str) -> bool {
    is_label(label)
        && ["whsec_", "whpk_", "whsk_"]
            .iter()
            .any(|prefix| strip_prefix(trim(secret), prefix).is_some())
}

fn is_label(text: &str) -> bool {
    ["v1", "v1a", "v2a"]
        .iter()
        .any(|label| trim(text).eq_ignore_ascii_case(label))
}

/// The secret in `text`, or why it holds none.
pub(super) fn clean(rules: KeyRules, text: &str) -> Result<&str, Fault> {
    // Where the user chooses the secret, any text can be one, and so a label can be a part of it.
    let is_issued = rules.format != SecretFormat::Text || !rules.lookalikes.is_empty();
    let text = match text.split_once(',') {
        Some((label, secret)) if is_issued && is_label_of(label, secret) => trim(secret),
        _ => trim(text),
    };
    let mut lookalikes = rules.lookalikes.iter();
    if text.is_empty() {
        Err("is empty")
    } else if is_quoted(text, text) {
        Err("is still in quotes; remove them")
    } else if text.contains(char::is_control) {
        Err("holds a line break, a tab or another control character")
    } else if is_issued && is_label(text) {
        Err(
            "is only the version that stands before a secret; give the part that starts with whsec_",
        )
    } else if let Some(lookalike) = lookalikes.find(|lookalike| lookalike.matches(text)) {
        Err(lookalike.fault)
    } else {
        not_a_secret::fault_of(text).map_or(Ok(text), Err)
    }
}

fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Real secrets come padded and unpadded, in either alphabet, and with stray trailing bits.
fn base64(text: &str) -> Result<Zeroizing<Vec<u8>>, Fault> {
    const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    const STANDARD: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT);
    const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&base64::alphabet::URL_SAFE, LENIENT);
    let engine = if text.contains(['-', '_']) {
        &URL_SAFE
    } else {
        &STANDARD
    };
    engine
        .decode(text)
        .map(Zeroizing::new)
        .map_err(|_| "is not valid base64")
}

fn hex(text: &str) -> Result<Zeroizing<Vec<u8>>, Fault> {
    const_hex::decode(text)
        .map(Zeroizing::new)
        .map_err(|_| "is not valid hex")
}
