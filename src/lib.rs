//! A [tower] layer that stands between the internet and a webhook handler, and makes three promises.
//!
//! 1. **Only authentic requests reach the handler**: signed with a current secret, byte for byte,
//!    and inside the time window where the sender signs a time.
//! 2. **No false acknowledgement**: a sender gets 2xx for an event only when the handler has
//!    answered 2xx for it, or has committed it with `Delivery::commit`.
//! 3. **No second run** of a handled event while the store remembers it, whatever the retries,
//!    races and replicas.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use axum::{Router, http::StatusCode, routing::post};
//! use tower_webhook::{Delivery, Scheme, WebhookLayer};
//!
//! async fn handle(delivery: Delivery) -> StatusCode {
//!     println!("{:?}: {} bytes", delivery.event_type(), delivery.body().len());
//!     StatusCode::NO_CONTENT
//! }
//!
//! # let secret = "whsec_c2VjcmV0IGZvciB0aGUgZG9jcw==";
//! let layer = WebhookLayer::new(Scheme::standard(), [secret])?;
//! let app: Router = Router::new().route("/webhooks", post(handle).route_layer(layer));
//! # }
//! # Ok::<(), tower_webhook::ConfigError>(())
//! ```
//!
//! Where 2 and 3 conflict, 2 wins. So a second run is possible after a crash between the work and
//! its record, a lost lease, a handler dropped at its time limit, a delivery with no key, or a key
//! that the store has lost, as the default memory store does at a restart. `docs/promises.md` in
//! the source has each case, with every status and default.
//!
//! # Where to look
//!
//! | to | use |
//! |---|---|
//! | name the sender, or describe a new one | [`Scheme`], [`SchemeBuilder`], [`DedupKey`] |
//! | set limits, hooks and the store | [`WebhookLayerBuilder`], [`store`] |
//! | read the event | [`Delivery`] |
//! | rotate secrets, or keep one for each customer | [`Secrets`], [`Tenant`] |
//! | see why a request failed | [`Rejection`], [`Outcome`] |
//! | test a handler | [`Signer`] |
//! | verify without tower | [`Verifier`] |
//!
//! # Features
//!
//! | feature | adds |
//! |---|---|
//! | `axum` (default) | the [`Delivery`] extractor, and the full URL under a nested router |
//! | `moka` (default) | `store::MokaStore`, and `TenantCache` for tenant lookups |
//! | `redis` | `store::RedisStore` |
//! | `postgres` | `store::PostgresStore`, and `Delivery::commit` for writes that commit once |
//! | `redis-core`, `postgres-core` | the same two, but the application chooses the TLS provider |
//! | `ed25519` | public keys: Standard Webhooks `v1a` and `v2a`, and Discord |
//! | `metrics` | counters and histograms through the `metrics` facade |
//! | `cli` | the `tower-webhook` binary |
//!
//! [tower]: https://docs.rs/tower

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(missing_debug_implementations, clippy::unwrap_used)]

mod delivery;
mod error;
mod layer;
mod observe;
mod process;
mod rejection;
mod scheme;
pub mod store;
mod timer;
mod verify;

/// The body that the inner service gets, and that the layer answers with. It is `axum::body::Body`.
#[doc(no_inline)]
pub use axum_core::body::Body;

pub use self::delivery::Delivery;
pub use self::error::ConfigError;
pub use self::layer::{ResponseFuture, Tenant, Webhook, WebhookLayer, WebhookLayerBuilder};
#[cfg(feature = "moka")]
pub use self::layer::{TenantCache, TenantCacheBuilder};
pub use self::observe::{Outcome, OutcomeKind};
pub use self::process::Unfinished;
pub use self::rejection::{Rejection, RejectionKind};
pub use self::scheme::{Algorithm, DedupKey, Encoding, Scheme, SchemeBuilder, TimeFormat};
pub use self::verify::{IntoSecrets, SecretTexts, Secrets, Signer, Verifier, VerifierBuilder};

/// The examples in the README and the manual.
#[cfg(all(
    doctest,
    feature = "axum",
    feature = "ed25519",
    feature = "postgres",
    feature = "redis"
))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/promises.md")]
#[doc = include_str!("../docs/secrets.md")]
#[doc = include_str!("../docs/senders.md")]
#[doc = include_str!("../docs/stores.md")]
struct Manual;
