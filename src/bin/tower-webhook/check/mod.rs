//! `check`: tests an endpoint from outside.

mod cases;

use std::sync::Barrier;
use std::thread;

use anstream::println;
use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::{Value, json};

use self::cases::{Case, Expect};
use crate::Error;
use crate::client::Target;
use crate::options::Options;
use crate::output::{BAD, FAINT, GOOD, printable};

const UNSEEN: &str = "whether a duplicate ran the handler again, whether an acknowledged event was stored, \
    and whether signatures are compared in constant time";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

/// A status, or why there was none.
type Reply = Result<StatusCode, String>;

struct Row {
    case: Case,
    replies: Vec<Reply>,
    verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Held,
    Failed,
    /// A refusal by an endpoint that refuses good deliveries too.
    Unclear,
    NotApplicable,
}

/// True if nothing failed.
pub fn run(Args { target }: &Args, options: &Options) -> Result<bool, Error> {
    let secrets = options.secrets()?;
    let newest = secrets.first().ok_or("there is no secret")?;
    let reference = options
        .verifier(&options.scheme, &target.origin())
        .secrets([newest])
        .build()?;

    let mut rows: Vec<Row> = Vec::new();
    for case in cases::all(target, options, newest)? {
        // Where the scheme itself gives the other verdict, it signs no time, or never signs twice.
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
        let accepts_valid = rows
            .first()
            .is_none_or(|valid| valid.verdict == Verdict::Held);
        let verdict = match (applies, holds(case.expect, &replies)) {
            (false, _) => Verdict::NotApplicable,
            (true, false) => Verdict::Failed,
            (true, true) if case.expect == Expect::Refused && !accepts_valid => Verdict::Unclear,
            (true, true) => Verdict::Held,
        };
        rows.push(Row {
            case,
            replies,
            verdict,
        });
    }

    let passed = rows.iter().all(|row| row.verdict != Verdict::Failed);
    if options.json {
        println!(
            "{}",
            json!({ "passed": passed, "checks": rows.iter().map(Row::to_json).collect::<Value>(), "not_checked": UNSEEN })
        );
    } else {
        print(&rows);
    }
    Ok(passed)
}

fn send(target: &Target, case: &Case) -> Vec<Reply> {
    let post = |request: &Request<Bytes>| {
        target
            .post(request)
            .map(|answer| answer.status)
            .map_err(|error| error.to_string())
    };
    if case.expect != Expect::AcceptedOrRetry {
        return case.requests.iter().map(post).collect();
    }
    let start = &Barrier::new(case.requests.len());
    let mut replies: Vec<Reply> = thread::scope(|scope| {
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
    replies.sort();
    replies
}

fn holds(expect: Expect, replies: &[Reply]) -> bool {
    let all = |is_due: fn(&StatusCode) -> bool| {
        replies.iter().all(|reply| reply.as_ref().is_ok_and(is_due))
    };
    match expect {
        Expect::Accepted => all(StatusCode::is_success),
        Expect::Refused => all(StatusCode::is_client_error),
        Expect::AcceptedOrRetry => {
            all(|status| status.is_success() || *status == StatusCode::SERVICE_UNAVAILABLE)
                && replies.iter().flatten().any(StatusCode::is_success)
        }
    }
}

fn print(rows: &[Row]) {
    println!(
        "{FAINT}{:<8}{:<21}{:<12}got{FAINT:#}",
        "result", "delivery", "due"
    );
    for Row {
        case,
        replies,
        verdict,
    } in rows
    {
        let (style, word) = match verdict {
            Verdict::Held => (GOOD, "ok"),
            Verdict::Failed => (BAD, "FAIL"),
            Verdict::Unclear => (FAINT, "?"),
            Verdict::NotApplicable => (FAINT, "-"),
        };
        let mut got: Vec<String> = replies
            .iter()
            .map(|reply| {
                reply.as_ref().map_or_else(
                    |error| printable(error),
                    |status| status.as_str().to_owned(),
                )
            })
            .collect();
        got.dedup();
        let remark = match verdict {
            Verdict::Unclear => ", which proves nothing while a valid delivery is refused",
            Verdict::NotApplicable => "does not apply to this sender",
            Verdict::Held | Verdict::Failed => "",
        };
        println!(
            "{style}{word:<8}{style:#}{:<21}{:<12}{}{remark}",
            case.name,
            case.expect.describe(),
            got.join(", ")
        );
        if *verdict == Verdict::Failed {
            println!("{:<8}mend: {}", "", case.mend);
        }
    }
    let count = |verdict: Verdict| rows.iter().filter(|row| row.verdict == verdict).count();
    println!(
        "\n{} held, {} failed.\nNot visible from outside: {UNSEEN}.",
        count(Verdict::Held),
        count(Verdict::Failed)
    );
}

impl Row {
    fn to_json(&self) -> Value {
        let result = match self.verdict {
            Verdict::Held => "held",
            Verdict::Failed => "failed",
            Verdict::Unclear => "unclear",
            Verdict::NotApplicable => "not_applicable",
        };
        json!({
            "name": self.case.name,
            "result": result,
            "due": self.case.expect.describe(),
            "statuses": self.replies.iter().map(|reply| reply.as_ref().ok().map(StatusCode::as_u16)).collect::<Value>(),
            "mend": (self.verdict == Verdict::Failed).then_some(self.case.mend),
        })
    }
}
