//! Turns a [`Filter`] into SQL.

use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

use super::handle::{Format, Repository};
use crate::inbox::causes::{DETAIL_MARKS, LONGEST_SUMMARY, NO_CAUSE};
use crate::inbox::filter::Filter;
use crate::inbox::label::{label, without_nul};
use crate::inbox::spellings::spellings;
use crate::inbox::state::State;
use crate::sql::{Dialect, Value, list};

/// An index has only so many characters of a type, a tenant or a key.
pub(super) const INDEXED_CHARS: usize = 200;

/// The size of a section in the index of keys. With another number than the migration has, a
/// search could not use that index.
const IDS_IN_SECTION: i64 = 4096;

/// The cause of an event's latest attempt.
pub(super) const LAST_CAUSE: &str = "(SELECT cause FROM tower_webhook_inbox_attempts WHERE event_id = id ORDER BY number DESC LIMIT 1)";

/// Conditions on `tower_webhook_inbox`. It displays as their SQL.
#[derive(Default)]
pub(super) struct Search {
    conditions: Vec<String>,
    /// The texts for their placeholders.
    texts: Vec<String>,
}

impl Search {
    pub(super) fn new(filter: &Filter, repository: &Repository) -> Self {
        let (format, dialect) = (repository.format, repository.database.dialect());
        let mut search = Self::by_id_and_time(filter);
        // Only the index of dead events is ordered by id. With the index of another state, the
        // database would sort its rows for each page.
        let state = filter.state.map(|state| match (state, &filter.ids) {
            (State::Dead, None) => format!("state = '{state}'"),
            _ => format!("state || '' = '{state}'"),
        });
        search.conditions.extend(state);
        search
            .conditions
            .extend(filter.is_ignored.then(|| format.is_ignored().to_owned()));
        match (filter.scope.clone(), format) {
            (Some(scope), Format::One) => search.add("scope = ?".to_owned(), [scope]),
            (Some(scope), _) => search.add("? IN (scope, endpoint)".to_owned(), [scope]),
            (None, _) => {}
        }
        for (column, text) in [
            ("event_type", &filter.event_type),
            ("tenant", &filter.tenant),
        ] {
            if let Some(text) = text {
                search.add(format!("{column} = ?"), [text.clone()]);
            }
        }
        if let Some(pattern) = &filter.type_pattern {
            let (test, pattern) = (dialect.fits_pattern)(pattern);
            search.add(format!("event_type {test}"), [pattern]);
        }
        if let Some(key) = &filter.dedup_key {
            let (condition, texts) = has_key(key);
            search.add(format!("({condition})"), texts);
            if filter.ids.is_none() && format == Format::Current {
                search.use_index_of_keys(key, dialect);
            }
        }
        if let Some(time) = filter.dead_by {
            search.add(format!("(state <> 'dead' OR due_at <= {time})"), []);
        }
        if let Some(summary) = &filter.cause {
            search.add_cause(summary);
        }
        if let Some(id) = &filter.sender_id {
            search.add_sender_id(id, format);
        }
        if let Some(text) = &filter.text {
            let request = format!(
                "FROM tower_webhook_inbox_requests WHERE event_id = {}",
                format.request_id()
            );
            search.add_text(text, &request, dialect);
        }
        search
    }

    /// Conditions on `tower_webhook_inbox_rejected`.
    pub(super) fn of_rejected(filter: &Filter, dialect: &Dialect) -> Self {
        let mut search = Self::by_id_and_time(filter);
        if let Some(scope) = filter.scope.clone() {
            search.add("scope = ?".to_owned(), [scope]);
        }
        search
            .conditions
            .extend(filter.is_about_events().then(|| "false".to_owned()));
        if let Some(text) = &filter.text {
            search.add_text(text, "", dialect);
        }
        search
    }

    fn by_id_and_time(filter: &Filter) -> Self {
        let mut search = filter.ids.as_deref().map(Self::by_ids).unwrap_or_default();
        let conditions = [
            filter.after.map(|id| format!("id > {id}")),
            filter.before.map(|id| format!("id < {id}")),
            filter
                .since
                .map(|time| format!("received_at >= {}", since_1970(time))),
            filter
                .until
                .map(|time| format!("received_at < {}", since_1970(time))),
        ];
        search.conditions.extend(conditions.into_iter().flatten());
        search
    }

    pub(super) fn by_ids(ids: &[i64]) -> Self {
        let condition = match ids {
            [] => "false".to_owned(),
            _ => format!("id IN ({})", list(ids)),
        };
        Self {
            conditions: vec![condition],
            texts: Vec::new(),
        }
    }

    pub(super) fn in_states(mut self, states: &[State]) -> Self {
        let names = states.iter().map(|state| format!("'{state}'"));
        self.add(format!("state || '' IN ({})", list(names)), []);
        self
    }

    pub(super) fn values(&self) -> Vec<Value<'_>> {
        self.texts.iter().map(|text| Value::text(text)).collect()
    }

    fn add(&mut self, condition: String, texts: impl IntoIterator<Item = String>) {
        self.conditions.push(condition);
        self.texts.extend(texts);
    }

    fn add_cause(&mut self, summary: &str) {
        let summary = if summary == NO_CAUSE { "" } else { summary };
        let starts = match summary.chars().count() {
            LONGEST_SUMMARY => vec![summary.to_owned()],
            _ => Vec::from(DETAIL_MARKS.map(|mark| format!("{summary}{mark}"))),
        };
        let tests = String::from_iter(
            starts
                .iter()
                .map(|start| format!(" OR substr(whole, 1, {}) = ?", start.chars().count())),
        );
        // A summary that was cut after a colon is not the one that ends before that colon.
        let is_no_shorter = format!(
            "substr(whole, {LONGEST_SUMMARY}, 2) <> ': ' OR {}",
            starts.len() > 1
        );
        self.add(
            format!("(SELECT (false{tests}) AND ({is_no_shorter}) FROM (SELECT coalesce({LAST_CAUSE}, '') || ': ' AS whole LIMIT 1) AS last)"),
            starts,
        );
    }

    /// `from` finds the row that has the body, if that is not the row itself.
    fn add_text(&mut self, text: &str, from: &str, dialect: &Dialect) {
        let spellings = spellings(text);
        let has_letters = spellings
            .iter()
            .any(|text| text.contains(|c: char| c.is_ascii_lowercase()));
        let bytes = if has_letters {
            dialect.lowercase_body
        } else {
            "body"
        };
        let tests = String::from_iter(
            spellings
                .iter()
                .map(|_| format!(" OR {}", dialect.bytes_contain)),
        );
        // The `LIMIT` makes the database convert each body only once.
        self.add(
            format!(
                "(SELECT false{tests} FROM (SELECT {bytes} AS bytes {from} LIMIT 1) AS searched)"
            ),
            spellings.iter().map(|text| without_nul(text)),
        );
    }

    /// Narrows the search to the events that may have `key`. As a list of ids, it keeps the database
    /// from preferring the order of the table to the index.
    fn use_index_of_keys(&mut self, key: &str, dialect: &Dialect) {
        let start = indexed(&start_of_combined(key));
        // A comma ends the start, and the next character is a dash.
        let end = start
            .strip_suffix(',')
            .map_or(start.clone(), |start| format!("{start}-"));
        let section = format!("SELECT id / {IDS_IN_SECTION} FROM tower_webhook_inbox");
        let sections = format!(
            "WITH RECURSIVE section (number) AS (
                SELECT ({section} ORDER BY id LIMIT 1) UNION ALL
                SELECT ({section} WHERE id >= (number + 1) * {IDS_IN_SECTION} ORDER BY id LIMIT 1) FROM section WHERE number IS NOT NULL)"
        );
        let ids = format!(
            "SELECT id FROM section CROSS JOIN tower_webhook_inbox WHERE id / {IDS_IN_SECTION} = number
                AND dedup_key IS NOT NULL AND substr(dedup_key, 1, {INDEXED_CHARS}) {}",
            dialect.bytewise
        );
        self.add(
            format!("id IN ({sections} {ids} = ? UNION {ids} BETWEEN ? AND ?)"),
            [indexed(&label(key)), start, end],
        );
    }

    fn add_sender_id(&mut self, id: &str, format: Format) {
        let (has_key, texts) = has_key(id);
        // The id as a member of the stored head. A sender's text cannot imitate it, because quotes
        // inside a JSON string are escaped.
        let member = format!(r#","id":{}"#, serde_json::Value::from(id));
        let requests = format!(
            "SELECT event_id FROM tower_webhook_inbox_requests WHERE {}",
            contains("head")
        );
        self.add(
            format!("({has_key} OR {} IN ({requests}))", format.request_id()),
            texts.into_iter().chain([member]),
        );
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true")?;
        self.conditions
            .iter()
            .try_for_each(|condition| write!(f, " AND {condition}"))
    }
}

/// The dedup key is `key`, or a [combined](crate::DedupKey::and) one whose first part is.
fn has_key(key: &str) -> (String, [String; 2]) {
    let start = start_of_combined(key);
    let length = start.chars().count();
    (
        format!("dedup_key = ? OR substr(dedup_key, 1, {length}) = ?"),
        [label(key), start],
    )
}

fn start_of_combined(key: &str) -> String {
    format!("[{},", serde_json::Value::from(key))
}

pub(super) fn indexed(text: &str) -> String {
    text.chars().take(INDEXED_CHARS).collect()
}

/// The direction of `ORDER BY id`.
pub(super) fn direction(filter: &Filter) -> &'static str {
    if filter.is_newest_first {
        "DESC"
    } else {
        "ASC"
    }
}

/// The two databases have different names for the function that finds a text.
fn contains(column: &str) -> String {
    format!("replace({column}, ?, '') <> {column}")
}

pub(crate) fn since_1970(time: SystemTime) -> i64 {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_1970.as_millis().try_into().unwrap_or(i64::MAX)
}
