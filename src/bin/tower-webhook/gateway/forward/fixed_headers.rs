//! The setting `headers`: what the application gets with every event, whatever the sender sent.

use http::{HeaderMap, HeaderName, HeaderValue};
use tower_webhook::Scheme;
use tower_webhook::server::SettingSource;

use super::headers::HOP_BY_HOP;
use crate::error::Error;

/// The Svix libraries prefer `svix-*` to our signature.
const SIGNATURE_PREFIXES: [&str; 2] = ["webhook-", "svix-"];
/// Beside the hop-by-hop headers, these say how to read the body.
const FRAMING: [&str; 2] = ["content-encoding", "expect"];

pub fn read(entries: Vec<(String, SettingSource)>) -> Result<HeaderMap, Error> {
    let mut headers = HeaderMap::new();
    for (name, source) in entries {
        let name = allowed_name(&name, &source)?;
        if headers.contains_key(&name) {
            return Err(format!("{name} is given twice").into());
        }
        let value = HeaderValue::from_bytes(source.text()?.as_bytes()).ok();
        let mut value = value
            .filter(|value| !value.is_empty())
            .ok_or(format!("the value of {name} must be one line of text"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn allowed_name(name: &str, source: &SettingSource) -> Result<HeaderName, String> {
    let name: HeaderName = name.trim().parse().map_err(
        |_| "a header's name must have only letters, digits and hyphens, such as X-Forwarded-Proto",
    )?;
    // PHP and WSGI read `webhook_id` and `webhook.id` as `webhook-id`.
    let as_read = name.as_str().replace(['_', '.'], "-");
    if SIGNATURE_PREFIXES.iter().any(|it| as_read.starts_with(it)) {
        Err(format!("{name} would compete with the gateway's signature"))
    } else if FRAMING.iter().chain(HOP_BY_HOP).any(|it| *it == as_read) {
        Err(format!(
            "{name} describes the body or the connection, so it cannot be fixed"
        ))
    } else if matches!(source, SettingSource::Text(_)) && Scheme::standard().is_credential(&name) {
        Err(format!(
            r#"the value of {name} is a secret, which others could read here; write {{ env = "NAME" }} or {{ file = "PATH" }}"#
        ))
    } else {
        Ok(name)
    }
}
