//! Parses a compact JWT. Its signature is then checked like any other.
//!
//! The scheme fixes the algorithm, and the secrets are the only keys. So nothing in a token can
//! choose how it is verified: not `alg`, and not `jwk`, `jku` or `x5u`, which are ignored.
//!
//! A JWT library would bring a second clock and its own choice of cryptography. It would also put
//! Netlify's plain HMAC behind a feature.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::document::Document;
use crate::crypto::{Algorithm, Encoding};
use crate::delivery::Found;
use crate::rejection::{Rejection, RejectionKind as Kind};

pub(super) struct Jwt<'a> {
    /// The first two parts, as they were written.
    pub(super) signed: &'a [u8],
    pub(super) header: Vec<u8>,
    pub(super) claims: Vec<u8>,
}

impl<'a> Jwt<'a> {
    /// Returns the token and its encoded signature. An error is the rest of a sentence that starts
    /// with the header's name.
    pub(super) fn parse(text: &'a [u8], algorithm: Algorithm) -> Result<(Self, &'a [u8]), String> {
        let (jwt, signature) = Self::split(text).ok_or("is not a JWT")?;
        let name = algorithm.jwt_name().unwrap_or_default();
        let header = Document::new(&jwt.header);
        if member(&header, "alg")? != Found::Text(name.into()) {
            return Err(format!("contains a JWT whose alg is not {name}"));
        }
        if member(&header, "crit")? != Found::Absent {
            return Err("contains a JWT with critical extensions".into());
        }
        member(&Document::new(&jwt.claims), "exp")?;
        drop(header);
        Ok((jwt, signature))
    }

    fn split(text: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut parts = text.split(|byte| *byte == b'.');
        let [Some(header), Some(claims), Some(signature), None] = [(); 4].map(|()| parts.next())
        else {
            return None;
        };
        let jwt = Self {
            signed: text.get(..header.len() + 1 + claims.len())?,
            header: Encoding::Base64Url.decode(header)?,
            claims: Encoding::Base64Url.decode(claims)?,
        };
        Some((jwt, signature))
    }
}

fn member<'a>(object: &Document<'a>, name: &str) -> Result<Found<'a>, String> {
    object
        .find(&[name])
        .map_err(|fault| format!("contains a JWT whose JSON {fault}"))
}

/// Checks the claims that say when a token is valid, where it has them.
pub(super) fn check_times(
    claims: &Document<'_>,
    now: SystemTime,
    tolerance: Duration,
) -> Result<(), Rejection> {
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as f64;
    let tolerance = tolerance.as_secs_f64();
    for name in ["exp", "nbf", "iat"] {
        let seconds = match claims.find(&[name]) {
            Ok(Found::Absent) => continue,
            Ok(Found::Literal(text)) => text
                .parse::<f64>()
                .ok()
                .filter(|seconds| seconds.is_finite()),
            _ => None,
        };
        let seconds = seconds.ok_or_else(|| {
            Kind::TimestampMalformed.because(format!("the {name} claim is not a number"))
        })?;
        let (kind, distance, way) = match name {
            "exp" => (Kind::TimestampTooOld, now - seconds, "old"),
            _ => (Kind::TimestampInFuture, seconds - now, "in the future"),
        };
        if distance > tolerance {
            let distance = distance as u64;
            return Err(kind.because(format!(
                "the {name} claim is {distance} s {way}, and the window is {tolerance} s"
            )));
        }
    }
    Ok(())
}
