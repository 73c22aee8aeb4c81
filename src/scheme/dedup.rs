use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use sha2::{Digest, Sha256};

use super::builder::header_name;
use crate::delivery::json::{self, Path};
use crate::delivery::{KeyText, VerifiedRequest};
use crate::{ConfigError, Delivery};

/// Where to find what tells one event from another.
///
/// Every preset has its sender's own; [`Scheme::with_dedup_key`] chooses another. Choose with
/// care: of two events with one key, the second is acknowledged and **not handled**. So it must
/// name the event, and never the order or the user that the event is about.
///
/// ```
/// use tower_webhook::{DedupKey, Scheme, Signer};
///
/// let key = DedupKey::json("/event_id").or(DedupKey::body_hash());
/// let signer = Signer::new(Scheme::shopify().with_dedup_key(key), ["secret"])?;
/// assert_eq!(signer.delivery(r#"{"event_id":"e_1"}"#)?.dedup_key(), Some("e_1"));
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
///
/// [`Scheme::with_dedup_key`]: crate::Scheme::with_dedup_key
#[derive(Clone, Debug)]
pub struct DedupKey(Vec<KeyPlace>);

impl DedupKey {
    /// The scheme's own id: see [`Delivery::id`].
    pub fn id() -> Self {
        Self(vec![KeyPlace::Id])
    }

    /// A request header. One that is not signed stops the sender's retries, but not a replay
    /// under a changed value.
    pub fn header(name: &str) -> Self {
        Self(vec![
            header_name(name).map_or_else(KeyPlace::Invalid, KeyPlace::Header),
        ])
    }

    /// A non-empty string in the body, at a JSON Pointer through objects, such as `/event/id`.
    /// A number there is no key.
    pub fn json(pointer: &str) -> Self {
        Self(vec![
            Path::parse(pointer).map_or_else(KeyPlace::Invalid, KeyPlace::Json),
        ])
    }

    /// The body's SHA-256, in hex. It stops a replay under a changed id, but merges distinct
    /// events whose bytes are equal.
    pub fn body_hash() -> Self {
        Self(vec![KeyPlace::BodyHash])
    }

    /// Whatever `key` makes of the verified delivery. An empty string is no key.
    pub fn from_fn(key: impl Fn(&Delivery) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(vec![KeyPlace::Closure(Closure(Arc::new(key)))])
    }

    /// No key: every retry and every replay runs the handler.
    pub fn danger_none() -> Self {
        Self(Vec::new())
    }

    /// This key where a delivery has it, and `fallback` where it does not.
    #[must_use]
    pub fn or(mut self, fallback: Self) -> Self {
        self.0.extend(fallback.0);
        self
    }

    /// No key at all where the JSON at `pointer` is `value`.
    pub(super) fn none_if(mut self, pointer: &str, value: &'static str) -> Self {
        self.0
            .insert(0, KeyPlace::NoneIf(Path::new(pointer), value));
        self
    }

    /// Refuses a key that is misspelled, or that no delivery could have.
    pub(crate) fn check(&self, scheme_has_id: bool) -> Result<(), ConfigError> {
        self.0.iter().try_for_each(|source| match source {
            KeyPlace::Invalid(error) => Err(error.clone()),
            KeyPlace::Id => ConfigError::ensure(
                scheme_has_id,
                "the scheme has no id to deduplicate on; choose a dedup key such as DedupKey::json(\"/id\")",
            ),
            _ => Ok(()),
        })
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.iter().filter_map(|source| match source {
            KeyPlace::Header(name) => Some(name),
            _ => None,
        })
    }

    pub(crate) fn derive(
        &self,
        verified: &VerifiedRequest,
        headers: &HeaderMap,
    ) -> Option<KeyText> {
        // Where the body can only repeat the id, as LinkHarbor's does unless it is resent, no parse is needed.
        if let (Some(id), [before @ .., KeyPlace::Id]) = (&verified.id, &self.0[..])
            && before.iter().all(|source| matches!(source, KeyPlace::Json(path) if path.has_no_text_but(id, &verified.body)))
        {
            return Some(KeyText::SameAsId);
        }
        // One parse finds all paths, and each source that has a path takes the next value.
        let paths = self.0.iter().filter_map(KeyPlace::path);
        let mut values = None;
        let mut next_value = || {
            values
                .get_or_insert_with(|| json::find(&verified.body, paths.clone()).into_iter())
                .next()?
        };
        for source in &self.0 {
            let text: Option<Box<str>> = match source {
                KeyPlace::Id if verified.id.is_some() => return Some(KeyText::SameAsId),
                KeyPlace::Id | KeyPlace::Invalid(_) => None,
                KeyPlace::Header(name) => headers
                    .get(name)
                    .and_then(|value| str::from_utf8(value.as_bytes()).ok())
                    .map(Box::from),
                KeyPlace::Json(_) => next_value().and_then(json::text).map(Box::from),
                KeyPlace::NoneIf(_, value) => match next_value() {
                    Some(found) if found.get() == *value => return None,
                    _ => None,
                },
                KeyPlace::BodyHash => {
                    Some(const_hex::encode(Sha256::digest(&verified.body)).into())
                }
                KeyPlace::Closure(Closure(key)) => {
                    key(&Delivery::new(verified.clone(), None)).map(Box::from)
                }
            };
            if let Some(text) = text.filter(|text| !text.is_empty()) {
                return Some(KeyText::Own(text));
            }
        }
        None
    }
}

#[derive(Clone, Debug)]
enum KeyPlace {
    Id,
    Header(HeaderName),
    Json(Path),
    NoneIf(Path, &'static str),
    BodyHash,
    Closure(Closure),
    /// Kept until `build()`, where every other bad setting is reported.
    Invalid(ConfigError),
}

impl KeyPlace {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Json(path) | Self::NoneIf(path, _) => Some(path),
            _ => None,
        }
    }
}

type KeyFn = dyn Fn(&Delivery) -> Option<String> + Send + Sync;

#[derive(Clone)]
struct Closure(Arc<KeyFn>);

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
