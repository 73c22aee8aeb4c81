//! A durable inbox: answer the sender at once, then handle the event with retries.
//!
//! An endpoint with an inbox verifies a request, stores it, and answers 200 as soon as it is on
//! disk. A [`Worker`] then calls the handler. **The inbox never drops an event.** Either the
//! handler succeeds, or the event stays in the inbox as a dead event until you retry or delete it.
//!
//! ```no_run
//! # #[cfg(feature = "axum")] {
//! use std::time::Duration;
//!
//! use axum::Router;
//! use axum::routing::{post, post_service};
//! use tower_webhook::inbox::{Inbox, Worker};
//! use tower_webhook::{Delivery, HandlerError, Scheme, WebhookLayer};
//!
//! async fn handle(delivery: Delivery) -> Result<(), HandlerError> {
//!     let event: serde_json::Value = delivery.json()?;
//!     println!("attempt {:?} at {event}", delivery.attempt());
//!     Ok(())
//! }
//!
//! # async fn run(secret: &str, listener: tokio::net::TcpListener) -> Result<(), axum::BoxError> {
//! let layer = WebhookLayer::new(Scheme::github(), [secret])?;
//! let inbox = Inbox::connect("sqlite://webhooks.db").await?;
//! let endpoint = inbox.endpoint(layer, Worker::new(post(handle)))?;
//! let app = Router::new().route("/webhooks", post_service(endpoint));
//!
//! let stopping = inbox.clone();
//! let stop = async move {
//!     tokio::signal::ctrl_c().await.expect("a signal handler");
//!     stopping.stop_taking();
//! };
//! axum::serve(listener, app).with_graceful_shutdown(stop).await?;
//! inbox.shutdown(Duration::from_secs(10)).await;
//! # Ok(()) } }
//! ```
//!
//! The handler runs **at least once** for each event. To make the handler's writes commit only
//! once, use `Delivery::commit` or `Delivery::commit_sqlite`. Events run in no particular order,
//! unless you set [`Worker::order_by`]. While your application [is down](crate::manual::outages),
//! they wait, and none becomes dead.
//!
//! The inbox stores the bodies of events, which often contain personal data. [The
//! manual](crate::manual::inbox) explains how to use it, and [how to deploy it and back it
//! up](crate::manual::deploying).

// Why the inbox is built as it is:
//
// - It has its own tables. A job library's dedup key would last only as long as its job's row, and
//   its migrations would become our stored format.
// - Workers poll for the events of other processes, because `LISTEN` does not work through a
//   transaction pooler.
// - The gate is in each process, and the database has only its latest state. Replicas may reach the
//   application differently, and a shared limit would cost a write for each answer.
// - A migration is a series of small transactions, and records its format last. One transaction
//   would lock out the replicas that are still serving.

mod alarm;
mod alerts;
mod arrival;
mod batch_size;
mod causes;
mod connect;
#[cfg(feature = "axum")]
mod extensions;
mod filter;
#[cfg(feature = "metrics")]
mod gauges;
mod handle;
mod head;
mod identity;
mod intake;
pub(crate) mod json;
mod label;
mod location;
mod members;
mod migrations;
mod operator;
mod order_key;
mod origins;
mod queries;
mod rate;
mod receive_only;
mod records;
mod registration;
mod rejected;
mod repository;
mod routing;
mod scopes;
#[cfg(feature = "server")]
mod served;
mod sink;
mod spellings;
mod state;
mod stop;
#[cfg(feature = "sqlite")]
mod test_inbox;
mod times;
mod transition;
mod unrouted;
mod upkeep;
mod work;

pub use self::alerts::{Alert, AlertKind};
pub use self::filter::Filter;
pub use self::handle::Inbox;
#[cfg(feature = "console")]
pub(crate) use self::operator::{CauseGroup, Moment};
pub use self::operator::{Export, Import, TransferCounts};
pub use self::order_key::OrderKey;
pub use self::queries::hide_queries;
pub use self::rate::Rate;
pub use self::receive_only::ReceiveOnlyLayer;
pub use self::records::{
    Attempt, Event, EventIds, GateState, HourCount, RejectedCount, RejectedRequest, SearchPage,
    SearchPosition, Stats, WaitReason,
};
pub use self::registration::{Registration, ScopeRecord};
pub use self::state::State;
#[cfg(feature = "sqlite")]
pub use self::test_inbox::TestInbox;
pub use self::times::parse_time;
pub use self::work::{RetrySchedule, Worker};
#[cfg(feature = "server")]
pub(crate) use self::{served::ServedQueues, times::parse_duration, work::target_scope};
