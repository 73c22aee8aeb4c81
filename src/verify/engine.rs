//! Checks a request's signatures against the secrets, for any scheme.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, Method, Uri};
use subtle::{Choice, ConditionallySelectable};

use super::head::{Head, HeadLimits};
use super::key::{KeyMaterial, Secret};
use super::roles::Roles;
use super::url::Origin;
use super::{Secrets, form};
use crate::Scheme;
use crate::delivery::VerifiedRequest;
use crate::delivery::json;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{BodyStyle, Part, Primitive, TimePlace, Values};

/// Each try costs a curve operation, and for `v1a` a pass over the body.
const MAX_ED25519_TRIES: usize = 16;

pub(super) type Clock = Box<dyn Fn() -> SystemTime + Send + Sync>;

/// A scheme and its options, without the secrets.
pub(crate) struct Engine {
    pub(crate) scheme: Scheme,
    pub(crate) window: Duration,
    pub(crate) answers_challenges: bool,
    pub(super) clock: Clock,
    pub(super) limits: HeadLimits,
    pub(super) roles: Roles,
    /// Set exactly where the scheme signs the URL.
    pub(super) origin: Option<Origin>,
    pub(super) endpoint_id: Option<String>,
    /// Empty where the id is not signed.
    pub(super) id_separators: Vec<u8>,
}

/// What was asked of which URI, as the sender wrote it.
pub(crate) struct Target<'a> {
    pub(crate) method: &'a Method,
    pub(crate) uri: &'a Uri,
    pub(crate) headers: &'a HeaderMap,
}

/// Whom a request is for. The default is a tenant that does not exist, whom nothing matches.
#[derive(Default)]
pub(crate) struct Recipient<'a> {
    pub(crate) secrets: Option<&'a Secrets>,
    pub(crate) tenant: Option<&'a str>,
    /// Takes the place of the engine's.
    pub(crate) endpoint_id: Option<&'a str>,
}

impl<'a> Recipient<'a> {
    pub(crate) fn only(secrets: &'a Secrets) -> Self {
        Self {
            secrets: Some(secrets),
            ..Self::default()
        }
    }
}

impl Engine {
    pub(crate) fn now(&self) -> SystemTime {
        (self.clock)()
    }

    pub(crate) fn authenticate(
        &self,
        head: &Head<'_>,
        target: &Target<'_>,
        body: Bytes,
        recipient: &Recipient<'_>,
    ) -> Result<VerifiedRequest, Rejection> {
        let spec = self.scheme.spec();
        let signed_body = match spec.body_style {
            BodyStyle::Raw => Cow::Borrowed(&*body),
            BodyStyle::SortedForm { hash_parameter } => {
                Cow::Owned(form::signed_part(target, &body, hash_parameter)?)
            }
        };
        let values = Values {
            id: head.id.unwrap_or_default(),
            timestamp: head.time_text,
            body: &signed_body,
            url: "",
            method: target.method.as_str(),
            endpoint_id: recipient.endpoint_id.or(self.endpoint_id.as_deref()),
        };
        let secret_index = recipient.secrets.and_then(|secrets| {
            let secrets = secrets.load();
            match &self.origin {
                None => self.newest_match(head, &values, &secrets),
                Some(origin) => (origin.spellings(target.uri, spec.url_style).iter())
                    .filter_map(|url| self.newest_match(head, &Values { url, ..values }, &secrets))
                    .min(),
            }
        });
        let secret_index =
            secret_index.ok_or_else(|| self.mismatch(head, target.headers, recipient))?;

        let timestamp = match &spec.timestamp {
            Some((TimePlace::Json(path), _)) => {
                let text = json::find(&body, [path])
                    .pop()
                    .flatten()
                    .map(|value| value.get().trim_matches('"'));
                self.check_time(text.map(str::as_bytes), head.now)?
            }
            _ => head.time,
        };
        let mut verified = VerifiedRequest {
            body,
            id: head.id.map(Box::from),
            timestamp,
            tenant: recipient.tenant.map(Box::from),
            secret_index,
            key: None,
            event_type_paths: spec.event_type.clone(),
        };
        verified.key = spec.dedup_key.derive(&verified, target.headers);
        Ok(verified)
    }

    /// Tries every live secret against every offered signature, with no early exit.
    fn newest_match(
        &self,
        head: &Head<'_>,
        values: &Values<'_>,
        secrets: &[Secret],
    ) -> Option<usize> {
        const NONE: u64 = u64::MAX;
        let mut newest = NONE;
        for (index, secret) in secrets
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, secret)| secret.is_live(head.now))
        {
            for key in &secret.keys {
                newest.conditional_assign(&(index as u64), self.key_matches(key, head, values));
            }
        }
        (newest != NONE).then_some(newest as usize)
    }

    fn key_matches(&self, key: &KeyMaterial, head: &Head<'_>, values: &Values<'_>) -> Choice {
        let Some(version) = key.version(self.scheme.spec(), values.endpoint_id.is_some()) else {
            return Choice::from(0);
        };
        let offered = head
            .offers
            .iter()
            .filter(|(of, _)| of.primitive == version.primitive)
            .map(|(_, signature)| signature);
        match key {
            KeyMaterial::Mac(key) => {
                let expected = key.sign(&version.message, values);
                offered.fold(Choice::from(0), |any, signature| {
                    any | expected.matches(signature)
                })
            }
            // Nothing about a public key is secret, so this need not take constant time.
            KeyMaterial::Ed25519(key) => Choice::from(u8::from(key.verifies(
                version,
                values,
                offered.take(MAX_ED25519_TRIES),
            ))),
        }
    }

    #[cold]
    fn mismatch(
        &self,
        head: &Head<'_>,
        headers: &HeaderMap,
        recipient: &Recipient<'_>,
    ) -> Rejection {
        let mut detail = String::from("no signature matches a current secret");
        if headers
            .get(CONTENT_ENCODING)
            .is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity"))
        {
            detail += "; the request has a Content-Encoding, so if it was signed before it was compressed, decompress it first";
        }
        if self.origin.is_some() {
            detail += "; the URL is signed too, so public_origin and the path must be as the sender has them";
        }
        // An unknown tenant must look like a known one, so no hint may depend on a tenant's settings.
        if recipient.tenant.is_none()
            && recipient.secrets.is_some()
            && self.scheme.spec().signs(&Part::EndpointId)
        {
            let only = |primitive: Primitive| {
                head.offers
                    .iter()
                    .all(|(version, _)| version.primitive == primitive)
            };
            detail += match self.endpoint_id {
                None if only(Primitive::Ed25519OfSha256) => {
                    "; v2a signatures need endpoint_id to be set"
                }
                Some(_) if only(Primitive::Ed25519) => {
                    "; v1a signatures are not accepted while endpoint_id is set"
                }
                _ => "",
            };
        }
        Kind::SignatureMismatch.because(detail)
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("scheme", &self.scheme)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}
