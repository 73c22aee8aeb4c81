//! Splits the lines of a signature header into entries.
//!
//! The parser is lenient, because proxies join repeated headers with commas, add spaces after
//! commas, and split a line at its commas. That is safe, because each signature must still match a
//! secret.

use std::iter;

use crate::scheme::Version;

pub(super) struct HeaderEntry<'a> {
    pub(super) text: &'a [u8],
    /// The entry's version and its encoded signature, if the scheme knows the prefix.
    pub(super) signature: Option<(&'a Version, &'a [u8])>,
}

#[inline]
pub(super) fn split<'a, 'l>(
    lines: &'l [&'a [u8]],
    versions: &'a [Version],
) -> impl Iterator<Item = HeaderEntry<'a>> + use<'a, 'l> {
    let is_labelled = versions.iter().any(|version| version.prefix.ends_with(','));
    let mut tokens = Tokens {
        line: &[],
        later: lines,
    };
    iter::from_fn(move || {
        if is_labelled {
            labelled(&mut tokens, versions)
        } else {
            let text = tokens.next(|rest| memchr::memchr2(b',', b';', rest))?;
            Some(prefixed(text, versions))
        }
    })
}

/// `t=1`, `v1=A`, `sha256=A`, or a bare `A`.
#[inline]
pub(super) fn prefixed<'a>(text: &'a [u8], versions: &'a [Version]) -> HeaderEntry<'a> {
    let signature = versions
        .iter()
        .find_map(|version| Some((version, text.strip_prefix(version.prefix.as_bytes())?)));
    HeaderEntry { text, signature }
}

/// A whole line, such as `Bearer A`. HTTP lets a client write that prefix in any letter case.
pub(super) fn whole<'a>(line: &'a [u8], version: &Version) -> Option<&'a [u8]> {
    let (prefix, rest) = line.trim_ascii().split_at_checked(version.prefix.len())?;
    prefix
        .eq_ignore_ascii_case(version.prefix.as_bytes())
        .then(|| rest.trim_ascii())
}

/// `v1,A v1,B`, where the comma is inside an entry.
#[inline]
fn labelled<'a>(tokens: &mut Tokens<'a, '_>, versions: &'a [Version]) -> Option<HeaderEntry<'a>> {
    let find_end = |rest: &[u8]| memchr::memchr3(b',', b' ', b'\t', rest);
    let version_of = |label: &[u8]| {
        versions
            .iter()
            .find(|version| version.prefix.as_bytes().strip_suffix(b",") == Some(label))
    };

    let text = tokens.next(find_end)?;
    let mut rest = *tokens;
    // A label is never a signature: an entry that lacks its own must not swallow the next entry.
    let encoded = rest
        .next(find_end)
        .filter(|token| version_of(token).is_none());
    if encoded.is_some() {
        *tokens = rest;
    }
    let signature = version_of(text).zip(encoded);
    Some(HeaderEntry { text, signature })
}

#[derive(Clone, Copy)]
struct Tokens<'a, 'l> {
    line: &'a [u8],
    later: &'l [&'a [u8]],
}

impl<'a> Tokens<'a, '_> {
    /// The next token that is not blank.
    #[inline]
    fn next(&mut self, find_end: impl Fn(&[u8]) -> Option<usize>) -> Option<&'a [u8]> {
        loop {
            if self.line.is_empty() {
                self.line = self.later.split_off_first()?;
            }
            let end = find_end(self.line).unwrap_or(self.line.len());
            let (token, rest) = self.line.split_at_checked(end)?;
            self.line = rest.get(1..).unwrap_or_default();
            let token = token.trim_ascii();
            if !token.is_empty() {
                return Some(token);
            }
        }
    }
}
