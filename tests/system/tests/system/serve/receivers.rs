//! Applications in other languages behind the gateway, above all those in `examples/receivers`.

use std::collections::HashMap;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use system_tests::{Process, free_port, until};

use super::rig::*;
use crate::support::*;

fn try_receiver(port: u16, command: &mut Command) {
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/receivers"));
    command
        .env("APP_PORT", port.to_string())
        .env("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET);
    let mut receiver = Process::spawn(command);
    until("it listens", || {
        assert!(receiver.status().is_none(), "{}", receiver.log());
        TcpStream::connect(("127.0.0.1", port)).ok()
    });
    let (site, url) = (Site::new(), format!("http://localhost:{port}/hook"));
    let gateway = site.serve(
        &format!("--scheme github --forward {url} --retries none"),
        &[],
    );

    let github = signer("github", SECRET);
    let form = github.with_content_type("application/x-www-form-urlencoded");
    let requests = [
        github.sign("{\"a\": \"grüße 🦀\"}\r\n"),
        github.sign(&b"\xFF\0"[..]),
        form.sign("payload=%7B%7D"),
        github.sign(""),
    ];
    for request in requests.map(Result::unwrap) {
        assert_eq!(post(&gateway.url, &request), 200);
        receiver.wait_for(&format!(" has {} bytes", request.body().len()));
    }
    site.wait_until("done", 4);

    let ours = signer("standard", FORWARD_SECRET);
    let stale = ours.with_timestamp(SystemTime::now() - Duration::from_secs(600));
    let tampered = ours.sign("{}").unwrap().map(|_| "{ }".into());
    for forged in [
        event("a", "{}"),
        github.sign("{}").unwrap(),
        stale.sign("{}").unwrap(),
        tampered,
    ] {
        assert_eq!(post(&url, &forged), 401);
    }
    assert_eq!(receiver.log().matches("event msg_").count(), 4);
}

#[test]
#[ignore = "needs Node.js, and npm install in examples/receivers"]
fn node() {
    try_receiver(free_port(), Command::new("node").arg("receiver.mjs"));
}

#[test]
#[ignore = "needs python3 with standardwebhooks 1.4.2"]
fn python() {
    try_receiver(free_port(), Command::new("python3").arg("receiver.py"));
}

#[test]
#[ignore = "needs PHP"]
fn php() {
    let port = free_port();
    try_receiver(
        port,
        Command::new("php").args(["-S", &format!("127.0.0.1:{port}"), "receiver.php"]),
    );
}

#[test]
#[ignore = "needs PHP"]
fn php_does_not_acknowledge_an_event_whose_code_throws() {
    let source = include_str!("../../../../../examples/receivers/receiver.php");
    let (site, address) = (Site::new(), format!("127.0.0.1:{}", free_port()));
    let throwing = source.replace("// Do your work here.", "throw new Exception(); //");
    site.write("receiver.php", throwing);
    let mut php = Process::spawn(
        Command::new("php")
            .args(["-d", "display_errors=1", "-S", &address, "receiver.php"])
            .env("WEBHOOK_FORWARD_SECRET", SECRET)
            .current_dir(&site.0),
    );
    php.wait_for("started");
    assert_eq!(post(&format!("http://{address}"), &event("a", "{}")), 500);
}

#[test]
#[ignore = "needs python3 with svix 2.9.1"]
fn with_the_defaults_a_clerk_event_outlasts_a_minute_of_429s_and_svix_verifies_it() {
    const EVENT: &str = r#"{"type":"user.created","data":{"id":"user_1"}}"#;
    let port = free_port();
    let mut app = Process::spawn(
        Command::new("python3")
            .args(["-c", include_str!("svix_app.py")])
            .envs([
                ("APP_PORT", &*port.to_string()),
                ("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET),
                ("CLERK_SECRET", SECRET),
                ("CLERK_EVENT", EVENT),
            ]),
    );
    let headers: HashMap<String, String> = serde_json::from_str(&app.wait_for("signed ")).unwrap();
    let mut request = http::Request::post("/").body(EVENT.into()).unwrap();
    *request.headers_mut() = (&headers).try_into().unwrap();

    let site = Site::new();
    let gateway = site.serve(
        &format!("--scheme clerk --forward http://localhost:{port}/hook"),
        &[],
    );
    assert_eq!(post(&gateway.url, &request), 200);
    app.wait_for("\" 429 ");
    std::thread::sleep(Duration::from_secs(60));

    // The tries were after 0, 1, 3, 7, 15, 31 and 60 s.
    assert!(app.log().matches("\" 429 ").count() <= 7, "{}", app.log());
    assert_eq!(app.wait_for("handled "), EVENT);
    site.wait_until("done", 1);
    assert_eq!(site.inbox("list")["attempts"], 1);
}
