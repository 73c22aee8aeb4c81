//! What becomes of an event after each kind of attempt, and how much a worker takes.

use std::time::{Duration, SystemTime};

use axum::Router;
use axum::routing::{post as post_route, post_service};
use futures_util::future::join_all;
use http::StatusCode;
use tower::service_fn;
use tower_webhook::inbox::{Event, Filter, RetrySchedule, State, Worker};
use tower_webhook::{Body, HandlerError, JsonBody};

use super::rig::*;
use crate::support::{assert_has, event, events};

on_each_backend!(
    a_taken_event_is_running_and_its_attempt_counts_at_once,
    each_kind_of_failure_is_retried_and_its_cause_recorded,
    the_delays_are_used_in_order_with_jitter,
    the_longer_of_retry_after_and_the_scheduled_delay_counts,
    with_the_default_delays_an_event_outlives_a_day_of_failures,
    an_event_is_dead_after_its_last_attempt_or_a_permanent_error,
    a_worker_takes_no_more_than_its_concurrency,
    a_worker_takes_no_more_than_its_body_budget,
    a_worker_wakes_for_its_own_events_with_no_poll,
    a_backlog_in_one_endpoint_does_not_hold_up_another,
    two_workers_share_a_backlog_and_run_each_event_once,
    done_events_and_expired_keys_are_purged_and_dead_ones_never,
    an_event_whose_request_cannot_be_read_is_dead_and_stops_no_other,
);

async fn a_taken_event_is_running_and_its_attempt_counts_at_once(database: &Database) {
    let mut app = App::start(database).await;
    let run = app.begin("a").await;
    let running = app.wait_for("a", State::Running).await;
    assert_eq!(running.attempts, 1);
    assert_eq!(
        app.inbox.attempts(running.id).await.unwrap()[0].ended_at,
        None
    );

    run.answer(StatusCode::ACCEPTED);
    assert_eq!(app.wait_for("a", State::Done).await.attempts, 1);
    let attempt = app.inbox.attempts(running.id).await.unwrap().remove(0);
    assert!(attempt.ended_at >= Some(attempt.started_at) && attempt.cause.is_none());
    app.expect_none().await;
}

async fn each_kind_of_failure_is_retried_and_its_cause_recorded(database: &Database) {
    let layer = layer().handler_timeout(Duration::from_secs(2));
    let retries = RetrySchedule::new([Duration::ZERO; 5]);
    let mut app = App::with(database, layer, |worker| worker.retries(retries)).await;
    app.begin("a").await.answer(StatusCode::FOUND);
    let page = ["x".repeat(800), "\0why".into(), "y".repeat(5000)];
    let page = futures_util::stream::iter(page.map(Ok::<_, std::io::Error>));
    app.runs
        .expect("a#2")
        .await
        .answer((StatusCode::BAD_REQUEST, Body::from_stream(page)));
    app.runs
        .expect("a#3")
        .await
        .answer(HandlerError::from("x".parse::<u8>().unwrap_err()));
    drop(app.runs.expect("a#4").await);
    let mut slow = app.runs.expect("a#5").await;
    slow.reply.closed().await;
    app.runs.expect("a#6").await.succeed();
    assert_eq!(
        app.causes(&app.wait_for("a", State::Done).await).await,
        [
            "the handler answered 302 Found",
            &format!(
                "the handler answered 400 Bad Request: {}\u{fffd}why{}",
                "x".repeat(800),
                "y".repeat(4096 - 804)
            ),
            "invalid digit found in string",
            "the handler panicked: a planned panic: RecvError(())",
            "the handler did not finish in 2s",
            "-",
        ]
    );
}

/// From the end of the event's last attempt to its next.
async fn delay(app: &App, event: &Event) -> Duration {
    let ended = app
        .inbox
        .attempts(event.id)
        .await
        .unwrap()
        .pop()
        .unwrap()
        .ended_at;
    // The two times come from different statements.
    let next = event.next_attempt_at.unwrap() + Duration::from_secs(30);
    next.duration_since(ended.unwrap()).unwrap()
}

async fn the_delays_are_used_in_order_with_jitter(database: &Database) {
    let retries = RetrySchedule::new([HOUR, HOUR * 10]);
    let mut app = App::with(database, layer(), |worker| worker.retries(retries)).await;
    join_all(
        events("e", 20, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    for expected in [HOUR, HOUR * 10] {
        app.runs.take(20).await.into_iter().for_each(Run::fail);
        wait_for_counts(&app.inbox, [20, 0, 0, 0]).await;
        app.expect_none().await;
        let mut delays = Vec::new();
        for event in app.inbox.list(&Filter::new(), 20).await.unwrap() {
            delays.push(delay(&app, &event).await.div_duration_f64(expected));
        }
        delays.sort_by(f64::total_cmp);
        assert!(
            delays[0] >= 1.0 && delays[19] < 1.21 && delays[19] - delays[0] > 0.05,
            "{delays:?}"
        );
        database
            .sql("UPDATE tower_webhook_inbox SET due_at = 0")
            .await;
    }
}

async fn the_longer_of_retry_after_and_the_scheduled_delay_counts(database: &Database) {
    let retries = RetrySchedule::new([HOUR]);
    let mut app = App::with(database, layer(), |worker| worker.retries(retries)).await;
    let in_four_hours = httpdate::fmt_http_date(SystemTime::now() + HOUR * 4);
    for (id, header, hours) in [
        ("seconds", "7200", 2..3),
        ("date", &in_four_hours, 3..5),
        ("far", "18446744073709551615", 720..721),
        ("short", "1", 1..2),
        ("past", "Sun, 06 Nov 1994 08:49:37 GMT", 1..2),
        ("nonsense", "soon", 1..2),
    ] {
        app.begin(id)
            .await
            .answer((StatusCode::CONFLICT, [("retry-after", header)]));
        let delay = delay(&app, &app.wait_for(id, State::Pending).await).await;
        assert!(hours.contains(&(delay.as_secs() / 3600)), "{id}: {delay:?}");
    }

    let busy = HandlerError::new("busy").retry_after(Duration::from_millis(1));
    app.begin("error").await.answer(busy);
    assert!(delay(&app, &app.wait_for("error", State::Pending).await).await >= HOUR);
}

async fn with_the_default_delays_an_event_outlives_a_day_of_failures(database: &Database) {
    let retries = RetrySchedule::default();
    let mut app = App::with(database, layer(), |worker| worker.retries(retries)).await;
    let busy = || (StatusCode::CONFLICT, [("retry-after", "0")]);
    app.begin("a").await.answer(busy());
    let mut lifetime = Duration::ZERO;
    for attempt in 2..=9 {
        lifetime += delay(&app, &app.wait_for("a", State::Pending).await).await;
        database
            .sql("UPDATE tower_webhook_inbox SET due_at = 0 WHERE state = 'pending'")
            .await;
        app.runs
            .expect(&format!("a#{attempt}"))
            .await
            .answer(busy());
    }
    assert!(lifetime > HOUR * 24, "{lifetime:?}");
    // The header gives no more attempts than there are.
    app.wait_for("a", State::Dead).await;
}

async fn an_event_is_dead_after_its_last_attempt_or_a_permanent_error(database: &Database) {
    let mut app = App::start(database).await;
    app.begin("a").await.fail();
    app.runs.expect("a#2").await.fail();
    app.runs
        .expect("a#3")
        .await
        .answer(HandlerError::new("the last"));
    let dead = app.wait_for("a", State::Dead).await;
    assert_eq!(
        (dead.attempts, dead.last_cause.as_deref()),
        (3, Some("the last"))
    );

    app.begin("b")
        .await
        .answer(HandlerError::new("no such order").permanent());
    assert_eq!(app.wait_for("b", State::Dead).await.attempts, 1);
    app.expect_none().await;
}

async fn a_worker_takes_no_more_than_its_concurrency(database: &Database) {
    let mut app = App::with(database, layer(), |worker| worker.concurrency(3)).await;
    join_all(
        events("e", 10, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    drain_with_at_most(&mut app, 10, 3).await;
}

/// Ends one run at a time. A worker that takes too many, at any step, leaves fewer events pending
/// than the next step waits for.
async fn drain_with_at_most(app: &mut App, events: u64, at_once: u64) {
    let [_, _, done_before, _] = counts(&app.inbox).await;
    let mut runs = app.runs.take(at_once as usize).await;
    for done in 0..=events - at_once {
        let expected = [events - at_once - done, at_once, done_before + done, 0];
        wait_for_counts(&app.inbox, expected).await;
        runs.remove(0).succeed();
        if expected[0] > 0 {
            runs.push(app.runs.next().await);
        }
    }
    runs.into_iter().for_each(Run::succeed);
    wait_for_counts(&app.inbox, [0, 0, done_before + events, 0]).await;
}

async fn a_worker_takes_no_more_than_its_body_budget(database: &Database) {
    let receiver = App::receiving(database.inbox().await, layer());
    // A body that is over the whole budget runs too, alone.
    for (budget, at_once) in [(150_000, 2), (10, 1)] {
        for request in events(&budget.to_string(), 5, &" ".repeat(100_000)) {
            assert_eq!(receiver.post(request).await, "stored");
        }
        let mut app = App::with(database, layer(), |worker| worker.body_budget(budget)).await;
        drain_with_at_most(&mut app, 5, at_once).await;
        app.inbox.shutdown(PATIENCE).await;
    }
}

async fn a_worker_wakes_for_its_own_events_with_no_poll(database: &Database) {
    let mut app = App::with(database, layer(), |worker| worker.poll_interval(HOUR)).await;
    for id in ["a", "b", "c"] {
        app.begin(id).await.succeed();
        app.wait_for(id, State::Done).await;
    }
}

async fn a_backlog_in_one_endpoint_does_not_hold_up_another(database: &Database) {
    let inbox = database.inbox().await;
    let mut busy = App::on(inbox.clone(), layer().scope("busy"), |worker| {
        worker.concurrency(2)
    });
    let mut quiet = App::on(inbox, layer().scope("quiet"), |worker| worker);
    join_all(
        events("e", 200, "{}")
            .into_iter()
            .map(|request| busy.post(request)),
    )
    .await;
    let _stuck = busy.runs.take(2).await;
    // The same key is another event in another scope.
    quiet.begin("e-0").await.succeed();
    wait_for_counts(&quiet.inbox, [198, 2, 1, 0]).await;
}

async fn two_workers_share_a_backlog_and_run_each_event_once(database: &Database) {
    let receiver = App::receiving(database.inbox().await, layer().store_timeout(PATIENCE));
    join_all(
        events("e", 1000, "{}")
            .into_iter()
            .map(|request| receiver.post(request)),
    )
    .await;
    let (handler, mut runs) = handler();
    for _ in 0..2 {
        database
            .inbox()
            .await
            .work_only("default", worker(handler.clone()).concurrency(64))
            .unwrap();
    }
    // This is more than one worker runs at once.
    let mut names = Vec::new();
    for _ in 0..10 {
        for run in runs.take(100).await {
            names.push(run.name());
            run.succeed();
        }
    }
    wait_for_counts(&receiver.inbox, [0, 0, 1000, 0]).await;
    names.sort();
    names.dedup();
    assert_eq!(
        names.iter().filter(|name| name.ends_with("#1")).count(),
        1000
    );
}

async fn done_events_and_expired_keys_are_purged_and_dead_ones_never(database: &Database) {
    let inbox = database.inbox().await;
    let mut kept = App::on(inbox.clone(), layer().scope("kept"), |worker| worker);
    let mut app = App::on(inbox, layer().store_timeout(PATIENCE), |worker| {
        worker.keep_done(Duration::ZERO)
    });
    kept.begin("kept").await.succeed();
    app.begin("dead")
        .await
        .answer(HandlerError::new("no").permanent());
    // More than one batch.
    join_all(
        events("e", 1200, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    for _ in 0..1200 {
        app.runs.next().await.succeed();
    }
    wait_for_counts(&app.inbox, [0, 0, 1, 1]).await;
    let rows = async |table| {
        database
            .sql(&format!("SELECT count(*) FROM tower_webhook_{table}"))
            .await
    };
    assert_eq!(
        [rows("inbox_requests").await, rows("inbox_attempts").await],
        ["2", "2"]
    );
    assert_eq!(app.send("e-0").await, "duplicate");
    assert_eq!(rows("done").await, "1201");

    let long_ago = if database.postgres.is_some() {
        "'2020-01-01'"
    } else {
        "0"
    };
    let others = "key NOT IN (SELECT key FROM tower_webhook_inbox)";
    database
        .sql(&format!(
            "UPDATE tower_webhook_done SET expires_at = {long_ago} WHERE {others}"
        ))
        .await;
    eventually("the keys are purged", async || {
        (rows("done").await == "1").then_some(())
    })
    .await;
    assert_eq!(counts(&app.inbox).await, [0, 0, 1, 1]);
}

async fn an_event_whose_request_cannot_be_read_is_dead_and_stops_no_other(database: &Database) {
    let receiver = App::receiving(database.inbox().await, layer());
    for id in ["garbled", "gone", "whole"] {
        receiver.send(id).await;
    }
    database
        .sql(
            "UPDATE tower_webhook_inbox_requests SET head = '[' WHERE event_id = 1;
            DELETE FROM tower_webhook_inbox_requests WHERE event_id = 2",
        )
        .await;
    let mut app = App::start(database).await;
    app.runs.expect("whole#1").await.succeed();
    for id in ["garbled", "gone"] {
        assert_has(
            app.wait_for(id, State::Dead).await.last_cause.unwrap(),
            "cannot be read",
        );
    }
}

#[tokio::test]
async fn the_error_of_a_plain_service_and_of_a_typed_body_is_recorded() {
    let database = Database::sqlite();
    let inbox = database.inbox().await;
    let failing = service_fn(async |_: http::Request<Body>| {
        Err::<http::Response<Body>, _>(std::io::Error::other("the disk is on fire"))
    });
    let plain = Worker::new(failing).retries(RetrySchedule::new([]));
    inbox.work_only("plain", plain).unwrap();
    App::receiving(inbox.clone(), layer().scope("plain"))
        .send("a")
        .await;

    let typed = worker(post_route(async |JsonBody(_): JsonBody<Vec<u8>>| {}));
    let typed = inbox.endpoint(layer().build().unwrap(), typed).unwrap();
    let router = Router::new().route("/", post_service(typed));
    assert_eq!(call(&router, event("fits", "\u{feff}[1]")).await, "stored");
    assert_eq!(call(&router, event("does not", "[256]")).await, "stored");

    wait_for_counts(&inbox, [0, 0, 1, 2]).await;
    let dead = inbox
        .list(&Filter::new().state(State::Dead), 2)
        .await
        .unwrap();
    assert_eq!(dead[0].last_cause.as_deref(), Some("the disk is on fire"));
    assert_has(
        dead[1].last_cause.as_ref().unwrap(),
        "not the expected JSON at `[0]`: expected u8 at line 1 column 4: invalid value: integer `256`",
    );
    assert_eq!(dead[1].attempts, 1);
}
