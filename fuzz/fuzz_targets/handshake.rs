//! Any request without a signature, to the senders that have handshakes. None reaches the handler,
//! and an echo is short plain text.

#![no_main]

use std::sync::LazyLock;

use http::Request;
use libfuzzer_sys::fuzz_target;
use tower_webhook::{Scheme, WebhookLayer};
use tower_webhook_fuzz::{SECRET, expand, now, through};

const WORDS: [&[u8]; 9] = [
    b"challenge=",
    b"hub.mode=subscribe&hub.challenge=",
    b"&hub.verify_token=token",
    b"ssl_check=1",
    b"webhook_id=",
    br#"{"verification_token":"#,
    br#"{"event":"endpoint.url_validation","payload":{"plainToken":"#,
    br#"{"type":"url_verification","challenge":"#,
    b"payload=",
];

static LAYERS: LazyLock<Vec<(&str, WebhookLayer)>> = LazyLock::new(|| {
    let names = [
        "dropbox",
        "meta",
        "intercom",
        "notion",
        "slack",
        "woocommerce",
        "twitch",
        "xero",
        "zoom",
        "gitea",
    ];
    let layers = names.map(|name| {
        let scheme: Scheme = name.parse().unwrap();
        let scheme = scheme.clone().with_verify_token("token").unwrap_or(scheme);
        let layer = WebhookLayer::builder(scheme).secrets([SECRET]);
        (name, layer.clock(now).build().unwrap())
    });
    layers.into()
});

fuzz_target!(|input: (u8, u8, bool, &[u8], &[u8])| {
    let (name, layer) = &LAYERS[usize::from(input.0) % LAYERS.len()];
    let content_type = if input.2 {
        "application/x-www-form-urlencoded"
    } else {
        "application/json"
    };
    let request = Request::builder()
        .method(["POST", "GET", "HEAD"][usize::from(input.1) % 3])
        .uri([b"/?", &expand(input.3, &WORDS)[..]].concat())
        .header("content-type", content_type)
        .header("x-gitea-signature", "0".repeat(64));
    let Ok(request) = request.body(expand(input.4, &WORDS).into()) else {
        return;
    };
    let response = through(layer, request);
    assert!(matches!(response.status().as_u16(), 200 | 400 | 401 | 413));
    if response.status() == 200 {
        assert!(!matches!(*name, "twitch" | "xero" | "zoom" | "gitea"));
        assert!(response.body().is_empty() || matches!(*name, "dropbox" | "meta"));
        assert!(
            response.body().len() <= 512
                && response
                    .body()
                    .iter()
                    .all(|byte| (b' '..=b'~').contains(byte))
        );
        assert_eq!(response.headers()["content-type"], "text/plain");
        assert_eq!(response.headers()["x-content-type-options"], "nosniff");
    }
});
