//! The worker: it takes the events that are ready to run, calls the handler for each, and records
//! the result.

mod attempt;
mod call;
mod context;
mod leases;
mod retries;
#[cfg(feature = "axum")]
mod routes;
mod slots;
mod taker;
mod worker;

pub(super) use self::call::ErasedHandler;
pub use self::retries::RetrySchedule;
pub(super) use self::taker::Workers;
pub use self::worker::Worker;
pub(super) use self::worker::WorkerOptions;
