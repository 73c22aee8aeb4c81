use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Verifier;
use super::engine::Engine;
use super::head::{HeadLimits, HeadReader};
use super::url::Origin;
use super::window::{Clock, Window};
use crate::error::{Blame, ConfigError};
use crate::scheme::{Part, Scheme, SignatureLocation};
use crate::secrets::{IntoSecrets, Source};

impl Verifier {
    /// Creates a verifier with the scheme's defaults. List the newest secret first.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`VerifierBuilder::build`].
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        Self::builder(scheme).secrets(secrets).build()
    }

    /// Creates a builder, to set options other than the defaults.
    pub fn builder(scheme: Scheme) -> VerifierBuilder {
        VerifierBuilder {
            secrets: None,
            clock: Box::new(SystemTime::now),
            window: scheme.spec().window,
            limits: HeadLimits {
                id_bytes: 256,
                signature_bytes: 8 << 10,
                entries: match scheme.spec().proof {
                    SignatureLocation::NumberedHeaders(_) => 100,
                    _ => 32,
                },
            },
            origin: None,
            added_prefix: String::new(),
            endpoint_id: None,
            answers_challenges: true,
            scheme,
        }
    }
}

/// Builds a [`Verifier`] with options other than the defaults.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::{Scheme, Verifier};
///
/// let verifier = Verifier::builder(Scheme::stripe())
///     .secrets(["the new secret", "the old secret"])
///     .window(Duration::from_secs(60))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[must_use]
pub struct VerifierBuilder {
    pub(crate) scheme: Scheme,
    pub(crate) secrets: Option<Source>,
    clock: Clock,
    window: Duration,
    limits: HeadLimits,
    origin: Option<String>,
    added_prefix: String,
    endpoint_id: Option<String>,
    answers_challenges: bool,
}

impl VerifierBuilder {
    /// Sets the secrets: a list of strings, newest first, or a [`Secrets`](crate::Secrets) handle.
    pub fn secrets(mut self, secrets: impl IntoSecrets) -> Self {
        self.secrets = Some(secrets.into_source());
        self
    }

    /// Sets the clock that checks timestamps and the deadlines of rotated secrets. The default is
    /// [`SystemTime::now`].
    ///
    /// Use it in tests, or to verify a request that you recorded earlier.
    ///
    /// ```
    /// use std::time::{Duration, UNIX_EPOCH};
    /// use tower_webhook::{Scheme, Signer, Verifier};
    ///
    /// let recorded_at = UNIX_EPOCH + Duration::from_secs(1_700_000_000);
    /// let signer = Signer::new(Scheme::stripe(), ["a test secret"])?.with_timestamp(recorded_at);
    ///
    /// let verifier = Verifier::builder(Scheme::stripe())
    ///     .secrets(["a test secret"])
    ///     .clock(move || recorded_at)
    ///     .build()?;
    /// assert!(verifier.verify(&signer.sign("{}")?).is_ok());
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn clock(mut self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.clock = Box::new(clock);
        self
    }

    /// Sets how far a signed timestamp may be before or after the current time.
    ///
    /// A timestamp exactly at the limit is accepted. The default is [`Scheme::window`], which is
    /// 300 s for most senders.
    pub fn window(mut self, window: Duration) -> Self {
        self.window = window;
        self
    }

    /// Sets the origin that the sender calls, such as `https://example.com`.
    ///
    /// Schemes that sign the URL require it, and other schemes ignore it. The verifier never trusts
    /// `Host` or forwarding headers in its place.
    ///
    /// If a proxy removes a prefix from the path, add that prefix to the origin:
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer, Verifier};
    ///
    /// let verifier = Verifier::builder(Scheme::square())
    ///     .secrets(["a test secret"])
    ///     .public_origin("https://example.com/api")
    ///     .build()?;
    ///
    /// let signer = Signer::new(Scheme::square(), ["a test secret"])?;
    /// let mut request = signer.with_url("https://example.com/api/webhooks").sign("{}")?;
    /// *request.uri_mut() = http::Uri::from_static("/webhooks"); // The proxy does this.
    /// assert!(verifier.verify(&request).is_ok());
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn public_origin(mut self, origin: impl Into<String>) -> Self {
        self.origin = Some(origin.into());
        self
    }

    /// Removes a prefix from the request's path before verifying the signed URL.
    ///
    /// Use it when your platform adds a prefix that the sender did not sign, such as the stage
    /// `/prod` on AWS Lambda. Schemes that do not sign the URL ignore it.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer, Verifier};
    ///
    /// let verifier = Verifier::builder(Scheme::square())
    ///     .secrets(["a test secret"])
    ///     .public_origin("https://example.com")
    ///     .strip_path_prefix("/prod")
    ///     .build()?;
    ///
    /// let signer = Signer::new(Scheme::square(), ["a test secret"])?;
    /// let mut request = signer.with_url("https://example.com/webhooks").sign("{}")?;
    /// *request.uri_mut() = http::Uri::from_static("/prod/webhooks"); // The platform does this.
    /// assert!(verifier.verify(&request).is_ok());
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn strip_path_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.added_prefix = prefix.into();
        self
    }

    /// Sets this endpoint's id, for Standard Webhooks `v2a` signatures.
    ///
    /// Once it is set, a public key no longer accepts `v1a` signatures, because they do not say
    /// which endpoint they are for. Other schemes and `v1` signatures ignore the id.
    pub fn endpoint_id(mut self, id: impl Into<String>) -> Self {
        self.endpoint_id = Some(id.into());
        self
    }

    /// Sets whether to answer the `webhook-challenge` request of Standard Webhooks. The default is
    /// `true`.
    ///
    /// The request needs no signature, and anyone can use the response to test guesses of the
    /// secret offline. So a challenge is always refused if the secret has under 16 bytes. Turn
    /// this off if a longer secret is easy to guess, or if the sender never sends a challenge.
    pub fn answer_challenges(mut self, answer: bool) -> Self {
        self.answers_challenges = answer;
        self
    }

    /// Sets the maximum length of an id, in bytes. The default is 256.
    pub fn id_limit(mut self, bytes: usize) -> Self {
        self.limits.id_bytes = bytes;
        self
    }

    /// Sets the maximum length of the signature header and of a challenge, in bytes. The default is
    /// 8 KiB.
    pub fn signature_limit(mut self, bytes: usize) -> Self {
        self.limits.signature_bytes = bytes;
        self
    }

    /// Sets the maximum number of entries in the signature header, and of signed items in a body.
    ///
    /// A timestamp in the signature header counts as an entry. The default is 32, or 100 if the
    /// scheme has numbered signature headers.
    pub fn max_signatures(mut self, entries: usize) -> Self {
        self.limits.entries = entries;
        self
    }

    /// Creates the verifier.
    ///
    /// # Errors
    ///
    /// Fails if there is no secret, if a secret is malformed, or if an option is invalid, such as a
    /// limit of zero. It also fails if the scheme signs the URL and
    /// [`public_origin`](Self::public_origin) is not set.
    pub fn build(mut self) -> Result<Verifier, ConfigError> {
        let secrets = self
            .secrets
            .take()
            .unwrap_or(Source::NONE)
            .resolve(&self.scheme)?;
        let engine = self.engine()?;
        secrets.warn_of_weak_key();
        Ok(Verifier {
            engine: Arc::new(engine),
            secrets,
        })
    }

    /// Builds everything except the secrets, because the layer may look those up for each request.
    pub(crate) fn engine(self) -> Result<Engine, ConfigError> {
        let spec = self.scheme.spec();
        ConfigError::refuse_zero("id_limit", self.limits.id_bytes == 0)?;
        ConfigError::refuse_zero("signature_limit", self.limits.signature_bytes == 0)?;
        ConfigError::refuse_zero("max_signatures", self.limits.entries == 0)?;
        ConfigError::refuse_zero("window", self.window.is_zero())?;
        spec.dedup_key.check(spec.id.is_some()).about("dedup_key")?;
        let no_origin = || {
            ConfigError::new(format!(
                "{} signs the URL, so it needs public_origin, such as https://example.com",
                spec.name
            ))
            .about("public_origin")
        };
        let mut handshakes = spec.handshakes.iter();
        ConfigError::ensure(
            cfg!(feature = "public-keys") || handshakes.all(|rule| rule.confirm_url.is_none()),
            "confirm_url needs the `public-keys` feature of tower-webhook",
        )
        .about("handshakes")?;
        let origin = spec.signs(&Part::Url).then(|| {
            let origin = self.origin.filter(|origin| !origin.is_empty());
            Origin::parse(&origin.ok_or_else(no_origin)?, &self.added_prefix)
        });
        let endpoint_id = self.endpoint_id.filter(|_| spec.signs(&Part::EndpointId));
        let endpoint_id = endpoint_id.as_deref().map(check_endpoint_id).transpose()?;
        Ok(Engine {
            window: Window {
                clock: self.clock,
                width: self.window,
            },
            reader: HeadReader::new(spec, self.limits, self.answers_challenges),
            origin: origin.transpose()?,
            endpoint_id,
            keeps_headers: spec.keeps_headers || spec.dedup_key.has_closure(),
            credential_headers: spec.credential_headers().cloned().collect(),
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
pub(crate) fn check_endpoint_id(id: &str) -> Result<String, ConfigError> {
    let id = id.trim();
    ConfigError::ensure(
        !id.is_empty() && !id.contains('.'),
        "endpoint_id must not be empty or contain a dot",
    )
    .about("endpoint_id")?;
    Ok(id.to_owned())
}
