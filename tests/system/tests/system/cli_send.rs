//! `tower-webhook send`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::response::Redirect;
use axum::routing::post;
use bytes::Bytes;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use system_tests::{Certificate, output};
use tower_webhook::{Scheme, WebhookLayer};

use crate::support::{Receiver, Run, SECRET, assert_has, cli, cli_command, serve};

/// The output without its times.
fn lines(run: &Run) -> Vec<&str> {
    run.out
        .lines()
        .map(|line| {
            line.strip_suffix(" ms")
                .map_or(line, |line| line.split(" in ").next().unwrap())
        })
        .collect()
}

/// A verifying endpoint that answers with the body that it got, escaped.
fn echo() -> String {
    let layer = WebhookLayer::new(Scheme::standard(), [SECRET]).unwrap();
    serve(Router::new().route(
        "/",
        post(async |body: Bytes| body.escape_ascii().to_string()).route_layer(layer),
    ))
}

#[test]
fn it_shows_each_answer_and_exits_with_the_verdict() {
    let template = Receiver::template(&[]);
    let run = cli(&format!("send {} --id evt_1 --repeat 2", template.url));
    assert_eq!(run.code, 0);
    assert_eq!(
        lines(&run),
        [
            "sending 85 bytes as standard, id evt_1",
            "204 No Content",
            "200 OK",
            r#"  {"status":200,"code":"duplicate","detail":"this event has already been handled"}"#,
        ]
    );
    for (age, code) in [
        ("600", "timestamp_too_old"),
        ("-600", "timestamp_in_future"),
    ] {
        let run = cli(&format!("send {} --age {age} --json", template.url));
        assert_eq!((run.code, &run.json()["status"]), (1, &400.into()));
        assert_has(&run.json()["body"], code);
    }
}

#[test]
fn a_linkharbor_redelivery_is_a_duplicate_of_its_root() {
    let template = Receiver::template(&[("WEBHOOK_SCHEME", "linkharbor")]);
    let status = |options| {
        cli(&format!(
            "send --scheme linkharbor {} --json {options}",
            template.url
        ))
        .json()["status"]
            .clone()
    };
    assert_eq!(
        ["--id a", "--redelivery-of a", "--redelivery-of b"].map(status),
        [204, 200, 204]
    );
}

#[test]
fn a_body_is_sent_byte_for_byte() {
    let run = Run::of(
        &mut cli_command(&format!("send {} --body - --json", echo()), SECRET),
        b"\xEF\xBB\xBF\xFF\r\n",
    );
    assert_eq!(run.json()["body"], r"\xef\xbb\xbf\xff\r\n");
}

#[test]
fn with_two_secrets_it_signs_as_the_sender_does() {
    for (scheme, prefix, signatures) in [
        ("standard", "v1,", 2),
        ("stripe", "v1=", 2),
        ("linkharbor", "sha256=", 1),
    ] {
        let arguments = format!("send http://localhost/ --curl --scheme {scheme}");
        let run = Run::of(
            &mut cli_command(&arguments, &format!("whsec_bmV3,{SECRET}")),
            b"",
        );
        assert_eq!(run.out.matches(prefix).count(), signatures, "{run:?}");
    }
}

#[test]
#[ignore = "needs curl"]
fn the_curl_command_sends_the_same_bytes_whatever_they_are() {
    let url = echo();
    for (id, body) in [
        ("it's $HOME", &b"'; echo $(id) `id` \\ \"@x\""[..]),
        ("b", b"@file"),
        ("c", b"\0\xFF\r\n"),
        ("d", b""),
    ] {
        let mut command = cli_command(
            &format!("send {url}/?a=[1]&b={{2}} --curl --body -"),
            SECRET,
        );
        let paste = Run::of(command.args(["--id", id]), body).out;
        let answer = output(Command::new("sh").args(["-c", &paste]).env("no_proxy", "*"));
        assert!(
            answer.starts_with("HTTP/1.1 200")
                && answer.ends_with(&body.escape_ascii().to_string()),
            "{answer}"
        );
    }
}

#[test]
fn it_follows_no_redirect_and_an_answer_cannot_steer_the_terminal() {
    let origin = serve(
        Router::new()
            .route("/old", post(async || Redirect::temporary("/new")))
            .route(
                "/new",
                post(async || format!("\x1B[2J\n{}", "x".repeat(10_000))),
            ),
    );
    let run = cli(&format!("send {origin}/old"));
    assert_eq!(
        lines(&run)[1..],
        [
            "307 Temporary Redirect",
            "  not followed, since senders follow no redirect: /new"
        ]
    );
    assert_eq!(run.code, 1);
    assert_eq!(
        lines(&cli(&format!("send {origin}/new")))[2],
        format!(r"  \u{{1b}}[2J\n{}", "x".repeat(395))
    );
}

#[test]
#[ignore = "needs openssl"]
fn it_speaks_https_and_checks_the_certificate() {
    let (tls, listener) = (
        Certificate::generate(),
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let arguments = format!(
        "send https://localhost:{}/ --body -",
        listener.local_addr().unwrap().port()
    );
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let (certificate, key) = (
        CertificateDer::from_pem_file(&tls.certificate),
        PrivateKeyDer::from_pem_file(&tls.key),
    );
    let config = Arc::new(
        config
            .with_no_client_auth()
            .with_single_cert(vec![certificate.unwrap()], key.unwrap())
            .unwrap(),
    );
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                stream.unwrap(),
            );
            if BufReader::new(&mut stream)
                .lines()
                .map_while(Result::ok)
                .any(|line| line.is_empty())
            {
                stream
                    .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
                    .unwrap();
            }
        }
    });
    assert_has(cli(&arguments).err, "certificate");
    assert_has(
        Run::of(
            cli_command(&arguments, SECRET).env("SSL_CERT_FILE", &tls.authority),
            b"",
        )
        .out,
        "204 No Content",
    );
}
