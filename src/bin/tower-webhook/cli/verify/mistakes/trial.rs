//! Tries a request again with one thing changed.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tower_webhook::{Scheme, Secrets, VerifierBuilder};

use crate::capture::Capture;
use crate::cli::options::CommonOptions;
use crate::error::Error;

pub struct Mistake {
    pub code: &'static str,
    pub explanation: String,
}

impl Mistake {
    pub fn new(code: &'static str, explanation: impl Into<String>) -> Self {
        Self {
            code,
            explanation: explanation.into(),
        }
    }
}

/// A request that does not verify, and what it was verified with.
pub struct Trial<'a> {
    pub capture: &'a Capture,
    pub options: &'a CommonOptions,
    pub texts: &'a [String],
    secrets: Secrets,
}

impl<'a> Trial<'a> {
    pub fn new(
        capture: &'a Capture,
        options: &'a CommonOptions,
        texts: &'a [String],
    ) -> Result<Self, Error> {
        Ok(Self {
            secrets: Secrets::new(&options.scheme, texts)?,
            capture,
            options,
            texts,
        })
    }

    pub fn verifier(&self, scheme: &Scheme) -> VerifierBuilder {
        let origin = own_origin(&self.capture.request);
        self.options
            .verifier(scheme, &origin)
            .secrets(self.secrets.clone())
    }

    pub fn matches_with_body(&self, body: impl Into<Bytes>) -> bool {
        let request = self.capture.request.clone().map(|_| body.into());
        matches(self.verifier(&self.options.scheme), &request)
    }

    pub fn matches_with_secrets(&self, scheme: &Scheme, secrets: Secrets) -> bool {
        matches(
            self.verifier(scheme).secrets(secrets),
            &self.capture.request,
        )
    }
}

pub fn matches(verifier: VerifierBuilder, request: &Request<Bytes>) -> bool {
    let verifier = verifier.window(Duration::MAX).build();
    verifier.is_ok_and(|verifier| verifier.verify(request).is_ok())
}

/// The origin that the captured request names. It is safe to trust here, because the check is
/// offline.
pub fn own_origin(request: &Request<Bytes>) -> String {
    let scheme = request.uri().scheme_str().unwrap_or("https");
    own_host(request).map_or(String::new(), |host| format!("{scheme}://{host}"))
}

pub fn own_host(request: &Request<Bytes>) -> Option<&str> {
    let authority = request
        .uri()
        .authority()
        .map(|authority| authority.as_str());
    authority.or_else(|| first(request, "host"))
}

/// Each proxy adds to the end of such a list, so the first is what the sender called.
pub fn first<'a>(request: &'a Request<Bytes>, name: &str) -> Option<&'a str> {
    let list = request.headers().get(name)?.to_str().ok()?;
    list.split(',').next().map(str::trim)
}
