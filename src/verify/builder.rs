use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::engine::{Clock, Engine};
use super::head::HeadLimits;
use super::roles::Roles;
use super::url::Origin;
use super::{IntoSecrets, Source, Verifier};
use crate::scheme::Part;
use crate::{ConfigError, Scheme};

/// The options of a [`Verifier`].
#[must_use]
pub struct VerifierBuilder {
    pub(crate) scheme: Scheme,
    pub(crate) secrets: Option<Source>,
    clock: Clock,
    window: Duration,
    limits: HeadLimits,
    origin: Option<String>,
    endpoint_id: Option<String>,
    answers_challenges: bool,
}

impl VerifierBuilder {
    /// The secrets, newest first: a list of texts, or a [`Secrets`](crate::Secrets) handle.
    pub fn secrets(mut self, secrets: impl IntoSecrets) -> Self {
        self.secrets = Some(secrets.into_source());
        self
    }

    /// The clock for the window and for the deadlines of rotated secrets.
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Box::new(clock);
        self
    }

    /// How far a signed time may be from the clock, either way, inclusive. The default is 300 s,
    /// and 60 s for Linear.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// The origin that the sender calls, such as `https://example.com`, for schemes that sign the
    /// URL. Others ignore it. `Host` and forwarding headers are never trusted in its place.
    pub fn public_origin(mut self, origin: impl Into<String>) -> Self {
        self.origin = Some(origin.into());
        self
    }

    /// This endpoint's id, for Standard Webhooks `v2a`. Other schemes, and `v1`, ignore it.
    ///
    /// With it a public key no longer accepts `v1a`, which does not say which endpoint it is for.
    pub fn endpoint_id(mut self, id: impl Into<String>) -> Self {
        self.endpoint_id = Some(id.into());
        self
    }

    /// Whether to answer the `webhook-challenge` request of Standard Webhooks. The default is to.
    ///
    /// The request needs no signature, and its answer lets anyone test guesses of the secret
    /// offline. Turn it off if the secret is weak, or if the sender never sends a challenge.
    pub fn answer_challenges(mut self, answer: bool) -> Self {
        self.answers_challenges = answer;
        self
    }

    /// The most bytes in an id. The default is 256.
    pub fn id_limit(mut self, bytes: usize) -> Self {
        self.limits.id_bytes = bytes;
        self
    }

    /// The most bytes in the signature header, or in a challenge. The default is 8 KiB.
    pub fn signature_limit(mut self, bytes: usize) -> Self {
        self.limits.signature_bytes = bytes;
        self
    }

    /// The most entries in the signature header, a timestamp among them included. The default is 32.
    pub fn max_signatures(mut self, entries: usize) -> Self {
        self.limits.entries = entries;
        self
    }

    /// Makes the verifier.
    ///
    /// # Errors
    ///
    /// If there is no secret or a malformed one, an option makes no sense, or the scheme signs the
    /// URL and there is no public origin.
    pub fn build(mut self) -> Result<Verifier, ConfigError> {
        let secrets = self
            .secrets
            .take()
            .unwrap_or_default()
            .resolve(&self.scheme)?;
        let engine = self.engine()?;
        secrets.warn_if_weak(engine.answers_challenges);
        Ok(Verifier {
            engine: Arc::new(engine),
            secrets,
        })
    }

    pub(crate) fn new(scheme: Scheme) -> Self {
        Self {
            secrets: None,
            clock: Box::new(SystemTime::now),
            window: scheme.spec().window,
            limits: HeadLimits {
                id_bytes: 256,
                signature_bytes: 8 << 10,
                entries: 32,
            },
            origin: None,
            endpoint_id: None,
            answers_challenges: true,
            scheme,
        }
    }

    /// All but the secrets, which the layer may look up for each request.
    pub(crate) fn engine(self) -> Result<Engine, ConfigError> {
        let spec = self.scheme.spec();
        let HeadLimits {
            id_bytes,
            signature_bytes,
            entries,
        } = self.limits;
        for (name, limit) in [
            ("id_limit", id_bytes),
            ("signature_limit", signature_bytes),
            ("max_signatures", entries),
        ] {
            ConfigError::ensure(limit > 0, format_args!("{name} must not be zero"))?;
        }
        ConfigError::ensure(!self.window.is_zero(), "window must not be zero")?;
        spec.dedup_key.check(spec.id.is_some())?;
        let no_origin = || {
            ConfigError::new(format!(
                "{} signs the URL, so it needs public_origin, such as https://example.com",
                spec.name
            ))
        };
        let origin = spec.signs(&Part::Url).then(|| {
            Origin::parse(
                &self
                    .origin
                    .filter(|origin| !origin.is_empty())
                    .ok_or_else(no_origin)?,
            )
        });
        let endpoint_id = self.endpoint_id.filter(|_| spec.signs(&Part::EndpointId));
        Ok(Engine {
            clock: self.clock,
            window: self.window,
            limits: self.limits,
            answers_challenges: self.answers_challenges && spec.challenge.is_some(),
            roles: Roles::new(spec),
            origin: origin.transpose()?,
            endpoint_id: endpoint_id
                .as_deref()
                .map(check_endpoint_id)
                .transpose()?
                .map(str::to_owned),
            id_separators: spec.id_separators(),
            scheme: self.scheme,
        })
    }
}

impl fmt::Debug for VerifierBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifierBuilder")
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
    }
}

/// Trims an endpoint id. One with a dot would make the signed message ambiguous.
pub(crate) fn check_endpoint_id(id: &str) -> Result<&str, ConfigError> {
    let id = id.trim();
    ConfigError::ensure(
        !id.is_empty() && !id.contains('.'),
        "endpoint_id must not be empty or hold a dot",
    )?;
    Ok(id)
}
