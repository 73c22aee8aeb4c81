//! The layer's figures, their defaults, and which of them make no sense.

use std::time::Duration;

use crate::store::MAX_DURATION;
use crate::{ConfigError, Scheme};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) body_limit: usize,
    pub(super) body_timeout: Duration,
    pub(super) body_budget: usize,
    pub(super) body_allowance: usize,
    pub(super) max_in_progress: usize,
    pub(super) lookup_timeout: Duration,
    pub(super) store_timeout: Duration,
    pub(super) lease: Duration,
    pub(super) handler_timeout: Duration,
    pub(super) retention: Duration,
    pub(super) record_retry: Duration,
    pub(super) sender_deadline: Duration,
    pub(super) duplicate_wait: Option<Duration>,
    pub(super) run_without_store: bool,
}

impl Settings {
    pub(super) fn new(scheme: &Scheme) -> Self {
        let spec = scheme.spec();
        Self {
            body_limit: spec.body_limit,
            body_timeout: Duration::from_secs(10),
            body_budget: 256 << 20,
            body_allowance: 64 << 10,
            max_in_progress: 4096,
            lookup_timeout: Duration::from_secs(2),
            store_timeout: Duration::from_secs(2),
            lease: Duration::from_secs(30),
            handler_timeout: Duration::from_secs(300),
            retention: spec.retention,
            record_retry: Duration::from_secs(60),
            sender_deadline: spec.deadline,
            duplicate_wait: None,
            run_without_store: false,
        }
    }

    /// By default it ends in time for the sender to hear the answer.
    pub(super) fn duplicate_wait(&self) -> Duration {
        self.duplicate_wait.unwrap_or(
            self.sender_deadline
                .saturating_sub(Duration::from_secs(2))
                .max(Duration::from_secs(1)),
        )
    }

    pub(super) fn check(&self, window: Duration) -> Result<(), ConfigError> {
        const TICK: Duration = Duration::from_millis(1);
        for (name, value, least) in [
            ("window", window, TICK),
            ("body_timeout", self.body_timeout, TICK),
            ("lookup_timeout", self.lookup_timeout, TICK),
            ("store_timeout", self.store_timeout, TICK),
            ("lease", self.lease, 10 * TICK),
            ("handler_timeout", self.handler_timeout, TICK),
            ("retention", self.retention, TICK),
            ("sender_deadline", self.sender_deadline, TICK),
            ("record_retry", self.record_retry, Duration::ZERO),
            ("duplicate_wait", self.duplicate_wait(), Duration::ZERO),
        ] {
            ConfigError::unless(
                (least..=MAX_DURATION).contains(&value),
                format_args!("{name} is {value:?}, and must be from {least:?} to 100 years"),
            )?;
        }
        ConfigError::unless(
            self.retention >= window * 2,
            format_args!(
                "retention is {:?}, and must be at least twice the window of {window:?}, or a replay could outlive its record",
                self.retention
            ),
        )?;
        ConfigError::unless(self.body_limit > 0, "body_limit must not be zero")?;
        ConfigError::unless(self.max_in_progress > 0, "max_in_progress must not be zero")?;
        ConfigError::unless(
            self.body_limit.saturating_sub(self.body_allowance) <= self.body_budget,
            format_args!(
                "body_budget is {} bytes, too small for one body at the body_limit of {}",
                self.body_budget, self.body_limit
            ),
        )
    }
}
