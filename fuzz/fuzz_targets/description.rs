//! Any description. One that is accepted verifies no unsigned request, and no changed body unless it
//! admits that the body is not signed.

#![no_main]

use arbitrary::Arbitrary;
use http::Request;
use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use tower_webhook::Scheme;
use tower_webhook_fuzz::{Pair, SECRET, lossy, pick};

const FIELDS: &str = "signature_header signature_json for_each jwt body_hash_claim signature_prefix message algorithm \
    encoding require decode_url_chars lenient_url sorted_form danger_unsigned_body danger_ambiguous_message secret_format \
    timestamp_header timestamp_field timestamp_json timestamp_claim timestamp_format danger_no_timestamp id_header \
    id_field id_json unsigned_id_header dedup_key dedup_unless event_type unsigned_event_type payload_field \
    direct_answers_when entry_separator test_event methods versions dedup_within direct_answers_unless";
const CHOICES: &str = "hmac-sha1 token basic-auth ed25519 base64 base64url html-text rfc3339 danger_none x-other /a /a/0";
const WORDS: [&[u8]; 11] = [
    b"{body}",
    b"{timestamp}",
    b"{id}",
    b"{url}",
    b"{/id}",
    b"{header:x-a}",
    b"{payload}",
    b"{body_crc32}",
    b"header:",
    b"claim:",
    b" + ",
];

#[derive(Arbitrary, Debug)]
enum Setting<'a> {
    Absent,
    True,
    Choice(u8),
    Text(&'a [u8]),
    Condition(&'a [u8], Option<&'a str>),
    Version(&'a [u8], &'a str),
}

fuzz_target!(|settings: Vec<(u8, Setting<'_>)>| {
    let text = |bytes: &[u8]| Value::from(lossy(bytes, &WORDS));
    let mut description = json!({
        "name": "acme", "signature_header": "x-sig", "timestamp_header": "x-time", "message": "{timestamp}.{body}", "dedup_key": "/id",
    });
    for (field, setting) in settings {
        description[pick(FIELDS, field)] = match setting {
            Setting::Absent => Value::Null,
            Setting::True => true.into(),
            Setting::Choice(index) => pick(CHOICES, index).into(),
            Setting::Text(bytes) => text(bytes),
            Setting::Condition(field, Some(is)) => json!([{ "field": text(field), "is": is }]),
            Setting::Condition(field, None) => json!([{ "field": text(field), "present": true }]),
            Setting::Version(message, prefix) => {
                json!([{ "algorithm": "hmac-sha256", "message": text(message), "prefix": prefix }])
            }
        };
    }
    let admits = description["danger_unsigned_body"] == true;
    let scheme = serde_json::from_value::<Scheme>(description).ok();
    let Some(Pair {
        signer, verifier, ..
    }) = scheme.and_then(|scheme| Pair::new(scheme, SECRET))
    else {
        return;
    };
    assert!(verifier.verify(&Request::new("{}".into())).is_err());
    if let Ok(request) = signer.sign_test_event() {
        let changed = request.map(|body| [&body[..], b"1"].concat().into());
        assert!(admits || verifier.verify(&changed).is_err());
    }
});
