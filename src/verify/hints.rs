//! Rejections that say what the operator should look at.

use std::fmt::Display;

use http::header::CONTENT_ENCODING;

use crate::delivery::Target;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{Part, SignatureLocation, Spec, Version};

#[cold]
pub(super) fn missing(spec: &Spec, target: &Target<'_>) -> Rejection {
    let hints = spec
        .hints
        .iter()
        .filter(|(rule, _)| rule.holds(target, &[]));
    let hints: String = hints.flat_map(|(_, text)| ["; ", text]).collect();
    Kind::SignatureMissing.because(format!("{} is missing{hints}", spec.proof))
}

#[cold]
pub(super) fn repeated(kind: Kind, place: &dyn Display) -> Rejection {
    kind.because(format!("{place} appears twice, with different values"))
}

#[cold]
pub(super) fn no_usable_entry(spec: &Spec) -> Rejection {
    let form = |version: &Version| {
        let lengths = version.algorithm.signature_len();
        let (prefix, encoding) = (&version.prefix, spec.encoding.name());
        match spec.proof {
            SignatureLocation::Token(_) => format!("{prefix}<the secret>"),
            SignatureLocation::Jwt { .. } => format!("{prefix}<a signed JWT>"),
            _ if lengths.start() == lengths.end() => {
                format!("{prefix}<{} bytes in {encoding}>", lengths.end())
            }
            _ => format!(
                "{prefix}<{} to {} bytes in {encoding}>",
                lengths.start(),
                lengths.end()
            ),
        }
    };
    let mut forms: Vec<String> = spec.versions.iter().map(form).collect();
    forms.dedup();
    Kind::SignatureMalformed.because(format!(
        "{} has no entry of the form {}",
        spec.proof,
        forms.join(" or ")
    ))
}

/// `offered` has the [`Version::entry`] of each signature in the request. `has_endpoint_id` is
/// `None` if the sender may not learn it.
#[cold]
pub(super) fn mismatch(
    spec: &Spec,
    target: &Target<'_>,
    offered: impl Iterator<Item = usize>,
    has_endpoint_id: Option<bool>,
) -> Rejection {
    let mut detail = String::from("no signature matches a current secret");
    let coding = target.headers.get(CONTENT_ENCODING);
    if coding.is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"identity")) {
        detail += "; the request has a Content-Encoding, so if it was signed before it was compressed, decompress it first";
    }
    if spec.signs(&Part::Url) {
        detail += "; the URL is signed too, so public_origin and the path must match the URL that the sender calls";
    }
    if let Some(has_id) = has_endpoint_id.filter(|_| spec.signs(&Part::EndpointId)) {
        let mut offered = offered.filter_map(|entry| spec.versions.get(entry));
        if offered.all(|version| !version.suits(has_id)) {
            detail += if has_id {
                "; v1a signatures are not accepted while endpoint_id is set"
            } else {
                "; v2a signatures need endpoint_id to be set"
            };
        }
    }
    Kind::SignatureMismatch.because(detail)
}
