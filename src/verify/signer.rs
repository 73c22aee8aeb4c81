use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};

use super::engine::Target;
use super::key::KeyMaterial;
use super::url::Origin;
use super::{IntoSecrets, Secrets, Verifier, form};
use crate::delivery::json;
use crate::scheme::{BodyStyle, Encoding, Part, Place, TimeFormat, Values};
use crate::{ConfigError, Delivery, Scheme};

/// Signs requests as a sender would, for your tests.
///
/// Each request gets a fresh id and the present time, unless you choose them. With several
/// secrets it signs as the sender does during a rotation: with all of them, or with the newest.
///
/// ```
/// use tower_webhook::{Body, Scheme, Signer};
///
/// let signer = Signer::new(Scheme::linkharbor(), ["a test secret"])?;
///
/// // To call a handler directly:
/// let delivery = signer.delivery(r#"{"id":"1","event":"page.published"}"#)?;
/// assert_eq!(delivery.event_type(), Some("page.published"));
///
/// // To call a router:
/// let request = signer.with_url("/webhooks").with_id("same-twice").sign("{}")?.map(Body::from);
/// assert_eq!(request.headers()["x-linkharbor-delivery-id"], "same-twice");
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Signer {
    scheme: Scheme,
    secrets: Secrets,
    id: Option<String>,
    timestamp: Option<SystemTime>,
    url: String,
    content_type: String,
    endpoint_id: Option<String>,
}

impl Signer {
    /// A signer with these secrets, newest first. For Ed25519 a secret is a `whsk_` private key.
    ///
    /// # Errors
    ///
    /// If there is no secret, or one is malformed or is a public key.
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        let secrets = secrets.into_source().resolve(&scheme)?;
        let is_public =
            |key: &KeyMaterial| matches!(key, KeyMaterial::Ed25519(key) if !key.can_sign());
        if secrets
            .load()
            .iter()
            .flat_map(|secret| &secret.keys)
            .any(is_public)
        {
            return Err(public_key_cannot_sign());
        }
        Ok(Self {
            secrets,
            id: None,
            timestamp: None,
            url: "http://localhost/".to_owned(),
            content_type: scheme.spec().signing_style.content_type.to_owned(),
            endpoint_id: None,
            scheme,
        })
    }

    /// A signer that gives every request this id.
    pub fn with_id(&self, id: impl Into<String>) -> Self {
        Self {
            id: Some(id.into()),
            ..self.clone()
        }
    }

    /// A signer that gives every request this time.
    pub fn with_timestamp(&self, timestamp: SystemTime) -> Self {
        Self {
            timestamp: Some(timestamp),
            ..self.clone()
        }
    }

    /// A signer that posts to this URL, in place of `http://localhost/`. A path will do, unless
    /// the scheme signs the URL.
    pub fn with_url(&self, url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            ..self.clone()
        }
    }

    /// A signer that sends this `Content-Type`, in place of JSON, or of a form for Twilio.
    pub fn with_content_type(&self, content_type: impl Into<String>) -> Self {
        Self {
            content_type: content_type.into(),
            ..self.clone()
        }
    }

    /// A signer whose Ed25519 keys sign Standard Webhooks `v2a` for this endpoint, not `v1a`.
    pub fn with_endpoint_id(&self, id: impl Into<String>) -> Self {
        Self {
            endpoint_id: Some(id.into()),
            ..self.clone()
        }
    }

    /// A signed `POST` of `body`. The body is never altered, so an id or a time that the sender
    /// puts in the body is yours to put there.
    ///
    /// # Errors
    ///
    /// If the chosen id, time, URL or content type cannot be written in a request.
    pub fn sign(&self, body: impl Into<Bytes>) -> Result<Request<Bytes>, ConfigError> {
        let (spec, body, id) = (self.scheme.spec(), body.into(), self.id());
        let time = spec
            .timestamp
            .as_ref()
            .map(|(_, format)| write_time(*format, self.time()))
            .transpose()?;
        let time = time.unwrap_or_default();
        let mut headers = self.unsigned_headers(&id, &body)?;

        let mut entries = Vec::new();
        for (place, text) in [(spec.time_in_head(), &time), (spec.id.as_ref(), &id)] {
            match place {
                Some(Place::Header(header)) => {
                    drop(headers.insert(&header.name, header_value("id", text)?))
                }
                Some(Place::Field(name)) => entries.push(format!("{name}={text}")),
                None => {}
            }
        }

        let (uri, signed_body) = self.uri_and_signed_body(&headers, &body)?;
        let url = self
            .origin(&uri)?
            .and_then(|origin| origin.spellings(&uri, spec.url_style).into_iter().next());
        entries.extend(self.signatures(&Values {
            id: &id,
            timestamp: time.as_bytes(),
            body: &signed_body,
            url: &url.unwrap_or_default(),
            method: Method::POST.as_str(),
            endpoint_id: self.endpoint_id.as_deref().map(str::trim),
        })?);
        headers.insert(
            &spec.signature.name,
            header_value("id", &entries.join(spec.signing_style.separator))?,
        );

        let mut request = Request::new(body);
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (Method::POST, uri, headers);
        Ok(request)
    }

    /// A signed test event in the sender's shape, which holds the word `Hello`. Its body has the
    /// id and the time wherever the preset reads them there.
    ///
    /// # Errors
    ///
    /// As [`sign`](Self::sign).
    pub fn sign_test_event(&self) -> Result<Request<Bytes>, ConfigError> {
        let (id, time) = (self.id(), self.time());
        let mut body = self.scheme.spec().signing_style.test_event.to_owned();
        for (name, format) in [
            ("{time}", TimeFormat::Rfc3339),
            ("{seconds}", TimeFormat::Seconds),
            ("{millis}", TimeFormat::Milliseconds),
        ] {
            body = body.replace(name, &write_time(format, time)?);
        }
        let body = body.replace(
            "\"{id}\"",
            &serde_json::Value::from(id.as_str()).to_string(),
        );
        self.with_id(id).with_timestamp(time).sign(body)
    }

    /// Signs `body` and verifies it, whatever its age: a [`Delivery`] to call a handler with.
    ///
    /// # Errors
    ///
    /// As [`sign`](Self::sign), or if no receiver would accept the request.
    pub fn delivery(&self, body: impl Into<Bytes>) -> Result<Delivery, ConfigError> {
        let request = self.sign(body)?;
        let mut verifier = Verifier::builder(self.scheme.clone())
            .secrets(self.secrets.clone())
            .window(Duration::MAX);
        if let Some(origin) = self.origin(request.uri())? {
            verifier = verifier.public_origin(origin.as_str());
        }
        if let Some(id) = &self.endpoint_id {
            verifier = verifier.endpoint_id(id);
        }
        verifier
            .build()?
            .verify(&request)
            .map_err(|rejection| ConfigError::new(rejection.to_string()))
    }

    /// What a receiver needs in place of the newest secret, if that is an Ed25519 private key.
    pub fn public_key(&self) -> Option<String> {
        let secrets = self.secrets.load();
        let KeyMaterial::Ed25519(key) = secrets.first()?.keys.first()? else {
            return None;
        };
        Some(match self.scheme.spec().key_rules().hmac {
            Some(_) => format!("whpk_{}", Encoding::Base64.encode(key.public_bytes())),
            None => Encoding::Hex.encode(key.public_bytes()),
        })
    }

    fn id(&self) -> String {
        self.id
            .clone()
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string())
    }

    fn time(&self) -> SystemTime {
        self.timestamp.unwrap_or_else(SystemTime::now)
    }

    fn unsigned_headers(&self, id: &str, body: &[u8]) -> Result<HeaderMap, ConfigError> {
        let spec = self.scheme.spec();
        let mut headers = HeaderMap::new();
        headers.insert(
            CONTENT_TYPE,
            header_value("content type", &self.content_type)?,
        );
        for (name, value) in spec.signing_style.headers {
            let value = match *value {
                "{type}" => json::find(body, &*spec.event_type)
                    .into_iter()
                    .find_map(|value| json::text(value?)),
                value => Some(value.into()),
            };
            if let Some(Ok(value)) = value.as_deref().map(HeaderValue::from_str) {
                headers.insert(*name, value);
            }
        }
        for name in spec.dedup_key.headers() {
            headers.insert(name, header_value("id", id)?);
        }
        Ok(headers)
    }

    fn uri_and_signed_body<'a>(
        &self,
        headers: &HeaderMap,
        body: &'a [u8],
    ) -> Result<(Uri, Cow<'a, [u8]>), ConfigError> {
        let parse = |url: &str| {
            url.parse::<Uri>()
                .map_err(|error| ConfigError::new(format!("the URL is not valid: {error}")))
        };
        let mut uri = parse(&self.url)?;
        let BodyStyle::SortedForm { hash_parameter } = self.scheme.spec().body_style else {
            return Ok((uri, body.into()));
        };
        if !form::is_form(headers) {
            let joint = if uri.query().is_some() { '&' } else { '?' };
            uri = parse(&format!(
                "{uri}{joint}{hash_parameter}={}",
                form::hash(body)
            ))?;
        }
        let signed = form::signed_part(
            &Target {
                method: &Method::POST,
                uri: &uri,
                headers,
            },
            body,
            hash_parameter,
        );
        Ok((
            uri,
            signed
                .map_err(|rejection| ConfigError::new(rejection.to_string()))?
                .into(),
        ))
    }

    /// The origin of `uri`, where the scheme signs it.
    fn origin(&self, uri: &Uri) -> Result<Option<Origin>, ConfigError> {
        let incomplete = || {
            ConfigError::new(format!(
                "{} signs the URL, so it must start with http:// or https://",
                self.scheme.name()
            ))
        };
        self.scheme
            .spec()
            .signs(&Part::Url)
            .then(|| Origin::of(uri).ok_or_else(incomplete))
            .transpose()
    }

    fn signatures(&self, values: &Values<'_>) -> Result<Vec<String>, ConfigError> {
        let (spec, now) = (self.scheme.spec(), self.time());
        let sign = |key: &KeyMaterial| {
            let version = key.version(spec, values.endpoint_id.is_some())?;
            let signature = match key {
                KeyMaterial::Mac(key) => key.sign(&version.message, values),
                KeyMaterial::Ed25519(key) => key.sign(version, values)?,
            };
            Some(format!(
                "{}{}",
                version.prefix,
                spec.encoding.encode(signature.as_bytes())
            ))
        };
        let count = if spec.signing_style.signs_with_all {
            usize::MAX
        } else {
            1
        };
        let secrets = self.secrets.load();
        let live = secrets
            .iter()
            .filter(|secret| secret.is_live(now))
            .take(count);
        live.map(|secret| {
            secret
                .keys
                .first()
                .and_then(sign)
                .ok_or_else(public_key_cannot_sign)
        })
        .collect()
    }
}

fn write_time(format: TimeFormat, time: SystemTime) -> Result<String, ConfigError> {
    let text = time
        .duration_since(UNIX_EPOCH)
        .ok()
        .and_then(|time| format.format(time));
    text.ok_or_else(|| ConfigError::new(format!("the time cannot be written as {}", format.name())))
}

fn header_value(what: &str, text: &str) -> Result<HeaderValue, ConfigError> {
    HeaderValue::from_str(text).map_err(|_| {
        ConfigError::new(format!(
            "the {what} holds a character that cannot be in a header"
        ))
    })
}

fn public_key_cannot_sign() -> ConfigError {
    ConfigError::new("a public key cannot sign; signing needs the whsk_ private key")
}
