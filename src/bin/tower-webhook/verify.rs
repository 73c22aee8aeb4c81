//! `verify`: gives the verdict on a captured request, offline.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anstream::println;
use bytes::Bytes;
use http::Request;
use http::header::HOST;
use serde_json::json;
use tower_webhook::{Delivery, Rejection, RejectionKind, Scheme, Secrets};

use crate::mistakes::{self, Mistake};
use crate::options::{self, MAX_BODY_BYTES, Options};
use crate::output::{BAD, GOOD, printable};
use crate::{Error, capture};

#[derive(clap::Args)]
pub struct Args {
    /// A raw HTTP request, from its request line to the end of its body, or - for standard input
    file: PathBuf,
}

struct Finding {
    /// The verdict on the signature, whatever its age.
    verdict: Result<Delivery, Rejection>,
    /// Why a receiver would refuse the request's time now.
    out_of_window: Option<Rejection>,
    mistake: Option<Mistake>,
    note: Option<String>,
}

/// True if the signature is good, however old it is.
pub fn run(args: &Args, options: &Options) -> Result<bool, Error> {
    let texts = options.secrets()?;
    let capture = capture::parse(&options::read(&args.file, MAX_BODY_BYTES)?)
        .map_err(|cause| format!("{} is not an HTTP request: {cause}", args.file.display()))?;
    let origin = origin(&capture.request);
    let verifier = |scheme: &Scheme| options.verifier(scheme, &origin);

    let verdict = verifier(&options.scheme)
        .secrets(&texts)
        .window(Duration::MAX)
        .build()?
        .verify(&capture.request);
    let out_of_window = (verifier(&options.scheme)
        .secrets(&texts)
        .build()?
        .verify(&capture.request)
        .err())
    .filter(|rejection| {
        matches!(
            rejection.kind(),
            RejectionKind::TimestampTooOld | RejectionKind::TimestampInFuture
        )
    });
    let matches = |scheme: &Scheme, secrets: Secrets, request: &Request<Bytes>| {
        verifier(scheme)
            .secrets(secrets)
            .window(Duration::MAX)
            .build()
            .is_ok_and(|verifier| verifier.verify(request).is_ok())
    };
    let mistake = verdict
        .is_err()
        .then(|| mistakes::find(&capture, &options.scheme, &texts, matches))
        .flatten();

    let finding = Finding {
        verdict,
        out_of_window,
        mistake,
        note: capture.note,
    };
    if options.json {
        finding.print_json();
    } else {
        finding.print();
    }
    Ok(finding.verdict.is_ok())
}

/// The capture's own word for where it was sent. Offline, nothing is at stake in believing it.
fn origin(request: &Request<Bytes>) -> String {
    let uri = request.uri();
    let host = uri
        .authority()
        .map(|authority| authority.as_str())
        .or_else(|| request.headers().get(HOST)?.to_str().ok());
    host.map(|host| format!("{}://{host}", uri.scheme_str().unwrap_or("https")))
        .unwrap_or_default()
}

impl Finding {
    fn print(&self) {
        let row = |name: &str, text: &str| println!("{name:<11}{}", printable(text));
        match &self.verdict {
            Ok(delivery) => println!(
                "signature  {GOOD}valid{GOOD:#}, under secret {}",
                delivery.secret_index() + 1
            ),
            Err(rejection) => println!("signature  {BAD}{}{BAD:#}: {rejection}", rejection.code()),
        }
        match (&self.mistake, &self.verdict) {
            (Some(mistake), _) => row("cause", &mistake.explanation),
            (None, Err(rejection)) if rejection.kind() == RejectionKind::SignatureMismatch => {
                row(
                    "cause",
                    "none of the usual mistakes; most likely the secret is another endpoint's, or the body was changed",
                );
            }
            _ => {}
        }
        match (&self.out_of_window, self.age(), &self.verdict) {
            (Some(rejection), ..) => row(
                "age",
                &format!("a receiver would refuse it now: {rejection}"),
            ),
            (None, Some(age), _) => row("age", &format!("{age} s, inside the window")),
            (None, None, Ok(_)) => row("age", "this sender signs no time"),
            (None, None, Err(_)) => {}
        }
        if let Ok(delivery) = &self.verdict {
            row(
                "event",
                delivery.event_type().unwrap_or("(no type in the body)"),
            );
            row("dedup key", delivery.dedup_key().unwrap_or("(none)"));
        }
        if let Some(note) = &self.note {
            row("note", note);
        }
    }

    fn print_json(&self) {
        let (delivery, rejection) = (self.verdict.as_ref().ok(), self.verdict.as_ref().err());
        let describe = |rejection: &Rejection| json!({ "code": rejection.code(), "detail": rejection.to_string() });
        let report = json!({
            "valid": delivery.is_some(),
            "rejection": rejection.map(describe),
            "cause": self.mistake.as_ref().map(|mistake| json!({ "code": mistake.code, "detail": mistake.explanation })),
            "age_seconds": self.age(),
            "out_of_window": self.out_of_window.as_ref().map(describe),
            "secret_index": delivery.map(Delivery::secret_index),
            "event_type": delivery.and_then(Delivery::event_type),
            "dedup_key": delivery.and_then(Delivery::dedup_key),
            "note": self.note,
        });
        println!("{report}");
    }

    /// In seconds, and negative in the future.
    fn age(&self) -> Option<i64> {
        let seconds = |duration: Duration| i64::try_from(duration.as_secs()).unwrap_or(i64::MAX);
        let signed = self.verdict.as_ref().ok()?.timestamp()?;
        Some(
            SystemTime::now()
                .duration_since(signed)
                .map_or_else(|ahead| -seconds(ahead.duration()), seconds),
        )
    }
}
