//! The commands, and what several of them share.

pub mod check;
mod client;
mod curl;
mod events;
pub mod forget;
mod handshakes;
pub mod inbox;
pub mod options;
pub mod schemes;
pub mod secret;
pub mod send;
pub mod verify;
