//! Requests whose verdicts come from the senders' own libraries, which each `source` names.

use base64::prelude::*;
use http::{Request, Uri};
use serde::Deserialize;
use tower_webhook::WebhookLayer;

use crate::support::*;

#[derive(Deserialize)]
struct Vector {
    scheme: String,
    name: String,
    secret: String,
    now: u64,
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body_base64: String,
    valid: bool,
    dedup_key: Option<String>,
    endpoint_id: Option<String>,
}

async fn check(vectors: &str, count: usize) {
    let vectors: Vec<Vector> = serde_json::from_str(vectors).unwrap();
    assert_eq!(vectors.len(), count);
    for vector in vectors {
        let name = format!("{} {}", vector.scheme, vector.name);
        let mut builder = WebhookLayer::builder(vector.scheme.parse().unwrap())
            .secrets([&vector.secret])
            .clock(move || at(vector.now))
            .public_origin("https://example.com");
        if let Some(id) = vector.endpoint_id {
            builder = builder.endpoint_id(id);
        }
        if !cfg!(feature = "ed25519")
            && (vector.scheme == "discord" || vector.secret.starts_with("whpk_"))
        {
            assert_has(builder.build().unwrap_err(), "needs the `ed25519` feature");
            continue;
        }

        let target = vector
            .url
            .parse::<Uri>()
            .unwrap()
            .path_and_query()
            .unwrap()
            .clone();
        let request = Request::builder().method(&*vector.method).uri(target);
        let request = vector
            .headers
            .iter()
            .fold(request, |request, (name, value)| {
                request.header(name, value)
            });
        let body = BASE64_STANDARD.decode(vector.body_base64).unwrap();
        let request = request.body(body.clone()).unwrap();

        let rig = Rig::new(builder);
        let answer = rig.send(request.clone()).await;
        if vector.valid {
            assert_eq!(answer, "204", "{name}");
            assert_eq!(rig.last_delivery().body(), &body, "{name}");
            assert_eq!(
                rig.last_delivery().dedup_key(),
                vector.dedup_key.as_deref(),
                "{name}"
            );
            assert_eq!(
                rig.send(request).await,
                vector.dedup_key.map_or("204", |_| "200 duplicate"),
                "{name}"
            );
        } else {
            assert!(
                matches!(answer.status, 400 | 401) && rig.runs() == 0,
                "{name}: {answer:?}"
            );
        }
    }
}

#[tokio::test]
async fn linkharbor_and_standard_webhooks() {
    check(include_str!("vectors/core.json"), 21).await;
}

#[tokio::test]
async fn other_senders() {
    check(include_str!("vectors/senders.json"), 77).await;
}
