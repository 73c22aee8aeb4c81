//! Signs as the senders' manuals say, with another HMAC implementation than the crate's.

use std::fmt::Display;

use base64::prelude::*;
use bytes::Bytes;
use hmac_sha256::HMAC;
use http::Request;

pub const NOW: u64 = 1_800_000_000;
pub const KEY: &[u8] = b"the key of the tests";
pub const SECRET: &str = "whsec_dGhlIGtleSBvZiB0aGUgdGVzdHM=";
pub const TEXT_SECRET: &str = "0123456789abcdef0123456789abcdef";

pub fn secret_of(key: &[u8]) -> String {
    format!("whsec_{}", BASE64_STANDARD.encode(key))
}

pub fn mac(key: &[u8], before_body: &str, body: &[u8]) -> [u8; 32] {
    HMAC::mac([before_body.as_bytes(), body].concat(), key)
}

pub fn standard(id: &str, body: impl Into<Bytes>) -> Request<Bytes> {
    standard_with(&[KEY], id, NOW, body)
}

pub fn standard_with(
    keys: &[&[u8]],
    id: &str,
    time: impl Display,
    body: impl Into<Bytes>,
) -> Request<Bytes> {
    let body = body.into();
    let entry = |key: &&[u8]| {
        format!(
            "v1,{}",
            BASE64_STANDARD.encode(mac(key, &format!("{id}.{time}."), &body))
        )
    };
    Request::post("/webhooks")
        .header("content-type", "application/json")
        .header("webhook-id", id)
        .header("webhook-timestamp", time.to_string())
        .header(
            "webhook-signature",
            keys.iter().map(entry).collect::<Vec<_>>().join(" "),
        )
        .body(body)
        .unwrap()
}

pub fn linkharbor(id: &str, body: impl Into<Bytes>) -> Request<Bytes> {
    linkharbor_with(TEXT_SECRET, id, NOW, body)
}

pub fn linkharbor_with(
    secret: &str,
    id: &str,
    time: impl Display,
    body: impl Into<Bytes>,
) -> Request<Bytes> {
    let body = body.into();
    let signature = const_hex::encode(mac(secret.as_bytes(), &format!("{time}.{id}."), &body));
    Request::post("/webhooks")
        .header("content-type", "application/json")
        .header("X-LinkHarbor-Delivery-Id", id)
        .header("X-LinkHarbor-Timestamp", time.to_string())
        .header("X-LinkHarbor-Signature", format!("sha256={signature}"))
        .body(body)
        .unwrap()
}

pub fn stripe(body: &'static str) -> Request<Bytes> {
    let signature = const_hex::encode(mac(
        TEXT_SECRET.as_bytes(),
        &format!("{NOW}."),
        body.as_bytes(),
    ));
    Request::post("/webhooks")
        .header("stripe-signature", format!("t={NOW},v1={signature}"))
        .body(body.into())
        .unwrap()
}
