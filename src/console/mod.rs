//! A web console and a JSON API for an [inbox](crate::inbox).
//!
//! **Whoever has the token can read every event, and delete it.** So serve the console over HTTPS or
//! on loopback, and not on the address that senders call.
//!
//! ```no_run
//! use axum::Router;
//! use tower_webhook::console::Console;
//! use tower_webhook::inbox::Inbox;
//!
//! # fn admin(inbox: Inbox, token: &str) -> Result<Router, tower_webhook::ConfigError> {
//! let console = Console::new(inbox, token)?.hosts(["admin.example.com"])?;
//! let admin = Router::new().nest_service("/webhooks", console.into_router());
//! # Ok(admin) }
//! ```
//!
//! [The manual](crate::manual::console) describes its access rules and its API.

mod access;
mod api;
mod body;
mod builder;
mod changes;
mod chart;
mod diagnose;
mod guard;
mod pages;
mod problem;
mod query;
mod reads;
mod routes;
mod visit;
mod words;

#[cfg(feature = "server")]
pub(crate) use self::access::Access;
pub use self::builder::Console;
