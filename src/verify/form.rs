//! Builds the message for senders that sign a form's fields instead of its bytes.

use sha2::{Digest, Sha256};

use crate::delivery::Target;
use crate::rejection::{Rejection, RejectionKind as Kind};

/// The fields are sorted before anything is authentic, so their number is bounded.
const MAX_FIELDS: usize = 1024;

/// Returns the value of `{body}` in the signed message.
pub(crate) fn signed_part(
    target: &Target<'_>,
    body: &[u8],
    hash_parameter: &str,
) -> Result<Vec<u8>, Rejection> {
    let unsigned =
        |cause: &str| Err(Kind::BodyUnsigned.because(format!("{cause} {hash_parameter}")));
    // The signed URL decides which rule applies. The content type is not signed, so it can only
    // cause a rejection.
    let mut query = form_urlencoded::parse(target.uri.query().unwrap_or_default().as_bytes());
    if let Some((_, signed_hash)) = query.find(|(name, _)| name == hash_parameter) {
        // The message has no separator between the query and the form's fields, so an attacker
        // could make a field's text look like the parameter.
        if target.is_form() {
            return unsigned("the body is a form, and the URL has");
        }
        return if signed_hash.eq_ignore_ascii_case(&hash(body)) {
            Ok(Vec::new())
        } else {
            unsigned("the body's SHA-256 is not the URL's")
        };
    }
    if !body.is_empty() && !target.is_form() {
        return unsigned("the body is not a form, and the URL has no");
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

pub(crate) fn hash(body: &[u8]) -> String {
    const_hex::encode(Sha256::digest(body))
}
