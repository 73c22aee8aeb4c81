//! Makes the requests with which a sender tests an endpoint, from the rules that recognise them.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method, Request, Response};
use serde_json::Value;

use super::convert::{header_value, json_value, with_query};
use super::json_edit::set_if_absent;
use super::signer::Signer;
use crate::delivery::{FORM, Field};
use crate::error::ConfigError;
use crate::scheme::HandshakeRule;

/// A sender's handshake request and the correct response, from [`Signer::handshakes`].
///
/// ```
/// use axum::{Router, routing::post};
/// use tower::ServiceExt;
/// use tower_webhook::{Body, Scheme, Signer, WebhookLayer};
///
/// async fn handle() {}
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // Dropbox tests an endpoint with a GET, so the route must accept that method too.
/// let layer = WebhookLayer::new(Scheme::dropbox(), ["a test secret"])?;
/// let app: Router = Router::new().route("/", post(handle).get(handle).route_layer(layer));
///
/// for handshake in Signer::new(Scheme::dropbox(), ["a test secret"])?.handshakes()? {
///     let response = app.clone().oneshot(handshake.request.map(Body::from)).await?;
///     assert_eq!(response.status(), handshake.answer.status());
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TestHandshake {
    /// The request, which is signed if the sender signs it.
    pub request: Request<Bytes>,
    /// The response that the layer gives.
    pub answer: Response<Bytes>,
    /// Whether the request delivers a secret, as Notion's handshake does.
    ///
    /// The secret is invented, so do not send the request to an endpoint that would start to use
    /// it.
    pub offers_secret: bool,
}

impl Signer {
    /// Creates the requests that the sender makes to test an endpoint, each with its expected
    /// response.
    ///
    /// The list omits a handshake that would make the endpoint call the sender, such as the one of
    /// SNS. It also omits a handshake that needs a [verify token](crate::Scheme::with_verify_token), if
    /// the scheme has no token. [`TestHandshake`] has an example.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`sign`](Self::sign), or if no request can meet the conditions
    /// of a handshake.
    pub fn handshakes(&self) -> Result<Vec<TestHandshake>, ConfigError> {
        let spec = self.scheme.spec();
        let verifier = self.verifier()?;
        let mut handshakes = Vec::new();
        for rule in &spec.handshakes {
            if rule.confirm_url.is_some()
                || (rule.verify_token.is_some() && spec.verify_token.is_none())
            {
                continue;
            }
            let request = request(self, rule)?;
            let answer = verifier.answer_handshake(&request).ok_or_else(|| {
                ConfigError::new("cannot make a request that meets the handshake's conditions")
            })?;
            handshakes.push(TestHandshake {
                request,
                answer,
                offers_secret: rule.offers_secret.is_some(),
            });
        }
        if let Some(name) = &spec.challenge {
            let mut request = HandshakeDraft::default().into_request(&self.url)?;
            let challenge = header_value("challenge", &random_text())?;
            request.headers_mut().insert(name, challenge);
            // With a key pair, the challenge has a response only if the endpoint has an id.
            let answer = verifier.answer_handshake(&request);
            handshakes.extend(answer.map(|answer| TestHandshake {
                request,
                answer,
                offers_secret: false,
            }));
        }
        Ok(handshakes)
    }
}

fn request(signer: &Signer, rule: &HandshakeRule) -> Result<Request<Bytes>, ConfigError> {
    let mut fields = HandshakeDraft::default();
    let token = signer.scheme.spec().verify_token.as_ref();
    if let Some((field, token)) = rule.verify_token.as_ref().zip(token) {
        fields.put(field, token.as_str().into())?;
    }
    for condition in &rule.when {
        if let Some(text) = condition.example() {
            fields.put(&condition.field, json_value(text))?;
        }
    }
    for field in rule.echo.iter().chain(&rule.offers_secret) {
        fields.put(field, random_text().into())?;
    }
    for condition in &rule.when {
        if !condition.requires_absence() {
            fields.put(&condition.field, filler(rule, &condition.field))?;
        }
    }

    let request = fields.into_request(&signer.url)?;
    if !rule.is_signed {
        return Ok(request);
    }
    let mut signer = signer
        .with_method(request.method().clone())
        .with_url(request.uri().to_string());
    for (name, value) in request.headers() {
        signer = signer.with_header(name.clone(), value.clone());
    }
    signer.sign(request.into_body())
}

/// Returns a value for a field that only needs to be present. If another condition requires its
/// first element to be absent, the value is an empty list.
fn filler(rule: &HandshakeRule, field: &Field) -> Value {
    let is_list = rule.when.iter().any(|other| match (field, &other.field) {
        (Field::Json(outer), Field::Json(inner)) => inner
            .names()
            .strip_prefix(outer.names())
            .is_some_and(|rest| rest == ["0"]),
        _ => false,
    });
    if is_list {
        Value::Array(Vec::new())
    } else {
        1.into()
    }
}

/// Meta sends a number, and some endpoints parse it as one.
fn random_text() -> String {
    (uuid::Uuid::new_v4().as_u128() % 1_000_000_000 + 1_000_000_000).to_string()
}

#[derive(Default)]
struct HandshakeDraft {
    method: Option<Method>,
    headers: HeaderMap,
    query: Vec<(String, String)>,
    form: Vec<(String, String)>,
    json: Value,
}

impl HandshakeDraft {
    /// A field keeps the first value that it is given.
    fn put(&mut self, field: &Field, value: Value) -> Result<(), ConfigError> {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let add = |pairs: &mut Vec<(String, String)>, name: &String| {
            if pairs.iter().all(|(other, _)| other != name) {
                pairs.push((name.clone(), text.clone()));
            }
        };
        match field {
            Field::Method => self.method = self.method.take().or(text.parse().ok()),
            Field::Header(header) => {
                let value = header_value("handshake", &text)?;
                self.headers.entry(&header.name).or_insert(value);
            }
            Field::Query(name) => add(&mut self.query, name),
            Field::Form(name) => add(&mut self.form, name),
            Field::Json(path) => set_if_absent(&mut self.json, path.names(), value)?,
            Field::OtherMember(_) => set_if_absent(&mut self.json, &[text], true.into())?,
            Field::Claim(_) | Field::Jwt(_) => {}
        }
        Ok(())
    }

    fn into_request(mut self, url: &str) -> Result<Request<Bytes>, ConfigError> {
        let encode = |pairs: &[(String, String)]| {
            let mut serializer = form_urlencoded::Serializer::new(String::new());
            serializer.extend_pairs(pairs).finish()
        };
        let content = match (&self.json, &self.form[..]) {
            (Value::Null, []) => None,
            (Value::Null, form) => Some((FORM, encode(form))),
            (json, _) => Some(("application/json", json.to_string())),
        };
        let mut request = Request::new(Bytes::new());
        if let Some((content_type, body)) = content {
            let content_type = header_value("content type", content_type)?;
            self.headers.entry(CONTENT_TYPE).or_insert(content_type);
            *request.body_mut() = body.into();
        }
        *request.uri_mut() = with_query(url, &encode(&self.query))?;
        *request.method_mut() = self.method.unwrap_or(Method::POST);
        *request.headers_mut() = self.headers;
        Ok(request)
    }
}
