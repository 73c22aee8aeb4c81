//! The endpoint verification of Standard Webhooks.

use http::{HeaderValue, Response, StatusCode};

use super::engine::{Engine, Recipient};
use super::key::KeyMaterial;
use super::mac::MacKey;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{Algorithm, Encoding};

impl Engine {
    /// Proves knowledge of the newest key. The challenge is the caller's choice, so it is signed
    /// with a derived key: with the secret itself, this would sign forgeries on request.
    pub(crate) fn answer_challenge(
        &self,
        challenge: &[u8],
        recipient: &Recipient<'_>,
    ) -> Result<Response<()>, Rejection> {
        let limit = self.limits.signature_bytes;
        if challenge.is_empty() || challenge.len() > limit {
            return Err(Kind::ChallengeRefused
                .because(format!("the challenge is empty or has over {limit} bytes")));
        }
        let secrets = recipient.secrets.map(|secrets| secrets.load());
        let newest = secrets
            .as_ref()
            .and_then(|secrets| secrets.first()?.keys.first());
        let keyed = |key: &[u8]| MacKey::new(Algorithm::HmacSha256, key);
        let (label, derived) = match newest {
            None => {
                return Err(
                    Kind::SignatureMismatch.because("no signature matches a current secret")
                );
            }
            Some(KeyMaterial::Mac(key)) => ("v1", key.sign_bytes(b"wev-v1")),
            Some(KeyMaterial::Ed25519(key)) => {
                let endpoint_id = recipient
                    .endpoint_id
                    .or(self.endpoint_id.as_deref())
                    .ok_or_else(|| {
                        Kind::ChallengeRefused.because(
                            "a public key answers a challenge only where endpoint_id is set",
                        )
                    })?;
                (
                    "v2a",
                    keyed(&[key.public_bytes(), b".", endpoint_id.as_bytes()].concat())
                        .sign_bytes(b"wev-v1"),
                )
            }
        };
        let proof =
            Encoding::Base64.encode(keyed(derived.as_bytes()).sign_bytes(challenge).as_bytes());

        let mut response = Response::new(());
        *response.status_mut() = StatusCode::NO_CONTENT;
        let value = HeaderValue::try_from(format!("{label},{proof}"))
            .expect("base64 is a valid header value");
        response
            .headers_mut()
            .insert("webhook-challenge-response", value);
        Ok(response)
    }
}
