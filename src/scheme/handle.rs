use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};

use super::{CREDENTIALS, DedupKey, Part, SenderRetries, Spec};
use crate::error::{Blame, ConfigError};

/// Describes how one sender signs its webhooks, and how to identify its events.
///
/// For a known sender, use a preset: call a constructor such as [`Scheme::stripe`], or parse the
/// sender's name. A preset also sets the body limit, the deadline and the retention that suit its
/// sender. For any other sender, use [`Scheme::builder`] or deserialize a description with serde.
///
/// ```
/// use tower_webhook::Scheme;
///
/// let scheme: Scheme = "Stripe".parse()?;
/// assert_eq!(scheme.name(), Scheme::stripe().name());
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Scheme(pub(super) Arc<Spec>);

impl Scheme {
    /// Returns the scheme's name. The name of a preset is in lower case.
    ///
    /// Senders that sign in the same way can share a name. See [`sender`](Self::sender).
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Returns the name of the sender that the scheme was chosen for.
    ///
    /// ```
    /// use tower_webhook::Scheme;
    ///
    /// let scheme: Scheme = "Clerk".parse()?;
    /// assert_eq!((scheme.sender(), scheme.name()), ("clerk", "standard"));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn sender(&self) -> &str {
        self.0.sender.unwrap_or(self.name())
    }

    /// Replaces the scheme's dedup key. See [`DedupKey`] for how to choose one.
    #[must_use]
    pub fn with_dedup_key(mut self, key: DedupKey) -> Self {
        Arc::make_mut(&mut self.0).dedup_key = key;
        self
    }

    /// Keeps a copy of the request's headers in each delivery, for
    /// [`Delivery::headers`](crate::Delivery::headers).
    ///
    /// Most schemes do not keep them by default, because the copy takes time.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::stripe().with_headers(), ["a test secret"])?;
    /// let delivery = signer.delivery("{}")?;
    /// assert_eq!(delivery.headers().unwrap()["content-type"], "application/json");
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    #[must_use]
    pub fn with_headers(mut self) -> Self {
        Arc::make_mut(&mut self.0).keeps_headers = true;
        self
    }

    /// Sets the token that the sender's handshake must contain.
    ///
    /// You choose the token, and enter it in the sender's dashboard. Until you set it here, the
    /// layer rejects Meta's handshake.
    ///
    /// ```
    /// use bytes::Bytes;
    /// use http::Request;
    /// use tower_webhook::{Scheme, Verifier};
    ///
    /// let scheme = Scheme::meta().with_verify_token("my-token")?;
    /// let verifier = Verifier::new(scheme, ["a test secret"])?;
    ///
    /// let url = "/webhooks?hub.mode=subscribe&hub.verify_token=my-token&hub.challenge=42";
    /// let request = Request::get(url).body(Bytes::new())?;
    /// assert_eq!(verifier.answer_handshake(&request).unwrap().body(), "42");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the token is blank, or if no handshake of the scheme uses a token.
    pub fn with_verify_token(mut self, token: &str) -> Result<Self, ConfigError> {
        let mut handshakes = self.0.handshakes.iter();
        ConfigError::ensure(
            handshakes.any(|handshake| handshake.verify_token.is_some()),
            format_args!("{} has no handshake that takes a verify token", self.name()),
        )
        .about("verify_token")?;
        ConfigError::ensure(!token.trim().is_empty(), "the verify token is empty")
            .about("verify_token")?;
        Arc::make_mut(&mut self.0).verify_token = Some(token.trim().to_owned().into());
        Ok(self)
    }

    /// Returns the HTTP methods of the sender's deliveries and handshakes. Your route must accept
    /// all of them.
    pub fn methods(&self) -> &[Method] {
        &self.0.methods
    }

    /// Returns `true` if the sender treats every status except 200 as a failure, even another 2xx.
    pub fn needs_status_200(&self) -> bool {
        self.0.needs_status_200
    }

    /// Returns how far a signed timestamp may be from the current time, unless the layer sets its
    /// own window.
    pub fn window(&self) -> Duration {
        self.0.window
    }

    /// Returns the size of the largest body that is accepted, in bytes, unless the layer sets its
    /// own limit.
    pub fn body_limit(&self) -> usize {
        self.0.body_limit
    }

    /// Returns `true` if the sender signs the URL, with its query. Verification then needs
    /// `public_origin`.
    pub fn signs_url(&self) -> bool {
        self.0.signs(&Part::Url)
    }

    /// Returns `true` if each request names its public key. The layer can then use a key source
    /// instead of secrets.
    pub fn fetches_keys(&self) -> bool {
        self.0.fetched_key.is_some()
    }

    /// Returns `true` if this header may contain a credential, so you should not store or forward
    /// it.
    ///
    /// This covers common headers such as `Authorization` and `Cookie`, and those that get a request
    /// past a proxy, such as `CF-Access-Client-Secret`. If the sender does not sign the body, it
    /// also covers the sender's signature header.
    ///
    /// ```
    /// use http::HeaderName;
    /// use tower_webhook::Scheme;
    ///
    /// let token = HeaderName::from_static("x-telegram-bot-api-secret-token");
    /// assert!(Scheme::telegram().is_credential(&token));
    ///
    /// let signature = HeaderName::from_static("x-hub-signature-256");
    /// assert!(!Scheme::github().is_credential(&signature));
    /// ```
    pub fn is_credential(&self, header: &HeaderName) -> bool {
        CREDENTIALS.contains(&header.as_str())
            || self.0.credential_headers().any(|name| name == header)
    }

    /// Returns whether the sender retries a failed delivery automatically.
    pub fn sender_retries(&self) -> SenderRetries {
        self.0.sender_retries
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.0
    }

    pub(super) fn for_sender(mut self, sender: &'static str) -> Self {
        Arc::make_mut(&mut self.0).sender = Some(sender);
        self
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheme").field(&self.name()).finish()
    }
}
