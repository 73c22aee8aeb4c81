//! Rejected requests: which are kept, and how they are recovered.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::routing::any_service;
use bytes::Bytes;
use http::Request;
use tower_webhook::inbox::{Filter, Inbox, State, TestInbox, Worker};
use tower_webhook::store::MemoryStore;
use tower_webhook::{Scheme, Secrets, Signer, Tenant, WebhookLayer, WebhookLayerBuilder};

use super::rig::*;
use crate::support::*;

on_each_backend!(
    real_requests_enter_in_order_as_of_their_arrival,
    a_replica_recovers_what_another_still_refuses,
    a_token_is_not_stored_and_its_request_is_recovered,
    large_forgeries_do_not_push_out_small_requests,
    requests_are_kept_for_seven_days,
);

const OLD: &str = "user:0ld-5ecret-of-the-tests";
const NEW: &str = "user:n3w-5ecret-of-the-tests";

fn with_old_secret(scheme: Scheme) -> (WebhookLayerBuilder, Secrets) {
    let secrets = Secrets::new(&scheme, [OLD]).unwrap();
    (
        WebhookLayer::builder(scheme).secrets(secrets.clone()),
        secrets,
    )
}

async fn codes(inbox: &Inbox) -> Vec<String> {
    let kept = inbox.rejected(&Filter::new(), 100).await.unwrap();
    kept.into_iter().map(|request| request.code).collect()
}

async fn wait_for_codes(inbox: &Inbox, expected: &[&str]) {
    let what = format!("the kept requests are {expected:?}");
    eventually(&what, async || {
        (codes(inbox).await == expected).then_some(())
    })
    .await;
}

/// An endpoint whose handler accepts everything.
async fn test_endpoint(layer: WebhookLayerBuilder) -> (TestInbox, Router) {
    let inbox = TestInbox::new().await.unwrap();
    let endpoint = inbox.endpoint(
        layer.build().unwrap(),
        Worker::new(axum::routing::any(async || ())),
    );
    (inbox, Router::new().fallback_service(endpoint.unwrap()))
}

async fn real_requests_enter_in_order_as_of_their_arrival(database: &Database) {
    let hours = Arc::new(AtomicU64::new(0));
    let later = hours.clone();
    let (layer, secrets) = with_old_secret(Scheme::linkharbor());
    let layer = layer.clock(move || SystemTime::now() + HOUR * later.load(SeqCst) as u32);
    let mut app = App::with(database, layer, |worker| worker.concurrency(1)).await;
    let (now, past) = (SystemTime::now(), SystemTime::now() - HOUR);

    assert_eq!(app.post(linkharbor(OLD, "handled", now)).await, "stored");
    app.runs.expect("handled#1").await.succeed();
    let ids = ["z", "handled", "m", "a", "m", "q", "b"];
    for id in ids {
        assert_eq!(
            app.post(linkharbor(NEW, id, now)).await,
            "signature_mismatch"
        );
    }
    assert_eq!(
        app.post(linkharbor("a forger's", "forged", now)).await,
        "signature_mismatch"
    );
    assert_eq!(
        app.post(linkharbor(NEW, "stale", past)).await,
        "timestamp_too_old"
    );
    assert_eq!(
        app.post(Request::post("/").body(Bytes::new()).unwrap())
            .await,
        "signature_missing"
    );
    let all = [["signature_mismatch"; 8].as_slice(), &["timestamp_too_old"]].concat();
    wait_for_codes(&app.inbox, &all).await;
    let first = app
        .inbox
        .rejected(&Filter::new(), 1)
        .await
        .unwrap()
        .remove(0);
    assert_eq!(first.request.body(), linkharbor(NEW, "z", now).body());

    hours.store(48, SeqCst);
    secrets.replace([NEW]).unwrap();
    let mut inbox_ids = Vec::new();
    for id in ["z", "m", "a", "q", "b"] {
        let run = app.runs.expect(&format!("{id}#1")).await;
        inbox_ids.extend(run.delivery.inbox_id());
        run.succeed();
    }
    assert!(inbox_ids.is_sorted());
    assert_eq!(
        app.wait_for("z", State::Done).await.received_at,
        first.received_at
    );
    wait_for_counts(&app.inbox, [0, 0, 6, 0]).await;
    app.inbox.shutdown(HOUR).await;

    // A start checks them too, and even a window that covers the stale one does not let it in.
    let layer = WebhookLayer::builder(Scheme::linkharbor())
        .secrets([NEW, "a forger's"])
        .window(HOUR * 2);
    let mut app = App::with(database, layer, |worker| worker).await;
    app.runs.expect("forged#1").await.succeed();
    wait_for_codes(&app.inbox, &["timestamp_too_old"]).await;
    wait_for_counts(&app.inbox, [0, 0, 7, 0]).await;
}

async fn a_replica_recovers_what_another_still_refuses(database: &Database) {
    let behind = App::receiving(
        database.inbox().await,
        with_old_secret(Scheme::linkharbor()).0,
    );
    let layer = WebhookLayer::builder(Scheme::linkharbor()).secrets([NEW]);
    let mut ahead = App::with(database, layer, |worker| worker).await;
    for id in ["a", "b"] {
        assert_eq!(
            behind.post(linkharbor(NEW, id, SystemTime::now())).await,
            "signature_mismatch"
        );
        ahead.runs.expect(&format!("{id}#1")).await.succeed();
    }
}

async fn a_token_is_not_stored_and_its_request_is_recovered(database: &Database) {
    for (scheme, on_the_wire) in [
        (Scheme::gitlabtoken(), "n3w-5ecret"),
        (Scheme::chargebee(), "dXNlcjpuM3ct"),
    ] {
        let (layer, secrets) = with_old_secret(scheme.clone());
        let mut app = App::with(database, layer.scope(scheme.name()), |worker| worker).await;
        let request = |secret| {
            Signer::new(scheme.clone(), [secret])
                .unwrap()
                .with_id("a")
                .sign_test_event()
                .unwrap()
        };
        assert_has(format!("{:?}", request(NEW).headers()), on_the_wire);
        for secret in ["user:a-guess-of-a-forger", NEW] {
            assert_eq!(app.post(request(secret)).await, "signature_mismatch");
        }
        let own = Filter::new().scope(scheme.name());
        eventually("both are kept", async || {
            app.inbox
                .rejected(&own, 9)
                .await
                .ok()
                .filter(|it| it.len() == 2)
        })
        .await;
        let kept = database
            .sql("SELECT head FROM tower_webhook_inbox_rejected")
            .await;

        secrets.replace([NEW]).unwrap();
        app.runs.expect("a#1").await.succeed();
        assert_eq!(app.inbox.rejected(&own, 9).await.unwrap().len(), 1);
        let stored = database
            .sql("SELECT head FROM tower_webhook_inbox_requests")
            .await;
        assert!(!(kept + &stored).contains(on_the_wire));
    }
}

async fn large_forgeries_do_not_push_out_small_requests(database: &Database) {
    let (layer, secrets) = with_old_secret(Scheme::github());
    let mut app = App::with(database, layer, |worker| worker).await;
    let request =
        |secret, id: &str, body: Vec<u8>| signer("github", secret).with_id(id).sign(body).unwrap();
    app.post(request(NEW, "real", b"{}".into())).await;
    // The largest has to go, and the time in a stored head has no fixed length.
    for (count, extra) in [("2|2", 100), ("3|3", 0), ("3|4", 0)] {
        let forged = request("a forger's", "forged", vec![b' '; (23 << 20) + extra]);
        assert_eq!(app.post(forged).await, "signature_mismatch");
        let query = "SELECT count(*), max(id) FROM tower_webhook_inbox_rejected";
        eventually(count, async || {
            (database.sql(query).await == count).then_some(())
        })
        .await;
    }
    secrets.replace([NEW]).unwrap();
    app.runs.expect("real#1").await.succeed();
}

async fn requests_are_kept_for_seven_days(database: &Database) {
    let app = App::with(
        database,
        with_old_secret(Scheme::linkharbor()).0,
        |worker| worker,
    )
    .await;
    for time in [SystemTime::now() - HOUR, SystemTime::now()] {
        app.post(linkharbor(NEW, "a", time)).await;
    }
    wait_for_codes(&app.inbox, &["timestamp_too_old", "signature_mismatch"]).await;
    let age = "UPDATE tower_webhook_inbox_rejected SET received_at = received_at - (170 - 2 * id) * 3600000";
    database.sql(age).await;
    wait_for_codes(&app.inbox, &["signature_mismatch"]).await;
}

#[tokio::test]
async fn a_tenant_s_requests_are_recovered_once_its_lookup_has_the_secret() {
    let known = Arc::new(Mutex::new(None));
    let secret = known.clone();
    let layer = WebhookLayer::builder(Scheme::linkharbor()).tenants(move |mut head| {
        let secret: Option<&str> = *secret.lock().unwrap();
        async move {
            let Path(shop) = Path::<String>::from_request_parts(&mut head, &()).await?;
            Ok(secret.map(|secret| Tenant::new(shop, [secret])))
        }
    });
    let inbox = TestInbox::new().await.unwrap();
    let handler = axum::routing::any(async |Path(shop): Path<String>| shop);
    let endpoint = inbox
        .endpoint(layer.build().unwrap(), Worker::new(handler))
        .unwrap();
    let router = Router::new().nest(
        "/hooks",
        Router::new().route("/{shop}", any_service(endpoint)),
    );
    let mut request = linkharbor(NEW, "a", SystemTime::now());
    *request.uri_mut() = "/hooks/acme".parse().unwrap();
    assert_eq!(call(&router, request.clone()).await, "signature_mismatch");
    inbox.run_until_idle().await.unwrap();

    *known.lock().unwrap() = Some(NEW);
    inbox.advance(Duration::from_secs(61)).await.unwrap();
    let event = inbox.event(1).await.unwrap().unwrap();
    assert_eq!(
        (event.state, event.tenant.as_deref()),
        (State::Done, Some("acme"))
    );
    assert_eq!(
        inbox.attempts(1).await.unwrap()[0].answer.as_ref().unwrap(),
        "acme"
    );
    assert_eq!(call(&router, request).await, "duplicate");
}

#[tokio::test]
async fn a_request_that_needed_its_answer_at_once_is_not_recovered() {
    let (layer, secrets) = with_old_secret(Scheme::slack());
    let (inbox, router) = test_endpoint(layer).await;
    let bodies = [
        "command=%2Fdeploy",
        r#"{"type":"url_verification","challenge":"c"}"#,
        r#"{"event_id":"Ev1"}"#,
    ];
    for body in bodies {
        assert_eq!(
            call(&router, signer("slack", NEW).sign(body).unwrap()).await,
            "signature_mismatch"
        );
    }
    secrets.replace([NEW]).unwrap();
    inbox.run_until_idle().await.unwrap();
    assert_eq!(
        (counts(&inbox).await, codes(&inbox).await.len()),
        ([0, 0, 1, 0], 2)
    );
}

#[tokio::test]
async fn identical_requests_with_no_key_become_one_event_only_if_their_sender_retries() {
    for (scheme, events) in [(Scheme::meta(), 2), (Scheme::line().never_split(), 4)] {
        let (layer, secrets) = with_old_secret(scheme.clone());
        let (inbox, router) = test_endpoint(layer).await;
        for body in ["{}", "{}", "[]", "{}"] {
            call(&router, signer(scheme.name(), NEW).sign(body).unwrap()).await;
        }
        secrets.replace([NEW]).unwrap();
        inbox.run_until_idle().await.unwrap();
        assert_eq!(
            (counts(&inbox).await, codes(&inbox).await.len()),
            ([0, 0, events, 0], 0)
        );
    }
}

#[tokio::test]
async fn a_recovered_batch_is_split_and_an_event_that_the_old_store_knows_is_a_duplicate() {
    let (layer, secrets) = with_old_secret(Scheme::gocardless());
    let (inbox, router) = test_endpoint(layer).await;
    call(
        &router,
        signer("gocardless", NEW)
            .sign(r#"{"events":[{"id":"a"},{"id":"b"}]}"#)
            .unwrap(),
    )
    .await;
    secrets.replace([NEW]).unwrap();
    inbox.run_until_idle().await.unwrap();
    assert_eq!(counts(&inbox).await, [0, 0, 2, 0]);

    let (store, request) = (MemoryStore::new(), linkharbor(NEW, "a", SystemTime::now()));
    let before = WebhookLayer::builder(Scheme::linkharbor())
        .secrets([NEW])
        .store("s", store.clone());
    let before = Router::new()
        .fallback(async || "ran")
        .layer(before.build().unwrap());
    assert_eq!(call(&before, request.clone()).await, "200 ran");
    let (layer, secrets) = with_old_secret(Scheme::linkharbor());
    let (inbox, router) = test_endpoint(layer.store("s", store)).await;
    assert_eq!(call(&router, request).await, "signature_mismatch");
    secrets.replace([NEW]).unwrap();
    inbox.run_until_idle().await.unwrap();
    assert_eq!(
        (counts(&inbox).await, codes(&inbox).await.len()),
        ([0; 4], 0)
    );
}

#[tokio::test]
async fn a_signature_in_the_authorization_header_is_kept_and_other_credentials_are_not() {
    let scheme = Scheme::builder("acme")
        .signature_header("authorization")
        .signature_prefix("HMAC ")
        .message("{body}");
    let scheme = scheme
        .danger_no_timestamp()
        .dedup_key(tower_webhook::DedupKey::json("/id"))
        .build()
        .unwrap();
    let (layer, secrets) = with_old_secret(scheme.clone());
    let (inbox, router) = test_endpoint(layer).await;
    let mut request = Signer::new(scheme, [NEW])
        .unwrap()
        .sign_test_event()
        .unwrap();
    request
        .headers_mut()
        .insert("cookie", "hunter2".parse().unwrap());
    assert_eq!(call(&router, request.clone()).await, "signature_mismatch");
    request
        .headers_mut()
        .insert("authorization", "Bearer hunter2".parse().unwrap());
    assert_eq!(call(&router, request).await, "signature_malformed");
    inbox.run_until_idle().await.unwrap();
    assert!(!format!("{:?}", inbox.rejected(&Filter::new(), 9).await.unwrap()).contains("hunter2"));

    secrets.replace([NEW]).unwrap();
    inbox.run_until_idle().await.unwrap();
    assert_eq!(counts(&inbox).await, [0, 0, 1, 0]);
}

#[tokio::test]
async fn keeping_can_be_turned_off() {
    let (inbox, router) =
        test_endpoint(with_old_secret(Scheme::linkharbor()).0.keep_rejected(false)).await;
    assert_eq!(
        call(&router, linkharbor(NEW, "a", SystemTime::now())).await,
        "signature_mismatch"
    );
    inbox.run_until_idle().await.unwrap();
    assert!(codes(&inbox).await.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn with_keeping_turned_off_a_request_that_was_kept_earlier_stays_out() {
    let database = Database::sqlite();
    let open = async |layer: WebhookLayerBuilder| {
        let inbox = database.inbox().await;
        let endpoint = inbox.endpoint(
            layer.build().unwrap(),
            Worker::new(axum::routing::any(async || ())),
        );
        (inbox, Router::new().fallback_service(endpoint.unwrap()))
    };
    let with = |secret: &str, scope: &str| {
        WebhookLayer::builder(Scheme::linkharbor())
            .secrets([secret])
            .scope(scope)
    };
    for scope in ["off", "on"] {
        let (inbox, router) = open(with(OLD, scope)).await;
        call(&router, linkharbor(NEW, "a", SystemTime::now())).await;
        inbox.shutdown(HOUR).await;
    }
    let _off = open(with(NEW, "off").keep_rejected(false)).await;
    let (inbox, _) = open(with(NEW, "on")).await;
    wait_for_counts(&inbox, [0, 0, 1, 0]).await;
    assert_eq!(
        inbox.rejected(&Filter::new(), 9).await.unwrap()[0].scope,
        "off"
    );
}

#[tokio::test]
async fn the_test_event_of_every_preset_is_recovered() {
    for scheme in Scheme::presets() {
        let name = scheme.name().to_owned();
        let [(_, old), (signer, new)] = [(); 2].map(|()| {
            let secret = scheme.generate_secret().unwrap();
            let signer = signer(&name, &secret).with_url("https://example.com/");
            let key = signer.public_key().unwrap_or(secret);
            (signer, key)
        });
        let secrets = Secrets::new(&scheme, [old]).unwrap();
        let layer = WebhookLayer::builder(scheme.never_direct()).secrets(secrets.clone());
        let (inbox, router) = test_endpoint(layer.public_origin("https://example.com")).await;
        call(&router, signer.sign_test_event().unwrap()).await;
        inbox.run_until_idle().await.unwrap();
        assert_eq!(codes(&inbox).await, ["signature_mismatch"], "{name}");
        secrets.replace([new]).unwrap();
        inbox.run_until_idle().await.unwrap();
        assert_eq!(counts(&inbox).await, [0, 0, 1, 0], "{name}");
    }
}
