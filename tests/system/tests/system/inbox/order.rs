//! Events of one order key run one at a time, in the order of their acknowledgement.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::routing::{MethodRouter, post, post_service};
use futures_util::future::join_all;
use tower_webhook::inbox::{Filter, OrderKey, RetrySchedule, State, WaitReason, Worker};
use tower_webhook::{Delivery, HandlerError};

use super::rig::*;
use crate::support::{assert_has, event};

on_each_backend!(
    a_failing_event_holds_back_its_own_key_until_it_is_done_dead_or_deleted,
    a_dead_event_that_comes_back_waits_for_the_one_that_runs,
    a_late_success_does_not_release_the_key_while_another_attempt_runs,
    a_worker_that_cannot_renew_its_lease_stops_the_handler,
    a_turn_that_something_else_has_lost_is_passed_on,
    events_of_one_batch_run_as_they_arrived,
    two_replicas_lose_no_turn_and_give_none_twice,
);

fn ordered(worker: Worker<MethodRouter>) -> Worker<MethodRouter> {
    worker.order_by("/key".parse().unwrap())
}

/// The key of an event is the first letter of its id.
async fn send(app: &App, ids: &[&str]) {
    for id in ids {
        let body = format!(r#"{{"key":"{}"}}"#, &id[..1]);
        assert_eq!(app.post(event(id, &body)).await, "stored");
    }
}

async fn a_failing_event_holds_back_its_own_key_until_it_is_done_dead_or_deleted(
    database: &Database,
) {
    let retries = RetrySchedule::new([HOUR]);
    let mut app = App::with(database, layer(), |worker| ordered(worker).retries(retries)).await;
    send(&app, &["a1", "a2", "a3", "a4"]).await;
    app.runs.expect("a1#1").await.fail();
    let first = app.wait_for("a1", State::Pending).await;
    let third = app.wait_for("a3", State::Pending).await;
    assert_eq!(
        (first.waits_for, first.behind),
        (Some(WaitReason::Retry), None)
    );
    assert_eq!(
        (third.waits_for, third.behind, third.next_attempt_at),
        (Some(WaitReason::EarlierEvent), Some(first.id), None)
    );

    send(&app, &["b1"]).await;
    app.runs.expect("b1#1").await.succeed();
    // Not even a person can make it overtake.
    app.inbox
        .retry(&Filter::new().ids([third.id]))
        .await
        .unwrap();
    app.expect_none().await;

    app.inbox
        .delete(&Filter::new().ids([first.id]))
        .await
        .unwrap();
    let permanent = HandlerError::new("no").permanent();
    app.runs.expect("a2#1").await.answer(permanent);
    app.runs.expect("a3#1").await.succeed();
    app.runs.expect("a4#1").await.succeed();
}

async fn a_dead_event_that_comes_back_waits_for_the_one_that_runs(database: &Database) {
    let mut app = App::with(database, layer(), ordered).await;
    send(&app, &["a1", "a2", "a3", "a4", "a5"]).await;
    for name in ["a1#1", "a2#1"] {
        app.runs
            .expect(name)
            .await
            .answer(HandlerError::new("no").permanent());
    }
    app.runs.expect("a3#1").await.succeed();
    let running = app.runs.expect("a4#1").await;

    send(&app, &["a2"]).await;
    app.inbox
        .replay(&Filter::new().dedup_key("a3"))
        .await
        .unwrap();
    app.inbox
        .retry(&Filter::new().dedup_key("a1"))
        .await
        .unwrap();
    app.expect_none().await;
    running.succeed();
    for name in ["a1#2", "a2#2", "a3#2", "a5#1"] {
        let run = app.runs.expect(name).await;
        app.expect_none().await;
        run.succeed();
    }
}

async fn a_late_success_does_not_release_the_key_while_another_attempt_runs(database: &Database) {
    let mut first = App::with(database, layer(), |worker| {
        ordered(worker).lease(HOUR).concurrency(1)
    })
    .await;
    send(&first, &["a1", "a2"]).await;
    let late = first.runs.expect("a1#1").await;
    database
        .sql("UPDATE tower_webhook_inbox SET due_at = 0 WHERE state = 'running'")
        .await;
    let mut second = App::with(database, layer(), ordered).await;
    let current = second.runs.expect("a1#2").await;

    first.inbox.stop_taking();
    late.succeed();
    first.inbox.workers_stopped().await;
    second.expect_none().await;
    current.fail();
    second.runs.expect("a2#1").await.succeed();
    assert_eq!(second.wait_for("a1", State::Done).await.attempts, 2);
}

async fn a_worker_that_cannot_renew_its_lease_stops_the_handler(database: &Database) {
    let lease = Duration::from_secs(2);
    let mut app = App::with(database, layer(), |worker| ordered(worker).lease(lease)).await;
    send(&app, &["a1", "a2"]).await;
    let mut run = app.runs.expect("a1#1").await;
    let unordered = app.begin("b").await;
    // As if another worker had taken both.
    let steal = "UPDATE tower_webhook_inbox SET attempts = 2, due_at = due_at + 3600000 WHERE state = 'running'";
    database.sql(steal).await;
    tokio::time::timeout(PATIENCE, run.reply.closed())
        .await
        .unwrap();
    app.expect_none().await;
    unordered.succeed();
    app.wait_for("b", State::Done).await;
    assert_eq!(counts(&app.inbox).await, [1, 1, 1, 0]);
}

async fn a_turn_that_something_else_has_lost_is_passed_on(database: &Database) {
    let mut app = App::with(database, layer(), ordered).await;
    app.inbox.pause("default").await.unwrap();
    send(&app, &["a1", "a2", "a3"]).await;
    // As a worker of the last release would.
    database
        .sql("UPDATE tower_webhook_inbox SET state = 'done' WHERE dedup_key = 'a1'")
        .await;
    app.inbox.resume("default").await.unwrap();
    app.runs.expect("a2#1").await.succeed();
    app.runs.expect("a3#1").await.succeed();
}

async fn events_of_one_batch_run_as_they_arrived(database: &Database) {
    let url = database.url.clone();
    // On one thread, the requests reach the inbox in the order in which they are made.
    let receive = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        runtime.unwrap().block_on(async {
            let inbox = tower_webhook::inbox::Inbox::connect(&url).await.unwrap();
            let layer = inbox.receive_only(layer().build().unwrap()).unwrap();
            let layer = layer.order_by(OrderKey::header("x-shop").unwrap());
            let router = Router::new().route("/", post(async || ()).layer(layer));
            assert_eq!(call(&router, event("no key", "{}")).await, "stored");
            let answers = (0..30).map(|number| {
                let mut request = event(&number.to_string(), "{}");
                request.headers_mut().insert("x-shop", 1.into());
                call(&router, request)
            });
            assert_eq!(join_all(answers).await, ["stored"; 30]);
            inbox
                .delete(&Filter::new().dedup_key("no key"))
                .await
                .unwrap();
            inbox.shutdown(PATIENCE).await;
        });
    };
    tokio::task::spawn_blocking(receive).await.unwrap();

    let inbox = database.inbox().await;
    let (handler, mut runs) = handler();
    let refused = inbox.work_only("default", ordered(worker(handler.clone())));
    assert_has(refused.unwrap_err(), "call order_by on the layer");
    inbox.work_only("default", worker(handler)).unwrap();
    for number in 0..30 {
        runs.expect(&format!("{number}#1")).await.succeed();
    }
}

/// Each key has a sender that changes between the replicas, so that events arrive just as the one
/// before them ends.
async fn two_replicas_lose_no_turn_and_give_none_twice(database: &Database) {
    const KEYS: u64 = 20;
    const EACH: u64 = 50;
    let steps: Arc<Mutex<HashMap<u64, Vec<u64>>>> = Arc::default();
    let record = steps.clone();
    let handler = post(async move |delivery: Delivery| {
        let [key, number]: [u64; 2] = delivery.json().unwrap();
        for _start_and_end in 0..2 {
            record.lock().unwrap().entry(key).or_default().push(number);
            tokio::task::yield_now().await;
        }
    });
    let inboxes = [database.inbox().await, database.inbox().await];
    let routers = inboxes.each_ref().map(|inbox| {
        let key =
            OrderKey::from_fn(|delivery| Some(delivery.json::<[u64; 2]>().ok()?[0].to_string()));
        let layer = layer().store_timeout(PATIENCE).build().unwrap();
        let endpoint = inbox.endpoint(layer, worker(handler.clone()).order_by(key));
        Router::new().route("/", post_service(endpoint.unwrap()))
    });
    let stuck = "SELECT count(*) FROM (SELECT 1 FROM tower_webhook_inbox WHERE state IN ('pending', 'running')
        GROUP BY order_key HAVING count(CASE WHEN due_at < 253402300799000 THEN 1 END) <> 1) AS wrong";
    let sender = async |key: u64| {
        for number in 0..EACH {
            let request = event(&format!("{key}-{number}"), &format!("[{key},{number}]"));
            assert_eq!(
                call(&routers[(key + number) as usize % 2], request).await,
                "stored"
            );
            if (key + number).is_multiple_of(KEYS) {
                assert_eq!(
                    database.sql(stuck).await,
                    "0",
                    "keys without exactly one turn"
                );
            }
        }
    };
    join_all((0..KEYS).map(sender)).await;
    wait_for_counts(&inboxes[0], [0, 0, KEYS * EACH, 0]).await;
    let expected = Vec::from_iter((0..EACH).flat_map(|number| [number; 2]));
    for key in 0..KEYS {
        assert_eq!(steps.lock().unwrap()[&key], expected, "key {key}");
    }
}
