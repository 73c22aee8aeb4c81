//! Where the dedup key is found.

use bytes::Bytes;
use tower_webhook::{DedupKey, Scheme, Signer, WebhookLayer};

use crate::support::sender::stripe;
use crate::support::*;

fn linkharbor_key(body: impl Into<Bytes>) -> String {
    let delivery = verifier(Scheme::linkharbor(), TEXT_SECRET)
        .verify(&linkharbor("header", body))
        .unwrap();
    delivery.dedup_key().unwrap().to_owned()
}

#[test]
fn linkharbor_takes_the_root_then_the_id_then_the_header() {
    for (body, key) in [
        (r#"{"id":"i","delivery_root":"r"}"#, "r"),
        (r#"{"id":"header","delivery_root":"r"}"#, "r"),
        (r#"{"data":{"id":"x","delivery_root":"y"},"id":"z"}"#, "z"),
        (
            r#"{"id":"header","data":{"id":"x","delivery_root":"y"}}"#,
            "header",
        ),
        (r#"{"data":{"id":"header"},"id":"z"}"#, "z"),
        (r#"{"data":"\"delivery_root\":\"y\"","id":"z"}"#, "z"),
        (r#"{"delivery_root":null,"id":"i"}"#, "i"),
        (r#"{"delivery_root":"","id":"i"}"#, "i"),
        (r#"{"delivery_root":{"id":"x"},"id":"i"}"#, "i"),
        (
            r#"{"id":"header","delivery\u005Froot":"\u0072\ud83e\udd80"}"#,
            "r🦀",
        ),
        (r#"{"\u0069d":"i"}"#, "i"),
        (r#"{"id":"header2"}"#, "header2"),
        (r#"{"id":"header","id":"last"}"#, "last"),
        ("{ \"id\"\t:\r\n\"i\" }\n", "i"),
        ("\u{FEFF}{\"id\":\"i\"}", "i"),
        (r#"{"id":7,"delivery_root":"r"}"#, "r"),
        (r#"{"id":1e999,"delivery_root":"r"}"#, "r"),
        (r#"{"id":"\ud800","\ud800":1,"delivery_root":"r"}"#, "r"),
        (r#"{"id":"a","id":"b","delivery_root":"r"}"#, "r"),
        (
            r#"{"delivery_root":"first","delivery_root":"last"}"#,
            "last",
        ),
        (
            r#"{"delivery_root":"first","delivery_root":null,"id":"i"}"#,
            "i",
        ),
        (r#"{"id":7}"#, "7"),
        (r#"{"data":{"id":7}}"#, "header"),
        (r#"{"id":true}"#, "header"),
        (r#"{"id":""}"#, "header"),
        (r#"[{"id":"x"}]"#, "header"),
        (r#"["r","i"]"#, "header"),
        (r#"{"id":"cut short""#, "header"),
        (r#"{"id":"i"} and more"#, "header"),
        ("", "header"),
    ] {
        assert_eq!(linkharbor_key(body), key, "{body}");
    }
}

#[test]
fn the_body_counts_even_where_its_raw_text_looks_like_the_id() {
    let key = |scheme: Scheme, id, body| {
        verifier(scheme, TEXT_SECRET)
            .verify(&linkharbor(id, body))
            .unwrap()
            .dedup_key()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        key(Scheme::linkharbor(), r"a\nb", r#"{"id":"a\nb"}"#),
        "a\nb"
    );
    assert_eq!(
        key(
            Scheme::linkharbor(),
            r#"a","b":"c"#,
            r#"{"id":"a","b":"c"}"#
        ),
        "a"
    );
    for (pointer, body) in [
        ("/a~1b", r#"{"a\/b":"x"}"#),
        ("/a/1", r#"{"a":{"\u0031":"x"}}"#),
        ("/", r#"{"":"x"}"#),
    ] {
        assert_eq!(
            key(
                Scheme::linkharbor().with_dedup_key(DedupKey::json(pointer).or(DedupKey::id())),
                "i",
                body
            ),
            "x"
        );
    }
}

#[test]
fn no_depth_and_no_bad_byte_in_data_hides_the_root() {
    let deep = format!(
        r#"{{"data":{}1{},"delivery_root":"r"}}"#,
        r#"{"a":["#.repeat(100_000),
        "]}".repeat(100_000)
    );
    assert_eq!(linkharbor_key(deep), "r");
    assert_eq!(
        linkharbor_key(&b"{\"data\":\"\xFF\",\"delivery_root\":\"r\"}"[..]),
        "r"
    );
}

#[test]
fn a_byte_order_mark_is_skipped_for_parsing_alone() {
    let body = "\u{FEFF}{\"event\":\"e\"}";
    let delivery = verifier(Scheme::linkharbor(), TEXT_SECRET)
        .verify(&linkharbor("a", body))
        .unwrap();
    assert_eq!(
        (&delivery.body()[..], delivery.event_type()),
        (body.as_bytes(), Some("e"))
    );
    assert_eq!(delivery.json::<serde_json::Value>().unwrap()["event"], "e");
}

#[test]
fn the_event_type_never_comes_from_a_header() {
    let verifier = verifier(Scheme::linkharbor(), TEXT_SECRET);
    for (body, due) in [(r#"{"event":"signed"}"#, Some("signed")), ("{}", None)] {
        let request = with_header(linkharbor("a", body), "x-linkharbor-event", &["changed"]);
        assert_eq!(verifier.verify(&request).unwrap().event_type(), due);
    }
}

#[tokio::test]
async fn events_without_a_key_are_never_merged() {
    for body in ["{}", r#"{"id":""}"#, r#"["x"]"#, r#"{"id":null}"#] {
        let rig = Rig::new(builder(Scheme::stripe(), TEXT_SECRET));
        rig.send(stripe(body)).await;
        rig.send(stripe(body)).await;
        assert_eq!(
            (rig.runs(), rig.last_delivery().dedup_key()),
            (2, None),
            "{body}"
        );

        let rig = Rig::linkharbor();
        rig.send(linkharbor("a", body)).await;
        rig.send(linkharbor("b", body)).await;
        assert_eq!(rig.runs(), 2, "{body}");
    }
}

#[test]
fn a_key_can_be_chosen() {
    let body = r#"{"order":{"id":"o_1","n":7},"a/b":{"~":"odd"},"list":["x"]}"#;
    let hash = const_hex::encode(hmac_sha256::Hash::hash(body.as_bytes()));
    for (key, due) in [
        (DedupKey::id(), Some("a")),
        (DedupKey::header("X-Trace"), Some("t_1")),
        (DedupKey::header("x-absent"), None),
        (DedupKey::json("/order/id"), Some("o_1")),
        (DedupKey::json("/a~1b/~0"), Some("odd")),
        (DedupKey::json("/order/n"), Some("7")),
        (DedupKey::json("/list/0"), Some("x")),
        (DedupKey::body_hash(), Some(&*hash)),
        (
            DedupKey::from_fn(|delivery| Some(format!("{}!", delivery.id()?))),
            Some("a!"),
        ),
        (DedupKey::from_fn(|_| Some(String::new())), None),
        (
            DedupKey::json("/no")
                .or(DedupKey::header("x-no"))
                .or(DedupKey::json("/order/id")),
            Some("o_1"),
        ),
        (DedupKey::danger_none(), None),
    ] {
        let request = with_header(standard("a", body), "x-trace", &["t_1"]);
        let delivery = verifier(Scheme::standard().with_dedup_key(key.clone()), SECRET)
            .verify(&request)
            .unwrap();
        assert_eq!(delivery.dedup_key(), due, "{key:?}");
    }
}

#[tokio::test]
async fn a_hash_of_the_body_stops_a_replay_under_a_changed_id() {
    let request = Signer::new(Scheme::github(), [TEXT_SECRET])
        .unwrap()
        .sign("{}")
        .unwrap();
    for (scheme, due) in [
        (Scheme::github(), "204"),
        (
            Scheme::github().with_dedup_key(DedupKey::body_hash()),
            "200 duplicate",
        ),
    ] {
        let rig = Rig::new(builder(scheme, TEXT_SECRET));
        rig.send(request.clone()).await;
        assert_eq!(
            rig.send(with_header(
                request.clone(),
                "x-github-delivery",
                &["changed"]
            ))
            .await,
            due
        );
    }
}

#[tokio::test]
async fn a_key_closure_that_panics_gets_500_and_sees_no_forgery() {
    let key = DedupKey::from_fn(|_| std::panic::resume_unwind(Box::new("a planned panic")));
    let rig = Rig::new(builder(Scheme::standard().with_dedup_key(key), SECRET));
    assert_eq!(
        rig.send(standard("a", "{}").map(|_| "forged")).await,
        "401 signature_mismatch"
    );
    assert_eq!(rig.send(standard("a", "{}")).await, "500 handler_panicked");
    assert_eq!(rig.runs(), 0);
}

#[test]
fn a_key_that_cannot_work_is_refused_at_start_up() {
    for (key, cause) in [
        (DedupKey::json("id"), "must start with a slash"),
        (
            DedupKey::json("/id").or(DedupKey::header("not a name")),
            "is not a header name",
        ),
        (DedupKey::id(), "the scheme has no id"),
    ] {
        assert_has(
            WebhookLayer::new(Scheme::stripe().with_dedup_key(key), ["secret"]).unwrap_err(),
            cause,
        );
    }
}

fn stripe_with_key(key: &str) -> Result<Scheme, toml::de::Error> {
    toml::from_str(&format!("preset = 'stripe'\ndedup_key = {key}"))
}

#[tokio::test]
async fn a_number_is_a_key_and_is_exact_at_any_size() {
    let rig = Rig::new(builder(stripe_with_key("'/id'").unwrap(), TEXT_SECRET));
    for (body, due) in [
        (r#"{"id":123456}"#, "204"),
        (r#"{"id": 123456 }"#, "200 duplicate"),
        (r#"{"id":-123456}"#, "204"),
        (r#"{"id":1790000000.25}"#, "204"),
        (r#"{"id":1790000000.25}"#, "200 duplicate"),
        (r#"{"id":100000000000000000000001}"#, "204"),
        (r#"{"id":100000000000000000000002}"#, "204"),
    ] {
        assert_eq!(rig.send(stripe(body)).await, due, "{body}");
    }
}

#[test]
fn an_event_with_a_number_is_also_looked_for_under_its_fallback() {
    let scheme = stripe_with_key("['/id', '/ref']").unwrap();
    let delivery = verifier(scheme, TEXT_SECRET)
        .verify(&stripe(r#"{"id":7,"ref":"r"}"#))
        .unwrap();
    assert_eq!(
        (delivery.dedup_key(), delivery.earlier_dedup_key()),
        (Some("7"), Some("r"))
    );

    let combined = verifier(
        stripe_with_key("['/id + /type', '/ref']").unwrap(),
        TEXT_SECRET,
    );
    for (id, earlier) in [("7", Some("r")), ("\"7\"", None)] {
        let body = format!(r#"{{"id":{id},"type":"t","ref":"r"}}"#);
        assert_eq!(
            combined
                .verify(&stripe(body.leak()))
                .unwrap()
                .earlier_dedup_key(),
            earlier
        );
    }
}

#[test]
fn a_spelling_that_would_never_match_is_an_error() {
    for (key, cause) in [
        ("'data.id'", "is not a key"),
        ("'$.id'", "is not a key"),
        ("'header:x-a+x-b'", "is not a key"),
        ("'/id+/account'", "combine two keys"),
        ("'/id, /account'", "combine two keys"),
        ("'/id || /account'", "combine two keys"),
        ("'/id +'", "combine two keys"),
        ("'/events[0]/id'", "by its number"),
        ("'/events/*/id'", "by its number"),
        ("'/id/'", "a slash too many"),
        ("'//id'", "a slash too many"),
        ("'/a~b'", "tilde"),
        ("'/id + danger_none'", "combined with danger_none"),
        ("['danger_none', '/id']", "cannot come before"),
    ] {
        let error = stripe_with_key(key).unwrap_err().to_string();
        assert!(
            error.contains("dedup_key: ") && error.contains(cause),
            "{key}: {error}"
        );
    }
    for key in ["'/Order ID'", "'/@odata.id'", "'/data[id]'", "'/a + /b'"] {
        assert!(stripe_with_key(key).is_ok(), "{key}");
    }
}

#[tokio::test]
async fn a_retry_from_postmark_is_known_by_its_trace_id() {
    let signer = Signer::new(Scheme::postmark(), ["user:password"]).unwrap();
    let open = signer
        .sign(r#"{"RecordType":"Open","MessageID":"m"}"#)
        .unwrap();
    let rig = Rig::new(builder(Scheme::postmark(), "user:password"));
    for (trace, due) in [
        (&["t1"][..], 1),
        (&["t1"], 0),
        (&["t2"], 1),
        (&[], 1),
        (&[], 1),
    ] {
        let runs = rig.runs();
        rig.send(with_header(open.clone(), "x-pm-webhook-trace-id", trace))
            .await;
        assert_eq!(rig.runs() - runs, due, "{trace:?}");
    }
}

#[test]
fn a_joined_key_with_a_number_at_any_of_its_paths_also_has_its_fallback() {
    let first = DedupKey::json("/a").or(DedupKey::json("/b"));
    let key = first.and(DedupKey::json("/c")).or(DedupKey::json("/d"));
    let signer = Signer::new(Scheme::github().with_dedup_key(key), ["secret"]).unwrap();
    #[rustfmt::skip]
    let cases = [
        (r#"{"a":"x","c":"y","d":"z"}"#, r#"["x","y"]"#, None),
        (r#"{"a":"x","c":2,"d":"z"}"#, r#"["x","2"]"#, Some("z")),
        (r#"{"b":1,"c":"y","d":"z"}"#, r#"["1","y"]"#, Some("z")),
        (r#"{"a":"x","b":1,"c":"y","d":"z"}"#, r#"["x","y"]"#, Some("z")),
        (r#"{"a":1,"c":"y"}"#, r#"["1","y"]"#, None),
        (r#"{"a":1,"d":"z"}"#, "z", None),
    ];
    for (body, key, earlier) in cases {
        let delivery = signer.delivery(body).unwrap();
        let keys = (delivery.dedup_key(), delivery.earlier_dedup_key());
        assert_eq!(keys, (Some(key), earlier), "{body}");
    }
}
