use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};

use super::convert;
use super::draft::Draft;
use super::test_event;
use crate::crypto::{CryptoKey, Encoding, KeyKind};
use crate::delivery::{CommitTracker, Delivery};
use crate::error::{Blame, ConfigError};
use crate::scheme::{Scheme, SecretFormat};
use crate::secrets::{IntoSecrets, Secret, Secrets};
use crate::store::Key;
use crate::verify::Verifier;

/// Signs requests in the same way as a sender. Use it to test your handlers.
///
/// Each request gets a new id and the current time, unless you set them. With several secrets, the
/// signer does what the sender does during a rotation: it signs with all of them, or only with the
/// newest.
///
/// Each `with_` method returns a new signer and leaves the original unchanged.
///
/// To test a handler alone, call it with the result of [`delivery`](Self::delivery). To test a
/// router, send it a signed request:
///
/// ```
/// use axum::{Router, http::StatusCode, routing::post};
/// use tower::ServiceExt;
/// use tower_webhook::{Body, Scheme, Signer, WebhookLayer};
///
/// async fn handle() -> StatusCode {
///     StatusCode::NO_CONTENT
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let layer = WebhookLayer::new(Scheme::stripe(), ["a test secret"])?;
/// let app: Router = Router::new().route("/webhooks", post(handle).route_layer(layer));
///
/// let signer = Signer::new(Scheme::stripe(), ["a test secret"])?.with_url("/webhooks");
/// let request = signer.sign(r#"{"id":"evt_1","type":"invoice.paid"}"#)?;
///
/// let response = app.oneshot(request.map(Body::from)).await?;
/// assert_eq!(response.status(), StatusCode::NO_CONTENT);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Signer {
    pub(super) scheme: Scheme,
    secrets: Secrets,
    id: Option<String>,
    timestamp: Option<SystemTime>,
    method: Method,
    pub(super) url: String,
    content_type: String,
    event_type: Option<String>,
    headers: HeaderMap,
    endpoint_id: Option<String>,
    scope: Option<String>,
    tenant: Option<String>,
}

impl Signer {
    /// Creates a signer with these secrets. List the newest first.
    ///
    /// If the sender uses key pairs, each secret is a private key from [`Scheme::generate_secret`].
    /// An ECDSA or RSA key may also be PKCS#8 in PEM.
    ///
    /// # Errors
    ///
    /// Fails if there is no secret, or if a secret is malformed or is a public key.
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        let secrets = secrets.into_source().resolve(&scheme)?;
        let can_sign = |secret: &Secret| secret.keys.iter().all(CryptoKey::can_sign);
        ConfigError::ensure(
            secrets.load().iter().all(can_sign),
            "a public key cannot sign; signing needs the whsk_ private key",
        )
        .about("secrets")?;
        Ok(Self {
            secrets,
            id: None,
            timestamp: None,
            method: Method::POST,
            url: "http://localhost/".to_owned(),
            content_type: scheme.spec().signing_style.content_type.to_owned(),
            event_type: None,
            headers: HeaderMap::new(),
            endpoint_id: None,
            scope: None,
            tenant: None,
            scheme,
        })
    }

    /// Returns a signer that gives every request this id. The default is a new UUID each time.
    ///
    /// Use it to simulate a retry.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::github(), ["a test secret"])?.with_id("same-twice");
    /// assert_eq!(signer.sign("{}")?.headers()["x-github-delivery"], "same-twice");
    /// assert_eq!(signer.delivery("{}")?.dedup_key(), Some("same-twice"));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn with_id(&self, id: impl Into<String>) -> Self {
        self.with(|signer| signer.id = Some(id.into()))
    }

    /// Returns a signer that gives every request this timestamp. The default is the current time.
    pub fn with_timestamp(&self, timestamp: SystemTime) -> Self {
        self.with(|signer| signer.timestamp = Some(timestamp))
    }

    /// Returns a signer that addresses its requests to this URL. The default is
    /// `http://localhost/`.
    ///
    /// A path alone is enough, unless the scheme signs the URL.
    pub fn with_url(&self, url: impl Into<String>) -> Self {
        self.with(|signer| signer.url = url.into())
    }

    /// Returns a signer that uses this HTTP method. The default is POST.
    pub fn with_method(&self, method: Method) -> Self {
        self.with(|signer| signer.method = method)
    }

    /// Returns a signer that sends this `Content-Type`.
    ///
    /// The default is the sender's own: JSON for most senders, and a form for Twilio.
    pub fn with_content_type(&self, content_type: impl Into<String>) -> Self {
        self.with(|signer| signer.content_type = content_type.into())
    }

    /// Returns a signer that gives its events this type.
    ///
    /// If the sender puts the type in the body, this affects only
    /// [`sign_test_event`](Self::sign_test_event). [`Delivery::unsigned_event_type`] has an example.
    pub fn with_event_type(&self, event_type: impl Into<String>) -> Self {
        self.with(|signer| signer.event_type = Some(event_type.into()))
    }

    /// Returns a signer that sends this header.
    ///
    /// It replaces a header of the same name that the signer sends by default. It cannot replace
    /// the headers of the signature, the id or the timestamp.
    pub fn with_header(&self, name: HeaderName, value: HeaderValue) -> Self {
        self.with(|signer| _ = signer.headers.append(name, value))
    }

    /// Returns a signer whose Ed25519 keys make Standard Webhooks `v2a` signatures for this
    /// endpoint. The default is `v1a` signatures.
    pub fn with_endpoint_id(&self, id: impl Into<String>) -> Self {
        self.with(|signer| signer.endpoint_id = Some(id.into()))
    }

    /// Returns a signer whose [`delivery`](Self::delivery) can be committed, as if it had come
    /// through a layer with this scope.
    ///
    /// Use it to test a handler that calls `Delivery::commit`, without a router. The database must
    /// have the tables that a store or an inbox creates when it connects. If two deliveries have
    /// the same dedup key, only the first one commits.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::stripe(), ["a test secret"])?.with_scope("billing");
    ///
    /// // Pass both to the handler, and check that the database has its writes only once.
    /// let first = signer.delivery(r#"{"id":"evt_1"}"#)?;
    /// let retry = signer.delivery(r#"{"id":"evt_1"}"#)?;
    /// assert_eq!(first.dedup_key(), retry.dedup_key());
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn with_scope(&self, scope: impl Into<String>) -> Self {
        self.with(|signer| signer.scope = Some(scope.into()))
    }

    /// Returns a signer whose [`delivery`](Self::delivery) has this [tenant](Delivery::tenant).
    ///
    /// It does not change a signed request, whose tenant the layer's own lookup finds.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::shopify(), ["a test secret"])?.with_tenant("acme");
    /// assert_eq!(signer.delivery("{}")?.tenant(), Some("acme"));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn with_tenant(&self, name: impl Into<String>) -> Self {
        self.with(|signer| signer.tenant = Some(name.into()))
    }

    /// Creates a signed request with this body.
    ///
    /// The signer does not change the body. If the sender puts an id or a timestamp in the body,
    /// you must include it yourself.
    ///
    /// The exception is a sender that puts its signature in the body, such as Mailgun, Adyen or
    /// SNS. The signer then serializes the JSON again, and adds the signature and any missing field
    /// that the scheme needs.
    ///
    /// # Errors
    ///
    /// Fails if the id, timestamp, URL or content type that you set is not valid in a request, or
    /// if the signature cannot be inserted into the body.
    pub fn sign(&self, body: impl Into<Bytes>) -> Result<Request<Bytes>, ConfigError> {
        let spec = self.scheme.spec();
        let mut request = Request::new(body.into());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = convert::parse_url(&self.url)?;
        let content_type = convert::header_value("content type", &self.content_type)?;
        request.headers_mut().insert(CONTENT_TYPE, content_type);
        let id = self.id();
        test_event::add_headers(spec, &mut request, &id, self.event_type.as_deref())?;
        request.headers_mut().extend(self.headers.clone());

        let time = self.time();
        let secrets = self.secrets.load();
        let live = secrets.iter().filter(|secret| secret.is_live(time));
        let mut keys: Vec<&CryptoKey> = live.filter_map(|secret| secret.keys.first()).collect();
        ConfigError::ensure(!keys.is_empty(), "no secret is valid at that time")
            .about("secrets")?;
        if !spec.signing_style.signs_with_all {
            keys.truncate(1);
        }
        let endpoint_id = self.endpoint_id.as_deref().map(str::trim);
        Draft::new(spec, request, id, time, endpoint_id)?.sign(&keys)
    }

    /// Creates a signed request with a test event in the sender's format.
    ///
    /// The body contains the word `Hello`. It also contains the id and the timestamp, if the preset
    /// reads them from the body.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer, Verifier};
    ///
    /// let signer = Signer::new(Scheme::stripe(), ["a test secret"])?.with_id("evt_1");
    /// let request = signer.sign_test_event()?;
    ///
    /// let delivery = Verifier::new(Scheme::stripe(), ["a test secret"])?.verify(&request)?;
    /// assert_eq!(delivery.event_type(), Some("webhook.test"));
    /// assert_eq!(delivery.dedup_key(), Some("evt_1"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`sign`](Self::sign).
    pub fn sign_test_event(&self) -> Result<Request<Bytes>, ConfigError> {
        let id = self.id();
        let time = self.time();
        let spec = self.scheme.spec();
        let mut body = test_event::body(&spec.signing_style.test_event, &id, time)?;
        if let Some(event_type) = &self.event_type {
            body = test_event::with_type(spec, body, event_type)?;
        }
        self.with_id(id).with_timestamp(time).sign(body)
    }

    /// Signs and verifies `body`, and returns a [`Delivery`] that you can pass to a handler.
    ///
    /// The timestamp may have any age.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::linkharbor(), ["a test secret"])?;
    /// let delivery = signer.delivery(r#"{"id":"1","event":"page.published"}"#)?;
    /// assert_eq!(delivery.event_type(), Some("page.published"));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`sign`](Self::sign), or if no receiver would accept the
    /// request.
    pub fn delivery(&self, body: impl Into<Bytes>) -> Result<Delivery, ConfigError> {
        let request = self.sign(body)?;
        let delivery = self
            .verifier()?
            .verify(&request)
            .map_err(convert::refused)?;
        let mut verified = delivery.verified().clone();
        verified.tenant = self.tenant.as_deref().map(Box::from);
        let receipt = self.scope.as_ref().map(|scope| {
            let key = |key| Key::new(scope, self.tenant.as_deref(), key).0;
            CommitTracker::new(delivery.dedup_key().map(key), self.scheme.spec().retention)
        });
        Ok(Delivery::new(verified, receipt))
    }

    /// Returns the public key of the newest secret, in the format that a receiver accepts as its
    /// secret. Returns `None` if the newest secret is not a private key.
    ///
    /// ```
    /// # #[cfg(feature = "ed25519")] {
    /// use tower_webhook::{Scheme, Signer, Verifier};
    ///
    /// let private_key = Scheme::discord().generate_secret()?;
    /// let signer = Signer::new(Scheme::discord(), [private_key])?;
    ///
    /// let verifier = Verifier::new(Scheme::discord(), [signer.public_key().unwrap()])?;
    /// assert!(verifier.verify(&signer.sign_test_event()?).is_ok());
    /// # }
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn public_key(&self) -> Option<String> {
        let secrets = self.secrets.load();
        let bytes = secrets.first()?.keys.first()?.public_bytes()?;
        let rules = &self.scheme.spec().key_rules;
        Some(match (rules.kind, rules.format) {
            (KeyKind::Hmac(_), _) => format!("whpk_{}", Encoding::Base64.encode(bytes)),
            (KeyKind::Ed25519, SecretFormat::Hex) => Encoding::Hex.encode(bytes),
            _ => Encoding::Base64.encode(bytes),
        })
    }

    /// A verifier of this signer's requests, whatever their age.
    pub(super) fn verifier(&self) -> Result<Verifier, ConfigError> {
        let mut verifier = Verifier::builder(self.scheme.clone())
            .secrets(self.secrets.clone())
            .window(Duration::MAX);
        if let Some(origin) = convert::origin(self.scheme.spec(), &convert::parse_url(&self.url)?)?
        {
            verifier = verifier.public_origin(origin.as_str());
        }
        if let Some(id) = &self.endpoint_id {
            verifier = verifier.endpoint_id(id);
        }
        verifier.build()
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut signer = self.clone();
        change(&mut signer);
        signer
    }

    fn id(&self) -> String {
        self.id
            .clone()
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string())
    }

    fn time(&self) -> SystemTime {
        self.timestamp.unwrap_or_else(SystemTime::now)
    }
}
