//! The usual causes of a mismatch. Each is named only if undoing it makes the signature match.
//!
//! These are guesses, so they stay out of the library: a receiver that tried them would accept
//! bytes that nobody signed.

mod body;
mod json;
mod secret;
mod url;

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tower_webhook::{Rejection, Scheme, Secrets, VerifierBuilder};

pub use self::url::own_origin;
use crate::Error;
use crate::capture::Capture;
use crate::cli::options::Options;

pub struct Mistake {
    pub code: &'static str,
    pub explanation: String,
}

impl Mistake {
    fn new(code: &'static str, explanation: impl Into<String>) -> Self {
        Self {
            code,
            explanation: explanation.into(),
        }
    }
}

/// A request that does not verify, and what it was verified with.
pub struct Trial<'a> {
    capture: &'a Capture,
    options: &'a Options,
    texts: &'a [String],
    secrets: Secrets,
}

impl<'a> Trial<'a> {
    pub fn new(
        capture: &'a Capture,
        options: &'a Options,
        texts: &'a [String],
    ) -> Result<Self, Error> {
        Ok(Self {
            secrets: Secrets::new(&options.scheme, texts)?,
            capture,
            options,
            texts,
        })
    }

    fn verifier(&self, scheme: &Scheme) -> VerifierBuilder {
        let origin = own_origin(&self.capture.request);
        self.options
            .verifier(scheme, &origin)
            .secrets(self.secrets.clone())
    }

    fn matches_with_body(&self, body: impl Into<Bytes>) -> bool {
        let request = self.capture.request.clone().map(|_| body.into());
        matches(self.verifier(&self.options.scheme), &request)
    }

    fn matches_with_secrets(&self, scheme: &Scheme, secrets: Secrets) -> bool {
        matches(
            self.verifier(scheme).secrets(secrets),
            &self.capture.request,
        )
    }
}

fn matches(verifier: VerifierBuilder, request: &Request<Bytes>) -> bool {
    let verifier = verifier.window(Duration::MAX).build();
    verifier.is_ok_and(|verifier| verifier.verify(request).is_ok())
}

pub fn find(trial: &Trial<'_>) -> Option<Mistake> {
    let searches = [body::find, json::find, secret::find, url::find, in_scheme];
    searches.into_iter().find_map(|search| search(trial))
}

/// Detects a timestamp in the wrong unit. Unlike a request that is only old, such a request was
/// never acceptable, even with a valid signature.
pub fn in_time_unit(out_of_window: &Rejection) -> Option<Mistake> {
    let explanation = "the signature is valid, but the signer wrote the time in the wrong unit, so \
        no receiver accepts it";
    let is_wrong = out_of_window.to_string().contains("it looks like");
    is_wrong.then(|| Mistake::new("timestamp_unit", explanation))
}

fn in_scheme(trial: &Trial<'_>) -> Option<Mistake> {
    let fits = |other: &Scheme| {
        let mut secrets = trial
            .texts
            .iter()
            .filter_map(|text| Secrets::new(other, [text]).ok());
        secrets.any(|secret| trial.matches_with_secrets(other, secret))
    };
    let name = Scheme::presets().find(fits)?.name().to_owned();
    let explanation = format!(
        "this is how {name} signs; use --scheme {name}, and set that scheme in the receiver too"
    );
    Some(Mistake::new("other_scheme", explanation))
}
