//! The endpoint verification of Standard Webhooks.

use http::{HeaderValue, StatusCode};

use super::engine::{Engine, Recipient};
use super::handshake::HandshakeAnswer;
use crate::crypto::{CryptoKey, Encoding, Hash, MacKey};
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::secrets::Secrets;

const LABEL: &[u8] = b"wev-v1";

/// Proves knowledge of the newest key. The caller chooses the challenge, so it is signed with a
/// derived key. With the secret itself, anyone could get a forged message signed.
pub(crate) fn answer(
    engine: &Engine,
    challenge: &[u8],
    recipient: &Recipient<'_>,
) -> Result<HandshakeAnswer, Rejection> {
    let limit = engine.reader.limits.signature_bytes;
    if challenge.is_empty() || challenge.len() > limit {
        return Err(Kind::ChallengeRefused
            .because(format!("the challenge is empty or has over {limit} bytes")));
    }
    let secrets = recipient.secrets.map(Secrets::usable).transpose()?;
    let secret = secrets.as_ref().and_then(|secrets| secrets.first());
    if secret.is_some_and(|secret| secret.is_weak) {
        return Err(Kind::ChallengeRefused
            .because("the secret has under 16 bytes, and the answer would help to guess it"));
    }
    let newest = secret.and_then(|secret| secret.keys.first());
    let keyed = |key: &[u8]| MacKey::new(Hash::Sha256, key);
    let (version, derived) = match (newest, newest.and_then(CryptoKey::public_bytes)) {
        (Some(CryptoKey::Mac(key)), _) => ("v1", key.sign([LABEL])),
        (_, Some(public)) => {
            let endpoint_id = engine.endpoint_id_of(recipient).ok_or_else(|| {
                Kind::ChallengeRefused
                    .because("a public key can answer a challenge only if endpoint_id is set")
            })?;
            (
                "v2a",
                keyed(&[public, b".", endpoint_id.as_bytes()].concat()).sign([LABEL]),
            )
        }
        _ => return Err(Kind::SignatureMismatch.because("no signature matches a current secret")),
    };
    let proof = Encoding::Base64.encode(keyed(derived.as_bytes()).sign([challenge]).as_bytes());

    let value = HeaderValue::try_from(format!("{version},{proof}"))
        .expect("base64 is a valid header value");
    let mut answer = HandshakeAnswer::default();
    *answer.response.status_mut() = StatusCode::NO_CONTENT;
    let headers = answer.response.headers_mut();
    headers.insert("webhook-challenge-response", value);
    Ok(answer)
}
