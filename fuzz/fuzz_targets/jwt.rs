//! Any header and claims in a JWT for Netlify, with a good signature, and then with edits. A token
//! that verifies has the right `alg`, issuer and hash, and an edited token never verifies.

#![no_main]

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use http::Request;
use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use sha2::Sha256;
use tower_webhook_fuzz::{Pair, SECRET, Splice, spliced};

/// The SHA-256 of an empty body.
const HASH: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
const WORDS: [&[u8]; 7] = [
    br#""alg":"none","#,
    br#""iss":"other","#,
    br#""exp":"#,
    br#""nbf":"#,
    br#""crit":[],"#,
    b"1800000000,",
    br"\u0061",
];

fn verifies(token: &[u8]) -> bool {
    let request = Request::post("/")
        .header("x-webhook-signature", token)
        .body("".into());
    request.is_ok_and(|request| Pair::named("netlify").verifier.verify(&request).is_ok())
}

fuzz_target!(|input: [Vec<Splice<'_>>; 3]| {
    let header = spliced(br#"{"alg":"HS256","typ":"JWT"}"#, &input[0], &WORDS);
    let claims = spliced(
        format!(r#"{{"iss":"netlify","sha256":"{HASH}"}}"#).as_bytes(),
        &input[1],
        &WORDS,
    );
    let signed = [&header, &claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".");
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())
        .unwrap()
        .chain_update(&signed);
    let token = format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())
    );

    let is_accepted = verifies(token.as_bytes());
    assert!(is_accepted || !input[0].is_empty() || !input[1].is_empty());
    if let (true, Ok(header), Ok(claims)) = (
        is_accepted,
        serde_json::from_slice::<Value>(&header),
        serde_json::from_slice::<Value>(&claims),
    ) {
        assert!(header["alg"] == "HS256" && header["crit"].is_null() && claims["iss"] == "netlify");
        assert!(
            claims["sha256"]
                .as_str()
                .unwrap()
                .eq_ignore_ascii_case(HASH)
        );
        assert!(claims["exp"].is_null() || claims["exp"].as_f64().unwrap() >= 1_799_999_700.0);
    }
    assert!(!verifies(format!("{signed}.").as_bytes()));
    let edited = spliced(token.as_bytes(), &input[2], &[]);
    assert!(!verifies(&edited) || edited.trim_ascii() == token.as_bytes());
});
