use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;
use serde::Deserialize;

use super::json::{self, Path};
use super::receipt::Receipt;

/// A request that has passed verification.
///
/// Only verification constructs one, so a function that takes a `Delivery` cannot be reached by a
/// forged request. The layer puts it in the request's extensions, and in axum it is an extractor
/// that works beside `Bytes`, `Json` and `Form`. For tests, [`Signer::delivery`] makes one.
/// Clones are cheap.
///
/// [`Signer::delivery`]: crate::Signer::delivery
#[derive(Clone)]
pub struct Delivery(Arc<DeliveryData>);

impl Delivery {
    /// The body, byte for byte as it arrived.
    pub fn body(&self) -> &Bytes {
        &self.0.verified.body
    }

    /// Parses the body as JSON, skipping a byte order mark.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_slice(json::without_bom(self.body()))
    }

    /// The event type, where the sender puts one in the signed body.
    ///
    /// It never comes from a header such as `X-LinkHarbor-Event` or `X-GitHub-Event`: those are not
    /// signed. The body is searched on the first call.
    pub fn event_type(&self) -> Option<&str> {
        let find = || {
            let found = json::find(self.body(), &*self.0.verified.event_type_paths);
            found
                .into_iter()
                .find_map(|value| json::text(value?))
                .map(Box::from)
        };
        self.0.event_type.get_or_init(find).as_deref()
    }

    /// The id in the sender's headers, if it sends one. GitHub, Shopify, Razorpay and Linear do
    /// not sign theirs.
    pub fn id(&self) -> Option<&str> {
        self.0.verified.id.as_deref()
    }

    /// What tells this event from others, and is the same on each of its retries. A delivery
    /// without a key is handled every time that it arrives.
    pub fn dedup_key(&self) -> Option<&str> {
        self.0.verified.dedup_key()
    }

    /// When the sender signed this attempt, if it signs a time.
    pub fn timestamp(&self) -> Option<SystemTime> {
        self.0.verified.timestamp
    }

    /// The name of the [`Tenant`](crate::Tenant) whose secret matched.
    pub fn tenant(&self) -> Option<&str> {
        self.0.verified.tenant.as_deref()
    }

    /// Which secret matched: 0 is the first in the list, the newest. Of several that matched,
    /// it is the newest.
    pub fn secret_index(&self) -> usize {
        self.0.verified.secret_index
    }

    #[inline]
    pub(crate) fn new(verified: VerifiedRequest, receipt: Option<Receipt>) -> Self {
        Self(Arc::new(DeliveryData {
            verified,
            receipt,
            event_type: OnceLock::new(),
        }))
    }

    pub(crate) fn receipt(&self) -> Option<&Receipt> {
        self.0.receipt.as_ref()
    }
}

/// Leaves out the body, which may be large or personal.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id())
            .field("dedup_key", &self.dedup_key())
            .field("timestamp", &self.timestamp())
            .field("tenant", &self.tenant())
            .field("secret_index", &self.secret_index())
            .field("body_len", &self.body().len())
            .finish()
    }
}

struct DeliveryData {
    verified: VerifiedRequest,
    receipt: Option<Receipt>,
    event_type: OnceLock<Option<Box<str>>>,
}

/// What verification established.
#[derive(Clone)]
pub(crate) struct VerifiedRequest {
    pub(crate) body: Bytes,
    pub(crate) id: Option<Box<str>>,
    pub(crate) timestamp: Option<SystemTime>,
    pub(crate) tenant: Option<Box<str>>,
    pub(crate) secret_index: usize,
    pub(crate) key: Option<KeyText>,
    pub(crate) event_type_paths: Arc<[Path]>,
}

impl VerifiedRequest {
    pub(crate) fn dedup_key(&self) -> Option<&str> {
        match self.key.as_ref()? {
            KeyText::SameAsId => self.id.as_deref(),
            KeyText::Own(text) => Some(text),
        }
    }
}

#[derive(Clone)]
pub(crate) enum KeyText {
    SameAsId,
    Own(Box<str>),
}
