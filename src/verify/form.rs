//! The rule of senders that sign a form's fields and not its bytes.

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use sha2::{Digest, Sha256};

use super::engine::Target;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::FORM;

/// The fields are sorted before anything is authentic, so their number is bounded.
const MAX_FIELDS: usize = 1024;

/// What stands for `body` in the signed message.
pub(super) fn signed_part(
    target: &Target<'_>,
    body: &[u8],
    hash_parameter: &str,
) -> Result<Vec<u8>, Rejection> {
    // The signed URL picks the rule. The content type is not signed, so it may only refuse.
    let mut query = form_urlencoded::parse(target.uri.query().unwrap_or_default().as_bytes());
    if let Some((_, signed_hash)) = query.find(|(name, _)| name == hash_parameter) {
        // Nothing parts a query from the fields after it, so a field's text could pose as the parameter.
        if is_form(target.headers) {
            return Err(Kind::BodyUnsigned.because(format!(
                "the body is a form, and the URL has {hash_parameter}"
            )));
        }
        return if signed_hash.eq_ignore_ascii_case(&hash(body)) {
            Ok(Vec::new())
        } else {
            Err(Kind::BodyUnsigned.because(format!(
                "the body's SHA-256 is not the URL's {hash_parameter}"
            )))
        };
    }
    if !body.is_empty() && !is_form(target.headers) {
        return Err(Kind::BodyUnsigned.because(format!(
            "the body is not a form, and the URL has no {hash_parameter}"
        )));
    }

    let mut fields: Vec<_> = form_urlencoded::parse(body).take(MAX_FIELDS + 1).collect();
    if fields.len() > MAX_FIELDS {
        return Err(Kind::BodyTooLarge.because(format!("the form has over {MAX_FIELDS} fields")));
    }
    fields.sort_unstable();
    fields.dedup();
    Ok(fields
        .iter()
        .flat_map(|(name, value)| name.bytes().chain(value.bytes()))
        .collect())
}

pub(super) fn is_form(headers: &HeaderMap) -> bool {
    let media_type = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.split(';').next());
    media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM))
}

pub(super) fn hash(body: &[u8]) -> String {
    const_hex::encode(Sha256::digest(body))
}
