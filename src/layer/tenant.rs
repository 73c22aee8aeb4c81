use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use axum_core::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::request::Parts;

use super::deadline::within;
use super::endpoint::Shared;
use crate::verify::{Recipient, Source, check_endpoint_id};
use crate::{ConfigError, IntoSecrets, Rejection, RejectionKind, Secrets};

/// One customer of a service that receives webhooks for many, as
/// [`WebhookLayerBuilder::tenants`](crate::WebhookLayerBuilder::tenants) looks it up.
///
/// ```
/// # #[cfg(feature = "axum")] {
/// use axum::extract::{FromRequestParts, Path};
/// use tower_webhook::{Scheme, Tenant, WebhookLayer};
/// # async fn secret_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
///
/// // For a route such as "/webhooks/{shop}".
/// let layer = WebhookLayer::builder(Scheme::standard())
///     .tenants(|mut head| async move {
///         let Path(shop) = Path::<String>::from_request_parts(&mut head, &()).await?;
///         Ok(secret_of(&shop).await?.map(|secret| Tenant::new(shop, [secret])))
///     })
///     .build()?;
/// # }
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[must_use]
pub struct Tenant {
    name: String,
    secrets: Source,
    endpoint_id: Option<String>,
}

impl Tenant {
    /// A tenant and its secrets, newest first.
    ///
    /// The name is part of each stored key, so give the same spelling however the request wrote
    /// it: under two spellings a replay would run twice. Texts are made into keys for every
    /// request; a kept [`Secrets`] saves that.
    pub fn new(name: impl Into<String>, secrets: impl IntoSecrets) -> Self {
        Self {
            name: name.into(),
            secrets: secrets.into_source(),
            endpoint_id: None,
        }
    }

    /// The tenant's endpoint id, for Standard Webhooks `v2a`.
    pub fn with_endpoint_id(mut self, id: impl Into<String>) -> Self {
        self.endpoint_id = Some(id.into());
        self
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenant")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

pub(super) type Lookup =
    Box<dyn Fn(Parts) -> BoxFuture<'static, Result<Option<Tenant>, BoxError>> + Send + Sync>;

pub(super) enum Recipients {
    One(Secrets),
    Tenants {
        lookup: Lookup,
        has_warned: AtomicBool,
    },
}

/// Whose secrets a request is checked against.
pub(super) enum Found<'a> {
    Fixed(&'a Secrets),
    Tenant {
        name: String,
        secrets: Secrets,
        endpoint_id: Option<String>,
    },
    Nobody,
}

impl Found<'_> {
    pub(super) fn recipient(&self) -> Recipient<'_> {
        match self {
            Self::Fixed(secrets) => Recipient::only(secrets),
            Self::Tenant {
                name,
                secrets,
                endpoint_id,
            } => Recipient {
                secrets: Some(secrets),
                tenant: Some(name),
                endpoint_id: endpoint_id.as_deref(),
            },
            Self::Nobody => Recipient::default(),
        }
    }
}

impl Shared {
    pub(super) async fn find_secrets(&self, head: &Parts) -> Result<Found<'_>, Rejection> {
        match &self.recipients {
            Recipients::One(secrets) => Ok(Found::Fixed(secrets)),
            Recipients::Tenants { lookup, has_warned } => {
                Box::pin(self.look_up(lookup, has_warned, head))
                    .await
                    .map_err(|error| {
                        // As a string, which subscribers escape: the error may quote the request's path.
                        tracing::error!(
                            error = error.to_string(),
                            "the webhook tenant lookup failed"
                        );
                        RejectionKind::SecretsUnavailable
                            .because("the secrets cannot be looked up now")
                    })
            }
        }
    }

    async fn look_up(
        &self,
        lookup: &Lookup,
        has_warned: &AtomicBool,
        head: &Parts,
    ) -> Result<Found<'_>, BoxError> {
        let timeout = self.settings.lookup_timeout;
        let answer = within(
            timeout,
            pin!(AssertUnwindSafe(async { lookup(head.clone()).await }).catch_unwind()),
        )
        .await;
        let answer = answer
            .ok_or_else(|| format!("no answer in {timeout:?}"))?
            .map_err(|_| "it panicked")?;
        let Some(Tenant {
            name,
            secrets,
            endpoint_id,
        }) = answer?
        else {
            return Ok(Found::Nobody);
        };

        let of_tenant = |error: ConfigError| format!("tenant {name:?}: {error}");
        ConfigError::unless(!name.is_empty(), "the name is empty").map_err(of_tenant)?;
        let secrets = secrets.resolve(&self.engine.scheme).map_err(of_tenant)?;
        // Once, since this runs for every request.
        if !has_warned.load(Ordering::Relaxed) {
            let _tenant = tracing::warn_span!("tenant", name).entered();
            has_warned.fetch_or(
                secrets.warn_if_weak(self.engine.answers_challenges),
                Ordering::Relaxed,
            );
        }
        let endpoint_id = endpoint_id
            .as_deref()
            .map(check_endpoint_id)
            .transpose()
            .map_err(of_tenant)?
            .map(str::to_owned);
        Ok(Found::Tenant {
            name,
            secrets,
            endpoint_id,
        })
    }
}
