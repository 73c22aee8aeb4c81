//! `tower-webhook inbox`.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tower_webhook::HandlerError;
use tower_webhook::inbox::{Filter, RetrySchedule, State};

use super::operator::add_dead_events;
use super::rig::{self, App, Database, HOUR, counts, layer};
use crate::support::*;

on_each_backend!(
    it_shows_what_the_inbox_holds,
    it_changes_one_event_or_many,
    it_hides_tokens_and_credentials,
    a_change_takes_only_what_the_question_counted,
);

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

fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n') || c == '\u{202e}'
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
        "endpoint  pending  running  done  dead  oldest pending  queue\nshop      1        1        1     2     ",
    );

    for (filters, expected) in [
        ("", &[1, 2, 3, 4, 5][..]),
        ("--state Dead", &[2, 3]),
        ("--type paid", &[2]),
        ("--key pending --endpoint shop", &[4]),
        ("--type p*d", &[2]),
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
        assert!(out.contains("[2J") && !out.contains(is_unsafe), "{out:?}");
    }

    let path = database.folder.path().join("request.http");
    assert_eq!(
        inbox(database, &format!("show 2 --request {}", path.display())).code,
        0
    );
    assert_eq!(cli(&format!("verify {}", path.display())).code, 0);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_eq!(inbox(database, "show pending --json").json()["id"], 4);
    for command in ["list", "stats", "retry", "delete"] {
        let run = inbox(database, &format!("{command} --endpoint other"));
        assert_eq!(run.code, 2);
        assert_has(run.err, "has no scope other; its scopes are: shop");
    }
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
        (
            "retry --all",
            2,
            "this will retry 2 dead events; give --yes",
        ),
        ("retry --yes", 2, "no event was named"),
        ("replay --yes", 2, "no event was named"),
        ("delete --yes", 2, "or --all to delete every dead event"),
        ("delete --yes --key=", 2, "it is empty"),
        ("delete --yes --type=", 2, "it is empty"),
        ("delete --yes --tenant=", 2, "it is empty"),
        ("delete --yes --endpoint=", 2, "it is empty"),
        ("delete --yes --since=", 2, "write an age"),
        ("delete --yes --since 1M", 2, "minutes or months"),
        ("delete --yes --until 1M", 2, "minutes or months"),
        (
            "delete --since 1960-01-01 --until 2100-01-01T01:00:00+01:00",
            2,
            "2 dead events that arrived since 1970-01-01T00:00:00Z and before 2100-01-01T00:00:00Z;",
        ),
        ("list --since 1h --until 2h", 2, "no event can have arrived"),
        (
            "retry 1",
            1,
            "event 1 is done; to run it again, use `inbox replay`",
        ),
        ("retry --state done --yes", 2, "use `inbox replay`"),
        (
            "replay 2",
            1,
            "event 2 is dead; to run it, use `inbox retry`",
        ),
        ("delete 1 2", 2, "this will delete 2 events; give --yes"),
        ("retry 5", 1, "event 5 is running"),
        (
            "delete --state running --yes",
            2,
            "cannot delete a running event",
        ),
        ("delete 1 99 --yes", 1, "no event 99"),
        ("delete 2 --state dead", 2, "but not both"),
        ("delete 2 --all --yes", 2, "but not both"),
        ("delete --key done --yes", 0, "deleted 0 dead events"),
        ("retry --key done --yes", 0, "give --state"),
        ("retry evt_1", 2, "`inbox show` finds it"),
        ("show evt_1", 1, "no event evt_1"),
        ("list --state lost", 2, "the states are"),
        ("list --since yesterday", 2, "write an age"),
    ] {
        let run = inbox(database, arguments);
        assert_eq!(run.code, code, "{run:?}");
        assert_has(run.out + &run.err, text);
        assert_eq!(counts(&app.inbox).await, [1, 1, 1, 2], "{arguments}");
    }
    for (arguments, text, after) in [
        ("replay 1", "replayed 1 event\n", [2, 1, 0, 2]),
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

async fn it_hides_tokens_and_credentials(database: &Database) {
    let mut app = App::start(database).await;
    let mut request = event("a", "{}");
    *request.uri_mut() = "/?token=hunter2&aHVudGVyMg==".parse().unwrap();
    let echo = "https://example.com/?token=hunter2".parse().unwrap();
    request.headers_mut().insert("x-first-url", echo);
    app.post(request).await;
    let cause = "Why? It moved to <a href=\"/login?token=hunter2\">here</a>";
    let run = app.runs.next().await;
    run.answer(HandlerError::new(cause).permanent());
    app.wait_for("a", State::Dead).await;
    // A process that did not know this header for a credential has stored it.
    database
        .sql(
            r#"UPDATE tower_webhook_inbox_requests SET head =
            replace(head, '"headers":[', '"headers":[["cf-access-client-secret","sesame"],')"#,
        )
        .await;

    for arguments in [
        "list",
        "list --json",
        "show 1",
        "show 1 --json",
        "show 1 --request -",
    ] {
        let hidden = inbox(database, arguments).out;
        assert_has(&hidden, "?token=hidden");
        assert!(
            !hidden.contains("hunter2") && !hidden.contains("aHVu"),
            "{hidden}"
        );
        let shown = inbox(database, &format!("{arguments} --show-query")).out;
        assert_has(&shown, "?token=hunter2");
        assert!(!(hidden + &shown).contains("sesame"), "{arguments}");
    }
    assert_eq!(
        inbox(database, "list --json").json()["last_cause"],
        cause.replace("hunter2", "hidden")
    );
    assert_has(
        inbox(database, "show 1 --request -").err,
        "give --show-query",
    );
}

async fn a_change_takes_only_what_the_question_counted(database: &Database) {
    let inbox = database.inbox().await;
    add_dead_events(database, 3).await;
    let set = async |id, state| {
        let statement = format!("UPDATE tower_webhook_inbox SET state = '{state}' WHERE id = {id}");
        database.sql(&statement).await
    };
    set(1, "pending").await;
    let (mut user, program) = terminal();
    let mut command = cli_command(&format!("inbox delete --all --inbox {}", database.url), "");
    let command = command.stdin(program).stdout(Stdio::null());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut question = Vec::new();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    stderr.read_until(b']', &mut question).unwrap();
    assert_has(String::from_utf8(question).unwrap(), "delete 2 dead events");

    set(1, "dead").await;
    set(2, "pending").await;
    add_dead_events(database, 1).await;
    user.write_all(b"y\n").unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(inbox.ids(&Filter::new()).await.unwrap(), [1, 2, 4]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_cause_is_shown_whole_and_once() {
    let database = Database::sqlite();
    let mut app = App::start(&database).await;
    app.begin("a").await.fail();
    app.runs.next().await.fail();
    app.runs.next().await.fail();
    app.wait_for("a", State::Dead).await;
    let styles = "p { color: red } ".repeat(230);
    let cause = format!("Location: https://shop.example/a\r\n\r\n{styles}\n\tbad host\u{9b}");
    let statement = format!("UPDATE tower_webhook_inbox_attempts SET cause = '{cause}'");
    database.sql(&statement).await;

    let shown = inbox(&database, "show 1").out;
    let (table, causes) = shown.split_once("\ncause of attempts 1, 2, 3\n").unwrap();
    assert!(table.lines().all(|line| line.len() < 160), "{table}");
    let styles = styles.trim_end();
    assert_eq!(
        causes,
        format!("  Location: https://shop.example/a\n  {styles}\n    bad host\\u{{9b}}\n")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_that_several_events_have_names_them() {
    let database = Database::sqlite();
    for (scope, number) in [("shop", "7000"), ("blog", "7001")] {
        let app = App::receiving(database.inbox().await, layer().scope(scope));
        app.send("msg_123").await;
        app.send(number).await;
    }
    let run = inbox(&database, "show msg_123");
    assert_eq!(run.code, 2);
    assert_has(run.err, "1 (in the scope shop), 3 (in the scope blog)");
    assert_eq!(inbox(&database, "show 7001 --json").json()["id"], 4);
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
        let output = command("delete --all").stdin(program).output().unwrap();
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
    add_dead_events(&database, 4500).await;
    assert_eq!(
        ids(&inbox(&database, "list --json")),
        Vec::from_iter(1..=4500)
    );
    assert_eq!(
        ids(&inbox(&database, "list --json --limit 2001")).len(),
        2001
    );
    assert_eq!(
        inbox(&database, "retry --all --yes").out,
        "retried 4500 dead events\n"
    );
}

#[test]
fn a_mistyped_path_is_an_error_and_makes_no_file() {
    let database = Database::sqlite();
    for arguments in ["stats", "list", "show 1", "retry 1", "delete --all"] {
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

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_event_is_in_none_of_the_files_while_the_service_runs() {
    let database = Database::sqlite();
    let app = App::receiving(database.inbox().await, layer());
    for name in ["Ada-Lovelace", "Alan-Turing"] {
        let body = json!({ "type": name, "text": name.repeat(2000) });
        assert_eq!(app.post(event(name, &body.to_string())).await, "stored");
    }
    // Reading the files here would drop this process's locks on them.
    let is_stored = |name: &str| {
        let mut grep = Command::new("grep");
        grep.args(["-rq", name]).arg(database.folder.path());
        grep.status().unwrap().success()
    };
    assert!(is_stored("Lovelace"));
    assert_eq!(inbox(&database, "delete 1").code, 0);
    assert!(!is_stored("Lovelace") && is_stored("Turing"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_webhook_id_is_found_in_a_scope_that_has_no_record() {
    let database = Database::sqlite();
    database.inbox().await;
    add_dead_events(&database, 3).await;
    let name_one = "UPDATE tower_webhook_inbox SET dedup_key = 'evt_1' WHERE id = 2";
    database.sql(name_one).await;
    // The id of evt_1 under the scheme stripe, computed with Python's hashlib.
    let shown = inbox(
        &database,
        "show msg_3065a66cb5320de92a7e3ebb31c69a7d --json",
    );
    assert_eq!(shown.json()["id"], 2);
}
