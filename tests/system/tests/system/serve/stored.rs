//! What becomes of the events that a gateway has stored: how long they stay, and sending one elsewhere.

use std::io::Read;
use std::process::Stdio;

use sqlx::{Connection, SqliteConnection};
use system_tests::until;
use tower_webhook::{Scheme, Verifier};

use super::rig::*;
use crate::support::*;

const SEND: &str = "inbox --inbox sqlite://webhooks.db send";

#[test]
fn keep_done_applies_to_endpoints_targets_and_ignored_events() {
    let (site, app) = (Site::new(), App::accepting());
    let with_target = format!(
        "[[endpoint]]\npath = '/b'\nscheme = 'standard'\nsecrets = {{ env = 'WEBHOOK_SECRETS' }}\n\
         [[endpoint.target]]\nname = 't'\ntypes = ['paid']\nforward = '{}'",
        app.url()
    );
    site.write(
        "gateway.toml",
        format!(
            "keep_done = '30D'\n{}{with_target}",
            endpoint("/a", &app, "")
        ),
    );
    let gateway = site.serve("--config gateway.toml", &[]);
    for (path, kind) in [("a", "paid"), ("b", "paid"), ("b", "other")] {
        let url = format!("http://{}/{path}", gateway.address());
        assert_eq!(
            post(&url, &event(kind, &format!(r#"{{"type":"{kind}"}}"#))),
            200
        );
    }
    site.wait_until("done", 3);
    let export = Run::of(
        &mut site.command("inbox --inbox sqlite://webhooks.db export"),
        b"",
    )
    .out;
    let days = export.lines().filter_map(|line| {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        Some((row["due_at"].as_i64()? - row["received_at"].as_i64()?) / 86_400_000)
    });
    assert_eq!(Vec::from_iter(days), [30; 3]);

    for (time, cause) in [
        ("30", "with its unit"),
        ("1M", "minutes or months"),
        ("9999y", "WEBHOOK_KEEP_DONE"),
    ] {
        assert_has(
            site.refusal(
                &format!("--forward {}", app.url()),
                &[("WEBHOOK_KEEP_DONE", time)],
            ),
            cause,
        );
    }
}

#[test]
fn a_stored_event_is_sent_to_a_laptop_as_the_gateway_sent_it() {
    let (site, app, laptop) = (Site::new(), App::accepting(), App::accepting());
    let gateway = site.forward(&app, "--scheme github");
    let push = signer("github", SECRET)
        .with_id("d1")
        .with_event_type("push")
        .sign(&b"{\"a\": \"\xff\"}\r\n"[..])
        .unwrap();
    assert_eq!(post(&gateway.url, &push), 200);
    site.wait_until("done", 1);
    let before = site.inbox("show 1");

    let mut command = site.command(&format!(
        "{SEND} 1 {}?x=1 -H Authorization:mine",
        laptop.url()
    ));
    let sent = Run::of(command.env("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET), b"");
    assert_eq!(sent.code, 0, "{sent:?}");
    let (original, copy) = (&app.seen()[0], &laptop.seen()[0]);
    assert_eq!(
        (copy.uri().to_string(), copy.body()),
        ("/hook?x=1".to_owned(), push.body())
    );
    for name in [
        "webhook-id",
        "webhook-endpoint",
        "x-github-event",
        "content-type",
    ] {
        assert_eq!(header(copy, name), header(original, name));
    }
    assert_eq!(header(copy, "authorization"), "mine");
    Verifier::new(Scheme::standard(), [FORWARD_SECRET])
        .unwrap()
        .verify(copy)
        .unwrap();

    let mut command = site.command(&format!("{SEND} d1 {} --as-sender", laptop.url()));
    assert_eq!(
        Run::of(command.env("WEBHOOK_SECRETS", FORWARD_SECRET), b"").code,
        0
    );
    let delivery = Verifier::new(Scheme::github(), [FORWARD_SECRET])
        .unwrap()
        .verify(&laptop.seen()[1])
        .unwrap();
    assert_eq!(
        (
            delivery.id(),
            delivery.unsigned_event_type(),
            delivery.body()
        ),
        (Some("d1"), Some("push"), push.body())
    );

    assert_eq!(site.inbox("show 1"), before);
    assert_eq!(
        Run::of(
            &mut site.command(&format!("{SEND} 2 {}", laptop.url())),
            b""
        )
        .code,
        1
    );
    assert_eq!(
        Run::of(
            &mut site.command(&format!("{SEND} 1 {}/unknown", gateway.url)),
            b""
        )
        .code,
        1
    );
}

#[test]
fn a_copy_has_the_ids_of_the_original_whatever_its_dedup_key_is() {
    let (site, app, laptop) = (Site::new(), App::accepting(), App::accepting());
    site.write("shop.toml", "preset = 'standard'\ndedup_key = '/order'");
    let gateway = site.forward(&app, "--scheme-file shop.toml");
    gateway.send("d1", &format!(r#"{{"order":"{}"}}"#, "9".repeat(1500)));
    site.wait_until("done", 1);
    let id = header(&app.seen()[0], "webhook-id").to_owned();
    for option in ["", "--as-sender"] {
        let mut command = site.command(format!("{SEND} {id} {} {option}", laptop.url()).trim());
        let sent = Run::of(command.env("WEBHOOK_SECRETS", FORWARD_SECRET), b"");
        assert_eq!(sent.code, 0, "{sent:?}");
    }
    let copies = laptop.seen();
    assert_eq!(
        [0, 1].map(|it| header(&copies[it], "webhook-id")),
        [&*id, "d1"]
    );
}

#[test]
fn a_slow_change_shows_its_progress_on_a_terminal() {
    let (site, app) = (Site::new(), App::accepting());
    let gateway = site.forward(&app, "");
    gateway.send("a", "{}");
    site.wait_until("done", 1);
    stop(gateway);
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut lock = runtime
        .block_on(SqliteConnection::connect(&format!(
            "sqlite://{}/webhooks.db",
            site.0.path().display()
        )))
        .unwrap();
    runtime
        .block_on(sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut lock))
        .unwrap();

    let (mut user, program) = terminal();
    let mut command = site.command("inbox --inbox sqlite://webhooks.db replay 1");
    let mut child = command
        .stdout(Stdio::null())
        .stderr(program)
        .spawn()
        .unwrap();
    drop(command);
    let mut shown = String::new();
    until("it shows its progress", || {
        let mut bytes = [0; 100];
        let length = user.read(&mut bytes).expect(&shown);
        shown += str::from_utf8(&bytes[..length]).unwrap();
        shown.contains("\rreplayed 0 of 1 events (").then_some(())
    });
    runtime.block_on(lock.close()).unwrap();
    assert!(child.wait().unwrap().success());
}
