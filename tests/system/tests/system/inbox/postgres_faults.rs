//! A Postgres server that crashes, is far away, loses replies, or is set up in an unusual way.

use std::time::Duration;

use futures_util::future::join_all;
use sqlx::{Connection, PgConnection};
use system_tests::Proxy;
use tower_webhook::inbox::{Inbox, State};
use tower_webhook::store::StoreErrorKind;

use super::rig::*;
use crate::support::{assert_has, events};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_crash_of_the_server_loses_nothing_even_where_it_commits_lazily() {
    let mut database = Database::postgres_with(&["synchronous_commit=off", "wal_writer_delay=10s"]);
    let layer = layer().lease(Duration::from_secs(2));
    let mut app = App::with(&database, layer, |worker| worker.concurrency(1)).await;
    let run = app.begin("running").await;
    // It must not take the event for lost because the outage has outlasted the lease.
    let mut rival = App::start(&database).await;
    let waiting = App::receiving(database.inbox().await, super::rig::layer().scope("other"));
    assert_eq!(waiting.send("last").await, "stored");

    database.postgres.as_mut().unwrap().kill();
    assert_eq!(app.send("during").await, "inbox_unavailable");
    assert!(app.inbox.ready().await.is_err());
    tokio::time::sleep(Duration::from_secs(3)).await;
    database.postgres.as_mut().unwrap().start_again();

    eventually("it is ready", async || app.inbox.ready().await.ok()).await;
    rival.expect_none().await;
    run.succeed();
    assert_eq!(app.wait_for("running", State::Done).await.attempts, 1);
    assert_eq!(waiting.send("last").await, "duplicate");
    assert_eq!(app.send("during").await, "stored");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_burst_passes_a_slow_link_and_a_link_that_loses_replies_is_replaced() {
    let database = Database::postgres();
    let proxy = Proxy::to(database.postgres.as_ref().unwrap().port);
    let inbox = Inbox::connect(&proxy.url(&database.url)).await.unwrap();
    let mut app = App::on(inbox, layer(), |worker| worker);
    proxy.delay_replies(20);
    let answers = join_all(
        events("e", 500, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    assert_eq!(answers, ["stored"; 500]);
    for _ in 0..500 {
        app.runs.next().await.succeed();
    }
    wait_for_counts(&app.inbox, [0, 0, 500, 0]).await;

    proxy.lose_replies();
    eventually("it is stored", async || {
        (app.send("a").await != "inbox_unavailable").then_some(())
    })
    .await;
    app.runs.expect("a#1").await.succeed();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_row_that_someone_keeps_locked_holds_up_no_other_event() {
    let database = Database::postgres();
    let mut app = App::start(&database).await;
    let locked = app.begin("locked").await;
    join_all(
        events("e", 30, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    let others = app.runs.take(30).await;
    let mut connection = PgConnection::connect(&database.url).await.unwrap();
    let lock = "BEGIN; SELECT FROM tower_webhook_inbox WHERE dedup_key = 'locked' FOR UPDATE";
    sqlx::raw_sql(lock).execute(&mut connection).await.unwrap();

    locked.succeed();
    others.into_iter().for_each(Run::succeed);
    wait_for_counts(&app.inbox, [0, 1, 30, 0]).await;
    connection.close().await.unwrap();
    wait_for_counts(&app.inbox, [0, 0, 31, 0]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn it_works_with_its_own_migration_and_few_rights_and_names_a_missing_one() {
    let database =
        Database::postgres_with(&["fsync=off", "default_transaction_isolation=serializable"]);
    database.sql(Inbox::POSTGRES_SCHEMA).await;
    database
        .sql("CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO app")
        .await;
    let url = database.url.replace("postgres@", "app@");
    let mut app = App::on(Inbox::connect(&url).await.unwrap(), layer(), |worker| {
        worker
    });
    app.begin("a").await.succeed();
    app.wait_for("a", State::Done).await;

    database
        .sql("REVOKE DELETE ON tower_webhook_inbox_requests FROM app")
        .await;
    let error = Inbox::connect(&url).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Config);
    assert_has(
        error,
        "permission denied for table tower_webhook_inbox_requests",
    );
    assert_eq!(
        counts(&Inbox::connect_existing(&url).await.unwrap()).await,
        [0, 0, 1, 0]
    );
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_database_that_cannot_keep_every_event_is_refused_at_start_up() {
    let database = Database::postgres();
    database
        .sql("CREATE DATABASE old ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
        .await;
    let old = format!("{}old", database.url.strip_suffix("postgres").unwrap());
    assert_has(
        Inbox::connect(&old).await.unwrap_err(),
        "its encoding is LATIN1",
    );

    database.inbox().await;
    database
        .sql("ALTER DATABASE postgres SET default_transaction_read_only = on")
        .await;
    assert_has(
        Inbox::connect(&database.url).await.unwrap_err(),
        "read-only",
    );
    let error = Inbox::connect("postgres://app:hunter2@127.0.0.1:1/app")
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("Postgres at 127.0.0.1:1") && !error.contains("hunter2"),
        "{error}"
    );
}
