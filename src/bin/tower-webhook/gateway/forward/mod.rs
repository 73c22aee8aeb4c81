//! Forwards events to the application.

mod cause;
mod connector;
mod fixed_headers;
mod handler;
mod headers;
mod metrics;
mod target;

pub use self::handler::{Forward, Forwarder};
pub use self::target::TargetUrl;
