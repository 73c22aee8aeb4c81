//! `tower-webhook check`.

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::routing::post;
use tower_webhook::{Preset, Scheme, Verifier};

use crate::support::{Receiver, Run, SECRET, assert_has, cli, cli_command, serve};

fn with_result(run: &Run, result: &str) -> Vec<String> {
    let checks = run.json()["checks"].as_array().unwrap().clone();
    checks
        .iter()
        .filter(|check| check["result"] == result)
        .map(|check| check["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn the_template_passes_with_the_table_that_the_manual_shows() {
    let template = Receiver::template(&[]);
    let run = cli(&format!("check {}", template.url));
    assert_eq!(run.code, 0);
    assert_has(
        &run.out,
        "12 passed, 0 failed.\nNot visible from outside: whether a duplicate ran the handler again",
    );
    assert_has(include_str!("../../../../docs/command-line.md"), &run.out);
}

#[test]
fn a_token_that_is_not_ascii_can_be_checked() {
    let token = "Schlüssel-für-den-Endpunkt-0123456789";
    let template = Receiver::template(&[
        ("WEBHOOK_SCHEME", "gitlabtoken"),
        ("WEBHOOK_SECRETS", token),
    ]);
    let arguments = format!("check {} --scheme gitlabtoken", template.url);
    let run = Run::of(&mut cli_command(&arguments, token), b"");
    assert_eq!(run.code, 0, "{}", run.out);
}

#[test]
fn the_template_passes_under_every_scheme() {
    for scheme in Scheme::presets() {
        let name = scheme.name();
        let secret = scheme.generate_secret().unwrap();
        let key = crate::support::signer(name, &secret)
            .public_key()
            .unwrap_or(secret.clone());
        let origin = ("WEBHOOK_PUBLIC_ORIGIN", "https://example.com");
        let mut template =
            Receiver::template(&[("WEBHOOK_SCHEME", name), ("WEBHOOK_SECRETS", &key), origin]);
        let url = template.url.clone();
        let run = |command| {
            let arguments = format!("{command} {url}?x=1 --scheme {name} --json");
            Run::of(cli_command(&arguments, &secret).envs([origin]), b"")
        };
        let sent = run("send").json();
        // Some test events have a type for which the template has no handler.
        let is_ignored = template.process.wait_for("outcome=").contains("ignored");
        let needs_200 = is_ignored || scheme.needs_status_200();
        assert_eq!(sent["status"], if needs_200 { 200 } else { 204 }, "{name}");

        let protected = Preset::find(name).unwrap().protected();
        let signs_once = !matches!(
            name,
            "anthropic"
                | "docusign"
                | "gitlab"
                | "guesty"
                | "incidentio"
                | "mux"
                | "paddle"
                | "pagerduty"
                | "polar"
                | "standard"
                | "stripe"
                | "stytch"
                | "supabase"
        );
        let skipped = [
            ("stale", !protected.contains(&"time")),
            ("future", !protected.contains(&"time")),
            ("tampered", !protected.contains(&"body") && name != "adyen"),
            ("two signatures", signs_once),
        ];
        let skipped: Vec<&str> = skipped
            .into_iter()
            .filter_map(|(case, is_skipped)| is_skipped.then_some(case))
            .collect();
        let has_handshake = matches!(
            name,
            "discord"
                | "dropbox"
                | "intercom"
                | "slack"
                | "twitch"
                | "woocommerce"
                | "xero"
                | "zoom"
        );
        let check = run("check");
        assert_eq!(with_result(&check, "not_applicable"), skipped, "{name}");
        assert_eq!(
            (check.code, with_result(&check, "held").len()),
            (
                0,
                12 + usize::from(skipped.contains(&"tampered")) + usize::from(has_handshake)
                    - skipped.len()
            ),
            "{name}: {check:?}"
        );
    }
}

#[test]
fn an_endpoint_that_accepts_everything_fails_and_is_told_how_to_mend() {
    let url = serve(Router::new().route("/", post(async || ())));
    let run = cli(&format!("check {url} --json"));
    assert_eq!(
        with_result(&run, "failed"),
        [
            "stale",
            "future",
            "tampered",
            "unsigned",
            "truncated signature"
        ]
    );
    let run = cli(&format!("check {url}"));
    assert_eq!(run.code, 1);
    assert_has(
        run.out,
        "FAIL    future               4xx         200\n        fix: check the window in both directions\n",
    );
}

#[test]
fn with_a_wrong_secret_it_stops_after_the_first_and_shows_the_answer() {
    let template = Receiver::template(&[("WEBHOOK_SECRETS", "whsec_YW5vdGhlciBzZWNyZXQgaGVyZQ==")]);
    let run = cli(&format!("check {} --json", template.url));
    assert_eq!(
        (run.code, run.json()["checks"].as_array().unwrap().len()),
        (1, 1)
    );
    let run = cli(&format!("check {}", template.url));
    assert_eq!(run.out.matches("FAIL").count(), 1);
    assert_has(
        run.out,
        r#"it answered 401 Unauthorized: {"code":"signature_mismatch""#,
    );
}

#[test]
fn an_endpoint_that_verifies_trimmed_text_fails_that_case_alone() {
    let url = serve(Router::new().route(
        "/",
        post(async |request: Request| {
            let (head, body) = request.into_parts();
            let body = to_bytes(body, 10_000).await.unwrap();
            let request = http::Request::from_parts(head, body.slice_ref(body.trim_ascii()));
            Verifier::new(Scheme::standard(), [SECRET])
                .unwrap()
                .verify(&request)
                .map(drop)
        }),
    ));
    assert_eq!(
        with_result(&cli(&format!("check {url} --json")), "failed"),
        ["odd spacing"]
    );
}
