//! `check`: tests an endpoint from outside.

mod cases;
mod report;
mod signature;

use std::sync::Barrier;
use std::thread;

use bytes::Bytes;
use http::{Request, StatusCode};

use self::cases::{Case, Expect};
use self::report::{CheckReply, CheckRow, Verdict, status};
use crate::cli::client::{Destination, EndpointAnswer};
use crate::cli::handshakes;
use crate::cli::options::CommonOptions;
use crate::error::Error;

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    target: Destination,
}

/// True if nothing failed.
pub fn run(CheckArgs { target }: &CheckArgs, options: &CommonOptions) -> Result<bool, Error> {
    let secrets = options.secrets()?;
    let newest = secrets.first().ok_or("there is no secret")?;
    let reference = options
        .verifier(&options.scheme, &target.origin())
        .secrets([newest])
        .build()?;

    let needs_200 = options.scheme.needs_status_200();
    let mut rows: Vec<CheckRow> = Vec::new();
    let mut is_cut_short = false;
    for mut case in cases::all(target, options, newest, &reference)? {
        // Skip a case if our own verifier disagrees with it, as happens when the scheme signs no
        // timestamp, or never sends two signatures.
        let applies = case
            .requests
            .iter()
            .all(|request| reference.verify(request).is_err() == (case.expect == Expect::Refused));
        let replies = if applies {
            send(target, &case)
        } else {
            Vec::new()
        };
        if let ([], [Err(error)]) = (&rows[..], &replies[..]) {
            return Err(error.as_str().into());
        }
        let verdict = match (applies, holds(case.expect, &replies, needs_200)) {
            (false, _) => Verdict::NotApplicable,
            (true, false) => Verdict::Failed,
            (true, true) => Verdict::Held,
        };
        let is_nearly_right = holds(case.expect, &replies, false);
        if is_nearly_right {
            case.mend = "answer 200: this sender treats any other 2xx as a failure";
        }
        // If the endpoint refuses a valid delivery, the later results would be meaningless.
        is_cut_short = rows.is_empty() && !is_nearly_right;
        let first = replies.first().and_then(|reply| reply.as_ref().ok());
        rows.push(CheckRow {
            detail: first.filter(|_| is_cut_short).map(describe),
            due: case.expect.describe(needs_200),
            case,
            replies,
            verdict,
        });
        if is_cut_short {
            break;
        }
    }
    if !is_cut_short {
        rows.extend(try_handshakes(target, options, &secrets)?);
    }

    let passed = rows.iter().all(|row| row.verdict != Verdict::Failed);
    if options.json {
        report::print_json(&rows, passed)?;
    } else {
        report::print(&rows, is_cut_short);
    }
    Ok(passed)
}

fn describe(answer: &EndpointAnswer) -> String {
    match (&answer.location, answer.body.as_str()) {
        (Some(location), _) => {
            format!("it redirects to {location}, and senders do not follow redirects")
        }
        (None, "") => format!("it answered {}, with no body", answer.status),
        (None, body) => format!("it answered {}: {body}", answer.status),
    }
}

/// One right answer is enough, since a sender with two handshakes has two kinds of endpoint.
fn try_handshakes(
    target: &Destination,
    options: &CommonOptions,
    secrets: &[String],
) -> Result<Option<CheckRow>, Error> {
    let mut row = None;
    for handshake in target.signer(options, secrets)?.handshakes()? {
        if handshake.offers_secret || handshakes::is_optional(&handshake) {
            continue;
        }
        let reply = target
            .post(&handshake.request)
            .map_err(|error| error.to_string());
        let fault = match &reply {
            Ok(answer) => handshakes::fault(&options.scheme, &handshake, answer),
            Err(error) => Some(error.clone()),
        };
        let verdict = fault.as_ref().map_or(Verdict::Held, |_| Verdict::Failed);
        row = Some(CheckRow {
            case: Case {
                name: "handshake",
                expect: Expect::Accepted,
                requests: Vec::new(),
                mend: "answer the sender's handshake, or it will not send to this endpoint; `send --handshake --curl` shows it",
            },
            replies: vec![reply],
            verdict,
            due: "its answer",
            detail: fault,
        });
        if verdict == Verdict::Held {
            break;
        }
    }
    Ok(row)
}

fn send(target: &Destination, case: &Case) -> Vec<CheckReply> {
    let post = |request: &Request<Bytes>| target.post(request).map_err(|error| error.to_string());
    if case.expect != Expect::AcceptedOrRetry {
        return case.requests.iter().map(post).collect();
    }
    let start = &Barrier::new(case.requests.len());
    let mut replies: Vec<CheckReply> = thread::scope(|scope| {
        let race = |request| {
            scope.spawn(move || {
                start.wait();
                post(request)
            })
        };
        let threads: Vec<_> = case.requests.iter().map(race).collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|_| Err("the request panicked".into()))
            })
            .collect()
    });
    replies.sort_by_key(status);
    replies
}

fn holds(expect: Expect, replies: &[CheckReply], needs_200: bool) -> bool {
    let is_success =
        |status: &StatusCode| *status == StatusCode::OK || (status.is_success() && !needs_200);
    let all = |is_due: &dyn Fn(&StatusCode) -> bool| {
        replies
            .iter()
            .all(|reply| status(reply).as_ref().is_some_and(is_due))
    };
    match expect {
        Expect::Accepted => all(&is_success),
        Expect::Refused => all(&StatusCode::is_client_error),
        Expect::AcceptedOrRetry => {
            all(&|status| is_success(status) || *status == StatusCode::SERVICE_UNAVAILABLE)
                && replies
                    .iter()
                    .flatten()
                    .any(|answer| is_success(&answer.status))
        }
    }
}
