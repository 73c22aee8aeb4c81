use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};

use super::{Engine, Recipient, RequestKind, challenge, handshake};
use crate::delivery::{Delivery, Target};
use crate::rejection::{Rejection, RejectionKind};
use crate::secrets::Secrets;

/// Checks a request's signature and timestamp synchronously. Use it with frameworks that are not
/// based on tower.
///
/// It verifies in the same way as the layer, but leaves these tasks to you:
///
/// - It does not limit the size of the body.
/// - It does not deduplicate. Check [`Delivery::dedup_key`] yourself.
/// - It does not fetch keys. Give it the sender's public key as the secret.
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
    pub(super) engine: Arc<Engine>,
    pub(super) secrets: Secrets,
}

impl Verifier {
    /// Verifies a request. Its body must be exactly the bytes that arrived.
    ///
    /// # Errors
    ///
    /// Returns a [`Rejection`] if the request is not authentic, or if its timestamp is outside the
    /// window.
    pub fn verify(&self, request: &Request<Bytes>) -> Result<Delivery, Rejection> {
        let target = Target::of(request);
        let RequestKind::Delivery(head) = self.engine.read_head(&target)? else {
            return Err(RejectionKind::ChallengeRefused
                .because("an endpoint verification challenge is not a delivery"));
        };
        let recipient = Recipient::only(&self.secrets);
        let verified =
            self.engine
                .authenticate(&head, &target, request.body().clone(), &recipient)?;
        Ok(Delivery::new(verified, None))
    }

    /// Returns the response to one of the sender's handshakes, or to the `webhook-challenge` request
    /// of Standard Webhooks.
    ///
    /// Returns `None` if `request` is neither, or if the verifier cannot answer it. Call this
    /// before [`verify`](Self::verify). The verifier sends no requests, so you must confirm a
    /// subscription yourself.
    ///
    /// ```
    /// use bytes::Bytes;
    /// use http::{Request, Response};
    /// use tower_webhook::{Rejection, Scheme, Verifier};
    ///
    /// fn receive(
    ///     verifier: &Verifier,
    ///     request: &Request<Bytes>,
    /// ) -> Result<Response<Bytes>, Rejection> {
    ///     if let Some(response) = verifier.answer_handshake(request) {
    ///         return Ok(response);
    ///     }
    ///     let delivery = verifier.verify(request)?;
    ///     println!("received {} bytes", delivery.body().len());
    ///     Ok(Response::new(Bytes::new()))
    /// }
    ///
    /// let verifier = Verifier::new(Scheme::dropbox(), ["a test secret"])?;
    /// let request = Request::get("/webhooks?challenge=abc").body(Bytes::new())?;
    /// assert_eq!(receive(&verifier, &request)?.body(), "abc");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn answer_handshake(&self, request: &Request<Bytes>) -> Option<Response<Bytes>> {
        let target = Target::of(request);
        if let Ok(RequestKind::Challenge(text)) = self.engine.read_head(&target) {
            let answer = challenge::answer(&self.engine, text, &Recipient::only(&self.secrets));
            return Some(answer.ok()?.response);
        }
        let spec = self.engine.scheme.spec();
        let body = request.body();
        let answer = match handshake::unsigned(spec, &target, body) {
            Some(answer) => answer,
            None => {
                let rule =
                    handshake::find_signed(spec, &target, body, |rule| rule.confirm_url.is_none())?;
                let index = self.verify(request).ok()?.secret_index();
                handshake::answer(spec, rule, &target, body, self.secrets.load().get(index))
            }
        };
        answer.ok().map(|answer| answer.response)
    }
}
