//! The private description of a sender.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use super::lookalikes::Lookalike;
use super::{DedupKey, Encoding, Message, Part, TimeFormat};
use crate::delivery::json::Path;

/// The keyed hash of a custom scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// HMAC-SHA1, for old senders. The collisions known in SHA-1 do not carry over to HMAC.
    HmacSha1,
    /// HMAC-SHA256.
    HmacSha256,
    /// HMAC-SHA512.
    HmacSha512,
}

pub(crate) const JSON: &str = "application/json";
pub(crate) const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub(crate) name: String,
    pub(crate) signature: Header,
    pub(crate) encoding: Encoding,
    pub(crate) versions: Vec<Version>,
    pub(crate) secret_format: SecretFormat,
    pub(crate) lookalikes: &'static [Lookalike],
    /// The id is signed, and so required, if a message has it.
    pub(crate) id: Option<Place>,
    pub(crate) timestamp: Option<(TimePlace, TimeFormat)>,
    pub(crate) url_style: UrlStyle,
    pub(crate) body_style: BodyStyle,
    /// The header that makes a request a Standard Webhooks endpoint verification.
    pub(crate) challenge: Option<HeaderName>,
    pub(crate) dedup_key: DedupKey,
    /// The first of these that holds text is the event type.
    pub(crate) event_type: Arc<[Path]>,
    pub(crate) window: Duration,
    pub(crate) body_limit: usize,
    pub(crate) deadline: Duration,
    pub(crate) retention: Duration,
    pub(crate) signing_style: SigningStyle,
}

impl Spec {
    /// A sender of one hex HMAC-SHA256, with the default limits.
    pub(super) fn new(name: &str, signature: Header, prefix: &str, message: Message) -> Self {
        Self {
            name: name.to_owned(),
            signature,
            encoding: Encoding::Hex,
            versions: vec![Version::new(
                prefix,
                Primitive::Hmac(Algorithm::HmacSha256),
                message,
            )],
            secret_format: SecretFormat::Text,
            lookalikes: &[],
            id: None,
            timestamp: None,
            url_style: UrlStyle::Exact,
            body_style: BodyStyle::Raw,
            challenge: None,
            dedup_key: DedupKey::id(),
            event_type: Arc::default(),
            window: Duration::from_secs(300),
            body_limit: 2 << 20,
            deadline: Duration::from_secs(10),
            retention: Duration::from_secs(7 * 86_400),
            signing_style: SigningStyle::DEFAULT,
        }
    }

    pub(crate) fn signs(&self, part: &Part) -> bool {
        self.versions
            .iter()
            .any(|version| version.message.has(part))
    }

    /// Where the timestamp is, if it is in the request's head.
    pub(crate) fn time_in_head(&self) -> Option<&Place> {
        match &self.timestamp {
            Some((TimePlace::Head(place), _)) => Some(place),
            _ => None,
        }
    }

    /// The bytes that part a signed id from its neighbours in a message.
    pub(crate) fn id_separators(&self) -> Vec<u8> {
        let mut bytes: Vec<u8> = self
            .versions
            .iter()
            .filter_map(|version| version.message.id_separator())
            .collect();
        bytes.dedup();
        bytes
    }

    pub(crate) fn key_rules(&self) -> KeyRules {
        let hmac = |version: &Version| match version.primitive {
            Primitive::Hmac(algorithm) => Some(algorithm),
            Primitive::Ed25519 | Primitive::Ed25519OfSha256 => None,
        };
        KeyRules {
            format: self.secret_format,
            lookalikes: self.lookalikes,
            hmac: self.versions.iter().find_map(hmac),
            ed25519: self.versions.iter().any(|version| hmac(version).is_none()),
        }
    }
}

/// One kind of entry in the signature header.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    /// What stands before the signature: `v1=`, `sha256=`, `v1,` or nothing.
    pub(crate) prefix: String,
    pub(crate) primitive: Primitive,
    pub(crate) message: Message,
}

impl Version {
    pub(super) fn new(prefix: &str, primitive: Primitive, message: Message) -> Self {
        Self {
            prefix: prefix.to_owned(),
            primitive,
            message,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Primitive {
    Hmac(Algorithm),
    Ed25519,
    Ed25519OfSha256,
}

impl Primitive {
    pub(crate) fn signature_len(self) -> usize {
        match self {
            Self::Hmac(Algorithm::HmacSha1) => 20,
            Self::Hmac(Algorithm::HmacSha256) => 32,
            Self::Hmac(Algorithm::HmacSha512) | Self::Ed25519 | Self::Ed25519OfSha256 => 64,
        }
    }
}

/// A header, and the other name that some of the sender's deliveries give it.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) name: HeaderName,
    pub(crate) alias: Option<HeaderName>,
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} header", self.name)
    }
}

/// Where in a request's head a value stands.
#[derive(Clone, Debug)]
pub(crate) enum Place {
    Header(Header),
    /// A `name=value` entry of the signature header.
    Field(String),
}

impl Place {
    pub(crate) fn header(&self) -> Option<&Header> {
        match self {
            Self::Header(header) => Some(header),
            Self::Field(_) => None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(header) => header.fmt(f),
            Self::Field(name) => write!(f, "the {name} field of the signature header"),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum TimePlace {
    Head(Place),
    Json(Path),
}

impl fmt::Display for TimePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Head(place) => place.fmt(f),
            Self::Json(path) => write!(f, "{path} in the JSON body"),
        }
    }
}

/// How the public URL is spelled in the message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UrlStyle {
    Exact,
    /// With the percent escapes of these characters decoded, and no others.
    Decoding(&'static str),
    /// With or without the default port.
    EitherPort,
}

/// How the body is spelled in the message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum BodyStyle {
    Raw,
    /// A form as its sorted fields. Any other body as nothing, with its SHA-256 in this parameter
    /// of the signed URL.
    SortedForm {
        hash_parameter: &'static str,
    },
}

/// How a secret's text becomes a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SecretFormat {
    Text,
    Hex,
    /// After an optional `whsec_`.
    Base64,
    /// The sender has used both, and the secret does not tell which.
    Base64OrText,
}

/// All that the making of keys depends on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyRules {
    pub(crate) format: SecretFormat,
    pub(crate) lookalikes: &'static [Lookalike],
    pub(crate) hmac: Option<Algorithm>,
    pub(crate) ed25519: bool,
}

impl KeyRules {
    /// Whether two schemes can share their `Secrets`.
    pub(crate) fn make_same_keys(self, other: Self) -> bool {
        (self.format, self.hmac, self.ed25519) == (other.format, other.hmac, other.ed25519)
    }
}

/// What `Signer` imitates, and verification does not depend on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SigningStyle {
    /// What stands between the entries of the signature header.
    pub(crate) separator: &'static str,
    /// Whether the sender signs with every live secret, or with the newest alone.
    pub(crate) signs_with_all: bool,
    /// What starts a secret that is used as text.
    pub(crate) secret_prefix: &'static str,
    pub(crate) content_type: &'static str,
    /// Unsigned headers. `{type}` stands for the body's event type.
    pub(crate) headers: &'static [(&'static str, &'static str)],
    /// A body in which `{id}`, `{time}`, `{seconds}` and `{millis}` are filled in.
    pub(crate) test_event: &'static str,
}

impl SigningStyle {
    pub(super) const DEFAULT: Self = Self {
        separator: ",",
        signs_with_all: false,
        secret_prefix: "",
        content_type: JSON,
        headers: &[],
        test_event: r#"{"id":"{id}","type":"webhook.test","data":{"message":"Hello"}}"#,
    };

    pub(super) const fn sending(test_event: &'static str) -> Self {
        Self {
            test_event,
            ..Self::DEFAULT
        }
    }
}
