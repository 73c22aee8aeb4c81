//! What the inbox tells an operator.

use std::time::{Duration, SystemTime};

use super::state::State;

/// The number of events in each state for one scope, as returned by
/// [`Inbox::stats`](crate::inbox::Inbox::stats).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The endpoint's scope.
    pub scope: String,
    /// The number of pending events.
    pub pending: u64,
    /// The number of running events.
    pub running: u64,
    /// The number of done events that have not been purged yet.
    pub done: u64,
    /// The number of dead events.
    pub dead: u64,
    /// How long ago the oldest pending event arrived, or `None` if no event is pending.
    pub oldest_pending_age: Option<Duration>,
}

/// An event in the inbox, without its request, as returned by
/// [`Inbox::list`](crate::inbox::Inbox::list).
///
/// The strings can come from a sender, so escape them before you display them. The type, the key
/// and the tenant are truncated to 1,000 characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The event's id in this inbox. The inbox never reuses an id.
    pub id: i64,
    /// The scope of the endpoint that received the event.
    pub scope: String,
    /// The event's current state.
    pub state: State,
    /// The event type. For GitHub and Shopify, it comes from a header that they do not sign.
    pub event_type: Option<String>,
    /// The event's [dedup key](crate::Delivery::dedup_key).
    pub dedup_key: Option<String>,
    /// The event's [tenant](crate::Delivery::tenant).
    pub tenant: Option<String>,
    /// When the inbox stored the event.
    pub received_at: SystemTime,
    /// The number of attempts that have started.
    pub attempts: u32,
    /// When the next attempt is scheduled, or `None` if the event is not pending.
    pub next_attempt_at: Option<SystemTime>,
    /// Why the latest attempt failed, or `None` if it did not fail.
    pub last_cause: Option<String>,
}

/// One run of the handler for an event, as returned by
/// [`Inbox::attempts`](crate::inbox::Inbox::attempts).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The number of the attempt. The first attempt is 1.
    pub number: u32,
    /// When a worker started the attempt.
    pub started_at: SystemTime,
    /// When the inbox recorded the end of the attempt, or `None` if it is still running.
    pub ended_at: Option<SystemTime>,
    /// Why the attempt failed, or `None` if it did not fail. It can contain text from the sender.
    pub cause: Option<String>,
}
