//! The conditions that look inside a text. Each gives its SQL, and the texts for its placeholders.

use crate::inbox::repository::label;

/// A pattern for the event type, in which `*` stands for any text.
#[derive(Clone, Debug)]
pub(in crate::inbox) struct Pattern {
    like: String,
    literals: Vec<String>,
}

impl Pattern {
    pub(in crate::inbox) fn new(pattern: &str) -> Self {
        let escaped = pattern
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        let literals = pattern.split('*').filter(|literal| !literal.is_empty());
        Self {
            like: escaped.replace('*', "%"),
            literals: literals.map(str::to_owned).collect(),
        }
    }

    pub(in crate::inbox) fn condition(&self) -> (String, Vec<&str>) {
        // SQLite's `LIKE` ignores letter case, so each literal part must also occur as it is written.
        let exact = format!(" AND {}", contains("event_type")).repeat(self.literals.len());
        let texts = [&self.like].into_iter().chain(&self.literals);
        (
            format!("event_type LIKE ? ESCAPE '!'{exact}"),
            texts.map(String::as_str).collect(),
        )
    }
}

/// A dedup key, or the first part of a [combined](crate::DedupKey::and) one.
#[derive(Clone, Debug)]
pub(in crate::inbox) struct KeyOrPart {
    key: String,
    start_of_combined: String,
}

impl KeyOrPart {
    pub(in crate::inbox) fn new(key: &str) -> Self {
        Self {
            key: label(key),
            start_of_combined: format!("[{},", serde_json::Value::from(key)),
        }
    }

    pub(in crate::inbox) fn condition(&self) -> (String, Vec<&str>) {
        let length = self.start_of_combined.chars().count();
        (
            format!("(dedup_key = ? OR substr(dedup_key, 1, {length}) = ?)"),
            vec![&self.key, &self.start_of_combined],
        )
    }
}

/// The sender's name for an event.
#[derive(Clone, Debug)]
pub(in crate::inbox) struct SenderId {
    key: KeyOrPart,
    /// The id as a member of the stored head. A sender's text cannot imitate it, because quotes
    /// inside a JSON string are escaped.
    member: String,
}

impl SenderId {
    pub(in crate::inbox) fn new(id: &str) -> Self {
        Self {
            key: KeyOrPart::new(id),
            member: format!(r#","id":{}"#, serde_json::Value::from(id)),
        }
    }

    pub(in crate::inbox) fn condition(&self) -> (String, Vec<&str>) {
        let (is_key, mut texts) = self.key.condition();
        texts.push(&self.member);
        let condition = format!(
            "({is_key} OR id IN (SELECT event_id FROM tower_webhook_inbox_requests WHERE {}))",
            contains("head"),
        );
        (condition, texts)
    }
}

/// The two databases have different names for the function that finds a text.
fn contains(column: &str) -> String {
    format!("replace({column}, ?, '') <> {column}")
}
