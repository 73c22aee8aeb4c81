//! The stored form of a request's head, and of the results of its verification.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::records::EventIds;
use crate::backend::StoreError;
use crate::delivery::{
    CommitTracker, Delivery, Extras, Header, InboxAttempt, KeyText, VerifiedRequest, payload,
};
use crate::scheme::CREDENTIALS;

const VERSIONS: [(Version, &str); 4] = [
    (Version::HTTP_10, "1.0"),
    (Version::HTTP_11, "1.1"),
    (Version::HTTP_2, "2"),
    (Version::HTTP_3, "3"),
];

/// This is a stored format, as JSON. A field that is missing has its default.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct StoredHead<'a> {
    method: Cow<'a, str>,
    /// The URI as the layer got it.
    uri: String,
    /// The URI before a nested router took its prefix off, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    original_uri: Option<String>,
    /// The route that axum matched. A worker uses it to rebuild the path parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) route: Option<Cow<'a, str>>,
    /// The part of the route that nested routers took off the URI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prefix: Option<Cow<'a, str>>,
    version: Cow<'a, str>,
    /// A header value need not be UTF-8, so each byte is stored as the character with that code
    /// point.
    headers: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dedup_key: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event_type: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsigned_event_type: Option<Cow<'a, str>>,
    /// The field that holds the JSON, if the body is a form.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_field: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<Cow<'a, str>>,
    /// Seconds and nanoseconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<(u64, u32)>,
    secret_index: usize,
    /// The endpoint had types or targets, and has stored the event for each queue that wanted it.
    #[serde(rename = "routed", skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_routed: bool,
}

/// What is stored about a rejected request, as JSON.
#[derive(Deserialize, Serialize)]
pub(super) struct RejectedHead<'a> {
    pub(super) request: StoredHead<'a>,
    /// The message of the rejection.
    pub(super) detail: String,
    /// By the layer's clock, which has checked the window.
    pub(super) arrived_at: SystemTime,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) token_hash: Option<String>,
}

pub(super) fn to_json(head: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(head).map_err(StoreError::new)
}

pub(super) fn from_json<H: DeserializeOwned>(json: &str) -> Result<H, StoreError> {
    serde_json::from_str(json).map_err(unreadable)
}

impl<'a> StoredHead<'a> {
    pub(super) fn new(parts: &'a Parts, delivery: &'a Delivery) -> Self {
        let extras = delivery.verified().extras.as_ref();
        let payload = extras.and_then(|extras| extras.payload.as_ref());
        let timestamp = delivery.timestamp();
        let timestamp = timestamp.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let mut head = Self {
            id: delivery.id().map(Cow::from),
            dedup_key: delivery.dedup_key().map(Cow::from),
            event_type: delivery.event_type().map(Cow::from),
            unsigned_event_type: delivery.unsigned_event_type().map(Cow::from),
            payload_field: payload.map(|(name, _)| Cow::from(&**name)),
            tenant: delivery.tenant().map(Cow::from),
            timestamp: timestamp.map(|time| (time.as_secs(), time.subsec_nanos())),
            secret_index: delivery.secret_index(),
            ..Self::unverified(parts, None)
        };
        // An item of a batch is shorter than the request.
        if let Some((_, length)) = head
            .headers
            .iter_mut()
            .find(|(name, _)| name == "content-length")
        {
            *length = delivery.body().len().to_string().into();
        }
        head
    }

    /// It has no credentials, but it has `signature` whatever that is called.
    pub(super) fn unverified(parts: &'a Parts, signature: Option<&Header>) -> Self {
        let is_stored = |(name, value): &(&HeaderName, &HeaderValue)| {
            !value.is_sensitive() && !CREDENTIALS.contains(&name.as_str())
                || signature.is_some_and(|header| header.names().any(|known| known == name))
        };
        let headers = parts.headers.iter().filter(is_stored);
        let headers = headers.map(|(name, value)| (name.as_str().into(), value_to_text(value)));
        let version = VERSIONS.iter().find(|(known, _)| *known == parts.version);
        let original_uri = crate::layer::original_uri(parts);
        #[cfg(feature = "axum")]
        let (route, prefix) = (
            crate::layer::route(parts),
            parts
                .extensions
                .get()
                .map(axum::extract::NestedPath::as_str),
        );
        #[cfg(not(feature = "axum"))]
        let (route, prefix) = (None::<&str>, None::<&str>);
        Self {
            method: parts.method.as_str().into(),
            uri: parts.uri.to_string(),
            original_uri: (*original_uri != parts.uri).then(|| original_uri.to_string()),
            route: route.map(Cow::from),
            prefix: prefix.map(Cow::from),
            version: version.map_or("1.1", |(_, name)| name).into(),
            headers: headers.collect(),
            ..Self::default()
        }
    }

    /// The request as a person may see it. The process that stored it may have known fewer
    /// credentials.
    pub(super) fn shown_request(&self, body: Bytes) -> Result<Request<Bytes>, StoreError> {
        let mut request = self.original_request(body)?;
        for name in CREDENTIALS {
            request.headers_mut().remove(*name);
        }
        request.extensions_mut().insert(EventIds {
            id: self.id.as_deref().map(str::to_owned),
            dedup_key: self.dedup_key.as_deref().map(str::to_owned),
        });
        Ok(request)
    }

    /// The request as the sender made it.
    pub(super) fn original_request<B>(&self, body: B) -> Result<Request<B>, StoreError> {
        self.request_to(self.original_uri(), body)
    }

    /// The request as the layer got it.
    pub(super) fn request<B>(&self, body: B) -> Result<Request<B>, StoreError> {
        self.request_to(&self.uri, body)
    }

    #[cfg(feature = "axum")]
    pub(super) fn was_nested(&self) -> bool {
        self.original_uri.is_some()
    }

    pub(super) fn original_uri(&self) -> &str {
        self.original_uri.as_deref().unwrap_or(&self.uri)
    }

    pub(super) fn into_delivery(
        self,
        headers: HeaderMap,
        body: Bytes,
        receipt: CommitTracker,
        inbox: InboxAttempt,
    ) -> Delivery {
        let since_1970 = |(seconds, nanos): (u64, u32)| {
            let whole = UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?;
            whole.checked_add(Duration::from_nanos(nanos.into()))
        };
        let payload =
            |name: Cow<'_, str>| Some((Arc::from(&*name), payload::in_form(&body, &name)?));
        let extras = Extras {
            headers: Some(headers),
            unsigned_event_type: self.unsigned_event_type.map(Box::from),
            payload: self.payload_field.and_then(payload),
            ..Extras::default()
        };
        let verified = VerifiedRequest {
            body,
            id: self.id.map(Box::from),
            timestamp: self.timestamp.and_then(since_1970),
            tenant: self.tenant.map(Box::from),
            secret_index: self.secret_index,
            key: self.dedup_key.map(|key| KeyText::Own(key.into())),
            event_types: Arc::default(),
            extras: Some(Box::new(extras)),
        };
        Delivery::from_inbox(verified, self.event_type.map(Box::from), receipt, inbox)
    }

    fn request_to<B>(&self, uri: &str, body: B) -> Result<Request<B>, StoreError> {
        let version = VERSIONS.iter().find(|(_, name)| *name == self.version);
        let mut request = Request::builder()
            .method(&*self.method)
            .uri(uri)
            .version(version.map_or(Version::HTTP_11, |(version, _)| *version))
            .body(body)
            .map_err(unreadable)?;
        request
            .headers_mut()
            .try_reserve(self.headers.len())
            .map_err(unreadable)?;
        for (name, value) in &self.headers {
            let name: HeaderName = name.parse().map_err(unreadable)?;
            let headers = request.headers_mut();
            headers
                .try_append(name, text_to_value(value)?)
                .map_err(unreadable)?;
        }
        Ok(request)
    }
}

fn value_to_text(value: &HeaderValue) -> Cow<'_, str> {
    match value.to_str() {
        Ok(ascii) => ascii.into(),
        Err(_) => value.as_bytes().iter().copied().map(char::from).collect(),
    }
}

fn text_to_value(text: &str) -> Result<HeaderValue, StoreError> {
    if text.is_ascii() {
        return HeaderValue::from_str(text).map_err(unreadable);
    }
    let bytes: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
    HeaderValue::try_from(bytes.map_err(unreadable)?).map_err(unreadable)
}

fn unreadable(error: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("the stored request cannot be read: {error}"))
}
