//! A [tower] layer that verifies and deduplicates webhooks before your handler sees them. It makes
//! three promises:
//!
//! 1. **Only authentic requests reach the handler.** A request must be signed with a current secret.
//!    If the sender signs a time, that time must be recent.
//! 2. **An event is acknowledged only when it is safe.** The sender gets 2xx only after the handler
//!    has answered 2xx, or has committed the event with `Delivery::commit`. With an inbox, the sender
//!    gets 2xx when the event is on disk, and a worker handles it afterwards.
//! 3. **A handled event does not run again** while the store remembers it, however many retries and
//!    replicas there are.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use axum::{Router, http::StatusCode, routing::post};
//! use tower_webhook::{Delivery, Scheme, WebhookLayer};
//!
//! async fn handle(delivery: Delivery) -> StatusCode {
//!     println!("{:?}: {} bytes", delivery.event_type(), delivery.body().len());
//!     StatusCode::OK
//! }
//!
//! # let secret = "whsec_c2VjcmV0IGZvciB0aGUgZG9jcw==";
//! let layer = WebhookLayer::new(Scheme::standard(), [secret])?;
//! let app: Router = Router::new().route("/webhooks", post(handle).route_layer(layer));
//! # }
//! # Ok::<(), tower_webhook::ConfigError>(())
//! ```
//!
//! When promises 2 and 3 conflict, the layer keeps promise 2, and the event can run twice. That can
//! happen if the process crashes before it has recorded the work, if a lease is lost, if a handler is
//! stopped at its time limit, or if a delivery has no dedup key. It also happens if the store loses a
//! key, as the default memory store does at a restart. [The manual](manual::layer) describes each
//! case, and lists every default.
//!
//! # Where to look
//!
//! The [`manual`] explains each topic, and defines [its terms](manual::layer#terms).
//!
//! | If you want to | Use |
//! |---|---|
//! | name the sender, or describe a new one | [`Scheme`], [`Preset`], [`SchemeBuilder`], [`DedupKey`] |
//! | set limits, hooks and the store | [`WebhookLayerBuilder`], [`store`] |
//! | choose a handler by the event's type | `EventRouter` |
//! | read the event, and say why it failed | [`Delivery`], `JsonBody`, [`HandlerError`] |
//! | store events, retry them and replay them | the `inbox` module, with the feature `sqlite` or `postgres` |
//! | look at an inbox in a browser, or through a JSON API | the `console` module, with the feature `console` |
//! | run a whole service around one handler | the `server` module, with the feature `server` |
//! | rotate secrets, or keep one for each customer | [`Secrets`], [`Tenant`] |
//! | see why a request failed | [`Rejection`], [`Outcome`], `Diagnoser` |
//! | test a handler | [`Signer`] |
//! | verify without tower | [`Verifier`] |
//!
//! # Features
//!
//! | Feature | What it adds |
//! |---|---|
//! | `axum` (default) | `EventRouter`, the [`Delivery`] and `JsonBody` extractors, and the full URL under a nested router |
//! | `moka` (default) | `store::MokaStore`, and `TenantCache` for tenant lookups |
//! | `redis` | `store::RedisStore` |
//! | `postgres` | `store::PostgresStore`, the inbox, and `Delivery::commit` for writes that commit once |
//! | `redis-core`, `postgres-core` | the same as `redis` and `postgres`, but your application chooses the TLS provider |
//! | `sqlite` | `store::SqliteStore`, the inbox, and `Delivery::commit_sqlite`; it compiles SQLite in |
//! | `ed25519` | Ed25519 keys: Standard Webhooks `v1a` and `v2a`, Discord and Telnyx |
//! | `public-keys` | Ed25519, ECDSA and RSA keys, and `KeySource`, for SendGrid, PayPal, SNS, Pub/Sub and Plaid |
//! | `fetch-keys` | `public-keys`, and `HttpsKeySource`, which fetches the keys of PayPal, SNS, Pub/Sub and Plaid |
//! | `diagnosis` | `Diagnoser`, which finds the cause of a signature that does not match |
//! | `console` | the `console` module, a web console and a JSON API for an inbox; it turns on `sqlite` and `diagnosis` |
//! | `metrics` | counters, gauges and histograms through the `metrics` facade |
//! | `server` | the `server` module, a complete service with settings, probes and a graceful stop; it turns on `sqlite` |
//! | `prometheus` | `server` and `metrics`, and the server's `/metrics` |
//! | `cli` | the `tower-webhook` binary |
//!
//! `postgres`, `postgres-core`, `sqlite`, `console`, `server`, `prometheus` and `cli` need [a newer Rust](manual::compatibility) than the rest.
//!
//! [tower]: https://docs.rs/tower

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations)]
#![cfg_attr(not(test), warn(clippy::unwrap_used))]

mod backend;
#[cfg(feature = "console")]
pub mod console;
mod crypto;
mod delivery;
#[cfg(feature = "diagnosis")]
mod diagnosis;
mod error;
mod handler_error;
// This is `_sql`, spelled out so that compiler errors and the rustdoc name the features to turn on.
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "postgres-core"))]
pub mod inbox;
mod layer;
#[cfg(doc)]
pub mod manual;
mod mutex;
mod observe;
mod process;
mod rejection;
#[cfg(feature = "axum")]
mod router;
mod scheme;
mod secrets;
#[cfg(feature = "server")]
pub mod server;
mod sign;
#[cfg(feature = "_sql")]
mod sql;
pub mod store;
mod timer;
mod verify;

/// The body that the inner service gets, and that the layer answers with. It is `axum::body::Body`.
#[doc(no_inline)]
pub use axum_core::body::Body;

pub use self::crypto::{Algorithm, Encoding};
pub use self::delivery::Delivery;
#[cfg(feature = "diagnosis")]
pub use self::diagnosis::{Diagnoser, Diagnosis, Mistake};
pub use self::error::ConfigError;
pub use self::handler_error::HandlerError;
#[cfg(feature = "axum")]
pub use self::layer::JsonBody;
pub use self::layer::{ResponseFuture, Tenant, Webhook, WebhookLayer, WebhookLayerBuilder};
#[cfg(feature = "moka")]
pub use self::layer::{TenantCache, TenantCacheBuilder};
pub use self::observe::{Outcome, OutcomeKind};
pub use self::process::UnfinishedDelivery;
pub use self::rejection::{Rejection, RejectionKind};
#[cfg(feature = "axum")]
pub use self::router::EventRouter;
pub use self::scheme::{
    Condition, DedupKey, FetchedKey, Handshake, Preset, Scheme, SchemeBuilder, SecretFormat,
    SenderRetries, SignatureVersion, TimeFormat,
};
#[cfg(feature = "fetch-keys")]
pub use self::secrets::HttpsKeySource;
pub use self::secrets::{IntoSecrets, SecretTexts, Secrets};
#[cfg(feature = "public-keys")]
pub use self::secrets::{KeyRequest, KeySource};
pub use self::sign::{Signer, TestHandshake};
pub use self::verify::{Verifier, VerifierBuilder};

/// The examples in the README.
#[cfg(all(doctest, feature = "axum", feature = "sqlite"))]
#[doc = include_str!("../README.md")]
struct Readme;
