//! Recognises text that was given as a secret but clearly is not one.
//!
//! Anyone can guess `NODE_ENV=production` or `${SECRET}`, so such a key allows forged requests.
//! However, a real secret may contain `=`, `:`, `$` or spaces, so no rule relies on a single
//! character.

use serde::de::IgnoredAny;

pub(super) const PEM_START: &str = "-----BEGIN ";
pub(super) const PEM_END: &str = "-----END ";

const SETTING: &str = "looks like a NAME=value setting, as in a .env file; give only the value";
const JSON: &str = "looks like JSON; give only the value of the secret";
const YAML: &str = "looks like YAML; give only the value of the secret";
const PEM: &str =
    "is a line of a PEM file; give the webhook's secret, and not a private key or a certificate";
const PLACEHOLDER: &str =
    "looks like a variable or a placeholder that was never replaced by its value";

/// What templates and scripts print for a variable that is not set, and what manuals print.
const NO_VALUE: [&str; 7] = [
    "undefined",
    "null",
    "None",
    "nil",
    "[object Object]",
    "whsec_...",
    "...",
];
/// The prefixes of references to a secret, which another tool should have resolved.
const REFERENCES: [&str; 5] = [
    "arn:aws:secretsmanager:",
    "arn:aws:ssm:",
    "op://",
    "@Microsoft.KeyVault(",
    "/run/secrets/",
];

/// Why `text` is not a secret, as the rest of a sentence that starts "secret 2".
pub(super) fn fault_of(text: &str) -> Option<&'static str> {
    if is_placeholder(text) {
        Some(PLACEHOLDER)
    } else if text.starts_with(PEM_START) || text.starts_with(PEM_END) {
        Some(PEM)
    } else if is_json(text) {
        Some(JSON)
    } else if is_setting(text) {
        Some(SETTING)
    } else if is_yaml(text) {
        Some(YAML)
    } else {
        None
    }
}

/// Why `text` cannot be a shared secret, though it could be a key.
pub(super) fn fault_of_shared(text: &str) -> Option<&'static str> {
    // The start of the base64 DER of a P-256 key, and of RSA keys of 2,048, 3,072 and 4,096 bits.
    const PUBLIC_KEYS: [&str; 4] = [
        "MFkwEwYHKoZIzj0C",
        "MIIBIjANBgkqhkiG",
        "MIIBojANBgkqhkiG",
        "MIICIjANBgkqhkiG",
    ];
    let is_public = PUBLIC_KEYS.iter().any(|start| text.starts_with(start));
    is_public
        .then_some("is an ECDSA or RSA public key, but this scheme requires another kind of key")
}

fn is_placeholder(text: &str) -> bool {
    let is_words = |text: &str| {
        text.len() > 2
            && text
                .chars()
                .all(|c| c.is_ascii_alphabetic() || " _-".contains(c))
    };
    let is_variable = |name: &str| is_variable_name(name) || (is_words(name) && name.contains('_'));
    let expansion = text
        .split_once("${")
        .and_then(|(_, rest)| rest.split_once('}'));
    NO_VALUE.contains(&text)
        || REFERENCES.iter().any(|start| text.starts_with(start))
        || [("${", "}"), ("$(", ")"), ("{{", "}}")]
            .iter()
            .any(|(open, close)| between(text, open, close).is_some())
        || expansion.is_some_and(|(name, _)| is_variable(name))
        || text
            .strip_prefix("$env:")
            .or(text.strip_prefix('$'))
            .is_some_and(is_variable)
        || between(text, "%", "%").is_some_and(is_variable)
        || between(text.trim_start_matches("whsec_"), "<", ">").is_some_and(is_words)
}

/// A whole document, the first line of one, or the start of one that was split at its commas.
fn is_json(text: &str) -> bool {
    let Some(rest) = text.strip_prefix(['{', '[']).map(str::trim_start) else {
        return false;
    };
    let string = rest
        .trim_start_matches('{')
        .strip_prefix('"')
        .and_then(|rest| rest.split_once('"'));
    rest.is_empty()
        || string.is_some_and(|(_, after)| after.is_empty() || after.trim_start().starts_with(':'))
        || serde_json::from_str::<IgnoredAny>(text).is_ok()
}

fn is_setting(text: &str) -> bool {
    let exported = text.strip_prefix("export ");
    assignment(exported.unwrap_or(text)).is_some_and(|(name, value)| {
        // Base64 may end in `=`, but a real base64 secret does not look like `SOME_NAME=`.
        let names_variable = is_variable_name(name) && (name.contains('_') || !is_padding(value));
        let is_compound = name.contains(['_', '.', '-']);
        exported.is_some()
            || names_variable
            || value.starts_with("whsec_")
            || (names_a_secret(name)
                && !is_padding(value)
                && (is_compound || value.starts_with(['"', '\''])))
    })
}

fn is_yaml(text: &str) -> bool {
    text == "---"
        || mapping(text).is_some_and(|(name, value)| {
            value.starts_with("whsec_")
                || (!value.contains(' ') && (names_a_secret(name) || is_variable_name(name)))
        })
}

/// The two sides of `name=value`.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once('=')?;
    is_name(name.trim_end()).then(|| (name.trim_end(), value.trim_start()))
}

/// The two sides of `name: value`.
fn mapping(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(": ")?;
    is_name(name).then(|| (name, value.trim_start()))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// Such as `PORT` or `DB_HOST_2`. A short run of capitals and digits could start a random secret.
fn is_variable_name(text: &str) -> bool {
    let is_capital = |c: char| c.is_ascii_uppercase();
    let is_words = text.contains('_')
        && text
            .chars()
            .all(|c| is_capital(c) || c.is_ascii_digit() || c == '_');
    let is_long = text.len() >= 4 || ["CI", "ENV", "KEY", "PWD", "TZ", "URL"].contains(&text);
    is_long && text.starts_with(is_capital) && (is_words || text.chars().all(is_capital))
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["secret", "secrets", "key", "token", "password"]
        .iter()
        .any(|end| name.ends_with(end))
}

/// What follows the first `=` of a base64 or base32 text.
fn is_padding(value: &str) -> bool {
    value.bytes().all(|byte| byte == b'=')
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    text.strip_prefix(open)?.strip_suffix(close)
}
