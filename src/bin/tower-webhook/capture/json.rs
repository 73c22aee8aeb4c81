//! What the formats that describe a request in JSON have in common.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::request::Builder;
use http::{HeaderName, HeaderValue, Request};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::request::MAX_HEADERS;

/// A parsed value can take a hundred times the memory of its text.
const MAX_VALUES: usize = 100_000;

pub fn parse_headers(file: &[u8]) -> Result<Builder, String> {
    with_headers(Request::post("/"), members(&read(file)?))
}

/// Parses the description of one request.
pub fn read(json: &[u8]) -> Result<Value, String> {
    if has_too_many_values(json) {
        // A large HAR file that was cut short also ends up here.
        serde_json::from_slice::<IgnoredAny>(json).map_err(invalid)?;
        return Err(format!(
            "it has over {MAX_VALUES} JSON values; if it is the body, give it with --body"
        ));
    }
    serde_json::from_slice(json).map_err(invalid)
}

pub fn invalid(error: serde_json::Error) -> String {
    format!("it is not valid JSON ({error})")
}

pub fn with_headers<'a>(
    mut head: Builder,
    headers: impl Iterator<Item = (&'a str, &'a Value)>,
) -> Result<Builder, String> {
    for (index, (name, value)) in headers.enumerate() {
        if index == MAX_HEADERS {
            return Err(format!("it has over {MAX_HEADERS} headers"));
        }
        // As a `str`, a value such as `München` would be refused.
        let value = HeaderValue::from_bytes(text(value).trim_ascii().as_bytes());
        match (HeaderName::try_from(name), value) {
            (Ok(name), Ok(value)) => head = head.header(name, value),
            _ => return Err(format!("its header \"{name:.100}\" is malformed")),
        }
    }
    Ok(head)
}

/// Reads `{"name": "value"}` and `{"name": ["value"]}`.
pub fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = object.as_object().into_iter().flatten();
    members.flat_map(|(name, value)| {
        let values = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        values.iter().map(move |value| (name.as_str(), value))
    })
}

pub fn form<'a>(pairs: impl Iterator<Item = (&'a str, &'a Value)>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs.map(|(name, value)| (name, text(value))))
        .finish()
}

pub fn decode(text: &str, is_base64: bool) -> Result<Vec<u8>, String> {
    if !is_base64 {
        return Ok(text.into());
    }
    let bytes = BASE64_STANDARD.decode(text);
    bytes.map_err(|_| "it says that its body is base64, but it is not".into())
}

/// Some tools write a value such as a timestamp as a number.
fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        Value::Null => "".into(),
        other => other.to_string().into(),
    }
}

/// Every value but the outermost follows a `[`, a `{` or a comma that is not inside a string.
fn has_too_many_values(json: &[u8]) -> bool {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let mut starts = json.iter().filter(|&&byte| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_in_string && matches!(byte, b'[' | b'{' | b',')
    });
    starts.nth(MAX_VALUES).is_some()
}
