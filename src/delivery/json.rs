//! Finds a few fields of a JSON document without building the rest.
//!
//! A `serde_json::Value` would allocate the whole document. It also fails at 128 levels of nesting,
//! on a number that is out of range, or on a byte that is not UTF-8. Each of those failures would
//! let the content of one field hide another field. So this module keeps a value as its bytes, and
//! uses serde_json only to find where the value ends.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::IgnoredAny;
use smallvec::{SmallVec, smallvec};

use crate::error::ConfigError;

/// A JSON Pointer.
#[derive(Clone, Debug)]
pub(crate) struct Path {
    /// There is at least one.
    names: Vec<String>,
    /// Searches for the last name with its quotes. It is set only if that name is a plain word,
    /// because JSON can then spell it differently only with `\u` escapes. A number does not
    /// qualify, because it may be an array index.
    last: Option<Box<Finder<'static>>>,
}

impl Path {
    pub(crate) fn parse(pointer: &str) -> Result<Self, ConfigError> {
        ConfigError::ensure(
            pointer.starts_with('/'),
            format_args!("the JSON path {pointer:?} must start with a slash, as in \"/event/id\""),
        )?;
        ConfigError::ensure(
            pointer
                .split('~')
                .skip(1)
                .all(|rest| rest.starts_with(['0', '1'])),
            format_args!("the JSON path {pointer:?} must write a tilde as ~0"),
        )?;
        let unescape = |name: &str| name.replace("~1", "/").replace("~0", "~");
        Ok(Self::of(pointer.split('/').skip(1).map(unescape).collect()))
    }

    /// The path of one member of the outermost object.
    pub(crate) fn member(name: &str) -> Self {
        Self::of(vec![name.to_owned()])
    }

    fn of(names: Vec<String>) -> Self {
        let is_word = |name: &&String| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
            name.bytes().all(is_plain) && !name.bytes().all(|byte| byte.is_ascii_digit())
        };
        let last = names.last().filter(is_word);
        let last = last.map(|name| Box::new(Finder::new(&format!("\"{name}\"")).into_owned()));
        Self { names, last }
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }

    /// Returns `true` only if `body` has no string or number at this path, or has exactly the
    /// string `text` there. Returns `false` if it cannot be sure.
    ///
    /// It checks every occurrence of the field's name at any depth, which is many times faster than
    /// parsing.
    pub(crate) fn is_absent_or_equals(&self, text: &str, body: &[u8]) -> bool {
        static ESCAPE: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r"\u00"));
        let Some(name) = self.last.as_ref().filter(|_| !text.contains(['"', '\\'])) else {
            return false;
        };
        let after = |start: usize, finder: &Finder<'_>| {
            body.get(start + finder.needle().len()..)
                .unwrap_or_default()
        };
        let is_other_text = |after_name: &[u8]| match after_name.trim_ascii_start() {
            [b':', value @ ..] => match value.trim_ascii_start() {
                [b'"', string @ ..] => {
                    !matches!(string.strip_prefix(text.as_bytes()), Some([b'"', ..]))
                }
                value => number(value.get(..1).unwrap_or_default()).is_some(),
            },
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
        self.names.iter().try_for_each(|name| write!(f, "/{name}"))
    }
}

/// The bytes of what stands at each of the paths asked for, in their order.
pub(crate) type RawValues<'a> = SmallVec<[Option<&'a [u8]>; 2]>;

/// Looks up all `paths` in one pass. A body that is not JSON has nothing at any path.
pub(crate) fn find<'a, 'p>(
    body: &'a [u8],
    paths: impl IntoIterator<Item = &'p Path>,
) -> RawValues<'a> {
    let paths: SmallVec<[&Path; 2]> = paths.into_iter().collect();
    let first = paths.iter().filter_map(|path| path.names.first());
    let first: SmallVec<[&str; 2]> = first.map(String::as_str).collect();
    let mut found = children(without_bom(body), &first);
    for (value, path) in found.iter_mut().zip(paths) {
        for name in path.names.iter().skip(1) {
            *value = value.and_then(|parent| children(parent, &[name]).pop()?);
        }
    }
    found
}

pub(crate) fn find_one<'a>(body: &'a [u8], path: &Path) -> Option<&'a [u8]> {
    find(body, [path]).pop()?
}

/// The text of `value`, if it is a string.
pub(crate) fn string(value: &[u8]) -> Option<Cow<'_, str>> {
    let inner = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if inner.contains(&b'\\') {
        serde_json::from_slice(value).ok().map(Cow::Owned)
    } else {
        str::from_utf8(inner).ok().map(Cow::Borrowed)
    }
}

/// The text of `value` as it is written, if it is a number.
pub(crate) fn number(value: &[u8]) -> Option<&str> {
    match value {
        [b'-' | b'0'..=b'9', ..] => str::from_utf8(value).ok(),
        _ => None,
    }
}

/// The digits of `value`, if it is a number with no fraction and no exponent. Any size is exact.
pub(crate) fn integer(value: &[u8]) -> Option<&str> {
    let digits = value.strip_prefix(b"-").unwrap_or(value);
    let text = str::from_utf8(value).ok();
    text.filter(|_| digits.iter().all(u8::is_ascii_digit))
}

pub(crate) fn without_bom(body: &[u8]) -> &[u8] {
    body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)
}

/// Gives `visit` the name and the value of each member of an object, or the index and the value of
/// each element of an array. A name that is not text is `None`.
///
/// It fails if `visit` does, or if `json` is not exactly one object or array.
pub(crate) fn for_each_child<'a>(
    mut json: &'a [u8],
    mut visit: impl FnMut(Option<Name<'a>>, &'a [u8]) -> Option<()>,
) -> Option<()> {
    let is_object = take_byte(&mut json, b'{');
    (is_object || take_byte(&mut json, b'[')).then_some(())?;
    let close = if is_object { b'}' } else { b']' };
    let mut index = 0;
    while !take_byte(&mut json, close) {
        (index == 0 || take_byte(&mut json, b',')).then_some(())?;
        let name = if is_object {
            let name = take_value(&mut json)?;
            (name.starts_with(b"\"") && take_byte(&mut json, b':')).then_some(())?;
            string(name).map(Name::Member)
        } else {
            Some(Name::Index(index))
        };
        visit(name, take_value(&mut json)?)?;
        index += 1;
    }
    skip_space(json).is_empty().then_some(())
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Name<'a> {
    Member(Cow<'a, str>),
    Index(usize),
}

impl Name<'_> {
    pub(crate) fn is(&self, wanted: &str) -> bool {
        match self {
            Self::Member(name) => name == wanted,
            Self::Index(index) => wanted.parse() == Ok(*index),
        }
    }
}

fn children<'a>(parent: &'a [u8], names: &[&str]) -> RawValues<'a> {
    let mut found: RawValues<'a> = smallvec![None; names.len()];
    let is_json = for_each_child(parent, |name, value| {
        for (slot, wanted) in found.iter_mut().zip(names) {
            // If a name is repeated, the last value applies, as in the senders' own sample code.
            if name.as_ref().is_some_and(|name| name.is(wanted)) {
                *slot = Some(value);
            }
        }
        Some(())
    });
    if is_json.is_none() {
        found.fill(None);
    }
    found
}

fn take_value<'a>(json: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = skip_space(json);
    let mut values = serde_json::Deserializer::from_slice(start).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (value, rest) = start.split_at_checked(values.byte_offset())?;
    *json = rest;
    Some(value)
}

fn take_byte(json: &mut &[u8], byte: u8) -> bool {
    let rest = skip_space(json).strip_prefix(&[byte]);
    rest.map(|rest| *json = rest).is_some()
}

fn skip_space(mut json: &[u8]) -> &[u8] {
    while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] = json {
        json = rest;
    }
    json
}
