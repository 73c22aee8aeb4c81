//! Applications that are down, slow or answering nonsense, and senders that go past the limits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread;

use axum::response::IntoResponse;
use http::StatusCode;
use serde_json::json;
use system_tests::until;

use super::rig::*;
use crate::support::*;

/// Gives each connection the next answer. An answer that ends in `...` goes on for 100 MiB.
fn scripted(answers: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (answer, stream) in answers.iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            BufReader::new(&stream)
                .lines()
                .find(|line| line.as_ref().unwrap().is_empty());
            let _ = stream.write_all(answer.as_bytes());
            if answer.ends_with("...") {
                let _ = std::io::copy(&mut std::io::repeat(b'x').take(100 << 20), &mut stream);
            }
        }
    });
    url
}

const NONSENSE: &[&str] = &[
    "",
    "220 mail ready\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\n\r\n",
    "HTTP/1.1 999 What\r\n\r\n",
    "HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\ncut",
    "HTTP/1.1 200 OK\r\nx-endless: ...",
    "HTTP/1.1 500 Oops\r\n\r\n...",
    "HTTP/1.1 500 Oops\r\n\r\n\x1b[2J\nforged line",
    "HTTP/1.1 200 OK\r\n\r\n...",
];

#[test]
fn nonsense_is_retried_until_there_is_a_2xx() {
    let site = Site::new();
    let retries = ["1ms"; NONSENSE.len()].join(",");
    let gateway = site.serve(
        &format!("--forward {} --retries {retries}", scripted(NONSENSE)),
        &[],
    );
    assert_eq!(gateway.send("a", ""), 200);
    site.wait_until("done", 1);
    assert_eq!(site.inbox("list")["attempts"], NONSENSE.len());
    let log = gateway.process.log();
    assert!(!log.contains('\x1b') && !log.contains("\nforged"), "{log}");
}

#[test]
fn in_direct_mode_nonsense_is_not_acknowledged() {
    let gateway = Site::new().serve(
        &format!("--forward {} --direct --store memory", scripted(NONSENSE)),
        &[],
    );
    let answers: Vec<_> = NONSENSE
        .iter()
        .map(|_| answer(&gateway.url, &event("a", "")))
        .collect();
    let statuses: Vec<_> = answers.iter().map(|(status, _)| *status).collect();
    assert_eq!(statuses, [502, 502, 502, 502, 502, 502, 500, 500, 200]);
    assert!(answers.iter().all(|(_, body)| body.len() < 100));
}

#[test]
fn an_event_waits_for_an_application_that_is_down_and_keeps_its_attempts() {
    let (site, mut app) = (Site::new(), App::accepting());
    app.stop();
    let gateway = site.forward(&app, "--retries 1ms");
    assert_eq!(gateway.send("a", "{}"), 200);
    let shown = until("it has been tried twice", || {
        let shown = site.inbox("show 1");
        let has_ended = shown["state"] == "pending";
        (has_ended && shown["history"][0]["free_tries"].as_u64() >= Some(2)).then_some(shown)
    });
    assert_has(&shown["last_cause"], "Connection refused");
    assert_eq!(
        [&shown["attempts"], &shown["history"][0]["status"]],
        [&json!(0), &json!(null)]
    );
    app.restart();
    site.wait_until("done", 1);
    assert_eq!(app.seen().len(), 1);
    assert_eq!(header(&app.seen()[0], "webhook-attempt"), "1");
}

#[test]
fn an_application_that_hangs_gets_its_time_and_no_more_than_the_concurrency() {
    let (site, app) = (Site::new(), App::start(|_| None));
    assert_eq!(
        Site::new()
            .forward(&app, "--direct --timeout 50ms")
            .send("a", "{}"),
        504
    );

    let app = App::start(|_| None);
    let gateway = site.forward(&app, "--concurrency 2 --timeout 1h");
    assert_eq!(
        ["a", "b", "c", "d"].map(|id| gateway.send(id, "{}")),
        [200; 4]
    );
    app.wait_for(2);
    let stats = site.inbox("stats");
    assert_eq!(
        (&stats["running"], &stats["pending"]),
        (&2.into(), &2.into())
    );
}

#[test]
fn retry_after_never_shortens_the_next_delay() {
    let site = Site::new();
    let app = App::start(|_| Some((StatusCode::CONFLICT, [("retry-after", "0")]).into_response()));
    let gateway = site.forward(&app, "--retries 1h");
    assert_eq!(gateway.send("a", "{}"), 200);
    app.wait_for(1);
    site.wait_until("pending", 1);
    // The worker takes the oldest event that is due, so the first would come again before this one.
    assert_eq!(gateway.send("b", "later"), 200);
    assert_eq!(app.wait_for(2)[1].body(), "later");
}

#[test]
fn a_body_past_its_limit_is_refused() {
    let (site, app) = (Site::new(), App::accepting());
    let gateway = site.forward(&app, "--body-limit 1KiB");
    let send = |id, bytes| gateway.send(id, &"x".repeat(bytes));
    assert_eq!([send("a", 1024), send("b", 1025)], [200, 413]);
}
