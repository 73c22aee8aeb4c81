//! The worker: it takes the events that are ready to run, calls the handler for each, and records
//! the result.

mod attempt;
mod backlog;
mod call;
mod check;
mod context;
mod expiring;
mod gate;
mod handover;
mod leases;
mod line;
mod poll;
mod publish;
mod retries;
mod slots;
mod taker;
mod verdict;
mod worker;
mod workers;

pub(super) use self::call::{CallResult, ErasedHandler};
pub(super) use self::check::CheckedWorker;
#[cfg(feature = "server")]
pub(crate) use self::check::target_scope;
pub(super) use self::handover::{Handover, LocalWorker};
pub use self::retries::RetrySchedule;
pub use self::worker::Worker;
pub(super) use self::workers::Workers;
