//! What a request claims in its body or its JWT, checked before any key is used or fetched.

use std::borrow::Cow;
use std::time::SystemTime;

use http::Uri;

use super::fields::Fields;
use super::head::HeadReader;
use super::window::Window;
use super::{form, jwt};
use crate::delivery::{Field, Found};
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::{KeyNameRule, Part, Place, SignatureLocation, Spec};

/// The id and the time, where they are not in a header, and the key that the request names.
#[derive(Default)]
pub(super) struct Claims<'a> {
    pub(super) id: Option<Cow<'a, str>>,
    pub(super) time_text: Option<Cow<'a, str>>,
    pub(super) time: Option<SystemTime>,
    pub(super) key: Option<(String, Uri)>,
}

/// Whether a scheme has anything for `check` to do.
#[inline]
pub(super) fn are_checked_in(spec: &Spec) -> bool {
    !spec.required.is_empty()
        || spec.fetched_key.is_some()
        || matches!(spec.proof, SignatureLocation::Jwt { .. })
        || matches!(spec.id, Some(Place::Field(_)))
        || matches!(spec.time_place(), Some(Place::Field(_)))
}

pub(super) fn check<'a>(
    spec: &Spec,
    window: &Window,
    reader: &HeadReader,
    now: SystemTime,
    fields: &Fields<'a>,
) -> Result<Claims<'a>, Rejection> {
    let mut claims = Claims::default();
    for rule in &spec.required {
        if !rule.accepts(fields.find(&rule.field)?) {
            return Err(Kind::RequirementFailed
                .because(format!("{} is not what this endpoint requires", rule.field)));
        }
    }
    if let Some(jwt) = &fields.jwt {
        jwt::check_times(&jwt.claims, now, window.width)?;
    }
    if let Some(timestamp @ (Place::Field(field), _)) = &spec.timestamp
        && !is_time_in_signed_body(spec)
    {
        claims.time_text = fields.find(field)?.into_text();
        let text = claims.time_text.as_deref().map(str::as_bytes);
        claims.time = Some(window.check(timestamp, text, now)?);
    }
    if let Some(place @ Place::Field(field)) = &spec.id {
        claims.id = fields.find(field)?.into_text();
        reader.check_id(spec, place, claims.id.as_deref().map(str::as_bytes))?;
    }
    if let SignatureLocation::Jwt {
        body_hash: Some(claim),
        ..
    } = &spec.proof
    {
        let hash = form::hash(fields.body);
        if !matches!(fields.find(claim)?, Found::Text(signed) if signed.eq_ignore_ascii_case(&hash))
        {
            return Err(Kind::BodyUnsigned.because(format!("the body's SHA-256 is not {claim}")));
        }
    }
    if let Some(rule) = &spec.fetched_key {
        claims.key = Some(named_key(rule, fields)?);
    }
    Ok(claims)
}

/// Returns whether the timestamp is signed only as a part of the body. The body then does not need
/// to be parsed until its signature is verified.
pub(super) fn is_time_in_signed_body(spec: &Spec) -> bool {
    matches!(spec.timestamp, Some((Place::Field(Field::Json(_)), _)))
        && !spec.signs(&Part::Timestamp)
}

/// The key's name must match the sender's pattern, even if the key is pinned and not fetched.
fn named_key(rule: &KeyNameRule, fields: &Fields<'_>) -> Result<(String, Uri), Rejection> {
    let name = fields.find(&rule.field)?.into_text();
    let key = name.and_then(|name| Some((name.to_string(), rule.url_of(&name)?)));
    key.ok_or_else(|| {
        Kind::KeyRefused.because(format!("{} does not name a key of this sender", rule.field))
    })
}
