//! What the application gets, and what the sender is told.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use axum::response::{IntoResponse, Redirect};
use http::{Method, StatusCode};
use system_tests::{Certificate, Redis};
use tower_webhook::{Scheme, Verifier};

use super::rig::*;
use crate::support::*;

const MODES: [&str; 2] = ["", "--direct"];

/// The whole cause of the first event's first failure.
fn cause(site: &Site) -> String {
    site.inbox("show 1")["history"][0]["cause"]
        .as_str()
        .unwrap()
        .to_owned()
}

/// The cause with which an event fails at this URL.
fn failure_at(url: &str, body: &str, settings: &[(&str, &str)]) -> String {
    let site = Site::new();
    let gateway = site.serve(
        &format!("--forward {url} --retries none --body-limit 9MB"),
        settings,
    );
    assert_eq!(gateway.send("a", body), 200);
    system_tests::until("it has failed", || {
        Some(site.inbox("list")["last_cause"].as_str()?.to_owned())
    })
}

/// An application that answers as soon as a request begins, and closes without reading it.
fn hasty(answer: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            stream.read_exact(&mut [0; 100]).unwrap();
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn one_command_verifies_deduplicates_stores_and_forwards() {
    let (site, app) = (Site::new(), App::accepting());
    let gateway = site.forward(&app, "--scheme github");
    let body = &b"\xEF\xBB\xBF{ \"a\": \"\xFF\" }\r\n"[..];
    let request = signer("github", SECRET)
        .with_id("one")
        .with_event_type("push")
        .sign(body)
        .unwrap();
    assert_eq!(answer(&gateway.url, &request), (200, String::new()));
    assert_has(answer(&gateway.url, &request).1, "duplicate");
    site.wait_until("done", 1);

    let [forwarded] = &app.seen()[..] else {
        panic!("{:?}", app.seen())
    };
    let verifier = Verifier::new(Scheme::standard(), [FORWARD_SECRET]).unwrap();
    assert_eq!(verifier.verify(forwarded).unwrap().body(), body);
    let headers = [
        "x-github-event",
        "content-type",
        "webhook-endpoint",
        "webhook-attempt",
    ];
    assert_eq!(
        headers.map(|name| header(forwarded, name)),
        ["push", "application/json", "github", "1"]
    );
    // Applications store the id. Python's hashlib gave this one, from the manual's description.
    assert_eq!(
        header(forwarded, "webhook-id"),
        "msg_e082a58dc3fb121fd35db1808ae2fb17"
    );
}

#[test]
fn a_forged_request_never_arrives() {
    for mode in MODES {
        let (site, app) = (Site::new(), App::accepting());
        let gateway = site.forward(&app, mode);
        let forged = [
            signer("standard", FORWARD_SECRET).sign("{}").unwrap(),
            event("a", "{}").map(|_| "{ }".into()),
            http::Request::post("/").body("{}".into()).unwrap(),
        ];
        assert_eq!(forged.map(|request| post(&gateway.url, &request)), [401; 3]);
        assert_eq!(gateway.send("real", "real") / 100, 2);
        let bodies: Vec<_> = app
            .wait_for(1)
            .into_iter()
            .map(http::Request::into_body)
            .collect();
        assert_eq!(bodies, ["real"]);
    }
}

#[test]
fn nothing_in_a_request_changes_where_it_goes_or_passes_for_our_headers() {
    let dropped = [
        "Webhook-Id",
        "webhook-signature",
        "webhook-timestamp",
        "webhook-attempt",
        "webhook-endpoint",
        "webhook-method",
        "webhook-other",
        "Svix-Id",
        "svix-signature",
        "svix_timestamp",
        "CF-Access-Client-Secret",
        "X-Vercel-Protection-Bypass",
        "webhook_id",
        "webhook.signature",
        "Authorization",
        "Cookie",
        "X-Api-Key",
        "Forwarded",
        "X-Forwarded-Host",
        "x_forwarded_for",
        "X-Original-URL",
        "X-Rewrite-URL",
        "X-HTTP-Method-Override",
        "Proxy",
        "Upgrade",
        "X-Named-In-Connection",
    ];
    for (mode, is_signed) in [
        ("", true),
        ("--direct --danger-lose-events", true),
        ("", false),
        ("--direct --danger-lose-events", false),
    ] {
        let (site, app, elsewhere) = (Site::new(), App::accepting(), App::accepting());
        let mut command = site.command(&format!(
            "serve --scheme github --forward {}?own=1 {mode}",
            app.url()
        ));
        command.envs(is_signed.then_some(("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET)));
        let gateway = Receiver::with_defaults(command, &[("http_proxy", &elsewhere.url())]);

        let other = elsewhere.url().replace("/hook", "");
        let request =
            String::from_utf8(capture(&signer("github", SECRET).sign("{}").unwrap())).unwrap();
        let hostile: String = dropped
            .iter()
            .map(|name| format!("{name}: theirs\r\n"))
            .collect();
        let start = format!(
            "POST {other}/webhooks?url=/../a HTTP/1.1\r\nHost: {}\r\n{hostile}X-Kept: 1\r\n\
             Connection: close, x-named-in-connection, webhook-id, webhook-signature\r\n",
            &other["http://".len()..]
        );
        let request = request.replace("POST / HTTP/1.1\r\nHost: example.com\r\n", &start);
        assert_has(exchange(&gateway, request.as_bytes()), "HTTP/1.1 20");

        let forwarded = &app.wait_for(1)[0];
        assert_eq!(
            format!("http://{}{}", header(forwarded, "host"), forwarded.uri()),
            app.url() + "?own=1"
        );
        assert!(
            forwarded.headers().values().all(|value| value != "theirs"),
            "{forwarded:?}"
        );
        assert_eq!(
            [
                header(forwarded, "x-kept"),
                header(forwarded, "webhook-query")
            ],
            ["1", "url=/../a"]
        );
        assert!(header(forwarded, "webhook-id").starts_with("msg_"));
        assert_eq!(
            forwarded.headers().contains_key("webhook-signature"),
            is_signed
        );
        assert!(elsewhere.seen().is_empty());
    }
}

#[test]
fn a_senders_token_is_not_forwarded() {
    for mode in MODES {
        let (site, app) = (Site::new(), App::accepting());
        let gateway = site.forward(&app, &format!("--scheme telegram {mode}"));
        let request = signer("telegram", SECRET).sign_test_event().unwrap();
        assert!(request.headers().values().any(|value| value == SECRET));
        assert_eq!(post(&gateway.url, &request) / 100, 2);
        assert!(
            app.wait_for(1)[0]
                .headers()
                .values()
                .all(|value| value != SECRET)
        );
    }
}

#[test]
fn a_redirect_is_a_failure_and_is_not_followed() {
    let (site, elsewhere) = (Site::new(), App::accepting());
    let location = elsewhere.url();
    let app = App::start(move |_| Some(Redirect::temporary(&location).into_response()));
    let gateway = site.forward(&app, "--retries none");
    assert_eq!(gateway.send("a", "{}"), 200);
    site.wait_until("dead", 1);
    assert_eq!(
        cause(&site),
        format!(
            "the application answered 307 Temporary Redirect; the gateway follows no redirect, so forward to the final URL, \
             or set X-Forwarded-Proto in `headers` if it leads to HTTPS: Location: {}",
            elsewhere.url()
        )
    );
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn the_id_is_the_same_on_each_attempt_and_the_signature_is_new() {
    // Dropbox has no dedup key.
    for scheme in ["standard", "dropbox"] {
        let site = Site::new();
        let app = App::start(|request| match header(request, "webhook-attempt") {
            "1" => Some(StatusCode::INTERNAL_SERVER_ERROR.into_response()),
            _ => Some(().into_response()),
        });
        let gateway = site.forward(&app, &format!("--scheme {scheme} --retries 1100ms"));
        for _ in 0..2 {
            assert_eq!(
                post(&gateway.url, &signer(scheme, SECRET).sign("{}").unwrap()),
                200
            );
        }
        site.wait_until("done", 2);
        let seen = app.seen();
        let distinct = |name| {
            seen.iter()
                .map(|request| header(request, name))
                .collect::<HashSet<_>>()
                .len()
        };
        assert_eq!(
            [
                seen.len(),
                distinct("webhook-id"),
                distinct("webhook-signature")
            ],
            [4, 2, 4]
        );
    }
}

#[test]
fn in_direct_mode_the_sender_gets_the_answer_and_a_restart_forgets_nothing() {
    let site = Site::new();
    let app = App::start(|request| match &request.body()[..] {
        b"bad" => Some((StatusCode::UNPROCESSABLE_ENTITY, "no").into_response()),
        _ => Some((StatusCode::CREATED, "made").into_response()),
    });
    let gateway = site.forward(&app, "--direct");
    assert_eq!(answer(&gateway.url, &event("a", "bad")), (422, "no".into()));
    assert_eq!(
        answer(&gateway.url, &event("a", "good")),
        (201, "made".into())
    );
    drop(gateway);
    assert_has(
        answer(&site.forward(&app, "--direct").url, &event("a", "good")).1,
        "duplicate",
    );
    assert_eq!(app.seen().len(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn replicas_in_direct_mode_share_a_store() {
    let (redis, app) = (Redis::start(""), App::accepting());
    let sites = [Site::new(), Site::new()];
    let replicas = sites
        .each_ref()
        .map(|site| site.forward(&app, &format!("--direct --store {}", redis.url())));
    assert_eq!(
        replicas.each_ref().map(|replica| replica.send("a", "{}")),
        [204, 200]
    );
    assert!(!sites[0].0.path().join("webhooks.db").exists());
}

#[test]
fn a_request_whose_answer_matters_goes_directly() {
    let site = Site::new();
    let app = App::start(|_| Some((StatusCode::ACCEPTED, "pong").into_response()));
    let gateway = site.forward(&app, "--scheme slack");
    let slack = signer("slack", SECRET);
    let command = slack
        .with_content_type("application/x-www-form-urlencoded")
        .sign("command=%2Fping")
        .unwrap();
    // Slack takes no other 2xx than 200.
    assert_eq!(answer(&gateway.url, &command), (200, "pong".into()));
    let handshake = slack
        .sign(r#"{"type":"url_verification","challenge":"abc"}"#)
        .unwrap();
    assert_eq!(answer(&gateway.url, &handshake), (200, "abc".into()));
    assert_eq!(
        (app.seen().len(), &site.inbox("stats")["done"]),
        (1, &0.into())
    );
}

#[test]
fn an_event_in_the_query_of_a_get_is_forwarded_in_headers() {
    let (site, app) = (Site::new(), App::accepting());
    let gateway = site.forward(&app, "--scheme twilio --public-origin https://example.com");
    let twilio = signer("twilio", SECRET).with_method(Method::GET);
    let request = twilio
        .with_url("https://example.com/webhooks?Body=Hi")
        .sign("")
        .unwrap();
    let wire = String::from_utf8(capture(&request))
        .unwrap()
        .replace("POST", "GET")
        .replace("HTTP/1.1", "HTTP/1.0");
    assert_has(exchange(&gateway, wire.as_bytes()), " 20");
    let forwarded = &app.wait_for(1)[0];
    let told = [
        forwarded.method().as_str(),
        header(forwarded, "webhook-method"),
        header(forwarded, "webhook-query"),
    ];
    assert_eq!(told, ["POST", "GET", "Body=Hi"]);
}

#[test]
#[ignore = "needs openssl"]
fn it_forwards_over_https_and_checks_the_certificate() {
    let (tls, other) = (Certificate::generate(), Certificate::generate());
    let arguments = format!("--direct --store memory --forward {}", serve_https(&tls));
    let start = |trusted: &Certificate| {
        Site::new().serve(
            &arguments,
            &[("SSL_CERT_FILE", trusted.authority.to_str().unwrap())],
        )
    };
    assert_eq!(start(&tls).send("a", ""), 204);
    let mut distrustful = start(&other);
    assert_eq!(distrustful.send("a", ""), 502);
    distrustful
        .process
        .wait_for("name the authority's certificate in SSL_CERT_FILE");
}

#[test]
#[ignore = "needs openssl"]
fn a_self_signed_certificate_is_refused_with_a_cure_that_works() {
    let cure = "-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:";
    let plain = Certificate::self_signed("");
    let trusted = [("SSL_CERT_FILE", plain.certificate.to_str().unwrap())];
    assert_has(failure_at(&serve_https(&plain), "", &trusted), cure);

    let cured = Certificate::self_signed(&format!("{cure}localhost"));
    let trusted = [("SSL_CERT_FILE", cured.certificate.to_str().unwrap())];
    let (site, url) = (Site::new(), serve_https(&cured));
    let gateway = site.serve(&format!("--direct --forward {url}"), &trusted);
    assert_eq!(gateway.send("a", ""), 204);
}

#[test]
#[ignore = "needs openssl"]
fn a_url_with_the_wrong_scheme_is_named() {
    let (app, tls) = (App::accepting(), Certificate::generate());
    let trusted = [("SSL_CERT_FILE", tls.authority.to_str().unwrap())];
    assert_has(
        failure_at(&app.url().replace("http:", "https:"), "", &trusted),
        "start `forward` with http://",
    );
    assert_has(
        failure_at(&serve_https(&tls).replace("https:", "http:"), "", &[]),
        "start `forward` with https://",
    );
}

#[test]
fn a_name_below_localhost_is_loopback() {
    let (site, app) = (Site::new(), App::accepting());
    let url = app.url().replace("localhost", "shop.localhost");
    // Only a target on loopback needs no forwarding secret.
    let gateway = Receiver::with_defaults(site.command(&format!("serve --forward {url}")), &[]);
    assert_eq!(gateway.send("a", "{}"), 200);
    assert_has(header(&app.wait_for(1)[0], "host"), "shop.localhost:");
}

#[test]
fn an_answer_that_comes_before_the_body_is_sent_is_used() {
    let body = " ".repeat(8_000_000);
    let (site, url) = (
        Site::new(),
        hasty("HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"),
    );
    let gateway = site.serve(
        &format!("--forward {url} --retries none --body-limit 9MB"),
        &[],
    );
    for id in 0..5 {
        assert_eq!(gateway.send(&id.to_string(), &body), 200);
    }
    site.wait_until("done", 5);

    let refusing = hasty("HTTP/1.1 413 Payload Too Large\r\n\r\n");
    assert_has(failure_at(&refusing, &body, &[]), "answered 413");
    assert_has(
        failure_at(&hasty(""), &body, &[]),
        "closed the connection before it had read the body",
    );
}

#[test]
fn the_start_of_a_failed_answer_is_stored_and_is_not_logged() {
    let styles = "p { color: red } ".repeat(60);
    let page = format!(
        "<style>{styles}</style> Invalid HTTP_HOST for ada@example.com{}",
        " ".repeat(2 << 20)
    );
    let app = App::start(move |_| Some((StatusCode::BAD_REQUEST, page.clone()).into_response()));
    let site = Site::new();
    let mut gateway = site.forward(&app, "--retries none");
    assert_eq!(gateway.send("a", "{}"), 200);
    site.wait_until("dead", 1);
    assert_has(cause(&site), "Invalid HTTP_HOST for ada@example.com");
    assert_has(cause(&site), "set Host in `headers`");
    gateway.process.wait_for("answered 400");
    assert!(!gateway.process.log().contains("color"));
}

#[test]
fn xero_gets_no_body_and_no_cookie_from_the_application() {
    let app = App::start(|_| {
        Some((StatusCode::CREATED, [("set-cookie", "a=b")], "thanks").into_response())
    });
    let site = Site::new();
    let gateway = site.forward(&app, "--scheme xero --direct");
    let request = capture(&signer("xero", SECRET).sign(r#"{"events":[{}]}"#).unwrap());
    let request = String::from_utf8(request)
        .unwrap()
        .replace("/ HTTP/1.1", "/webhooks HTTP/1.0");
    let answer = exchange(&gateway, request.as_bytes());
    assert!(
        answer.contains(" 200 ") && answer.ends_with("\r\n\r\n") && !answer.contains("cookie"),
        "{answer}"
    );
    assert_eq!(app.seen().len(), 1);
}
