//! The worker: it takes the events that are ready to run, calls the handler for each, and records
//! the result.

mod attempt;
mod call;
mod context;
mod gate;
mod leases;
mod poll;
mod publish;
mod retries;
#[cfg(feature = "axum")]
mod routes;
mod slots;
mod taker;
mod verdict;
mod worker;
mod workers;

pub(super) use self::call::ErasedHandler;
pub use self::retries::RetrySchedule;
pub use self::worker::Worker;
pub(super) use self::worker::WorkerOptions;
pub(super) use self::workers::Workers;
