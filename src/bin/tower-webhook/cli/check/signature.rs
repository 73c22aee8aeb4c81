//! Finds and damages the signature of a request, under any scheme.

use std::time::UNIX_EPOCH;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};
use serde_json::Value;
use tower_webhook::Signer;

use crate::error::Error;

pub enum SignaturePlace {
    Header(HeaderName),
    /// A JSON Pointer.
    Body(String),
}

impl SignaturePlace {
    /// Finds the signature: it is the value that differs when only the secret changes.
    pub fn find(signer: &Signer, other: &Signer) -> Result<Self, Error> {
        let sign = |signer: &Signer| {
            signer
                .with_id("id")
                .with_timestamp(UNIX_EPOCH)
                .sign_test_event()
        };
        let ours = sign(signer)?;
        let theirs = sign(other)?;
        let differs = |name: &&HeaderName| ours.headers().get(*name) != theirs.headers().get(*name);
        if let Some(name) = ours.headers().keys().find(differs) {
            return Ok(Self::Header(name.clone()));
        }
        let pointer = difference(
            &serde_json::from_slice(ours.body())?,
            &serde_json::from_slice(theirs.body())?,
        );
        Ok(Self::Body(pointer.ok_or("the scheme has no signature")?))
    }

    /// Replaces the signature with the result of `change`, or removes it if that is `None`.
    pub fn edit(
        &self,
        mut request: Request<Bytes>,
        change: fn(&str) -> Option<&str>,
    ) -> Result<Request<Bytes>, Error> {
        match self {
            Self::Header(name) => {
                let old = request
                    .headers_mut()
                    .remove(name)
                    .ok_or("the request has no signature")?;
                if let Some(new) = change(str::from_utf8(old.as_bytes())?) {
                    request
                        .headers_mut()
                        .insert(name, HeaderValue::from_bytes(new.as_bytes())?);
                }
            }
            Self::Body(pointer) => {
                let mut json: Value = serde_json::from_slice(request.body())?;
                let signature = json
                    .pointer_mut(pointer)
                    .ok_or("the request has no signature")?;
                *signature = signature.as_str().and_then(change).into();
                *request.body_mut() = json.to_string().into();
            }
        }
        Ok(request)
    }
}

/// The pointer to the first value in which two documents of one shape differ.
fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    let below = |name: String, ours: &Value, theirs: &Value| {
        let name = name.replace('~', "~0").replace('/', "~1");
        Some(format!("/{name}{}", difference(ours, theirs)?))
    };
    match ours {
        Value::Object(members) => members
            .iter()
            .find_map(|(name, value)| below(name.clone(), value, &theirs[name])),
        Value::Array(elements) => elements
            .iter()
            .enumerate()
            .find_map(|(index, value)| below(index.to_string(), value, &theirs[index])),
        _ => (ours != theirs).then(String::new),
    }
}
