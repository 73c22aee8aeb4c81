//! Finds the secret in what a person has pasted.

use super::not_a_secret::{self, PEM_START};
use crate::scheme::{KeyRules, SecretFormat};

pub(super) fn is_pem(text: &str) -> bool {
    trim(text).starts_with(PEM_START)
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
pub(super) fn clean<'a>(rules: &'a KeyRules, text: &'a str) -> Result<&'a str, &'a str> {
    if rules.takes_pem && is_pem(text) {
        return Ok(trim(text));
    }
    // If users choose their own secrets, any text is possible, so a label such as `v1,` may be a
    // part of the secret.
    let is_issued = !matches!(rules.format, SecretFormat::Text | SecretFormat::HtmlText)
        || !rules.lookalikes.is_empty();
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
        Err("contains a line break, a tab or another control character")
    } else if is_issued && is_label(text) {
        Err("is only the version prefix of a secret; give the part that starts with whsec_")
    } else if let Some(lookalike) = lookalikes.find(|lookalike| lookalike.matches(text)) {
        Err(&lookalike.error)
    } else {
        let fault = not_a_secret::fault_of(text);
        let fault =
            fault.or_else(|| not_a_secret::fault_of_shared(text).filter(|_| !rules.takes_pem));
        fault.map_or(Ok(text), Err)
    }
}

pub(super) fn strip_prefix<'a>(text: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}
