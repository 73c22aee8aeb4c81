//! Prints what `check` has found.

use std::io;

use anstream::println;
use http::StatusCode;
use serde_json::{Value, json};

use super::cases::Case;
use crate::cli::client::EndpointAnswer;
use crate::views::output::{self, BAD, FAINT, GOOD, printable};

const UNSEEN: &str = "whether a duplicate ran the handler again, whether an acknowledged event was stored, \
    and whether signatures are compared in constant time";

/// An answer, or why there was none.
pub type CheckReply = Result<EndpointAnswer, String>;

pub fn status(reply: &CheckReply) -> Option<StatusCode> {
    reply.as_ref().ok().map(|answer| answer.status)
}

pub struct CheckRow {
    pub case: Case,
    pub replies: Vec<CheckReply>,
    pub verdict: Verdict,
    pub due: &'static str,
    /// What the endpoint said, or what was wrong with it, where that tells more than the status.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Held,
    Failed,
    NotApplicable,
}

pub fn print_json(rows: &[CheckRow], passed: bool) -> io::Result<()> {
    let checks: Value = rows.iter().map(CheckRow::to_json).collect();
    output::json_line(&json!({ "passed": passed, "checks": checks, "not_checked": UNSEEN }))
}

pub fn print(rows: &[CheckRow], is_cut_short: bool) {
    println!(
        "{FAINT}{:<8}{:<21}{:<12}got{FAINT:#}",
        "result", "delivery", "expected"
    );
    for CheckRow {
        case,
        replies,
        verdict,
        due,
        detail,
    } in rows
    {
        let (style, word) = match verdict {
            Verdict::Held => (GOOD, "ok"),
            Verdict::Failed => (BAD, "FAIL"),
            Verdict::NotApplicable => (FAINT, "-"),
        };
        let mut got: Vec<String> = replies
            .iter()
            .map(|reply| {
                reply.as_ref().map_or_else(
                    |error| printable(error),
                    |answer| answer.status.as_str().to_owned(),
                )
            })
            .collect();
        got.dedup();
        let remark = match verdict {
            Verdict::NotApplicable => "does not apply to this sender",
            Verdict::Held | Verdict::Failed => "",
        };
        println!(
            "{style}{word:<8}{style:#}{:<21}{:<12}{}{remark}",
            case.name,
            due,
            got.join(", ")
        );
        if let Some(detail) = detail {
            println!("{:<8}{}", "", printable(detail));
        }
        if *verdict == Verdict::Failed {
            println!("{:<8}fix: {}", "", case.mend);
        }
    }
    if is_cut_short {
        println!("\nThe endpoint refuses a valid delivery, so the other checks were skipped.");
        return;
    }
    let count = |verdict: Verdict| rows.iter().filter(|row| row.verdict == verdict).count();
    println!(
        "\n{} passed, {} failed.\nNot visible from outside: {UNSEEN}.",
        count(Verdict::Held),
        count(Verdict::Failed)
    );
}

impl CheckRow {
    fn to_json(&self) -> Value {
        let result = match self.verdict {
            Verdict::Held => "held",
            Verdict::Failed => "failed",
            Verdict::NotApplicable => "not_applicable",
        };
        json!({
            "name": self.case.name,
            "result": result,
            "due": self.due,
            "statuses": self.replies.iter().map(|reply| status(reply).map(u16::from)).collect::<Value>(),
            "detail": self.detail,
            "mend": (self.verdict == Verdict::Failed).then_some(self.case.mend),
        })
    }
}
