//! The tower and HTTP side. `service` takes a request up to verification, and `task` hands it to
//! `process` and answers the sender.

#[cfg(feature = "axum")]
mod axum;
mod body;
mod budget;
mod builder;
mod endpoint;
mod limits;
mod report;
mod response;
mod secret_source;
mod service;
mod task;
mod tenant;
#[cfg(feature = "moka")]
mod tenant_cache;
mod webhook_layer;

pub use self::builder::WebhookLayerBuilder;
pub use self::service::{ResponseFuture, Webhook};
pub use self::tenant::Tenant;
#[cfg(feature = "moka")]
pub use self::tenant_cache::{TenantCache, TenantCacheBuilder};
pub use self::webhook_layer::WebhookLayer;
