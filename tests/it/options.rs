//! What `build()` takes and refuses.

use std::time::Duration;

use tower_webhook::store::MemoryStore;
use tower_webhook::{DedupKey, Scheme, Secrets, WebhookLayer, WebhookLayerBuilder as Builder};

use crate::support::*;

/// It is refused under its own name, or else it works, through a wait and a duplicate.
async fn works_or_is_named(name: &str, option: impl Fn(Builder) -> Builder) {
    if let Err(error) = option(standard_layer()).build() {
        // A value can also be too large for another setting, and a store checks its own capacity.
        let other = match name {
            "window" => Some("retention"),
            "body_limit" | "body_allowance" => Some("body_budget"),
            "capacity" => Some("store"),
            _ => Some(name),
        };
        assert!([Some(name), other].contains(&error.field()), "{error:?}");
        return assert_has(error, name);
    }
    let rig = Rig::new(option(standard_layer()));
    let first = rig
        .plan(secs(1), End::Status(204))
        .spawn(standard("a", "{}"));
    tokio::time::sleep(Duration::from_millis(100)).await;
    let twin = rig.send(standard("a", "{}")).await;
    assert!(
        twin == "200 duplicate" || twin == "503 in_progress",
        "{name}: {twin:?}"
    );
    assert_eq!(first.await.unwrap(), "204", "{name}");
    assert_eq!(
        rig.send(standard("a", "{}")).await,
        "200 duplicate",
        "{name}"
    );
}

#[tokio::test(start_paused = true)]
async fn extreme_durations_work_or_are_refused_by_name() {
    for (name, set) in [
        ("window", Builder::window as fn(_, _) -> _),
        ("body_timeout", Builder::body_timeout),
        ("lookup_timeout", Builder::lookup_timeout),
        ("store_timeout", Builder::store_timeout),
        ("lease", Builder::lease),
        ("handler_timeout", Builder::handler_timeout),
        ("retention", Builder::retention),
        ("record_retry", Builder::record_retry),
        ("sender_deadline", Builder::sender_deadline),
        ("duplicate_wait", Builder::duplicate_wait),
    ] {
        for value in [
            Duration::ZERO,
            Duration::from_nanos(1),
            secs(100 * 365 * 86_400),
            secs(u64::MAX / 2),
            Duration::MAX,
        ] {
            works_or_is_named(name, |builder| set(builder, value)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_sizes_work_or_are_refused_by_name() {
    for (name, set) in [
        ("body_limit", Builder::body_limit as fn(_, _) -> _),
        ("body_budget", Builder::body_budget),
        ("body_allowance", Builder::body_allowance),
        ("max_in_progress", Builder::max_in_progress),
        ("id_limit", Builder::id_limit),
        ("signature_limit", Builder::signature_limit),
        ("max_signatures", Builder::max_signatures),
        ("capacity", |builder, size| {
            builder.store("s", MemoryStore::with_capacity(size as u64))
        }),
        ("body_limit", |builder, size| {
            builder.body_limit(size).body_budget(size)
        }),
    ] {
        for value in [0, usize::MAX] {
            works_or_is_named(name, |builder| set(builder, value)).await;
        }
    }
}

#[test]
fn nonsense_is_refused_with_its_cause() {
    for (builder, cause) in [
        (
            WebhookLayer::builder(Scheme::standard()),
            "there is no secret",
        ),
        (
            standard_layer().retention(secs(599)),
            "at least twice the window of 300s",
        ),
        (
            standard_layer().lease(Duration::from_millis(9)),
            "lease is 9ms, and must be from 10ms",
        ),
        (
            standard_layer().store("s", MemoryStore::with_capacity(0)),
            "capacity must not be zero",
        ),
        (
            standard_layer().store(" ", MemoryStore::new()),
            "scope must not be blank",
        ),
        (
            standard_layer().tenants(async |_| Ok(None)),
            "either secrets or tenants",
        ),
        (standard_layer().endpoint_id("a.b"), "endpoint_id"),
        (standard_layer().endpoint_id(" "), "endpoint_id"),
    ] {
        assert_has(builder.build().unwrap_err(), cause);
    }
    standard_layer().retention(secs(600)).build().unwrap();
}

#[test]
fn options_that_a_scheme_has_no_use_for_are_ignored() {
    builder(Scheme::linkharbor(), "s")
        .public_origin("not an origin")
        .endpoint_id("")
        .build()
        .unwrap();
}

#[test]
fn an_error_has_its_field_and_its_reason_apart() {
    let layer = |builder: Builder| builder.build().unwrap_err();
    let acme = || {
        Scheme::builder("acme")
            .signature_header("x-signature")
            .message("{body}")
            .danger_no_timestamp()
            .dedup_key(DedupKey::body_hash())
    };
    let no_key = Scheme::github().with_dedup_key(DedupKey::json("id"));
    #[rustfmt::skip]
    let cases = [
        (layer(standard_layer().lease(Duration::ZERO)), Some("lease"), "it is 0ns, and must be"),
        (layer(standard_layer().scope(" ")), Some("scope"), "the scope must not be blank"),
        (layer(standard_layer().endpoint_id("a.b")), Some("endpoint_id"), "it must not be empty"),
        (layer(builder(Scheme::twilio(), "s").public_origin("")), Some("public_origin"), "twilio signs the URL"),
        (layer(builder(Scheme::github(), " ")), Some("secrets"), "secret 1 is empty"),
        (layer(builder(no_key, "s")), Some("dedup_key"), "the JSON path"),
        (layer(standard_layer().tenants(async |_| Ok(None))), None, "give either secrets or tenants"),
        (Secrets::from_env(&Scheme::github(), "NOT_SET").unwrap_err(), Some("secrets"), "NOT_SET is not set"),
        (Secrets::from_file(&Scheme::github(), "not-there").unwrap_err(), Some("secrets"), "not-there: "),
        (Scheme::meta().with_verify_token(" ").unwrap_err(), Some("verify_token"), "the verify token is empty"),
        (acme().signature_header("a b").build().unwrap_err(), Some("signature_header"), "\"a b\" is not a header name"),
        (acme().for_each("/items").build().unwrap_err(), Some("for_each"), "it needs signature_json"),
        (acme().message("{id}.{body}").build().unwrap_err(), Some("message"), "the message has {id}"),
    ];
    for (error, field, reason) in cases {
        assert_eq!(error.field(), field, "{error}");
        assert!(error.reason().starts_with(reason), "{}", error.reason());
    }
}
