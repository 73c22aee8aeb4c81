//! The outcome of each request, and its logs and metrics.

mod log_limit;
pub(crate) mod metrics;
#[cfg(feature = "metrics")]
mod names;
mod outcome;
mod publish;

pub(crate) use self::log_limit::LogLimit;
pub(crate) use self::outcome::OfferedSecret;
pub use self::outcome::{Outcome, OutcomeKind};
#[cfg(feature = "_sql")]
pub(crate) use self::publish::call_hook;
pub(crate) use self::publish::{OutcomeHook, publish};
