//! Converts what the signer was given into the parts of a request, or says why it cannot.

use std::time::{SystemTime, UNIX_EPOCH};

use http::HeaderValue;
use serde_json::Value;

use crate::error::ConfigError;
use crate::rejection::Rejection;
use crate::scheme::{Part, Spec, TimeFormat};
use crate::verify::url::Origin;

/// The origin of `uri`, where the scheme signs it.
pub(super) fn origin(spec: &Spec, uri: &http::Uri) -> Result<Option<Origin>, ConfigError> {
    let incomplete = || {
        ConfigError::new(format!(
            "{} signs the URL, so it must start with http:// or https://",
            spec.name
        ))
    };
    spec.signs(&Part::Url)
        .then(|| Origin::of(uri).ok_or_else(incomplete))
        .transpose()
}

pub(super) fn parse_url(url: &str) -> Result<http::Uri, ConfigError> {
    url.parse()
        .map_err(|error| ConfigError::new(format!("the URL is not valid: {error}")))
}

pub(super) fn header_value(what: &str, text: &str) -> Result<HeaderValue, ConfigError> {
    // `from_str` takes only ASCII, and a token or an id may be any UTF-8.
    HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        ConfigError::new(format!(
            "the {what} contains a character that cannot be in a header"
        ))
    })
}

pub(super) fn refused(rejection: Rejection) -> ConfigError {
    ConfigError::new(rejection.to_string())
}

pub(super) fn write_time(format: TimeFormat, time: SystemTime) -> Result<String, ConfigError> {
    let text = time
        .duration_since(UNIX_EPOCH)
        .ok()
        .and_then(|time| format.format(time));
    text.ok_or_else(|| ConfigError::new(format!("the time cannot be written as {}", format.name())))
}

/// Senders and JWT libraries write times as numbers, and flags as booleans.
pub(super) fn json_value(text: &str) -> Value {
    let literal = text.parse().ok();
    let literal = literal.filter(|value: &Value| value.is_u64() || value.is_boolean());
    literal.unwrap_or_else(|| text.into())
}

/// Parses `url` with more parameters at the end of its query.
pub(super) fn with_query(url: &str, query: &str) -> Result<http::Uri, ConfigError> {
    match query {
        "" => parse_url(url),
        _ if url.contains('?') => parse_url(&format!("{url}&{query}")),
        _ => parse_url(&format!("{url}?{query}")),
    }
}
