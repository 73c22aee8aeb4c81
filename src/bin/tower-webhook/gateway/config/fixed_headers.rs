//! The setting `headers`: what the application gets with every event, whatever the sender sent.

use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tower_webhook::Scheme;

use super::file::{Config, EndpointConfig};
use super::values::{SOURCE_FORMS, Source, Written};
use crate::Error;
use crate::gateway::forward::headers::HOP_BY_HOP;
use crate::toml_file::has_field;

/// The Svix libraries prefer `svix-*` to our signature.
const SIGNATURE_PREFIXES: [&str; 2] = ["webhook-", "svix-"];
/// Beside the hop-by-hop headers, these say how to read the body.
const FRAMING: [&str; 2] = ["content-encoding", "expect"];

#[derive(Default)]
pub struct FixedHeaders(Vec<(HeaderName, Written)>);

impl FixedHeaders {
    /// Reads options such as `Host: shop.example` and `Authorization: { env = "TOKEN" }`.
    pub fn from_options(options: &[String]) -> Result<Self, Error> {
        let mut headers = Self::default();
        for option in options {
            let (name, value) = option
                .split_once(':')
                .ok_or("a header is a name, a colon and a value, such as 'Host: shop.example'")?;
            let value = match value.trim() {
                source if source.starts_with('{') => toml::de::ValueDeserializer::parse(source)
                    .and_then(Written::deserialize)
                    .map_err(|_| format!("a value in braces must be {SOURCE_FORMS}"))?,
                text => Written::Text(text.to_owned()),
            };
            headers.add(name, value)?;
        }
        Ok(headers)
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.0.iter().filter_map(|(_, value)| match value {
            Written::Source(source) => Some(source),
            Written::Text(_) => None,
        })
    }

    /// Reads the values from their sources.
    pub fn read(&self) -> Result<HeaderMap, Error> {
        let read = |(name, written): &(HeaderName, Written)| {
            let text = match written {
                Written::Text(text) => text.trim().to_owned(),
                Written::Source(source) => source.text()?,
            };
            let value = HeaderValue::from_bytes(text.as_bytes()).ok();
            let mut value = value
                .filter(|value| !value.is_empty())
                .ok_or(format!("the value of {name} must be one line of text"))?;
            value.set_sensitive(true);
            Ok((name.clone(), value))
        };
        self.0.iter().map(read).collect()
    }

    fn add(&mut self, name: &str, value: Written) -> Result<(), String> {
        let name: HeaderName = name.trim().parse().map_err(|_| {
            "a header's name must have only letters, digits and hyphens, such as X-Forwarded-Proto"
        })?;
        // PHP and WSGI read `webhook_id` and `webhook.id` as `webhook-id`.
        let as_read = name.as_str().replace(['_', '.'], "-");
        let is_text = matches!(value, Written::Text(_));
        if SIGNATURE_PREFIXES.iter().any(|it| as_read.starts_with(it)) {
            Err(format!("{name} would compete with the gateway's signature"))
        } else if FRAMING.iter().chain(HOP_BY_HOP).any(|it| *it == as_read) {
            Err(format!(
                "{name} describes the body or the connection, so it cannot be fixed"
            ))
        } else if self.0.iter().any(|(earlier, _)| *earlier == name) {
            Err(format!("{name} is given twice"))
        } else if is_text && Scheme::standard().is_credential(&name) {
            Err(format!(
                "the value of {name} is a secret, which others could read here; write {SOURCE_FORMS}"
            ))
        } else {
            self.0.push((name, value));
            Ok(())
        }
    }
}

impl<'de> Deserialize<'de> for FixedHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(HeadersVisitor)
    }
}

struct HeadersVisitor;

impl<'de> Visitor<'de> for HeadersVisitor {
    type Value = FixedHeaders;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a table such as { Host = "shop.example" }"#)
    }

    /// The default error would quote the text, which may hold a token.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<FixedHeaders, E> {
        Err(E::invalid_type(de::Unexpected::Other("string"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<FixedHeaders, A::Error> {
        let mut headers = FixedHeaders::default();
        while let Some(name) = map.next_key::<String>()? {
            // Otherwise a `forward_secret` below `[endpoint.headers]` would be sent as a header.
            if has_field::<EndpointConfig>("", &name) || has_field::<Config>("", &name) {
                return Err(de::Error::custom(format_args!(
                    "`{name}` is a setting, so move it out of the headers; \
                     write a header of that name with a capital letter"
                )));
            }
            let value = map.next_value()?;
            headers.add(&name, value).map_err(de::Error::custom)?;
        }
        Ok(headers)
    }
}
