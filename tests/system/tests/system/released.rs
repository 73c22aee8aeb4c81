//! What the released commit has stored, and its replicas beside today's.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use axum::response::IntoResponse;
use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::Value;
use system_tests::{Postgres, Redis, Released, Signal, until};
use tower_webhook::inbox::Inbox;

use crate::chaos::{EVENTS, storm_of};
use crate::inbox::rig::{Database, wait_for_counts};
use crate::replicas::{Fleet, a_killed_replica_is_taken_over, racing_copies_run_once};
use crate::serve::rig::{App, FORWARD_SECRET, Site, header};
use crate::support::*;

fn released_program(path: &str) -> Command {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let targets = "-p system-tests -p tower-webhook --example replica --bin tower-webhook";
        Released::check_out().build(&Vec::from_iter(targets.split(' ')), "debug")
    });
    let mut command = Command::new(FOLDER.join(path));
    command.env_clear();
    command
}

fn released(fleet: &Fleet) -> Receiver {
    fleet.replica_of(released_program("examples/replica"))
}

fn released_gateway(site: &Site, arguments: &str) -> Receiver {
    let mut command = released_program("tower-webhook");
    command
        .current_dir(&site.0)
        .arg("serve")
        .args(arguments.split_whitespace());
    Receiver::with_defaults(command, &[("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET)])
}

/// `empty` gives a fleet whose store holds nothing.
fn they_share_their_records(empty: impl Fn() -> Fleet) {
    let fleet = empty();
    racing_copies_run_once(&fleet, [released(&fleet), fleet.replica()]);
    a_killed_replica_is_taken_over(&fleet, released(&fleet), fleet.replica());
    assert_eq!(released(&fleet).send("slow", "{}"), 200);

    let fleet = empty();
    a_killed_replica_is_taken_over(&fleet, fleet.replica(), released(&fleet));
    assert_eq!(fleet.replica().send("slow", "{}"), 200);
}

#[test]
#[ignore = "needs redis-server and the repository's history"]
fn on_redis() {
    let redis = Redis::start("");
    they_share_their_records(|| {
        redis.cli("flushall");
        Fleet::on(redis.url())
    });
}

#[test]
#[ignore = "needs Postgres and the repository's history"]
fn on_postgres() {
    let postgres = Postgres::start(&["fsync=off", "max_connections=200"]);
    they_share_their_records(|| {
        postgres.sql("DROP TABLE IF EXISTS tower_webhook_leases, tower_webhook_done");
        Fleet::on(postgres.url())
    });

    let fleet = Fleet::committing(&postgres, postgres.url(), "READ COMMITTED");
    storm_of(&fleet, |number| {
        if number == 0 {
            released(&fleet)
        } else {
            fleet.replica()
        }
    });
    let rows = postgres.sql("SELECT count(*), count(DISTINCT id) FROM effects");
    assert_eq!(rows, format!("{EVENTS}|{EVENTS}"));
}

/// An event from one of several GitHub Apps. Its body is its id.
fn push(id: &str) -> Request<Bytes> {
    let mut request = signer("github", SECRET)
        .with_id(id)
        .sign(id.to_owned())
        .unwrap();
    request.headers_mut().insert("x-github-hook-id", 7.into());
    request
}

fn the_released_inbox_opens_whole(url: &str) {
    let site = Site::new();
    let inbox = |arguments: &str| -> Value {
        Run::of(
            &mut site.command(&format!("inbox {arguments} --json --inbox {url}")),
            b"",
        )
        .json()
    };
    let wait_until =
        |state: &str, count: u64| until(state, || (inbox("stats")[state] == count).then_some(()));
    let app = App::start(|request| {
        let is_early = matches!(header(request, "webhook-attempt"), "1" | "2");
        let fails = is_early && request.body() != "done";
        Some(
            if fails {
                StatusCode::IM_A_TEAPOT
            } else {
                StatusCode::OK
            }
            .into_response(),
        )
    });
    let arguments = format!("--scheme github --forward {} --inbox {url}", app.url());
    for (id, delays, calls) in [
        ("done", "none", 1),
        ("dead", "1ms", 3),
        ("pending", "1ms,1h", 5),
    ] {
        let mut old = released_gateway(&site, &format!("{arguments} --retries {delays}"));
        assert_eq!(post(&old.url, &push(id)), 200);
        app.wait_for(calls);
        old.process.signal(Signal::TERM);
        assert!(old.process.wait().success());
    }
    let before = app.seen();

    let gateway = site.serve(&arguments, &[]);
    let states = ["1", "2", "3"].map(|id| inbox(&format!("show {id}"))["state"].clone());
    assert_eq!(states, ["done", "dead", "pending"]);
    assert_has(&inbox("show 2")["history"][1]["cause"], "418");
    for id in ["done", "pending"] {
        assert_has(answer(&gateway.url, &push(id)).1, "duplicate");
    }
    assert_eq!(post(&gateway.url, &push("dead")), 200);
    inbox("retry 3");
    wait_until("done", 3);
    assert_eq!(app.seen().len(), before.len() + 2);
    for again in &app.seen()[before.len()..] {
        let first = before
            .iter()
            .find(|first| first.body() == again.body())
            .unwrap();
        assert_eq!(header(again, "webhook-id"), header(first, "webhook-id"));
        assert_eq!(header(again, "x-github-hook-id"), "7");
    }

    // A replica that has not been replaced yet can still start, receive and forward.
    drop(gateway);
    let old = released_gateway(&site, &format!("{arguments} --retries 1ms,1ms"));
    assert_eq!(post(&old.url, &push("late")), 200);
    wait_until("done", 4);
}

#[test]
#[ignore = "needs the repository's history"]
fn its_inbox_opens_whole_on_sqlite() {
    the_released_inbox_opens_whole("sqlite://webhooks.db");
}

#[test]
#[ignore = "needs Postgres and the repository's history"]
fn its_inbox_opens_whole_on_postgres() {
    the_released_inbox_opens_whole(&Postgres::start(&["fsync=off"]).url());
}

/// How many done events the inbox has when it is migrated.
const HISTORY: usize = 200_000;

fn it_keeps_serving_through_a_migration(database: &Database) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (site, app) = (Site::new(), App::accepting());
    let arguments = format!(
        "--scheme clerk --forward {} --inbox {}",
        app.url(),
        database.url
    );
    let named = |id: &str| event(id, id);
    // It makes the tables. It must not run while the history is written, which locks a SQLite file.
    drop(released_gateway(&site, &arguments));
    let key = match database.postgres {
        Some(_) => "decode(md5(i::text), 'hex')",
        None => "CAST(printf('%016d', i) AS BLOB)",
    };
    let history = format!(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {HISTORY})
        INSERT INTO tower_webhook_inbox (key, scope, state, due_at, received_at, retention, size)
        SELECT {key}, 'history', 'done', 4102444800000, 0, 0, 0 FROM n"
    );
    runtime.block_on(database.sql(&history));
    let old = released_gateway(&site, &arguments);

    let (sent, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    let keep_sending = || {
        while !is_over.load(Relaxed) && sent.load(Relaxed) < 100_000 {
            let id = sent.fetch_add(1, Relaxed);
            assert_eq!(
                answer(&old.url, &named(&id.to_string())),
                (200, String::new())
            );
            thread::sleep(Duration::from_millis(2));
        }
    };
    let new = thread::scope(|scope| {
        let senders = [(); 4].map(|()| scope.spawn(keep_sending));
        let wait_for_more = || {
            let enough = sent.load(Relaxed) + 50;
            until("more events", || {
                assert!(!senders.iter().any(|sender| sender.is_finished()));
                (sent.load(Relaxed) > enough).then_some(())
            });
        };
        let upgrade = catch_unwind(AssertUnwindSafe(|| {
            wait_for_more();
            let migrate = format!("inbox migrate --inbox {}", database.url);
            assert_has(
                Run::of(&mut site.command(&migrate), b"").out,
                "from stored format 1 to 2",
            );
            wait_for_more();
            let new = site.serve(&arguments, &[]);
            wait_for_more();
            new
        }));
        is_over.store(true, Relaxed);
        upgrade.unwrap()
    });

    // Each knows the other's events, and the old one can still start.
    let sent = sent.into_inner();
    assert_has(answer(&new.url, &named("0")).1, "duplicate");
    assert_eq!(post(&new.url, &named("new")), 200);
    let restarted = released_gateway(&site, &arguments);
    assert_has(answer(&restarted.url, &named("new")).1, "duplicate");
    let inbox = runtime
        .block_on(Inbox::connect_existing(&database.url))
        .unwrap();
    runtime.block_on(wait_for_counts(
        &inbox,
        [0, 0, (HISTORY + sent + 1) as u64, 0],
    ));
    let bodies = BTreeSet::from_iter(app.seen().iter().map(|request| request.body().clone()));
    assert_eq!([bodies.len(), app.seen().len()], [sent + 1; 2]);
    assert!(
        !old.process.log().contains("ERROR"),
        "{}",
        old.process.log()
    );
}

#[test]
#[ignore = "needs the repository's history"]
fn it_keeps_serving_through_a_migration_on_sqlite() {
    it_keeps_serving_through_a_migration(&Database::sqlite());
}

#[test]
#[ignore = "needs Postgres and the repository's history"]
fn it_keeps_serving_through_a_migration_on_postgres() {
    it_keeps_serving_through_a_migration(&Database::postgres());
}

#[test]
#[ignore = "needs Postgres, PgBouncer and the repository's history"]
fn it_keeps_serving_through_a_migration_behind_pgbouncer() {
    it_keeps_serving_through_a_migration(&Database::pooled());
}

#[test]
#[ignore = "needs the repository's history"]
fn the_keys_in_its_sqlite_store_still_count() {
    let slack = |id: &str| {
        let body = format!(r#"{{"type":"event_callback","event_id":"{id}","api_app_id":"A1"}}"#);
        signer("slack", SECRET).sign(body).unwrap()
    };
    let standard = |id: &str| event(id, "{}");
    for (scheme, event) in [("clerk", standard as fn(&str) -> _), ("slack", slack)] {
        let (site, app) = (Site::new(), App::accepting());
        let arguments = format!(
            "--scheme {scheme} --forward {} --direct --store sqlite://keys.db",
            app.url()
        );
        assert_eq!(
            post(&released_gateway(&site, &arguments).url, &event("old")) / 100,
            2
        );
        let gateway = site.serve(&arguments, &[]);
        assert_has(answer(&gateway.url, &event("old")).1, "duplicate");
        assert_eq!(post(&gateway.url, &event("new")) / 100, 2);
        assert_eq!(app.seen().len(), 2);
    }
}
