//! Finds a few fields of a JSON object without building the rest.
//!
//! A `serde_json::Value` would allocate the whole document, and gives up at 128 levels of nesting
//! or on a number out of range. Either would let the content of one field hide another.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use smallvec::{SmallVec, smallvec};

use crate::error::ConfigError;

/// A JSON Pointer that passes through objects only.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    first: String,
    rest: Vec<String>,
    /// Finds the last name in quotes, if it is a plain word, which only `\u` escapes can disguise.
    last: Option<Box<Finder<'static>>>,
}

impl Path {
    pub(crate) fn parse(pointer: &str) -> Result<Self, ConfigError> {
        ConfigError::ensure(
            pointer.starts_with('/'),
            format_args!("the JSON path {pointer:?} must start with a slash, as in \"/event/id\""),
        )?;
        Ok(Self::new(pointer))
    }

    /// For a pointer that is known to start with a slash.
    pub(crate) fn new(pointer: &str) -> Self {
        let unescape = |name: &str| name.replace("~1", "/").replace("~0", "~");
        let mut names = pointer.split('/').skip(1).map(unescape);
        let (first, rest): (String, Vec<String>) =
            (names.next().unwrap_or_default(), names.collect());
        let last = Some(rest.last().unwrap_or(&first))
            .filter(|name| {
                name.bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                    && !name.is_empty()
            })
            .map(|name| Box::new(Finder::new(&format!("\"{name}\"")).into_owned()));
        Self { first, rest, last }
    }

    /// True only if `body` has either no text at this path or exactly `text`; false where in doubt.
    /// It looks at every place that could be the field, at any depth, many times faster than a parse.
    pub(crate) fn has_no_text_but(&self, text: &str, body: &[u8]) -> bool {
        static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r"\u00"));
        let Some(name) = self.last.as_ref().filter(|_| !text.contains(['"', '\\'])) else {
            return false;
        };
        let after = |start: usize, finder: &Finder<'_>| {
            body.get(start + finder.needle().len()..)
                .unwrap_or_default()
        };
        let is_other_text = |after_name: &[u8]| match after_name.trim_ascii_start() {
            [b':', value @ ..] => {
                (value.trim_ascii_start().strip_prefix(b"\"")).is_some_and(|string| {
                    !matches!(string.strip_prefix(text.as_bytes()), Some([b'"', ..]))
                })
            }
            _ => false,
        };
        !name
            .find_iter(body)
            .any(|start| is_other_text(after(start, name)))
            && !ESCAPE
                .find_iter(body)
                .any(|start| matches!(after(start, &ESCAPE), [b'3'..=b'7', ..]))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{}", self.first)?;
        self.rest.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

/// What stands at each of the paths asked for, in their order.
pub(crate) type Found<'a> = SmallVec<[Option<&'a RawValue>; 2]>;

/// Looks up all `paths` in one pass. A body that is not a JSON object has nothing at any path.
pub(crate) fn find<'a, 'p>(body: &'a [u8], paths: impl IntoIterator<Item = &'p Path>) -> Found<'a> {
    let paths: SmallVec<[&Path; 2]> = paths.into_iter().collect();
    let names: SmallVec<[&str; 2]> = paths.iter().map(|path| path.first.as_str()).collect();
    let mut found = members(without_bom(body), &names);
    for (value, path) in found.iter_mut().zip(paths) {
        for name in &path.rest {
            *value = value.and_then(|object| members(object.get().as_bytes(), &[name]).pop()?);
        }
    }
    found
}

/// The text of `value`, if it is a non-empty string.
pub(crate) fn text(value: &RawValue) -> Option<Cow<'_, str>> {
    string(value).filter(|text| !text.is_empty())
}

pub(crate) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)
}

fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    let inner = value.get().strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(value.get()).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

fn members<'a>(object: &'a [u8], names: &[&str]) -> Found<'a> {
    let mut parser = serde_json::Deserializer::from_slice(object);
    parser
        .deserialize_map(Members(names))
        .and_then(|found| parser.end().map(|()| found))
        .unwrap_or_else(|_| smallvec![None; names.len()])
}

struct Members<'n>(&'n [&'n str]);

impl<'de> Visitor<'de> for Members<'_> {
    type Value = Found<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found: Found<'de> = smallvec![None; self.0.len()];
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = string(name);
            let is_wanted = |wanted: &&str| name.as_deref() == Some(*wanted);
            if !self.0.iter().any(is_wanted) {
                map.next_value::<IgnoredAny>()?;
                continue;
            }
            // Of a repeated name the last counts, as it does in the senders' own samples.
            let value = map.next_value()?;
            for (slot, wanted) in found.iter_mut().zip(self.0) {
                if is_wanted(wanted) {
                    *slot = Some(value);
                }
            }
        }
        Ok(found)
    }
}
