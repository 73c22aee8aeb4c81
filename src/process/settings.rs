//! The times and limits under which a delivery runs.

use std::time::Duration;

use crate::error::{Blame, ConfigError};
use crate::scheme::Scheme;
use crate::store::MAX_DURATION;

pub(crate) const DEFAULT_LEASE: Duration = Duration::from_secs(30);
pub(crate) const DEFAULT_HANDLER_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) max_in_progress: usize,
    pub(crate) store_timeout: Duration,
    pub(crate) inbox_timeout: Duration,
    pub(crate) lease: Duration,
    pub(crate) handler_timeout: Duration,
    pub(crate) retention: Duration,
    pub(crate) record_retry: Duration,
    pub(crate) sender_deadline: Duration,
    pub(crate) duplicate_wait: Option<Duration>,
    pub(crate) run_without_store: bool,
}

impl Settings {
    pub(crate) fn new(scheme: &Scheme) -> Self {
        Self {
            max_in_progress: 4096,
            store_timeout: Duration::from_secs(2),
            inbox_timeout: Duration::from_secs(5),
            lease: DEFAULT_LEASE,
            handler_timeout: DEFAULT_HANDLER_TIMEOUT,
            retention: scheme.spec().retention,
            record_retry: Duration::from_secs(60),
            sender_deadline: scheme.spec().deadline,
            duplicate_wait: None,
            run_without_store: false,
        }
    }

    /// By default, the wait ends early enough for the sender to receive the response.
    pub(crate) fn duplicate_wait(&self) -> Duration {
        let in_time = self.sender_deadline.saturating_sub(Duration::from_secs(2));
        self.duplicate_wait
            .unwrap_or(in_time.max(Duration::from_secs(1)))
    }

    pub(crate) fn check(&self, window: Duration) -> Result<(), ConfigError> {
        check_duration("window", window, 1)?;
        check_duration("store_timeout", self.store_timeout, 1)?;
        check_duration("lease", self.lease, 10)?;
        check_duration("handler_timeout", self.handler_timeout, 1)?;
        check_duration("retention", self.retention, 1)?;
        check_duration("sender_deadline", self.sender_deadline, 1)?;
        check_duration("record_retry", self.record_retry, 0)?;
        check_duration("duplicate_wait", self.duplicate_wait(), 0)?;
        ConfigError::ensure(
            self.retention >= window * 2,
            format_args!(
                "retention is {:?}, and must be at least twice the window of {window:?}, or a \
                 replay could be accepted after its record has expired",
                self.retention
            ),
        )
        .about("retention")?;
        ConfigError::refuse_zero("max_in_progress", self.max_in_progress == 0)
    }
}

pub(crate) fn check_duration(
    name: &str,
    value: Duration,
    least_millis: u64,
) -> Result<(), ConfigError> {
    let least = Duration::from_millis(least_millis);
    ConfigError::ensure(
        (least..=MAX_DURATION).contains(&value),
        format_args!("{name} is {value:?}, and must be from {least:?} to 100 years"),
    )
    .about(name)
}
