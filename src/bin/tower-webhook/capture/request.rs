//! What every format is read into.

use bytes::Bytes;
use http::Request;
use http::request::Builder;

pub const MAX_HEADERS: usize = 256;

pub struct Capture {
    /// The request, with the body that a server would have read.
    pub request: Request<Bytes>,
    /// Everything after the head. This is the real body if `Content-Length` is out of date.
    pub rest: Bytes,
    /// A note for the user about anything unusual in the capture.
    pub note: Option<String>,
}

impl Capture {
    pub(super) fn new(head: Builder, body: impl Into<Bytes>) -> Result<Self, String> {
        let request = head.body(body.into());
        let request = request.map_err(|error| format!("its head is malformed ({error})"))?;
        Ok(Self {
            rest: request.body().clone(),
            request,
            note: None,
        })
    }
}

/// A request in a file, or why it cannot be read.
pub type CaptureEntry = Result<Capture, String>;
