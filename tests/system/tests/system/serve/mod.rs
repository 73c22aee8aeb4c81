//! `tower-webhook serve`: the real binary, in front of applications on loopback.

mod chaos;
mod config;
mod connections;
mod faults;
mod flow;
mod forwarding;
mod operating;
mod receivers;
mod restarts;
pub mod rig;
mod routing;
mod scopes;
mod start_up;
