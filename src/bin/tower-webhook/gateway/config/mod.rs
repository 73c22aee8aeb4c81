//! The gateway's settings.

pub mod args;
pub mod file;
mod fixed_headers;
pub mod values;
pub mod variables;
