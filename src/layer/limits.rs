//! The limits on a request until it is verified.

use std::sync::Arc;
use std::time::Duration;

use super::budget::BodyBudget;
use crate::error::{Blame, ConfigError};
use crate::process::check_duration;
use crate::scheme::Scheme;

#[derive(Clone, Debug)]
pub(super) struct RequestLimits {
    pub(super) body_limit: usize,
    pub(super) body_timeout: Duration,
    pub(super) body_budget: Arc<BodyBudget>,
    pub(super) body_allowance: usize,
    pub(super) lookup_timeout: Duration,
    pub(super) sender_deadline: Duration,
}

impl RequestLimits {
    pub(super) fn new(scheme: &Scheme) -> Self {
        Self {
            body_limit: scheme.spec().body_limit,
            body_timeout: Duration::from_secs(10),
            body_budget: BodyBudget::of_process(),
            body_allowance: 64 << 10,
            lookup_timeout: Duration::from_secs(2),
            sender_deadline: scheme.spec().deadline,
        }
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        check_duration("body_timeout", self.body_timeout, 1)?;
        check_duration("lookup_timeout", self.lookup_timeout, 1)?;
        ConfigError::refuse_zero("body_limit", self.body_limit == 0)?;
        ConfigError::ensure(
            self.body_limit.saturating_sub(self.body_allowance) <= self.body_budget.total,
            format_args!(
                "body_budget is {} bytes, too small for one body at the body_limit of {}",
                self.body_budget.total, self.body_limit
            ),
        )
        .about("body_budget")
    }
}
