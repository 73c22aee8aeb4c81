//! `tower-webhook inbox`.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use tower_webhook::HandlerError;
use tower_webhook::inbox::{RetrySchedule, State};

use super::rig::{self, App, Database, HOUR, counts, layer};
use crate::support::*;

on_each_backend!(it_shows_what_the_inbox_holds, it_changes_one_event_or_many);

const HOSTILE: &str = "a\u{1b}[2J\tb\r\nc\u{9b}1m\u{7f}\u{202e}";

/// The events 1 to 5: done, dead, dead with hostile text, pending after a failure, and running.
async fn fill(database: &Database) -> (App, rig::Run) {
    let retries = RetrySchedule::new([HOUR]);
    let mut app = App::with(database, layer().scope("shop"), |worker| {
        worker.retries(retries)
    })
    .await;
    app.begin("done").await.succeed();
    for (id, text) in [("dead", "paid"), ("hostile", HOSTILE)] {
        app.post(event(id, &json!({ "type": text }).to_string()))
            .await;
        app.runs
            .next()
            .await
            .answer(HandlerError::new(format!("no {text}")).permanent());
    }
    app.begin("pending").await.fail();
    let running = app.begin("running").await;
    rig::wait_for_counts(&app.inbox, [1, 1, 1, 2]).await;
    (app, running)
}

fn inbox(database: &Database, arguments: &str) -> Run {
    let mut command = cli_command(&format!("inbox {arguments}"), "");
    Run::of(command.env("WEBHOOK_INBOX", &database.url), b"")
}

fn ids(run: &Run) -> Vec<i64> {
    let id = |line| {
        serde_json::from_str::<Value>(line).unwrap()["id"]
            .as_i64()
            .unwrap()
    };
    assert_eq!(run.code, 0, "{run:?}");
    run.out.lines().map(id).collect()
}

async fn it_shows_what_the_inbox_holds(database: &Database) {
    let _running = fill(database).await;
    let totals = cli(&format!("inbox --inbox {} stats --json", database.url)).json();
    assert_eq!(
        ["pending", "running", "done", "dead"].map(|state| &totals[state]),
        [1, 1, 1, 2]
    );
    let stats = inbox(database, "stats").out;
    assert_has(
        &stats,
        "endpoint  pending  running  done  dead  oldest pending\nshop      1        1        1     2     ",
    );

    for (filters, expected) in [
        ("", &[1, 2, 3, 4, 5][..]),
        ("--state Dead", &[2, 3]),
        ("--type paid", &[2]),
        ("--key pending --endpoint shop", &[4]),
        ("--endpoint other", &[]),
        ("--since 1H --limit 2", &[1, 2]),
        ("--until 1h", &[]),
        (
            "--since 2020-01-01 --until 2100-01-01T00:00:00+01:00 --state done",
            &[1],
        ),
    ] {
        assert_eq!(
            ids(&inbox(database, &format!("list --json {filters}"))),
            expected,
            "{filters}"
        );
    }
    let dead = inbox(database, "list --json --key dead").json();
    assert_eq!(
        [&dead["key"], &dead["state"], &dead["attempts"]],
        [&json!("dead"), &json!("dead"), &json!(1)]
    );
    let shown = inbox(database, "show 3 --json").json();
    assert_eq!(
        [&shown["type"], &shown["history"][0]["cause"]],
        [HOSTILE, &format!("no {HOSTILE}")]
    );
    let shown = inbox(database, "show 4").out;
    for part in [
        "state         pending\n",
        "next attempt  20",
        "\n1        20",
        "answered 500",
    ] {
        assert_has(&shown, part);
    }

    assert_eq!(inbox(database, "list").out.lines().count(), 6);
    for arguments in ["list", "list --json", "show 3", "show 3 --json"] {
        let mut command = cli_command(&format!("inbox {arguments} --inbox {}", database.url), "");
        let out = Run::of(command.env("CLICOLOR_FORCE", "1"), b"").out;
        assert!(
            out.contains("[2J") && !out.contains(|c: char| c.is_control() && c != '\n'),
            "{out:?}"
        );
    }

    let path = database.folder.path().join("request.http");
    assert_eq!(
        inbox(database, &format!("show 2 --request {}", path.display())).code,
        0
    );
    assert_eq!(cli(&format!("verify {}", path.display())).code, 0);
    assert_eq!(inbox(database, "show 2 --body -").out, r#"{"type":"paid"}"#);
    let missing = inbox(database, "show 99");
    assert!(
        missing.code == 1 && missing.err.contains("no event 99"),
        "{missing:?}"
    );
}

async fn it_changes_one_event_or_many(database: &Database) {
    let (app, _running) = fill(database).await;
    // Nothing takes the events that become pending.
    database
        .sql("UPDATE tower_webhook_inbox SET scope = 'idle'")
        .await;
    for (arguments, code, text) in [
        ("retry", 2, "this will retry 2 dead events; give --yes"),
        ("delete 1 2", 2, "this will delete 2 events; give --yes"),
        ("retry 5", 1, "event 5 is running"),
        (
            "delete --state running --yes",
            2,
            "cannot delete a running event",
        ),
        ("delete 1 99 --yes", 1, "no event 99"),
        ("delete 1 --state dead", 1, "does not match the filters"),
        ("delete --key done --yes", 0, "deleted 0 dead events"),
        ("retry --key done --yes", 0, "give --state"),
        ("retry evt_1", 2, "use `inbox list --key`"),
        ("show evt_1", 2, "use `inbox list --key`"),
        ("list --state lost", 2, "the states are"),
        ("list --since yesterday", 2, "write an age"),
    ] {
        let run = inbox(database, arguments);
        assert_eq!(run.code, code, "{run:?}");
        assert_has(run.out + &run.err, text);
        assert_eq!(counts(&app.inbox).await, [1, 1, 1, 2], "{arguments}");
    }
    for (arguments, text, after) in [
        ("retry 1", "retried 1 event\n", [2, 1, 0, 2]),
        (
            "retry --type paid --yes --json",
            "{\"retried\":1}\n",
            [3, 1, 0, 1],
        ),
        ("delete 3", "deleted 1 event\n", [3, 1, 0, 0]),
        (
            "delete --state pending -y",
            "deleted 3 pending events\n",
            [0, 1, 0, 0],
        ),
    ] {
        let run = inbox(database, arguments);
        assert_eq!((run.code, &*run.out), (0, text), "{run:?}");
        assert_eq!(counts(&app.inbox).await, after);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_a_terminal_it_asks_and_writes_no_raw_request() {
    let database = Database::sqlite();
    let (app, _running) = fill(&database).await;
    let command =
        |arguments| cli_command(&format!("inbox {arguments} --inbox {}", database.url), "");
    for (answer, code, dead) in [("\n", 1, 2), ("no\n", 1, 2), ("Y\n", 0, 0)] {
        let (mut user, program) = terminal();
        user.write_all(answer.as_bytes()).unwrap();
        let output = command("delete").stdin(program).output().unwrap();
        assert_has(
            String::from_utf8(output.stderr).unwrap(),
            "this will delete 2 dead events; continue? [y/N]",
        );
        assert_eq!(
            (output.status.code(), counts(&app.inbox).await[3]),
            (Some(code), dead)
        );
    }
    let (_user, program) = terminal();
    let output = command("show 1 --body -").stdout(program).output().unwrap();
    assert_has(
        String::from_utf8(output.stderr).unwrap(),
        "could control the terminal",
    );
    app.wait_for("done", State::Done).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_list_goes_through_many_pages() {
    let database = Database::sqlite();
    database.inbox().await;
    database
        .sql("WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < 4500)
            INSERT INTO tower_webhook_inbox (key, scope, state, due_at, received_at, retention, size)
            SELECT randomblob(16), 's', 'dead', 0, 0, 1, 1 FROM numbers")
        .await;
    assert_eq!(
        ids(&inbox(&database, "list --json")),
        Vec::from_iter(1..=4500)
    );
    assert_eq!(
        ids(&inbox(&database, "list --json --limit 2001")).len(),
        2001
    );
    assert_eq!(
        inbox(&database, "retry --yes").out,
        "retried 4500 dead events\n"
    );
}

#[test]
fn a_mistyped_path_is_an_error_and_makes_no_file() {
    let database = Database::sqlite();
    for arguments in ["stats", "list", "show 1", "retry 1", "delete --yes"] {
        let run = inbox(&database, arguments);
        assert!(
            run.code == 2 && run.err.contains("inbox.db\": it does not exist"),
            "{run:?}"
        );
    }
    let run = cli(&format!("forget a --store {}", database.url));
    assert!(
        run.code == 2 && run.err.contains("it does not exist"),
        "{run:?}"
    );
    assert_eq!(fs::read_dir(database.folder.path()).unwrap().count(), 0);

    fs::write(database.file(), "").unwrap();
    assert_has(inbox(&database, "stats").err, "it contains no inbox");
    assert_eq!(fs::read(database.file()).unwrap(), b"");
    assert_has(
        cli("inbox stats").err,
        "give --inbox URL, or set WEBHOOK_INBOX",
    );
}

#[test]
fn the_help_shows_no_password() {
    for arguments in ["inbox --help", "inbox list --help", "forget --help"] {
        let url = "postgres://app:hunter2@127.0.0.1/app";
        let run = Run::of(
            cli_command(arguments, "").envs([("WEBHOOK_INBOX", url), ("WEBHOOK_STORE", url)]),
            b"",
        );
        assert!(run.code == 0 && !run.out.contains("hunter2"), "{run:?}");
    }
}
