//! How a scheme file writes a key.

use super::{DedupKey, KeyPlace};
use crate::error::ConfigError;

impl DedupKey {
    pub(in crate::scheme) fn parse(text: &str) -> Self {
        let one = |text: &str| match (text.trim(), text.trim().split_once(':')) {
            ("id", _) => Self::id(),
            ("body_hash", _) => Self::body_hash(),
            ("danger_none", _) => Self::danger_none(),
            (pointer, _) if pointer.starts_with('/') => Self::json(pointer),
            (_, Some(("header", name))) if !name.contains(['+', '|']) => Self::header(name),
            (_, Some(("integer", pointer))) => Self::json_integer(pointer),
            (text, _) => Self::of(Err(ConfigError::new(format!(
                "{text:?} is not a key; give id, a JSON path such as /event/id, integer:PATH, header:NAME, \
                 body_hash or danger_none"
            )))),
        };
        let keys = text.split(" + ").map(one);
        keys.reduce(Self::and).unwrap_or_else(|| one(text))
    }

    /// Formats the key for people. `id` is where the scheme has its id.
    pub(in crate::scheme) fn describe(&self, id: &str) -> String {
        let texts = self.0.iter().filter_map(|place| match place {
            KeyPlace::Id => Some(id.to_owned()),
            KeyPlace::Header(name) => Some(name.to_string()),
            KeyPlace::Json(path) | KeyPlace::Integer(path) => Some(path.to_string()),
            KeyPlace::Joined(parts) => {
                let parts: Vec<String> = parts.iter().map(|part| part.describe(id)).collect();
                Some(parts.join(" + "))
            }
            KeyPlace::Within { key, app } => {
                let first = Self(app.0.iter().take(1).cloned().collect()).describe(id);
                let more = if app.0.len() > 1 { " or the like" } else { "" };
                Some(format!("{} within {first}{more}", key.describe(id)))
            }
            KeyPlace::BodyHash => Some("body_hash".into()),
            KeyPlace::Unless(_) | KeyPlace::Closure(_) | KeyPlace::Invalid(_) => None,
        });
        texts.collect::<Vec<String>>().join(", else ")
    }
}
