//! Events that go to a worker from memory, and those that it takes ahead, on real databases.

use std::sync::{Arc, Mutex};

use axum::routing::post;
use futures_util::future::join_all;
use tokio::sync::watch;
use tower_webhook::Delivery;
use tower_webhook::inbox::{Inbox, State};

use super::rig::*;
use crate::support::event;

on_each_backend!(
    a_new_event_is_running_when_its_sender_gets_the_answer,
    a_pause_that_the_worker_has_not_seen_keeps_a_new_event_pending,
    of_copies_that_arrive_together_the_stored_one_runs,
    events_that_were_taken_ahead_go_back_when_the_handlers_hang,
);

/// Its worker has seen that the queue is empty, and does not look again.
async fn idle_app(database: &Database) -> App {
    let mut app = App::with(database, layer(), |worker| worker.poll_interval(HOUR)).await;
    app.begin("first").await.succeed();
    wait_for_counts(&app.inbox, [0, 0, 1, 0]).await;
    app
}

async fn a_new_event_is_running_when_its_sender_gets_the_answer(database: &Database) {
    let mut app = idle_app(database).await;
    let request = event("a", r#"{"type":"paid"}"#);
    assert_eq!(app.post(request).await, "stored");
    assert_eq!(counts(&app.inbox).await, [0, 1, 1, 0]);
    let row = "SELECT attempts, free_tries, due_at - received_at FROM tower_webhook_inbox WHERE dedup_key = 'a'";
    assert_eq!(database.sql(row).await, "1|0|30000");

    // The second attempt is read from the database.
    let seen = |Run {
                    head,
                    body,
                    delivery,
                    ..
                }: &Run| {
        let about = (
            delivery.inbox_id(),
            delivery.received_at(),
            delivery.event_type(),
        );
        format!("{:?} {body:?} {about:?}", head.headers)
    };
    let first = app.runs.expect("a#1").await;
    let from_memory = seen(&first);
    first.fail();
    let second = app.runs.expect("a#2").await;
    assert_eq!(seen(&second), from_memory);
    second.succeed();
    let done = app.wait_for("a", State::Done).await;
    assert_eq!(
        app.causes(&done).await,
        ["the handler answered 500 Internal Server Error", "-"]
    );
}

async fn a_pause_that_the_worker_has_not_seen_keeps_a_new_event_pending(database: &Database) {
    let app = idle_app(database).await;
    let operator = Inbox::connect_existing(&database.url).await.unwrap();
    operator.pause("default").await.unwrap();
    assert_eq!(app.send("a").await, "stored");
    assert_eq!(counts(&operator).await, [1, 0, 1, 0]);
    assert_eq!(app.wait_for("a", State::Pending).await.attempts, 0);
    app.inbox.shutdown(PATIENCE).await;
    operator.resume("default").await.unwrap();
    App::start(database)
        .await
        .runs
        .expect("a#1")
        .await
        .succeed();
}

async fn of_copies_that_arrive_together_the_stored_one_runs(database: &Database) {
    let mut app = idle_app(database).await;
    let copies = (0..4).map(|number| app.post(event("a", &format!("[{number}]"))));
    let answers = join_all(copies).await;
    assert_eq!(answers.iter().filter(|it| *it == "stored").count(), 1);
    let run = app.runs.expect("a#1").await;
    let stored = app.inbox.request(run.delivery.inbox_id().unwrap()).await;
    assert_eq!(stored.unwrap().unwrap().body(), &run.body);
    run.succeed();
    app.wait_for("a", State::Done).await;
    app.expect_none().await;
}

async fn events_that_were_taken_ahead_go_back_when_the_handlers_hang(database: &Database) {
    const EVENTS: u64 = 200;
    const QUICK: u64 = 150;
    let receiver = App::receiving(database.inbox().await, layer().store_timeout(PATIENCE));
    join_all((0..EVENTS).map(async |number| receiver.send(&number.to_string()).await)).await;
    // Only an event that has been given back then has the same two times.
    let spread = "UPDATE tower_webhook_inbox SET due_at = id, received_at = id + 1000";
    database.sql(spread).await;

    let (release, is_released) = watch::channel(false);
    let runs = Arc::new(Mutex::new(Vec::new()));
    let seen = runs.clone();
    let handler = post(async move |delivery: Delivery| {
        let count = {
            let mut seen = seen.lock().unwrap();
            seen.push(delivery.attempt().unwrap());
            seen.len() as u64
        };
        if count > QUICK {
            is_released.clone().wait_for(|it| *it).await.unwrap();
        }
    });
    let inbox = database.inbox().await;
    inbox
        .work_only("default", worker(handler).concurrency(2))
        .unwrap();
    wait_for_counts(&inbox, [EVENTS - QUICK - 2, 2, QUICK, 0]).await;
    assert_eq!(runs.lock().unwrap().len() as u64, QUICK + 2);
    let given_back =
        "SELECT count(*) FROM tower_webhook_inbox WHERE state = 'pending' AND due_at = received_at";
    assert_ne!(database.sql(given_back).await, "0");
    let attempts = database
        .sql("SELECT count(*) FROM tower_webhook_inbox_attempts")
        .await;
    assert_eq!(attempts, (QUICK + 2).to_string());

    release.send_replace(true);
    wait_for_counts(&inbox, [0, 0, EVENTS, 0]).await;
    assert_eq!(*runs.lock().unwrap(), [1; EVENTS as usize]);
}
