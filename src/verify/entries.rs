//! Takes one line of a signature header apart.
//!
//! Proxies join repeated headers with commas and add spaces after commas, so the reading is
//! lenient. That is safe: whatever comes out must still match a secret.

use std::iter;

use crate::scheme::Version;

pub(super) struct Entry<'a> {
    pub(super) text: &'a [u8],
    /// The entry's version and its encoded signature, if the scheme knows the prefix.
    pub(super) signature: Option<(&'a Version, &'a [u8])>,
}

pub(super) fn split<'a>(
    mut line: &'a [u8],
    versions: &'a [Version],
) -> impl Iterator<Item = Entry<'a>> {
    let is_labelled = versions.iter().any(|version| version.prefix.ends_with(','));
    iter::from_fn(move || {
        if is_labelled {
            labelled(&mut line, versions)
        } else {
            prefixed(&mut line, versions)
        }
    })
}

/// `t=1,v1=A;v1=B`, `sha256=A`, or a bare `A`.
#[inline]
fn prefixed<'a>(line: &mut &'a [u8], versions: &'a [Version]) -> Option<Entry<'a>> {
    let text = next_token(line, |rest| memchr::memchr2(b',', b';', rest))?;
    let signature = versions
        .iter()
        .find_map(|version| Some((version, text.strip_prefix(version.prefix.as_bytes())?)));
    Some(Entry { text, signature })
}

/// `v1,A v1,B`, where the comma is inside an entry.
#[inline]
fn labelled<'a>(line: &mut &'a [u8], versions: &'a [Version]) -> Option<Entry<'a>> {
    let find_end = |rest: &[u8]| memchr::memchr3(b',', b' ', b'\t', rest);
    let version_of = |label: &[u8]| {
        versions
            .iter()
            .find(|version| version.prefix.as_bytes().strip_suffix(b",") == Some(label))
    };

    let text = next_token(line, find_end)?;
    let mut rest = *line;
    // A label is never a signature: an entry that lacks its own must not swallow the next entry.
    let Some(encoded) = next_token(&mut rest, find_end).filter(|token| version_of(token).is_none())
    else {
        return Some(Entry {
            text,
            signature: None,
        });
    };
    *line = rest;
    Some(Entry {
        text,
        signature: version_of(text).map(|version| (version, encoded)),
    })
}

/// Takes the next token that is not blank off `line`.
fn next_token<'a>(
    line: &mut &'a [u8],
    find_end: impl Fn(&[u8]) -> Option<usize>,
) -> Option<&'a [u8]> {
    while !line.is_empty() {
        let (token, rest) = line.split_at_checked(find_end(line).unwrap_or(line.len()))?;
        *line = rest.get(1..).unwrap_or_default();
        let token = token.trim_ascii();
        if !token.is_empty() {
            return Some(token);
        }
    }
    None
}
