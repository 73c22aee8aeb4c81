use http::StatusCode;
use serde::Deserialize;

use super::condition::{self, Condition, Rule};
use super::pattern::Pattern;
use crate::delivery::Field;
use crate::error::ConfigError;

/// Describes a request that a sender makes to test an endpoint.
///
/// By default the layer answers a handshake itself, with status 200 and no body. The handler does
/// not see it.
///
/// A request counts as this handshake if it meets all the conditions. Choose conditions that no
/// real event can meet, because the layer would acknowledge that event without handling it.
///
/// ```
/// use bytes::Bytes;
/// use http::Request;
/// use tower_webhook::{Condition, Handshake, Verifier};
///
#[doc = include_str!("doctest_builder.md")]
/// let handshake = Handshake::unsigned([Condition::is("method", "GET")]).echo("query:challenge");
/// let scheme = builder.handshake(handshake).build()?;
///
/// let verifier = Verifier::new(scheme, ["a test secret"])?;
/// let request = Request::get("/webhooks?challenge=abc").body(Bytes::new())?;
/// assert_eq!(verifier.answer_handshake(&request).unwrap().body(), "abc");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Handshake {
    signed: bool,
    when: Vec<Condition>,
    verify_token: Option<String>,
    echo: Option<String>,
    json: Option<String>,
    status: Option<u16>,
    offers_secret: Option<String>,
    confirm_url: Option<String>,
    confirm_pattern: Option<String>,
}

impl Handshake {
    /// Creates a handshake that the layer answers only after it has verified the signature.
    pub fn signed(when: impl IntoIterator<Item = Condition>) -> Self {
        Self {
            signed: true,
            ..Self::unsigned(when)
        }
    }

    /// Creates a handshake that needs no signature, so anyone can send it. Its body may have at
    /// most 4 KiB.
    pub fn unsigned(when: impl IntoIterator<Item = Condition>) -> Self {
        Self {
            signed: false,
            when: when.into_iter().collect(),
            verify_token: None,
            echo: None,
            json: None,
            status: None,
            offers_secret: None,
            confirm_url: None,
            confirm_pattern: None,
        }
    }

    /// Requires this [field](Condition) to contain the token that you set with
    /// [`Scheme::with_verify_token`](crate::Scheme::with_verify_token).
    pub fn verify_token(mut self, field: &str) -> Self {
        self.verify_token = Some(field.to_owned());
        self
    }

    /// Responds with the value of this [field](Condition), as plain text.
    ///
    /// The value must be 1 to 512 printable ASCII characters.
    pub fn echo(mut self, field: &str) -> Self {
        self.echo = Some(field.to_owned());
        self
    }

    /// Responds with this JSON.
    ///
    /// `"{echo}"` is replaced by the value of the [`echo`](Self::echo) field. In a signed
    /// handshake, `"{signature}"` is replaced by the HMAC of that value, with the secret as the
    /// key.
    ///
    /// ```
    /// use tower_webhook::{Condition, Handshake, Signer, Verifier};
    ///
    #[doc = include_str!("doctest_builder.md")]
    /// let ping = Handshake::signed([Condition::is("/type", "ping")])
    ///     .echo("/nonce")
    ///     .json(r#"{"pong":"{echo}"}"#);
    /// let scheme = builder.handshake(ping).build()?;
    ///
    /// let signer = Signer::new(scheme.clone(), ["a test secret"])?;
    /// let request = signer.sign(r#"{"type":"ping","nonce":"abc"}"#)?;
    /// let response = Verifier::new(scheme, ["a test secret"])?.answer_handshake(&request);
    /// assert_eq!(response.unwrap().body(), r#"{"pong":"abc"}"#);
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn json(mut self, json: &str) -> Self {
        self.json = Some(json.to_owned());
        self
    }

    /// Sets the status of the response, which must be 2xx. The default is 200.
    pub fn status(mut self, status: StatusCode) -> Self {
        self.status = Some(status.as_u16());
        self
    }

    /// Declares that this [field](Condition) contains the secret that the sender will sign with.
    ///
    /// The layer reports the value in [`Outcome::offered_secret`](crate::Outcome::offered_secret).
    /// It never uses the value as a secret itself.
    pub fn offers_secret(mut self, field: &str) -> Self {
        self.offers_secret = Some(field.to_owned());
        self
    }

    /// Declares that the receiver completes this handshake with a GET request to the HTTPS URL in
    /// this [field](Condition).
    ///
    /// The handshake must be signed, and the URL must match the regular expression `pattern`. The
    /// handshake goes to the handler, unless you set
    /// [`confirm_subscriptions`](crate::WebhookLayerBuilder::confirm_subscriptions) on the layer.
    pub fn confirm_url(mut self, field: &str, pattern: &str) -> Self {
        self.confirm_url = Some(field.to_owned());
        self.confirm_pattern = Some(pattern.to_owned());
        self
    }

    pub(super) fn rule(&self, has_hmac: bool) -> Result<HandshakeRule, ConfigError> {
        let field = |text: &Option<String>| text.as_deref().map(Field::parse).transpose();
        let json = self.json.as_deref().unwrap_or("null");
        let signs_echo = json.contains(SIGNATURE);
        let status = StatusCode::from_u16(self.status.unwrap_or(200)).ok();
        for (holds, error) in [
            (
                !self.when.is_empty(),
                "`when` is empty, so every event would be treated as this handshake",
            ),
            (
                serde_json::from_str::<serde::de::IgnoredAny>(json).is_ok(),
                "json is not valid JSON",
            ),
            (
                self.echo.is_some() || !(signs_echo || json.contains(ECHO)),
                "json has a placeholder, which needs echo",
            ),
            (
                !signs_echo || (self.signed && has_hmac),
                "{signature} needs a signed handshake and an HMAC, or anyone could get a signature for any text",
            ),
            (
                self.signed || self.confirm_url.is_none(),
                "confirm_url needs a signed handshake",
            ),
            (
                self.confirm_url.is_some() == self.confirm_pattern.is_some(),
                "confirm_url and confirm_pattern must be set together",
            ),
        ] {
            ConfigError::ensure(holds, error)?;
        }
        let pattern = self.confirm_pattern.as_deref().map(Pattern::parse);
        Ok(HandshakeRule {
            is_signed: self.signed,
            when: condition::rules(&self.when)?,
            verify_token: field(&self.verify_token)?,
            echo: field(&self.echo)?,
            json: self.json.clone(),
            status: status
                .filter(StatusCode::is_success)
                .ok_or_else(|| ConfigError::new("status must be from 200 to 299"))?,
            offers_secret: field(&self.offers_secret)?,
            confirm_url: field(&self.confirm_url)?.zip(pattern.transpose()?),
        })
    }
}

pub(crate) const ECHO: &str = "\"{echo}\"";
pub(crate) const SIGNATURE: &str = "\"{signature}\"";

#[derive(Clone)]
pub(crate) struct HandshakeRule {
    pub(crate) is_signed: bool,
    pub(crate) when: Vec<Rule>,
    pub(crate) verify_token: Option<Field>,
    pub(crate) echo: Option<Field>,
    pub(crate) json: Option<String>,
    pub(crate) status: StatusCode,
    pub(crate) offers_secret: Option<Field>,
    pub(crate) confirm_url: Option<(Field, Pattern)>,
}
