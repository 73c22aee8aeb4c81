//! Sends a sender's handshakes, and checks the answers.

use anstream::println;
use http::StatusCode;
use serde_json::{Value, json};
use tower_webhook::{Scheme, Signer, TestHandshake};

use crate::cli::client::{Destination, EndpointAnswer};
use crate::cli::curl;
use crate::cli::options::CommonOptions;
use crate::error::Error;
use crate::views::output::{self, BAD, GOOD, printable, with};

const PROOF: &str = "webhook-challenge-response";

/// True if one got the right answer. A sender with two handshakes has two kinds of endpoint.
pub fn send(
    target: &Destination,
    signer: &Signer,
    options: &CommonOptions,
    as_curl: bool,
) -> Result<bool, Error> {
    let scheme = &options.scheme;
    let handshakes = signer.handshakes()?;
    if handshakes.is_empty() {
        return Err(match scheme.clone().with_verify_token("any") {
            Ok(_) => {
                "this handshake needs the endpoint's verify token; set WEBHOOK_VERIFY_TOKEN".into()
            }
            Err(_) => format!(
                "{} has no handshake that this command can send",
                scheme.name()
            )
            .into(),
        });
    }
    let mut is_answered = as_curl;
    for handshake in &handshakes {
        let request = &handshake.request;
        if as_curl {
            let command = curl::command(&target.url_for(request)?, request);
            if options.json {
                output::json_line(&json!({ "curl": command }))?;
            } else {
                println!("{command}");
            }
            continue;
        }
        let answer = target.post(request)?;
        let fault = fault(scheme, handshake, &answer);
        is_answered |= fault.is_none();
        if options.json {
            let verdict = json!({ "answered": fault.is_none(), "detail": fault });
            output::json_line(&with(&answer.to_json(), verdict))?;
            continue;
        }
        println!(
            "sending the handshake of {}, as a {}",
            scheme.name(),
            request.method()
        );
        answer.print();
        match fault {
            None => println!("  {GOOD}this is the right answer{GOOD:#}"),
            Some(fault) => println!("  {BAD}wrong answer{BAD:#}: {}", printable(&fault)),
        }
    }
    Ok(is_answered)
}

/// An endpoint for Standard Webhooks need not answer the challenge.
pub fn is_optional(handshake: &TestHandshake) -> bool {
    handshake.answer.headers().contains_key(PROOF)
}

/// Why the sender would not accept `answer`.
pub fn fault(
    scheme: &Scheme,
    handshake: &TestHandshake,
    answer: &EndpointAnswer,
) -> Option<String> {
    let expected = &handshake.answer;
    let any_2xx_will_do = is_optional(handshake)
        || (expected.status() == StatusCode::OK && !scheme.needs_status_200());
    if answer.status != expected.status() && !(any_2xx_will_do && answer.status.is_success()) {
        return Some(format!("the status must be {}", expected.status()));
    }
    if answer.headers.get(PROOF) != expected.headers().get(PROOF) {
        return Some(format!("the {PROOF} header is missing or wrong"));
    }
    let body = String::from_utf8_lossy(expected.body());
    let is_right = match body.parse::<Value>() {
        _ if body.is_empty() => true,
        Ok(json @ Value::Object(_)) => answer
            .body
            .parse::<Value>()
            .is_ok_and(|found| found == json),
        // Slack also takes its challenge inside JSON or a form.
        _ if scheme.name() == Scheme::slack().name() => answer.body.contains(&*body),
        _ => answer.body == body,
    };
    (!is_right).then(|| format!("the body must be {body}"))
}
