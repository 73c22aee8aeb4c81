//! The operator's operations, as a library.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::join_all;
use tower_webhook::HandlerError;
use tower_webhook::inbox::{Filter, RetrySchedule, State};
use tower_webhook::store::StoreErrorKind;

use super::rig::*;
use crate::support::{assert_has, event, events};

on_each_backend!(
    each_filter_chooses_its_events,
    a_retry_starts_the_delays_from_the_first_again,
    a_running_event_is_neither_retried_nor_deleted,
    a_deleted_event_leaves_nothing_and_its_id_is_not_used_again,
    a_change_goes_through_many_batches,
    a_change_needs_a_condition,
    only_a_replay_runs_a_done_event,
    a_change_takes_only_what_matched_when_it_began,
    only_the_star_is_special_in_a_type_pattern,
);

async fn each_filter_chooses_its_events(database: &Database) {
    let inbox = database.inbox().await;
    let shop = App::receiving(inbox.clone(), layer().scope("shop"));
    let blog = App::receiving(inbox.clone(), layer().scope("blog"));
    for (app, id, kind) in [
        (&shop, "a", "paid"),
        (&shop, "b", "refunded"),
        (&blog, "a", "paid"),
        (&blog, "c", "it's"),
    ] {
        app.post(event(id, &format!(r#"{{"type":"{kind}"}}"#)))
            .await;
    }
    database
        .sql(
            "UPDATE tower_webhook_inbox SET received_at = id * 1000;
            UPDATE tower_webhook_inbox SET state = 'dead', tenant = 'acme' WHERE id = 2;
            UPDATE tower_webhook_inbox SET dedup_key = '[\"é\",\"app\"]' WHERE id = 4",
        )
        .await;
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    let all = Filter::new;
    for (filter, expected) in [
        (all(), &[1, 2, 3, 4][..]),
        (all().scope("blog"), &[3, 4]),
        (all().state(State::Dead), &[2]),
        (all().state(State::Pending).after_id(1), &[3, 4]),
        (all().event_type("it's"), &[4]),
        (all().dedup_key("a"), &[1, 3]),
        (all().dedup_key("é"), &[4]),
        (all().dedup_key("app"), &[]),
        (all().sender_id("c"), &[4]),
        (all().sender_id("é"), &[4]),
        (all().sender_id("C"), &[]),
        (all().sender_id("webhook-id"), &[]),
        (all().scope(""), &[]),
        (all().event_type_pattern(""), &[]),
        (all().sender_id(""), &[]),
        (all().tenant("acme"), &[2]),
        (all().since(at(2)).until(at(4)), &[2, 3]),
        (all().ids([4, 1, 9]), &[1, 4]),
        (all().ids([]), &[]),
        (all().scope("shop").event_type("paid").dedup_key("a"), &[1]),
    ] {
        let events = inbox.list(&filter, 10).await.unwrap();
        assert_eq!(
            events.iter().map(|event| event.id).collect::<Vec<_>>(),
            expected,
            "{filter:?}"
        );
        assert_eq!(inbox.ids(&filter).await.unwrap(), expected);
        let stats = inbox.stats(&filter).await.unwrap();
        assert_eq!(
            stats
                .iter()
                .map(|stats| stats.pending + stats.dead)
                .sum::<u64>(),
            expected.len() as u64
        );
    }
    let stats = inbox.stats(&all()).await.unwrap();
    assert_eq!([&stats[0].scope, &stats[1].scope], ["blog", "shop"]);
    let [blog, shop] = [0, 1].map(|index| stats[index].oldest_pending_age.unwrap());
    assert_eq!(shop - blog, Duration::from_secs(2));
    assert_eq!(inbox.list(&all(), 3).await.unwrap().len(), 3);
    assert!(inbox.event(9).await.unwrap().is_none() && inbox.request(9).await.unwrap().is_none());
}

async fn a_retry_starts_the_delays_from_the_first_again(database: &Database) {
    let retries = RetrySchedule::new([Duration::ZERO, HOUR]);
    let mut app = App::with(database, layer(), |worker| worker.retries(retries)).await;
    app.begin("a")
        .await
        .answer(HandlerError::new("no").permanent());
    app.wait_for("a", State::Dead).await;
    // First a dead event, and then one that waits for its second delay.
    for attempts in [["a#2", "a#3"], ["a#4", "a#5"]] {
        assert_eq!(app.inbox.retry(&Filter::all()).await.unwrap(), 1);
        for attempt in attempts {
            app.runs.expect(attempt).await.fail();
        }
        app.wait_for("a", State::Pending).await;
        app.expect_none().await;
    }
}

async fn a_running_event_is_neither_retried_nor_deleted(database: &Database) {
    let mut app = App::start(database).await;
    let run = app.begin("a").await;
    assert_eq!(app.inbox.retry(&Filter::all()).await.unwrap(), 0);
    assert_eq!(app.inbox.replay(&Filter::all()).await.unwrap(), 0);
    assert_eq!(app.inbox.delete(&Filter::all()).await.unwrap(), 0);
    run.succeed();
    assert_eq!(app.wait_for("a", State::Done).await.attempts, 1);
}

async fn a_deleted_event_leaves_nothing_and_its_id_is_not_used_again(database: &Database) {
    let mut app = App::start(database).await;
    app.begin("a")
        .await
        .answer(HandlerError::new("no").permanent());
    let dead = app.wait_for("a", State::Dead).await;
    assert_eq!(
        app.inbox
            .delete(&Filter::new().state(State::Dead))
            .await
            .unwrap(),
        1
    );
    for table in ["inbox", "inbox_requests", "inbox_attempts"] {
        assert_eq!(
            database
                .sql(&format!("SELECT count(*) FROM tower_webhook_{table}"))
                .await,
            "0"
        );
    }
    assert!(app.begin("a").await.delivery.inbox_id() > Some(dead.id));
}

async fn a_change_goes_through_many_batches(database: &Database) {
    let app = App::receiving(database.inbox().await, layer().store_timeout(PATIENCE));
    join_all(
        events("e", 1300, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    // A few large events end a batch of deletions early.
    database
        .sql(
            "UPDATE tower_webhook_inbox SET state = 'dead' WHERE id % 13 <> 0;
            UPDATE tower_webhook_inbox SET size = 20000000 WHERE id % 100 = 1",
        )
        .await;
    assert_eq!(
        app.inbox
            .retry(&Filter::new().state(State::Dead))
            .await
            .unwrap(),
        1200
    );
    assert_eq!(counts(&app.inbox).await, [1300, 0, 0, 0]);
    assert_eq!(
        app.inbox.delete(&Filter::new().after_id(5)).await.unwrap(),
        1295
    );
    assert_eq!(counts(&app.inbox).await, [5, 0, 0, 0]);
}

/// Stores `count` dead events, whose ids start at 1.
pub async fn add_dead_events(database: &Database, count: u32) {
    let statement = format!(
        "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
        INSERT INTO tower_webhook_inbox (key, scope, state, due_at, received_at, retention, size)
        SELECT {key}, 'idle', 'dead', 0, 0, 1, 1 FROM numbers",
        key = random_key(database),
    );
    database.sql(&statement).await;
}

pub fn random_key(database: &Database) -> &'static str {
    match database.postgres {
        Some(_) => "uuid_send(gen_random_uuid())",
        None => "randomblob(16)",
    }
}

async fn a_change_needs_a_condition(database: &Database) {
    let inbox = database.inbox().await;
    add_dead_events(database, 2).await;
    let nothing = Filter::new();
    for result in [
        inbox.delete(&nothing).await,
        inbox.retry(&nothing).await,
        inbox.replay(&nothing).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Misuse);
        assert_has(error, "use Filter::all");
    }
    for empty in [Filter::new().ids([]), Filter::new().dedup_key("")] {
        assert_eq!(inbox.delete(&empty).await.unwrap(), 0);
    }
    assert_eq!(inbox.delete(&Filter::all()).await.unwrap(), 2);
}

async fn only_a_replay_runs_a_done_event(database: &Database) {
    let mut app = App::start(database).await;
    app.begin("dead")
        .await
        .answer(HandlerError::new("no").permanent());
    let dead = app.wait_for("dead", State::Dead).await;
    app.begin("done").await.succeed();
    let done = app.wait_for("done", State::Done).await;

    let inbox = &app.inbox;
    assert_eq!(inbox.retry(&Filter::new().ids([done.id])).await.unwrap(), 0);
    assert_eq!(
        inbox.replay(&Filter::new().ids([dead.id])).await.unwrap(),
        0
    );
    let refusal = inbox.retry(&Filter::new().state(State::Done)).await;
    assert_has(refusal.unwrap_err(), "use Inbox::replay");
    let refusal = inbox.replay(&Filter::new().state(State::Dead)).await;
    assert_has(refusal.unwrap_err(), "use Inbox::retry");
    assert_eq!(counts(inbox).await, [0, 0, 1, 1]);
    assert_eq!(app.send("done").await, "duplicate");

    assert_eq!(inbox.replay(&Filter::all()).await.unwrap(), 1);
    app.runs.expect("done#2").await.succeed();
    app.wait_for("dead", State::Dead).await;
}

async fn a_change_takes_only_what_matched_when_it_began(database: &Database) {
    let inbox = database.inbox().await;
    add_dead_events(database, 1200).await;
    // While the first batch is deleted, an old event dies and a new one arrives dead.
    let meanwhile = format!(
        "UPDATE tower_webhook_inbox SET state = 'dead' WHERE id = 1100;
        INSERT INTO tower_webhook_inbox (key, scope, state, due_at, received_at, retention, size)
        VALUES ({}, 'idle', 'dead', 0, 0, 1, 1);",
        random_key(database),
    );
    let when = "CREATE TRIGGER meanwhile AFTER DELETE ON tower_webhook_inbox FOR EACH ROW WHEN (OLD.id = 1)";
    let trigger = match database.postgres {
        Some(_) => format!(
            "CREATE FUNCTION meanwhile() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {meanwhile} RETURN NULL; END $$; {when} EXECUTE FUNCTION meanwhile()"
        ),
        None => format!("{when} BEGIN {meanwhile} END"),
    };
    let wait = "UPDATE tower_webhook_inbox SET state = 'pending' WHERE id = 1100";
    database.sql(&format!("{wait}; {trigger}")).await;

    let dead = Filter::new().state(State::Dead);
    assert_eq!(inbox.delete(&dead).await.unwrap(), 1199);
    assert_eq!(inbox.ids(&dead).await.unwrap(), [1100, 1201]);
}

async fn only_the_star_is_special_in_a_type_pattern(database: &Database) {
    let app = App::receiving(database.inbox().await, layer());
    for kind in [
        "invoice.paid",
        "Invoice.paid",
        "invoices",
        "a_b",
        "a%b!",
        "a?b",
        "Tax.[tax]",
    ] {
        app.post(event(
            &kind.replace('.', "-"),
            &format!(r#"{{"type":"{kind}"}}"#),
        ))
        .await;
    }
    app.send("untyped").await;
    for (pattern, expected) in [
        ("invoice.*", &[1][..]),
        ("*.paid", &[1, 2]),
        ("*voice*", &[1, 2, 3]),
        ("invoice", &[]),
        ("a_b", &[4]),
        ("a%*", &[5]),
        ("*!", &[5]),
        ("a?b", &[6]),
        ("tax*", &[]),
        ("*[tax]", &[7]),
        ("*", &[1, 2, 3, 4, 5, 6, 7]),
    ] {
        let filter = Filter::new().event_type_pattern(pattern);
        assert_eq!(app.inbox.ids(&filter).await.unwrap(), expected, "{pattern}");
    }
}
