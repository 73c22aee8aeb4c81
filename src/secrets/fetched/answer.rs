//! Reads the keys out of what a source has fetched.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

use crate::crypto::key_formats::{self, Jwk};
use crate::crypto::{Fault, KeyKind};
use crate::secrets::Secret;

pub(super) const MAX_BYTES: usize = 64 << 10;
const MAX_KEYS: usize = 64;

#[derive(Deserialize)]
#[serde(untagged)]
enum Json {
    Set { keys: Vec<Jwk> },
    Wrapped { key: Jwk },
    Bare(Jwk),
}

/// Returns each key with its name. A key that has no name gets the name that was `asked` for.
pub(super) fn keys(
    kind: KeyKind,
    asked: &str,
    answer: &[u8],
) -> Result<Vec<(String, Secret)>, Fault> {
    if answer.len() > MAX_BYTES {
        return Err("has over 64 KiB");
    }
    let named = |jwk: &Jwk| -> Result<(String, Secret), Fault> {
        let since_epoch = jwk.expired_at.map(Duration::from_secs);
        let until = since_epoch.and_then(|since_epoch| UNIX_EPOCH.checked_add(since_epoch));
        let name = jwk.kid.as_deref().unwrap_or(asked);
        Ok((name.to_owned(), Secret::of(jwk.key(kind)?).ending(until)))
    };
    if !answer.trim_ascii_start().starts_with(b"{") {
        let (key, until) = key_formats::from_pem(kind, answer)?;
        return Ok(vec![(asked.to_owned(), Secret::of(key).ending(until))]);
    }
    match serde_json::from_slice(answer).map_err(|_| "is JSON, but not a JWK or a set of them")? {
        Json::Wrapped { key } | Json::Bare(key) => Ok(vec![named(&key)?]),
        Json::Set { keys } => {
            // A set may also hold keys of other kinds.
            let usable = keys.iter().filter_map(|key| named(key).ok());
            let keys: Vec<_> = usable.take(MAX_KEYS).collect();
            // An empty set is more likely a server error than a revocation of every key.
            if keys.is_empty() {
                Err("has no key of the kind that the scheme uses")
            } else {
                Ok(keys)
            }
        }
    }
}
