//! Edits an export, with the stored heads in it, and imports it. A file that is refused leaves the
//! inbox empty. One that is taken is exported again with the same values, the console can show it,
//! and a worker can run it.

#![no_main]

use std::sync::Mutex;
use std::time::Duration;

use arbitrary::Arbitrary;
use axum::routing::any;
use libfuzzer_sys::fuzz_target;
use serde_json::{Map, Value};
use tower_webhook::inbox::{Filter, TestInbox, Worker};
use tower_webhook::{Delivery, HandlerError};
use tower_webhook_fuzz::inbox::{EXPORT, MARKUP, block_on, console, export, get, import};
use tower_webhook_fuzz::{Splice, lossy, spliced};

const WORDS: [&[u8]; 9] = [
    MARKUP.as_bytes(),
    b"running",
    b"pending",
    b"unavailable",
    b"18446744073709551615",
    b"null",
    br"\u0100",
    b"{*rest}",
    b"\xEF\xBB\xBF",
];
const LIMITS: [i64; 5] = [0, 1 << 31, 1 << 32, 253_402_300_800_000, i64::MAX];

type Record = Map<String, Value>;

/// The line, the field, and what becomes of its value.
#[derive(Arbitrary, Debug)]
struct Edit<'a>(u8, u8, Change<'a>);

#[derive(Arbitrary, Debug)]
enum Change<'a> {
    Number(i64),
    NearLimit(u8, i8),
    Text(&'a [u8]),
    Within(Splice<'a>),
    Null,
}

fn edited(edits: Vec<Edit<'_>>) -> String {
    let mut records = read(EXPORT.as_bytes());
    for Edit(line, field, change) in edits {
        let line = usize::from(line) % records.len();
        let field = usize::from(field) % records[line].len();
        let value = records[line].values_mut().nth(field).unwrap();
        *value = match change {
            Change::Number(number) => number.into(),
            Change::NearLimit(limit, step) => LIMITS[usize::from(limit) % LIMITS.len()]
                .wrapping_add(step.into())
                .into(),
            Change::Text(text) => lossy(text, &WORDS).into(),
            Change::Within(splice) => {
                let text = value.as_str().unwrap_or_default().as_bytes();
                lossy(&spliced(text, &[splice], &WORDS), &[]).into()
            }
            Change::Null => Value::Null,
        };
    }
    let line = |record| format!("{}\n", Value::Object(record));
    records.into_iter().map(line).collect()
}

fn read(file: &[u8]) -> Vec<Record> {
    let lines = str::from_utf8(file).unwrap().split('\n');
    let lines = lines.map(|line| line.trim_start_matches('\u{feff}').trim());
    let lines = lines.filter(|line| !line.is_empty());
    lines.map(|it| serde_json::from_str(it).unwrap()).collect()
}

/// The records whose values an import must keep, in one spelling and one order.
fn kept(file: &[u8]) -> Vec<String> {
    let mut records = read(file);
    // The others are merged with those that have the same key.
    let kinds = ["event", "request", "attempt", "rejected"];
    records.retain(|record| kinds.iter().any(|kind| record["record"] == *kind));
    for record in &mut records {
        record.retain(|_, value| !value.is_null());
        if let Some(Value::String(state)) = record.get_mut("state") {
            *state = state.trim().to_lowercase();
        }
        if record["record"] == "rejected" {
            record.remove("id");
        }
    }
    let mut lines = Vec::from_iter(records.into_iter().map(|it| Value::from(it).to_string()));
    lines.sort();
    lines
}

async fn fail_once(delivery: Delivery) -> Result<(), HandlerError> {
    match delivery.attempt().unwrap() % 2 {
        0 => Ok(()),
        _ => Err("not yet".into()),
    }
}

async fn check(inbox: TestInbox, file: &[u8]) -> Option<TestInbox> {
    if import(&inbox, file).await.is_err() {
        assert_eq!(export(&inbox).await.len(), 2);
        return Some(inbox);
    }
    assert_eq!(kept(export(&inbox).await.join("\n").as_bytes()), kept(file));

    let console = console(&inbox);
    let ids = inbox.ids(&Filter::all()).await.unwrap();
    let lists = ["/", "/events", "/dead", "/rejected"].map(str::to_owned);
    let events = ids.iter().map(|id| format!("/events/{id}"));
    for path in lists.into_iter().chain(events) {
        let response = get(&console, &path).await;
        let page = String::from_utf8_lossy(response.body());
        // An export copies a damaged head as it is, so an import has to take it.
        let is_damaged = page.contains("the stored request cannot be read");
        assert!(response.status() == 200 || is_damaged, "{path}: {page}");
    }

    let worker = Worker::new(any(fail_once));
    inbox.work_only("shop", worker).unwrap();
    inbox.retry(&Filter::all()).await.unwrap();
    inbox.advance(Duration::from_secs(7)).await.unwrap();
    inbox.shutdown(Duration::ZERO).await;
    None
}

fuzz_target!(|input: (Vec<Edit<'_>>, Vec<Splice<'_>>)| {
    static EMPTY: Mutex<Option<TestInbox>> = Mutex::new(None);
    let file = spliced(edited(input.0).as_bytes(), &input.1, &WORDS);
    let mut empty = EMPTY.lock().unwrap();
    let inbox = empty.take();
    let inbox = inbox.unwrap_or_else(|| block_on(TestInbox::new()).unwrap());
    *empty = block_on(check(inbox, &file));
    assert!(empty.is_none() || file != edited(Vec::new()).as_bytes());
});
