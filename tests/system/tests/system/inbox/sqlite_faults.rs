//! SQLite files that are full, locked, read-only, foreign or gone.

use std::fs;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use tower_webhook::inbox::{Inbox, State};
use tower_webhook::store::SqliteStore;

use super::rig::*;
use crate::support::{Receiver, assert_has, event, program};

async fn assert_refused(url: &str, cause: &str) {
    assert_has(Inbox::connect(url).await.unwrap_err(), cause);
    assert_has(SqliteStore::connect(url).await.unwrap_err(), cause);
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_refused_and_not_changed() {
    let database = Database::sqlite();
    let text = "a file of someone's notes, and no database\n".repeat(100);
    fs::write(database.file(), &text).unwrap();
    assert_refused(
        &database.url,
        "inbox.db\": error returned from database: (code: 26) file is not a database",
    )
    .await;
    assert_eq!(fs::read_to_string(database.file()).unwrap(), text);

    let database = Database::sqlite();
    database.sql("CREATE TABLE customers (name text)").await;
    let before = fs::read(database.file()).unwrap();
    assert_refused(&database.url, "it is not a database of tower-webhook").await;
    assert_eq!(fs::read(database.file()).unwrap(), before);
}

#[tokio::test]
async fn a_place_that_cannot_keep_events_is_refused() {
    let database = Database::sqlite();
    let folder = database.folder.path().display();
    for (url, cause) in [
        ("sqlite::memory:".to_owned(), "in memory"),
        ("sqlite://".to_owned(), "in memory or temporary"),
        (format!("{}?mode=memory", database.url), "in memory"),
        (format!("sqlite://{folder}"), "it is a folder"),
        (
            format!("sqlite://{folder}/missing/inbox.db"),
            "its folder does not exist",
        ),
        (
            format!("{}?colour=red", database.url),
            "the SQLite URL is not valid",
        ),
    ] {
        assert_refused(&url, cause).await;
    }
    assert_eq!(fs::read_dir(database.folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_read_only_file_is_refused_at_start_up_and_can_be_looked_at() {
    let database = Database::sqlite();
    App::receiving(database.inbox().await, layer())
        .send("a")
        .await;
    let url = format!("{}?mode=ro", database.url);
    assert_refused(&url, "readonly database").await;
    assert_eq!(
        counts(&Inbox::connect_existing(&url).await.unwrap()).await,
        [1, 0, 0, 0]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_locked_file_gives_503_and_a_result_waits_to_be_recorded() {
    let database = Database::sqlite();
    let layer = layer().lease(Duration::from_secs(1));
    let mut app = App::with(&database, layer, |worker| worker).await;
    let run = app.begin("before").await;
    let mut other = database.sqlite_connection().await;
    sqlx::raw_sql("BEGIN IMMEDIATE")
        .execute(&mut other)
        .await
        .unwrap();
    run.succeed();
    let (answer, start_up) = tokio::join!(app.send("during"), Inbox::connect(&database.url));
    assert_eq!(answer, "inbox_unavailable");
    assert_has(start_up.unwrap_err(), "kept the SQLite file locked");
    assert_eq!(counts(&app.inbox).await, [0, 1, 0, 0]);

    sqlx::raw_sql("COMMIT").execute(&mut other).await.unwrap();
    assert_eq!(app.wait_for("before", State::Done).await.attempts, 1);
    app.begin("during").await.succeed();
}

#[tokio::test]
async fn a_full_database_gives_503_and_keeps_what_it_acknowledged() {
    let database = Database::sqlite();
    let options = SqliteConnectOptions::new()
        .filename(database.file())
        .create_if_missing(true);
    let pool = SqlitePool::connect_with(options.pragma("max_page_count", "111"))
        .await
        .unwrap();
    let app = App::receiving(Inbox::from_sqlite_pool(&pool).await.unwrap(), layer());
    let mut answers = Vec::new();
    for number in 0..10 {
        answers.push(
            app.post(event(&number.to_string(), &" ".repeat(60_000)))
                .await,
        );
    }
    assert_eq!(answers, [["stored"; 5], ["inbox_unavailable"; 5]].concat());
    assert!(app.inbox.ready().await.is_err());
    let mut roomy = App::start(&database).await;
    assert!(
        roomy
            .runs
            .take(5)
            .await
            .iter()
            .all(|run| run.body.len() == 60_000)
    );
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn the_template_recovers_by_itself_from_a_disk_that_takes_no_more() {
    let database = Database::sqlite();
    // Past the limit a write then fails, and does not end the process.
    let mut command = Command::new("sh");
    command
        .env_clear()
        .args(["-c", "trap '' XFSZ; exec \"$0\""])
        .arg(program("axum-receiver").get_program());
    let template = Receiver::with_defaults(command, &[("WEBHOOK_INBOX", &database.url)]);
    let limit_files = |current| {
        let process = Pid::from_raw(template.process.id() as i32);
        prlimit(
            process,
            Resource::Fsize,
            Rlimit {
                current,
                maximum: None,
            },
        )
        .unwrap();
    };
    limit_files(Some(1 << 20));
    let body = " ".repeat(100_000);
    let statuses: Vec<u16> = (0..30)
        .map(|id| template.send(&id.to_string(), &body))
        .collect();
    let stored = statuses.iter().filter(|status| **status == 200).count();
    // The file and its log each hold up to ten.
    assert!(
        (1..21).contains(&stored) && statuses[29] == 503,
        "{statuses:?}"
    );
    assert_eq!(template.readiness(), 503);
    assert_has(template.process.log(), "disk I/O error");

    limit_files(None);
    assert_eq!(template.send("after", &body), 200);
    wait_for_counts(&database.inbox().await, [0, 0, stored as u64 + 1, 0]).await;
    assert_eq!(database.sql("PRAGMA integrity_check").await, "ok");
}

#[tokio::test]
async fn nothing_is_acknowledged_into_a_file_that_has_been_deleted() {
    let database = Database::sqlite();
    let inbox = database.inbox().await;
    let app = App::receiving(inbox, layer());
    assert_eq!(app.send("before").await, "stored");
    for entry in fs::read_dir(database.folder.path()).unwrap() {
        fs::remove_file(entry.unwrap().path()).unwrap();
    }
    assert_eq!(
        [app.send("a").await, app.send("a").await],
        ["inbox_unavailable"; 2]
    );
    assert!(!database.file().exists());
}

#[tokio::test]
async fn a_backup_of_a_live_inbox_opens_and_a_stopped_inbox_has_no_log() {
    let database = Database::sqlite();
    let backup = Database::sqlite();
    let app = App::receiving(database.inbox().await, layer());
    app.send("a").await;
    database
        .sql(&format!("VACUUM INTO '{}'", backup.file().display()))
        .await;
    App::start(&backup).await.runs.expect("a#1").await.succeed();
    assert_eq!(backup.sql("PRAGMA journal_mode").await, "wal");

    app.inbox.shutdown(PATIENCE).await;
    let files = || fs::read_dir(database.folder.path()).unwrap().count();
    eventually("the log is gone", async || (files() == 2).then_some(())).await;
    assert!(database.folder.path().join("inbox.db-reserve").exists());
}
