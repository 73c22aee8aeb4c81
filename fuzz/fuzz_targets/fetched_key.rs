//! Edits the name of a key, and the answer to its fetch. Keys are fetched only from the sender's
//! host, and no request verifies with another party's certificate.

#![no_main]

use std::sync::{Arc, LazyLock, Mutex};

use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri};
use libfuzzer_sys::fuzz_target;
use serde_json::{Value, json};
use tower_webhook::{Body, HttpsKeySource, WebhookLayer};
use tower_webhook_fuzz::{Pair, Splice, now, spliced, through};

const WORDS: [&[u8]; 8] = [
    b"s3",
    b".amazonaws.com",
    b"paypal.com",
    b"https://",
    b"%2e",
    b"../",
    br#""expired_at":"#,
    b"@",
];

/// A signed event, and the forms in which its key could be served.
struct Sender {
    pair: &'static Pair,
    event: Request<Bytes>,
    answers: Vec<Vec<u8>>,
}

static SENDERS: LazyLock<[Sender; 4]> = LazyLock::new(|| {
    let vectors: Vec<Value> =
        serde_json::from_str(include_str!("../../tests/it/vectors/more-senders.json")).unwrap();
    let certificate = vectors
        .iter()
        .find(|vector| vector["scheme"] == "sns")
        .unwrap()["secret"]
        .as_str()
        .unwrap();
    ["paypal", "sns", "pubsub", "plaid"].map(|name| {
        let pair = Pair::named(name);
        let key = pair.signer.public_key().unwrap();
        let der = BASE64_STANDARD.decode(&key).unwrap();
        let number =
            |start: usize, len: usize| BASE64_URL_SAFE_NO_PAD.encode(&der[start..start + len]);
        let jwk = match name {
            "plaid" => {
                json!({ "kty": "EC", "crv": "P-256", "x": number(27, 32), "y": number(59, 32) })
            }
            _ => json!({ "kty": "RSA", "n": number(33, 256), "e": "AQAB" }),
        };
        let answers = vec![
            format!("-----BEGIN PUBLIC KEY-----\n{key}\n-----END PUBLIC KEY-----\n").into(),
            json!({ "keys": [jwk] }).to_string().into(),
            json!({ "key": jwk }).to_string().into(),
            // Another party's, in DER so that edits reach the certificate's parser.
            BASE64_STANDARD
                .decode(
                    certificate
                        .lines()
                        .filter(|line| !line.starts_with('-'))
                        .collect::<String>(),
                )
                .unwrap(),
        ];
        Sender {
            pair,
            event: pair.signer.sign_test_event().unwrap(),
            answers,
        }
    })
});

fuzz_target!(|input: (u8, u8, Vec<Splice<'_>>, Vec<Splice<'_>>)| {
    let Sender {
        pair,
        event,
        answers,
    } = &SENDERS[usize::from(input.0) % 4];
    let form = usize::from(input.1) % 4;
    let mut answer = spliced(&answers[form], &input.3, &WORDS);
    if form == 3 {
        answer = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----",
            BASE64_STANDARD.encode(answer)
        )
        .into();
    }
    let mut request = event.clone();
    if let Some(url) = request.headers_mut().get_mut("paypal-cert-url") {
        *url = HeaderValue::from_bytes(&spliced(url.as_bytes(), &input.2, &WORDS))
            .unwrap_or(url.clone());
    } else if pair.scheme.name() == "sns" {
        let mut body: Value = serde_json::from_slice(request.body()).unwrap();
        let url = spliced(
            body["SigningCertURL"].as_str().unwrap().as_bytes(),
            &input.2,
            &WORDS,
        );
        body["SigningCertURL"] = String::from_utf8_lossy(&url).into();
        *request.body_mut() = body.to_string().into();
    }

    let fetched = Arc::new(Mutex::new(Vec::<Uri>::new()));
    let log = fetched.clone();
    let source = HttpsKeySource::with_transport(move |request| {
        log.lock().unwrap().push(request.uri().clone());
        std::future::ready(Ok(Response::new(Body::from(answer.clone()))))
    });
    let layer =
        WebhookLayer::builder(pair.scheme.clone()).key_source(source.with_credentials("a", "b"));
    let status = through(&layer.clock(now).build().unwrap(), request)
        .status()
        .as_u16();

    // The layer turns the handler's 299 into 200 for a sender that takes no other status.
    let accepted = if pair.scheme.needs_status_200() {
        200
    } else {
        299
    };
    assert!([accepted, 401, 503].contains(&status), "{status}");
    assert!(status != accepted || form != 3);
    assert!(status == accepted || form == 3 || !input.2.is_empty() || !input.3.is_empty());
    for url in fetched.lock().unwrap().iter() {
        assert!(url.scheme_str() == Some("https") && url.port().is_none() && url.query().is_none());
        assert!(!url.path().contains("..") && !url.path().contains('%'));
        match url.host().unwrap().split('.').collect::<Vec<_>>()[..] {
            ["sns", region, "amazonaws", "com" | "eu"]
            | ["sns", region, "amazonaws", "com", "cn"] => assert!(!region.starts_with("s3")),
            ["api" | "api-m", "paypal", "com"] | ["api" | "api-m", "sandbox", "paypal", "com"] => {}
            ["www", "googleapis", "com"] | ["production", "plaid", "com"] => {}
            _ => panic!("{url}"),
        }
    }
});
