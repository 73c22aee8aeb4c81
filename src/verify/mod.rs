//! Synchronous verification and signing: a request, secrets and a time give a `Delivery` or a
//! `Rejection`. Nothing here knows of tower or of a store.

mod builder;
mod challenge;
#[cfg_attr(not(feature = "ed25519"), path = "no_ed25519.rs")]
mod ed25519;
mod engine;
mod entries;
mod form;
mod head;
mod key;
mod mac;
mod not_a_secret;
mod roles;
mod secret_texts;
mod secrets;
mod secrets_file;
mod signer;
mod url;
mod window;

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};

pub use self::builder::VerifierBuilder;
pub(crate) use self::builder::check_endpoint_id;
pub(crate) use self::engine::{Engine, Recipient, Target};
pub(crate) use self::head::Arrival;
pub use self::secret_texts::SecretTexts;
pub(crate) use self::secrets::Source;
pub use self::secrets::{IntoSecrets, Secrets};
pub use self::signer::Signer;
use crate::rejection::{Rejection, RejectionKind};
use crate::{ConfigError, Delivery, Scheme};

/// Checks a request's signature and timestamp, synchronously, for frameworks other than tower.
///
/// It is what the layer verifies with. It neither limits the body nor deduplicates: act on
/// [`Delivery::dedup_key`] yourself.
///
/// ```
/// use tower_webhook::{Scheme, Signer, Verifier};
///
/// let secret = "whsec_c2VjcmV0IGZvciB0aGUgZG9jcw==";
/// let request = Signer::new(Scheme::standard(), [secret])?.sign(r#"{"type":"user.created"}"#)?;
///
/// let delivery = Verifier::new(Scheme::standard(), [secret])?.verify(&request)?;
/// assert_eq!(delivery.event_type(), Some("user.created"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Verifier {
    engine: Arc<Engine>,
    secrets: Secrets,
}

impl Verifier {
    /// A verifier with the scheme's defaults. List the newest secret first.
    ///
    /// # Errors
    ///
    /// As [`VerifierBuilder::build`].
    pub fn new(scheme: Scheme, secrets: impl IntoSecrets) -> Result<Self, ConfigError> {
        Self::builder(scheme).secrets(secrets).build()
    }

    /// Starts a verifier with options.
    pub fn builder(scheme: Scheme) -> VerifierBuilder {
        VerifierBuilder::new(scheme)
    }

    /// Verifies a request whose body is the raw bytes that arrived.
    ///
    /// # Errors
    ///
    /// If the request is not authentic, or is outside the window.
    pub fn verify(&self, request: &Request<Bytes>) -> Result<Delivery, Rejection> {
        let Arrival::Delivery(head) = self.engine.read_head(request.headers())? else {
            return Err(RejectionKind::ChallengeRefused
                .because("an endpoint verification challenge is not a delivery"));
        };
        let target = Target {
            method: request.method(),
            uri: request.uri(),
            headers: request.headers(),
        };
        let verified = self.engine.authenticate(
            &head,
            &target,
            request.body().clone(),
            &Recipient::only(&self.secrets),
        )?;
        Ok(Delivery::new(verified, None))
    }

    /// The answer to `request`, if it is a Standard Webhooks endpoint verification challenge that
    /// can be answered. Call it before [`verify`](Self::verify), which rejects every challenge.
    pub fn answer_challenge<B>(&self, request: &Request<B>) -> Option<Response<()>> {
        match self.engine.read_head(request.headers()).ok()? {
            Arrival::Challenge(text) => self
                .engine
                .answer_challenge(text, &Recipient::only(&self.secrets))
                .ok(),
            Arrival::Delivery(_) => None,
        }
    }
}
