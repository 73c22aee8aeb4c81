use std::time::{SystemTime, UNIX_EPOCH};

use super::repository::search::{KeyOrPart, Pattern, SenderId};
use crate::inbox::repository::label;
use crate::inbox::state::State;
use crate::sql::{Value, list};

const ALWAYS: &str = "true";

/// Selects events in an inbox.
///
/// An event matches if it meets every condition. A new filter has no conditions, so it lists every
/// event. The methods that change events refuse it, and need a condition or [`Filter::all`].
///
/// ```no_run
/// use tower_webhook::inbox::{Filter, Inbox, State};
///
/// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
/// let dead_invoices = Filter::new().state(State::Dead).event_type("invoice.paid");
/// println!("{} events are pending again", inbox.retry(&dead_invoices).await?);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Filter {
    is_all: bool,
    ids: Option<Vec<i64>>,
    after: Option<i64>,
    state: Option<State>,
    scope: Option<String>,
    event_type: Option<String>,
    type_pattern: Option<Pattern>,
    dedup_key: Option<KeyOrPart>,
    sender_id: Option<SenderId>,
    tenant: Option<String>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
}

impl Filter {
    /// Creates a filter with no conditions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a filter that matches every event, even for a method that changes events.
    pub fn all() -> Self {
        Self {
            is_all: true,
            ..Self::default()
        }
    }

    /// Matches only the events with these ids. An empty list matches no event.
    pub fn ids(mut self, ids: impl IntoIterator<Item = i64>) -> Self {
        self.ids = Some(ids.into_iter().collect());
        self
    }

    /// Matches only events with an id greater than `id`. To get the next page of
    /// [`Inbox::list`](crate::inbox::Inbox::list), pass the last id of the previous page.
    pub fn after_id(mut self, id: i64) -> Self {
        self.after = Some(id);
        self
    }

    /// Matches only events in this state.
    pub fn state(mut self, state: State) -> Self {
        self.state = Some(state);
        self
    }

    /// Matches only events that the endpoint with this scope received.
    pub fn scope(mut self, scope: &str) -> Self {
        self.scope = Some(label(scope));
        self
    }

    /// Matches only events of this type.
    pub fn event_type(mut self, event_type: &str) -> Self {
        self.event_type = Some(label(event_type));
        self
    }

    /// Matches only events whose type fits a pattern such as `invoice.*`, in which `*` stands for
    /// any text.
    pub fn event_type_pattern(mut self, pattern: &str) -> Self {
        self.type_pattern = Some(Pattern::new(&label(pattern)));
        self
    }

    /// Matches only events that their sender calls `id`, which is their
    /// [id](crate::Delivery::id) or their dedup key.
    ///
    /// It searches the stored requests, so it is slower than the other conditions.
    pub fn sender_id(mut self, id: &str) -> Self {
        self.sender_id = Some(SenderId::new(id));
        self
    }

    /// Matches only events with this dedup key, or with a [combined](crate::DedupKey::and) key
    /// whose first part it is.
    pub fn dedup_key(mut self, key: &str) -> Self {
        self.dedup_key = Some(KeyOrPart::new(key));
        self
    }

    /// Matches only events of this tenant.
    pub fn tenant(mut self, tenant: &str) -> Self {
        self.tenant = Some(label(tenant));
        self
    }

    /// Matches only events that arrived at or after this time.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.since = Some(time);
        self
    }

    /// Matches only events that arrived before this time.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.until = Some(time);
        self
    }

    /// Whether the caller has said which events it means. A filter that is built from optional
    /// inputs has no condition when all of them are missing.
    pub(super) fn is_explicit(&self) -> bool {
        self.is_all || self.condition().0 != ALWAYS
    }

    pub(super) fn wanted_state(&self) -> Option<State> {
        self.state
    }

    /// A condition on `tower_webhook_inbox`, and its values.
    pub(super) fn condition(&self) -> (String, Vec<Value<'_>>) {
        let mut parts = vec![ALWAYS.to_owned()];
        parts.extend(self.ids.as_ref().map(|ids| match ids[..] {
            [] => "false".to_owned(),
            _ => format!("id IN ({})", list(ids)),
        }));
        parts.extend(self.after.map(|id| format!("id > {id}")));
        // Only the index of dead events is ordered by id. With the index of another state, the
        // database would sort its rows for each page, so `|| ''` disables that index.
        parts.extend(self.state.map(|state| match (state, &self.ids) {
            (State::Dead, None) => format!("state = '{state}'"),
            _ => format!("state || '' = '{state}'"),
        }));
        parts.extend(
            self.since
                .map(|time| format!("received_at >= {}", millis(time))),
        );
        parts.extend(
            self.until
                .map(|time| format!("received_at < {}", millis(time))),
        );

        let mut values = Vec::new();
        for (column, text) in [
            ("scope", &self.scope),
            ("event_type", &self.event_type),
            ("tenant", &self.tenant),
        ] {
            if let Some(text) = text {
                parts.push(format!("{column} = ?"));
                values.push(Value::text(text));
            }
        }
        let searches = [
            self.type_pattern.as_ref().map(Pattern::condition),
            self.dedup_key.as_ref().map(KeyOrPart::condition),
            self.sender_id.as_ref().map(SenderId::condition),
        ];
        for (condition, texts) in searches.into_iter().flatten() {
            parts.push(condition);
            values.extend(texts.into_iter().map(Value::text));
        }
        (parts.join(" AND "), values)
    }
}

fn millis(time: SystemTime) -> i64 {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since_1970.as_millis().try_into().unwrap_or(i64::MAX)
}
