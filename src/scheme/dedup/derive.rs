//! Finds the key of a verified request.

use std::cell::OnceCell;

use http::HeaderMap;
use sha2::{Digest, Sha256};

use super::{Closure, DedupKey, KeyPlace};
use crate::delivery::json::{self, Path, RawValues};
use crate::delivery::{Delivery, KeyText, VerifiedRequest};

impl DedupKey {
    #[inline]
    pub(crate) fn derive(
        &self,
        verified: &VerifiedRequest,
        headers: &HeaderMap,
    ) -> Option<KeyText> {
        KeySearch::new(self, verified, headers).key()
    }

    /// Returns the plain key, if `text` is a key that [`within`](Self::within) has made.
    pub(crate) fn without_app(&self, text: &str) -> Option<String> {
        let mut places = self.places().into_iter();
        let has_app = places.any(|place| matches!(place, KeyPlace::Within { .. }));
        let (plain, _app): (String, String) = serde_json::from_str(text).ok()?;
        has_app.then_some(plain)
    }
}

/// The search for one key in one request.
struct KeySearch<'a> {
    places: &'a [KeyPlace],
    verified: &'a VerifiedRequest,
    headers: &'a HeaderMap,
    /// What the body has at each path among `places`. One parse finds them all.
    values: OnceCell<RawValues<'a>>,
}

impl<'a> KeySearch<'a> {
    #[inline]
    fn new(key: &'a DedupKey, verified: &'a VerifiedRequest, headers: &'a HeaderMap) -> Self {
        Self {
            places: &key.0,
            verified,
            headers,
            values: OnceCell::new(),
        }
    }

    #[inline]
    fn key(&self) -> Option<KeyText> {
        // Skip the JSON parse if a quick search shows that the body cannot give a key other than
        // the id. This is the case for LinkHarbor, unless the event was resent.
        if let (Some(id), [before @ .., KeyPlace::Id]) = (&self.verified.id, self.places)
            && before.iter().all(
                |place| matches!(place, KeyPlace::Json(path) if path.is_absent_or_equals(id, self.verified.json())),
            )
        {
            return Some(KeyText::SameAsId);
        }
        self.first_from(0)
    }

    /// The key of the first place that has one, from the index `start` on.
    fn first_from(&self, start: usize) -> Option<KeyText> {
        let (verified, headers) = (self.verified, self.headers);
        for (index, place) in self.places.iter().enumerate().skip(start) {
            // A store may hold an event whose key has a number under its fallback, which is its key
            // wherever only strings count.
            let fallback = || self.first_from(index + 1);
            let key = match place {
                KeyPlace::Id => verified.id.is_some().then_some(KeyText::SameAsId),
                KeyPlace::Unless(rule) if rule.holds_in_json(verified.json()) => return None,
                KeyPlace::Unless(_) | KeyPlace::Invalid(_) => None,
                KeyPlace::Header(name) => headers
                    .get(name)
                    .and_then(|value| own(str::from_utf8(value.as_bytes()).ok()?)),
                KeyPlace::Json(_) => {
                    self.value(index)
                        .and_then(|value| match json::number(value) {
                            Some(number) => Some(with_earlier(number.into(), fallback())),
                            None => own(json::string(value)?),
                        })
                }
                KeyPlace::Integer(_) => self.value(index).and_then(json::integer).and_then(own),
                KeyPlace::Joined(parts) => {
                    let has_fallback = index + 1 < self.places.len();
                    let mut has_earlier = false;
                    let keys = parts.iter().map(|part| {
                        let search = Self::new(part, verified, headers);
                        let key = search.key()?;
                        has_earlier = has_earlier || (has_fallback && search.has_number());
                        Some(key)
                    });
                    let keys: Option<Vec<KeyText>> = keys.collect();
                    let key = keys.and_then(|keys| join(&keys, verified));
                    key.map(|key| with_earlier(key, has_earlier.then(fallback).flatten()))
                }
                KeyPlace::Within { key, app } => key.derive(verified, headers).map(|plain| {
                    let app = app.derive(verified, headers);
                    match app.and_then(|app| join([&plain, &app], verified)) {
                        Some(joined) => with_earlier(joined, Some(plain)),
                        None => plain,
                    }
                }),
                KeyPlace::BodyHash => own(const_hex::encode(Sha256::digest(&verified.body))),
                KeyPlace::Closure(Closure(key)) => {
                    key(&Delivery::new(verified.clone(), None)).and_then(own)
                }
            };
            if key.is_some() {
                return key;
            }
        }
        None
    }

    /// What the body has at the path of the place with this index.
    fn value(&self, index: usize) -> Option<&'a [u8]> {
        let paths = |end| self.places.iter().take(end).filter_map(path);
        let find = || json::find(self.verified.json(), paths(self.places.len()));
        *self.values.get_or_init(find).get(paths(index).count())?
    }

    /// Whether any JSON path leads to a number, also one after the place that gave the key.
    fn has_number(&self) -> bool {
        self.places.iter().enumerate().any(|(index, place)| {
            matches!(place, KeyPlace::Json(_)) && self.value(index).and_then(json::number).is_some()
        })
    }
}

fn path(place: &KeyPlace) -> Option<&Path> {
    match place {
        KeyPlace::Json(path) | KeyPlace::Integer(path) => Some(path),
        _ => None,
    }
}

fn own(text: impl Into<Box<str>>) -> Option<KeyText> {
    let text = text.into();
    (!text.is_empty()).then_some(KeyText::Own(text))
}

fn with_earlier(key: Box<str>, earlier: Option<KeyText>) -> KeyText {
    match earlier {
        Some(earlier) => KeyText::WithEarlier(Box::new((key, earlier))),
        None => KeyText::Own(key),
    }
}

fn join<'a>(
    keys: impl IntoIterator<Item = &'a KeyText>,
    verified: &VerifiedRequest,
) -> Option<Box<str>> {
    let texts = keys.into_iter().map(|key| key.as_str(verified));
    let texts: Vec<&str> = texts.collect::<Option<_>>()?;
    serde_json::to_string(&texts).ok().map(Box::from)
}
