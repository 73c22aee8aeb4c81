//! Recognises a sender's handshakes, and makes their answers.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Response, Uri};
use serde_json::Value;

use crate::crypto::{CryptoKey, Signature};
use crate::delivery::{Field, Target};
use crate::rejection::{Rejection, RejectionKind};
use crate::scheme::handshake::{ECHO, SIGNATURE};
use crate::scheme::{HandshakeRule, Rule, Spec, https_url};
use crate::secrets::Secret;

/// Anyone can send an unsigned handshake, so a larger body is not searched for one.
pub(crate) const UNSIGNED_BODY_LIMIT: usize = 4 << 10;
const MAX_ECHO_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct HandshakeAnswer {
    pub(crate) response: Response<Bytes>,
    pub(crate) offered_secret: Option<String>,
    /// What must be fetched before the response is sent.
    pub(crate) confirm_url: Option<Uri>,
}

/// Returns whether the request could be an unsigned handshake. Its body must then be read, although
/// its head has no valid signature.
pub(crate) fn may_be_unsigned(spec: &Spec, target: &Target<'_>) -> bool {
    let may_hold = |rule: &Rule| match rule.field {
        Field::Form(_) if target.is_form() => true,
        Field::Json(_) | Field::OtherMember(_) => true,
        _ => rule.holds(target, &[]),
    };
    let mut handshakes = spec.handshakes.iter();
    handshakes.any(|handshake| !handshake.is_signed && handshake.when.iter().all(may_hold))
}

/// The answer, if the request is an unsigned handshake.
#[inline]
pub(crate) fn unsigned(
    spec: &Spec,
    target: &Target<'_>,
    body: &[u8],
) -> Option<Result<HandshakeAnswer, Rejection>> {
    let mut handshakes = spec
        .handshakes
        .iter()
        .filter(|_| body.len() <= UNSIGNED_BODY_LIMIT);
    let rule = handshakes.find(|rule| !rule.is_signed && is_met(rule, target, body))?;
    Some(answer(spec, rule, target, body, None))
}

/// The signed handshake that the request claims to be. Answer it only if the request is authentic.
#[inline]
pub(crate) fn find_signed<'a>(
    spec: &'a Spec,
    target: &Target<'_>,
    body: &[u8],
    is_wanted: impl Fn(&HandshakeRule) -> bool,
) -> Option<&'a HandshakeRule> {
    spec.handshakes
        .iter()
        .find(|rule| rule.is_signed && is_wanted(rule) && is_met(rule, target, body))
}

/// `secret` is the one that has verified the request.
pub(crate) fn answer(
    spec: &Spec,
    rule: &HandshakeRule,
    target: &Target<'_>,
    body: &[u8],
    secret: Option<&Secret>,
) -> Result<HandshakeAnswer, Rejection> {
    let text_of = |field| target.find(body, field).into_text();
    if let Some(field) = &rule.verify_token {
        check_token(spec, field, text_of(field))?;
    }
    let short_text = |field| {
        let is_plain = |text: &Cow<'_, str>| {
            (1..=MAX_ECHO_BYTES).contains(&text.len())
                && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        };
        let text = text_of(field).filter(is_plain);
        text.map(String::from).ok_or_else(|| {
            refused(format!(
                "{field} must be 1 to {MAX_ECHO_BYTES} printable ASCII characters"
            ))
        })
    };
    let echo = rule.echo.as_ref().map_or(Ok(String::new()), short_text)?;
    let (content_type, text) = match &rule.json {
        Some(json) => ("application/json", fill(spec, json, &echo, secret)),
        None => ("text/plain", echo),
    };
    let confirm_url = rule.confirm_url.as_ref().map(|(field, pattern)| {
        let url = text_of(field).filter(|url| pattern.matches(url));
        url.and_then(|url| https_url(&url))
            .ok_or_else(|| refused(format!("{field} is not a URL of this sender")))
    });

    let mut response = Response::new(Bytes::from(text));
    *response.status_mut() = rule.status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(HandshakeAnswer {
        response,
        offered_secret: rule.offers_secret.as_ref().map(short_text).transpose()?,
        confirm_url: confirm_url.transpose()?,
    })
}

fn is_met(handshake: &HandshakeRule, target: &Target<'_>, body: &[u8]) -> bool {
    handshake.when.iter().all(|rule| rule.holds(target, body))
}

fn check_token(spec: &Spec, field: &Field, shown: Option<Cow<'_, str>>) -> Result<(), Rejection> {
    let expected = spec
        .verify_token
        .as_ref()
        .ok_or_else(|| refused("this endpoint has no verify_token".into()))?;
    let shown = Signature::of_token(shown.unwrap_or_default().as_bytes());
    let is_right = bool::from(Signature::of_token(expected.as_bytes()).matches(&shown));
    let wrong = || refused(format!("{field} is not this endpoint's verify_token"));
    is_right.then_some(()).ok_or_else(wrong)
}

/// The echo goes in last, so that nothing in it is taken for a placeholder.
fn fill(spec: &Spec, json: &str, echo: &str, secret: Option<&Secret>) -> String {
    let signature = match secret.and_then(|secret| secret.keys.first()) {
        Some(CryptoKey::Mac(key)) => spec.encoding.encode(key.sign([echo.as_bytes()]).as_bytes()),
        _ => String::new(),
    };
    json.replace(SIGNATURE, &Value::from(signature).to_string())
        .replace(ECHO, &Value::from(echo).to_string())
}

fn refused(detail: String) -> Rejection {
    RejectionKind::ChallengeRefused.because(detail)
}
