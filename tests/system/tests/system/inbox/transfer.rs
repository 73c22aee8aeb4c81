//! `inbox backup`, `inbox export` and `inbox import`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tower_webhook::HandlerError;
use tower_webhook::inbox::{Filter, Inbox, RetrySchedule, State, Worker};

use super::format::load_golden;
use super::rig::*;
use crate::support::{self, *};

on_each_backend!(
    an_inbox_moves_here_from_sqlite_with_all_that_it_has,
    a_backup_is_whole_though_events_arrive_meanwhile,
    an_inbox_of_format_1_is_exported_whole,
    an_export_that_is_not_whole_changes_nothing,
);

fn run(url: &str, arguments: &str, input: &[u8]) -> support::Run {
    support::Run::of(
        &mut cli_command(&format!("inbox --inbox {url} {arguments}"), SECRET),
        input,
    )
}

fn export(url: &str) -> String {
    let exported = run(url, "export", b"");
    assert_eq!(exported.code, 0, "{exported:?}");
    exported.out
}

async fn an_inbox_moves_here_from_sqlite_with_all_that_it_has(database: &Database) {
    let old = Database::sqlite();
    let (audit, _runs) = handler();
    let with_target = |audit| {
        move |worker: Worker<_>| {
            worker
                .retries(RetrySchedule::new([HOUR]))
                .target("audit", super::rig::worker(audit).types(["shared"]))
        }
    };
    old.inbox().await.pause("shop:audit").await.unwrap();
    let mut app = App::with(&old, layer().scope("shop"), with_target(audit)).await;
    app.begin("purged").await.succeed();
    let purged = app.wait_for("purged", State::Done).await;
    app.inbox
        .delete(&Filter::new().ids([purged.id]))
        .await
        .unwrap();
    app.begin("done").await.answer("thanks\0");
    app.begin("dead")
        .await
        .answer(HandlerError::new("no").permanent());
    wait_for_counts(&app.inbox, [0, 0, 1, 1]).await;
    app.inbox.pause("shop").await.unwrap();
    let binary = signer("standard", SECRET)
        .with_id("binary")
        .sign(vec![0, 255, 13, 10])
        .unwrap();
    let others = [
        binary,
        event("shared", r#"{"type":"shared"}"#),
        event("forged", "{}").map(|_| "[]".into()),
    ];
    join_all(
        others
            .into_iter()
            .chain(events("e", 1200, "{}"))
            .map(|request| app.post(request)),
    )
    .await;
    let before = app.inbox.list(&Filter::new(), 2000).await.unwrap();
    app.inbox.shutdown(Duration::ZERO).await;

    let lines = export(&old.url);
    let imported = run(&database.url, "import --json", lines.as_bytes());
    assert_eq!(
        ["events", "done_keys", "rejected"].map(|name| imported.json()[name].clone()),
        [1205, 2, 1].map(|count| json!(count))
    );
    assert_eq!(export(&database.url), lines);
    let again = run(&database.url, "import", lines.as_bytes());
    assert_eq!(again.code, 2);
    assert_has(again.err, "the inbox has events already");

    let (audit, mut audited) = handler();
    let mut app = App::with(database, layer().scope("shop"), with_target(audit)).await;
    assert_eq!(app.inbox.list(&Filter::new(), 2000).await.unwrap(), before);
    assert_eq!(counts(&app.inbox).await, [1203, 0, 1, 1]);
    for id in ["purged", "done", "e-7"] {
        assert_eq!(app.send(id).await, "duplicate");
    }
    assert_eq!(app.send("new").await, "stored");
    assert!(app.wait_for("new", State::Pending).await.id > before.last().unwrap().id);
    app.inbox.resume("shop").await.unwrap();
    assert_eq!(
        audited.expect("shared#1").await.body,
        r#"{"type":"shared"}"#
    );
    let mut bodies = Vec::new();
    for _ in 0..1203 {
        let run = app.runs.next().await;
        bodies.push(run.body.clone());
        run.succeed();
    }
    assert!(bodies.iter().any(|body| body[..] == [0, 255, 13, 10]));
}

async fn a_backup_is_whole_though_events_arrive_meanwhile(database: &Database) {
    let app = App::receiving(database.inbox().await, layer());
    join_all(
        events("before", 1100, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    let folder = tempfile::tempdir().unwrap();
    let (url, path) = (database.url.clone(), folder.path().join("a copy?.db"));
    let back_up = {
        let path = path.clone();
        move || {
            support::Run::of(
                cli_command(&format!("inbox --inbox {url} backup"), "").arg(&path),
                b"",
            )
        }
    };
    let backup = tokio::task::spawn_blocking(back_up.clone());
    for id in (0..).take_while(|_| !backup.is_finished()) {
        assert_eq!(app.send(&format!("during-{id}")).await, "stored");
    }
    let backup = backup.await.unwrap();
    assert_eq!(backup.code, 0, "{backup:?}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(back_up().err, "it exists already");

    let restored = Database::sqlite();
    fs::rename(path, restored.file()).unwrap();
    let [events, requests] = ["", "_requests"].map(async |table| {
        restored
            .sql(&format!("SELECT count(*) FROM tower_webhook_inbox{table}"))
            .await
    });
    let events = events.await;
    assert_eq!(events, requests.await);
    let copy = App::receiving(restored.inbox().await, layer());
    assert_eq!(counts(&copy.inbox).await[0].to_string(), events);
    assert_eq!(copy.send("before-1099").await, "duplicate");
}

async fn an_inbox_of_format_1_is_exported_whole(database: &Database) {
    load_golden(database).await;
    let new = Database::sqlite();
    assert_eq!(
        run(&new.url, "import", export(&database.url).as_bytes()).code,
        0
    );
    let (old, new) = (
        Inbox::connect_existing(&database.url).await.unwrap(),
        new.inbox().await,
    );
    let events = old.list(&Filter::new(), 9).await.unwrap();
    assert_eq!(
        (events.len(), new.list(&Filter::new(), 9).await.unwrap()),
        (4, events.clone())
    );
    assert_eq!(
        old.search(&Filter::new(), None, 9).await.unwrap().events,
        new.search(&Filter::new(), None, 9).await.unwrap().events
    );
    assert_eq!(old.last_day().await.unwrap(), new.last_day().await.unwrap());
    for id in events.iter().map(|event| event.id) {
        assert_eq!(
            old.attempts(id).await.unwrap(),
            new.attempts(id).await.unwrap()
        );
        assert_eq!(
            format!("{:?}", old.request(id).await),
            format!("{:?}", new.request(id).await)
        );
    }
    assert_eq!(
        App::receiving(new, layer().scope("shop"))
            .send("purged")
            .await,
        "duplicate"
    );
}

async fn an_export_that_is_not_whole_changes_nothing(database: &Database) {
    let old = Database::sqlite();
    load_golden(&old).await;
    let file = old.folder.path().join("inbox.jsonl");
    let command = format!("export {}", file.display());
    assert_has(run(&old.url, &command, b"").out, "exported 4 events");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(run(&old.url, &command, b"").err, "exists");
    let whole = fs::read_to_string(&file).unwrap();
    let lines = Vec::from_iter(whole.lines());

    let with = |field: &str, value: Value| {
        let kind = if field == "status" {
            "attempt"
        } else {
            "event"
        };
        let line = lines
            .iter()
            .find(|line| line.contains(&format!(r#""record":"{kind}""#)));
        let mut record: Value = serde_json::from_str(line.unwrap()).unwrap();
        record[field] = value;
        whole
            .replace(line.unwrap(), &record.to_string())
            .into_bytes()
    };
    let utf16 = Vec::from_iter(
        format!("\u{feff}{whole}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    for (text, cause) in [
        (Vec::new(), "the export is empty"),
        (
            lines[..lines.len() - 1].join("\n").into(),
            "its last line is missing",
        ),
        (whole[..whole.len() / 2].into(), "not a whole JSON object"),
        (
            [&lines[..2], &lines[3..]].concat().join("\n").into(),
            "lines have been lost",
        ),
        (
            lines[1..].join("\n").into(),
            "line 1: it is not the first line of an export",
        ),
        (whole.repeat(2).into(), "follows the last line"),
        (
            whole.replace(r#""version":1}"#, r#""version":2}"#).into(),
            "a newer release",
        ),
        (
            whole.replacen(r#""id":1"#, r#""id":"1); --""#, 1).into(),
            "line 2: its id is not as an export writes it",
        ),
        (
            whole
                .replacen(r#""state":"pending""#, r#""state":"waiting""#, 1)
                .into(),
            "its state is not",
        ),
        (utf16, "UTF-16"),
        (with("id", Value::Null), "its id is not"),
        (with("id", i64::MAX.into()), "its id is not"),
        (with("attempts", u32::MAX.into()), "its attempts is not"),
        (with("size", (-1).into()), "its size is not"),
        (
            with("received_at", i64::MIN.into()),
            "its received_at is not",
        ),
        (with("retention", i64::MAX.into()), "its retention is not"),
        (with("status", 0.into()), "its status is not"),
    ] {
        let refused = run(&database.url, "import", &text);
        assert_eq!(refused.code, 2, "{cause}");
        assert_has(refused.err, cause);
        assert_eq!(database.sql("SELECT (SELECT count(*) FROM tower_webhook_inbox) + count(*) FROM tower_webhook_done").await, "0");
    }
    let as_saved = format!("\u{feff}{}\r\n\r\n", lines.join("\r\n\r\n"));
    assert_has(
        run(&database.url, "import", as_saved.as_bytes()).out,
        "imported 4 events",
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn an_import_waits_for_its_pipe_without_a_limit() {
    let (old, new) = (Database::sqlite(), Database::postgres());
    load_golden(&old).await;
    new.inbox().await;
    // Waiting for the usual limit would take a minute, so this looks at the setting.
    new.sql(
        "CREATE TABLE seen (setting text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen VALUES (current_setting('idle_in_transaction_session_timeout')); RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT ON tower_webhook_inbox_attempts FOR EACH ROW EXECUTE FUNCTION note()",
    )
    .await;
    assert_eq!(run(&new.url, "import", export(&old.url).as_bytes()).code, 0);
    assert_eq!(new.sql("SELECT DISTINCT setting FROM seen").await, "0");
}
