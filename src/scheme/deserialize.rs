//! Deserializes a scheme from a preset's name, a preset with settings, or a whole description.

use std::fmt;
use std::sync::Arc;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::build;
use super::description::Description;
use super::{Preset, Scheme};
use crate::error::{Blame, ConfigError};

/// The fields that may be combined with any preset.
const PRESET_OPTIONS: [&str; 5] = [
    "preset",
    "dedup_key",
    "direct_answers",
    "window_seconds",
    "verify_token",
];

/// Deserializes a preset's name, a table with `preset` and its settings, or a whole description.
///
/// The fields of a description correspond to the methods of
/// [`SchemeBuilder`](crate::SchemeBuilder). An unknown field is an error, and every error names its
/// field.
///
/// ```
/// use tower_webhook::Scheme;
///
/// let paypal: Scheme = serde_json::from_str(r#"{
///     "preset": "paypal",
///     "webhook_id": "1AB23456CD789012E"
/// }"#)?;
/// let acme: Scheme = serde_json::from_str(r#"{
///     "name": "acme",
///     "signature_header": "x-acme-signature",
///     "timestamp_header": "x-acme-time",
///     "message": "{timestamp}.{body}",
///     "dedup_key": "/event/id"
/// }"#)?;
/// # Ok::<(), serde_json::Error>(())
/// ```
impl<'de> Deserialize<'de> for Scheme {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SchemeVisitor)
    }
}

struct SchemeVisitor;

impl<'de> Visitor<'de> for SchemeVisitor {
    type Value = Scheme;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a preset, or a table that describes a scheme")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Scheme, E> {
        name.parse().map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Scheme, A::Error> {
        let mut names = Vec::new();
        let named = Named {
            inner: map,
            names: &mut names,
        };
        let description = Description::deserialize(MapAccessDeserializer::new(named))?;
        from_description(&description, &names).map_err(de::Error::custom)
    }
}

fn from_description(description: &Description, given: &[String]) -> Result<Scheme, ConfigError> {
    let scheme = match &description.preset {
        Some(name) => from_preset(name, description, given)?,
        None => {
            let is_setting = |name: &&String| Preset::all().any(|preset| preset.takes(name));
            if let Some(name) = given.iter().find(is_setting) {
                return Err(ConfigError::new(
                    "it is a setting of a preset, but no preset is given",
                )
                .in_field(name));
            }
            ConfigError::ensure(
                !description.name.trim().is_empty(),
                "the scheme needs a preset, or a name and a description",
            )?;
            build::scheme(description)?
        }
    };
    match &description.verify_token {
        Some(token) => scheme.with_verify_token(token).in_field("verify_token"),
        None => Ok(scheme),
    }
}

fn from_preset(
    name: &str,
    description: &Description,
    given: &[String],
) -> Result<Scheme, ConfigError> {
    let (preset, sender) = Preset::find_sender(name).in_field("preset")?;
    let is_foreign =
        |name: &&String| !PRESET_OPTIONS.contains(&name.as_str()) && !preset.takes(name);
    if let Some(name) = given.iter().find(is_foreign) {
        let error = format!(
            "it cannot be set together with the preset {}",
            preset.name()
        );
        return Err(ConfigError::new(error).in_field(name));
    }
    let mut scheme = preset
        .scheme(|setting| match setting {
            "webhook_id" => description.webhook_id.as_deref(),
            "topic" => description.topic.as_deref(),
            "audience" => description.audience.as_deref(),
            "service_account" => description.service_account.as_deref(),
            "key_url" => description.key_url.as_deref(),
            _ => None,
        })?
        .for_sender(sender);
    if let Some(key) = &description.dedup_key {
        key.check(scheme.0.id.is_some()).in_field("dedup_key")?;
        scheme = scheme.with_dedup_key(key.clone());
    }
    if let Some(window) = description.window {
        Arc::make_mut(&mut scheme.0).window = window;
    }
    Ok(match description.direct_answers {
        Some(true) => scheme.always_direct(),
        Some(false) => scheme.never_direct(),
        None => scheme,
    })
}

/// Records the names of a table's fields, and adds the field's name to any error in its value. It
/// also wraps the seeds, so that a format that tracks line numbers still knows where the error is.
struct Named<'a, T> {
    inner: T,
    names: &'a mut Vec<String>,
}

struct NameSeed<'a, S>(S, &'a mut Vec<String>);
struct ValueSeed<'a, S>(S, &'a str);

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Named<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(NameSeed(seed, self.names))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        let name = self.names.last().map_or("", String::as_str);
        self.inner.next_value_seed(ValueSeed(seed, name))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for NameSeed<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        let name = String::deserialize(deserializer)?;
        // serde's own error would list all sixty fields.
        let known: Result<_, de::value::Error> =
            self.0.deserialize(name.as_str().into_deserializer());
        let key = known.map_err(|_| de::Error::custom(format_args!("unknown field {name:?}")))?;
        self.1.push(name);
        Ok(key)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for ValueSeed<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        let named = |error: D::Error| {
            de::Error::custom(format_args!("{}: {}", self.1, error.to_string().trim()))
        };
        self.0.deserialize(deserializer).map_err(named)
    }
}
