//! Secrets that are looked up for each request.

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::routing::post;
use tokio::time::Instant;
use tower::ServiceExt;
use tower_webhook::{Body, Delivery, Scheme, Tenant, WebhookLayer};

use crate::support::sender::{secret_of, standard_with};
use crate::support::*;

/// Each tenant's key is its name.
fn layer() -> WebhookLayer {
    let builder = WebhookLayer::builder(Scheme::standard())
        .clock(|| at(NOW))
        .tenants(|mut head| async move {
            let Path(name) = Path::<String>::from_request_parts(&mut head, &()).await?;
            match &*name {
                "acme" | "globex" => Ok(Some(Tenant::new(&name, [secret_of(name.as_bytes())]))),
                "blank" => Ok(Some(Tenant::new(name, [""]))),
                "nameless" => Ok(Some(Tenant::new("", [secret_of(b"nameless")]))),
                "failing" => Err("the database is down".into()),
                "hanging" => std::future::pending().await,
                "panicking" => std::panic::resume_unwind(Box::new("a planned panic")),
                _ => Ok(None),
            }
        });
    builder.build().unwrap()
}

async fn send(layer: &WebhookLayer, tenant: &str, key: &str) -> Answer {
    let handle = async |delivery: Delivery| delivery.tenant().unwrap().to_owned();
    let app = Router::new().route("/{tenant}", post(handle).route_layer(layer.clone()));
    let mut request = standard_with(&[key.as_bytes()], "one id", NOW, "{}").map(Body::from);
    *request.uri_mut() = format!("/{tenant}").parse().unwrap();
    Answer::of(app.oneshot(request).await.unwrap()).await
}

#[tokio::test]
async fn each_tenant_has_its_own_secrets_and_its_own_events() {
    let layer = layer();
    assert_eq!(
        send(&layer, "acme", "globex").await,
        "401 signature_mismatch"
    );
    assert_eq!(send(&layer, "acme", "acme").await.body, "acme");
    assert_eq!(send(&layer, "globex", "globex").await.body, "globex");

    layer.forget(Some("acme"), "one id").await.unwrap();
    assert_eq!(send(&layer, "acme", "acme").await.body, "acme");
    assert_eq!(send(&layer, "globex", "globex").await, "200 duplicate");
}

#[tokio::test]
async fn an_unknown_tenant_looks_like_a_wrong_signature() {
    let (unknown, wrong) = (
        send(&layer(), "nobody", "").await,
        send(&layer(), "acme", "a guess").await,
    );
    assert_eq!(
        (unknown.status, unknown.headers, unknown.body),
        (401, wrong.headers, wrong.body)
    );
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_goes_wrong_gives_503_and_logs_why() {
    logs::start();
    for (tenant, wait, cause) in [
        ("failing", 0, "the database is down"),
        ("hanging", 2, "no answer in 2s"),
        ("panicking", 0, "it panicked"),
        ("blank", 0, "secret 1 is empty"),
        ("nameless", 0, "the name is empty"),
    ] {
        let start = Instant::now();
        let answer = send(&layer(), tenant, tenant).await;
        assert_eq!(answer, "503 secrets_unavailable");
        assert!(!answer.body.contains(cause));
        assert_eq!(start.elapsed(), secs(wait));
        assert_has(logs::take(), cause);
    }
}
