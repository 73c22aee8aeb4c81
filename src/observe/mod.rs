//! What becomes of each request, and how that is logged and counted.

pub(crate) mod metrics;
mod outcome;
mod publish;

pub use self::outcome::{Outcome, OutcomeKind};
pub(crate) use self::publish::{OutcomeHook, publish};
