//! Forwards events to the application.

mod cause;
mod connector;
mod event_id;
pub mod handler;
pub mod headers;
pub mod target;
