//! What the inbox tells an operator. The types serialize to the JSON of the command line and the
//! console's API.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::{Request, StatusCode};
use serde::{Serialize, Serializer};

use super::json;
use super::state::State;
use crate::error::ConfigError;

/// The number of events in each state for one scope, as returned by
/// [`Inbox::stats`](crate::inbox::Inbox::stats).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The scope of an endpoint, or of a [target](crate::inbox::Worker::target).
    #[serde(rename = "endpoint")]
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
    #[serde(rename = "oldest_pending_seconds", serialize_with = "json::seconds")]
    pub oldest_pending_age: Option<Duration>,
    /// When the queue was [paused](crate::inbox::Inbox::pause), or `None` if it is not.
    #[serde(serialize_with = "json::optional_time")]
    pub paused_at: Option<SystemTime>,
    /// The state of the gate, in the replica that has called the application last.
    pub gate: GateState,
    /// Since when the gate is in that state, or `None` if it has always been open.
    #[serde(serialize_with = "json::optional_time")]
    pub gate_since: Option<SystemTime>,
}

impl Stats {
    pub(crate) fn of(&self, state: State) -> u64 {
        match state {
            State::Pending => self.pending,
            State::Running => self.running,
            State::Done => self.done,
            State::Dead => self.dead,
        }
    }

    pub(crate) fn total(&self) -> u64 {
        self.pending + self.running + self.done + self.dead
    }
}

/// What has become of the events that arrived in one hour, as returned by
/// [`Inbox::last_day`](crate::inbox::Inbox::last_day).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HourCount {
    /// The start of the hour.
    #[serde(serialize_with = "json::time")]
    pub start: SystemTime,
    /// The number that are done, including those that have been purged or deleted since.
    pub done: u64,
    /// The number that are pending or running.
    pub unfinished: u64,
    /// The number that are dead.
    pub dead: u64,
}

impl HourCount {
    pub(crate) fn total(&self) -> u64 {
        self.done + self.unfinished + self.dead
    }
}

/// How many events a worker lets through to its application. [The manual](crate::manual::outages)
/// explains when that changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GateState {
    /// No event is held back.
    #[default]
    Open,
    /// The application is unavailable, and gets one event now and then.
    Closed,
    /// The application has been unavailable, and gets fewer events at once than it could.
    Ramping,
}

impl GateState {
    pub(super) const ALL: [Self; 3] = [Self::Open, Self::Closed, Self::Ramping];

    /// Returns the name of the variant in lower case, as it appears in metrics and in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closed => "closed",
            Self::Ramping => "ramping",
        }
    }
}

/// What a pending event is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitReason {
    /// Its queue is paused.
    Resume,
    /// [Another event](Event::behind) with its order key has to end first.
    EarlierEvent,
    /// The application is unavailable.
    Application,
    /// It has failed, and its delay has not passed.
    Retry,
    /// The queue runs at the limit of its rate.
    Rate,
    /// It is ready, and no worker has had room for it yet.
    Worker,
}

impl WaitReason {
    pub(super) const ALL: [Self; 6] = [
        Self::Resume,
        Self::EarlierEvent,
        Self::Application,
        Self::Retry,
        Self::Rate,
        Self::Worker,
    ];

    /// Returns the name of the variant in snake case, as it appears in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resume => "resume",
            Self::EarlierEvent => "earlier_event",
            Self::Application => "application",
            Self::Retry => "retry",
            Self::Rate => "rate",
            Self::Worker => "worker",
        }
    }

    /// Returns the reason in words, such as `the endpoint is paused`.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Resume => "the endpoint is paused",
            Self::EarlierEvent => "another event with its order key has to end first",
            Self::Application => "the application is unavailable",
            Self::Retry => "it has failed, and its retry delay has not passed",
            Self::Rate => "the endpoint is at the limit of its rate",
            Self::Worker => "it is ready, and no worker has had room for it yet",
        }
    }
}

/// An event in the inbox, without its request, as returned by
/// [`Inbox::list`](crate::inbox::Inbox::list).
///
/// The strings can come from a sender, so escape them before you display them. The type, the key
/// and the tenant are truncated to 1,000 characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The event's id in this inbox. The inbox never reuses an id.
    pub id: i64,
    /// The scope of the endpoint that received the event, or of the
    /// [target](crate::inbox::Worker::target) that it is for.
    #[serde(rename = "endpoint")]
    pub scope: String,
    /// The event's current state.
    pub state: State,
    /// The event type. For GitHub and Shopify, it comes from a header that they do not sign.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// The event's [dedup key](crate::Delivery::dedup_key).
    #[serde(rename = "key")]
    pub dedup_key: Option<String>,
    /// The event's [tenant](crate::Delivery::tenant).
    pub tenant: Option<String>,
    /// When the event arrived.
    #[serde(serialize_with = "json::time")]
    pub received_at: SystemTime,
    /// The number of attempts that have started, without [those that did not
    /// count](Attempt::free_tries).
    pub attempts: u32,
    /// When the next attempt is scheduled, or `None` if the event is not pending or is behind
    /// another.
    #[serde(serialize_with = "json::optional_time")]
    pub next_attempt_at: Option<SystemTime>,
    /// Why the latest attempt failed, or `None` if it did not fail.
    pub last_cause: Option<String>,
    /// What the event is waiting for, or `None` if it is not pending.
    pub waits_for: Option<WaitReason>,
    /// The id of the event that holds back this event's [order key](crate::inbox::OrderKey).
    pub behind: Option<i64>,
    /// Whether it is done because no handler and no target wanted its type. You can
    /// [replay](crate::inbox::Inbox::replay) it once one does.
    #[serde(rename = "ignored")]
    pub is_ignored: bool,
}

/// What one call of [`Inbox::search`](crate::inbox::Inbox::search) has found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SearchPage {
    /// The matches, with the latest arrival first.
    pub events: Vec<Event>,
    /// Where to go on, or `None` if the search has reached the oldest event.
    pub next: Option<SearchPosition>,
}

/// How far a [search](crate::inbox::Inbox::search) has got. Its text can be parsed again, so it fits
/// in a URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SearchPosition {
    pub(super) millis: i64,
    pub(super) id: i64,
}

impl SearchPosition {
    /// Returns the time of arrival back to which the events have been searched.
    pub fn time(self) -> SystemTime {
        let time = Duration::from_millis(self.millis.unsigned_abs());
        UNIX_EPOCH.checked_add(time).unwrap_or(UNIX_EPOCH)
    }
}

impl fmt::Display for SearchPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.millis, self.id)
    }
}

impl FromStr for SearchPosition {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let position = text.split_once('-').and_then(|(millis, id)| {
            Some(Self {
                millis: millis.parse().ok()?,
                id: id.parse().ok()?,
            })
        });
        position.ok_or_else(|| ConfigError::new("it is not a position that a search has returned"))
    }
}

impl Serialize for SearchPosition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The rejected requests of one endpoint, as returned by
/// [`Inbox::count_rejected`](crate::inbox::Inbox::count_rejected).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RejectedCount {
    /// The endpoint's scope.
    #[serde(rename = "endpoint")]
    pub scope: String,
    /// Their number.
    pub requests: u64,
    /// When the last of them arrived.
    #[serde(serialize_with = "json::time")]
    pub last_received_at: SystemTime,
}

/// A request that an endpoint has refused and [kept](crate::manual::outages#your-secret-is-wrong), as returned by
/// [`Inbox::rejected`](crate::inbox::Inbox::rejected).
///
/// **Anyone can have sent it.** Trust nothing in it, and escape what you display.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RejectedRequest {
    /// Its number among the rejected requests, which is no event's id.
    pub id: i64,
    /// The endpoint's scope.
    #[serde(rename = "endpoint")]
    pub scope: String,
    /// When it arrived.
    #[serde(serialize_with = "json::time")]
    pub received_at: SystemTime,
    /// The [code](crate::Rejection::code) of its rejection.
    pub code: String,
    /// The message of its rejection.
    pub detail: String,
    /// The request, without its credentials. Its query may contain a token.
    #[serde(rename = "bytes", serialize_with = "json::body_length")]
    pub request: Request<Bytes>,
}

/// One run of the handler for an event, as returned by
/// [`Inbox::attempts`](crate::inbox::Inbox::attempts).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The number of the attempt. The first attempt is 1.
    pub number: u32,
    /// When a worker started the attempt.
    #[serde(serialize_with = "json::time")]
    pub started_at: SystemTime,
    /// When the inbox recorded the end of the attempt, or `None` if it is still running.
    #[serde(serialize_with = "json::optional_time")]
    pub ended_at: Option<SystemTime>,
    /// Why the attempt failed, or `None` if it did not fail. It can contain text from the sender.
    pub cause: Option<String>,
    /// The status of the handler's answer, or `None` if it gave none.
    #[serde(serialize_with = "json::status")]
    pub status: Option<StatusCode>,
    /// How long the handler ran, or `None` if it is still running or its process was killed.
    #[serde(rename = "seconds", serialize_with = "json::seconds")]
    pub duration: Option<Duration>,
    /// The first 4 KiB of the answer's body, or `None` if it had none. It can contain personal data.
    #[serde(serialize_with = "json::text")]
    pub answer: Option<Bytes>,
    /// How many runs under this number did not count, because the application was unavailable. The
    /// other fields describe the latest run.
    pub free_tries: u32,
}

/// What identifies an event, in the extensions of [`Inbox::request`](crate::inbox::Inbox::request).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EventIds {
    /// The id that the sender gave to the delivery.
    pub id: Option<String>,
    /// The whole dedup key, of which [`Event::dedup_key`] may have only the start.
    pub dedup_key: Option<String>,
}
