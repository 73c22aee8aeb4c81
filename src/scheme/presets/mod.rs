//! The senders that we ship, written with the public builder.

mod body_fields;
mod body_only;
mod handshakes;
mod public_key;
mod signed_url;
mod standard;
mod timed;
mod token;

use std::time::Duration;

use super::SenderRetries::Automatic;
use super::{DedupKey, Scheme, SchemeBuilder};
use crate::error::{Blame, ConfigError};

const MIB: usize = 1 << 20;
/// Without this body, Adyen's older accounts send the event again. Newer ones ignore it.
const ADYEN_ACCEPTED: &str = "[accepted]";

/// Starts a preset for a sender that retries. It has no dedup key until one is set.
fn sender(name: &str) -> SchemeBuilder {
    Scheme::builder(name)
        .sender_retries(Automatic)
        .dedup_key(DedupKey::danger_none())
}

/// Like `sender`, for a sender that signs only the body.
fn body_only(name: &str, header: &str) -> SchemeBuilder {
    sender(name)
        .signature_header(header)
        .message("{body}")
        .danger_no_timestamp()
}

/// Trims and validates a setting that ties deliveries to one customer.
fn setting<'a>(name: &str, value: &'a str) -> Result<&'a str, ConfigError> {
    let value = value.trim();
    let is_plain = |c: char| c.is_ascii_graphic() && !"{}\"'<>".contains(c);
    ConfigError::ensure(
        !value.is_empty() && value.chars().all(is_plain),
        "it is empty, or contains a space, a quote or a bracket",
    )
    .in_field(name)?;
    Ok(value)
}

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const fn hours(hours: u64) -> Duration {
    secs(hours * 3600)
}

const fn days(days: u64) -> Duration {
    hours(days * 24)
}

impl SchemeBuilder {
    /// The event type is in this unsigned header, in which a signer sends `example`.
    fn type_header(self, name: &str, example: &str) -> Self {
        self.unsigned_event_type(&format!("header:{name}"))
            .test_header(name, example)
    }

    /// The id in this unsigned header is the dedup key.
    fn keyed_by_header(self, name: &str) -> Self {
        self.unsigned_id_header(name).dedup_key(DedupKey::id())
    }

    fn preset(self) -> Scheme {
        self.build().expect("the tests build every preset")
    }
}
