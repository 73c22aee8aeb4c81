//! Searching, the counts that the database keeps, and erasing what a search has found.

use std::cmp::Reverse;
use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::json;
use tower_webhook::HandlerError;
use tower_webhook::inbox::{Filter, Inbox, RetrySchedule, State, Worker};

use super::operator::random_key;
use super::rig::*;
use crate::support::{self, *};

on_each_backend!(
    a_search_finds_what_a_list_does_with_the_latest_first,
    a_key_is_found_however_far_apart_the_ids_of_its_events_are,
    a_text_is_found_however_its_sender_wrote_it,
    a_search_gets_past_large_bodies,
    the_kept_counts_follow_every_writer,
    an_erasure_at_one_target_says_that_another_keeps_the_body,
    a_persons_data_is_erased_from_events_and_rejected_requests,
);

const STATES: [State; 4] = [State::Pending, State::Running, State::Done, State::Dead];

async fn search_all(inbox: &Inbox, filter: &Filter, limit: u32) -> Vec<i64> {
    let (mut ids, mut from) = (Vec::new(), None);
    loop {
        let page = inbox.search(filter, from, limit).await.unwrap();
        assert!(page.events.len() <= limit as usize);
        ids.extend(page.events.iter().map(|event| event.id));
        let Some(next) = page.next else { return ids };
        from = Some(next.to_string().parse().unwrap());
    }
}

async fn a_search_finds_what_a_list_does_with_the_latest_first(database: &Database) {
    let inbox = database.inbox().await;
    // Many arrive in the same millisecond, and every 50th has been recovered, so its id is out of order.
    let body = if database.postgres.is_some() {
        "convert_to('order ' || id || '.', 'UTF8')"
    } else {
        "CAST('order ' || id || '.' AS BLOB)"
    };
    let history = format!(
        "WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < 12000)
        INSERT INTO tower_webhook_inbox (key, scope, endpoint, state, due_at, received_at, retention, size, event_type, tenant, dedup_key)
        SELECT {key}, CASE n % 31 WHEN 0 THEN 'blog' WHEN 1 THEN 'shop:audit' ELSE 'shop' END, CASE n % 31 WHEN 1 THEN 'shop' END,
            CASE n % 23 WHEN 0 THEN 'dead' WHEN 1 THEN 'pending' WHEN 2 THEN 'running' ELSE 'done' END, 0,
            CASE n % 50 WHEN 0 THEN n / 2 ELSE n / 100 * 100 END * 1000, 1, 10, 'type.' || (n % 13), 'tenant' || (n % 17), 'key' || (n % 4000)
        FROM numbers;
        INSERT INTO tower_webhook_inbox_requests SELECT id, '{{}}', {body} FROM tower_webhook_inbox",
        key = random_key(database),
    );
    database.sql(&history).await;

    let mut random = Rng::with_seed(22);
    let mut found = 0;
    for _ in 0..60 {
        let time = |random: &mut Rng| UNIX_EPOCH + Duration::from_secs(random.u64(..120) * 100);
        let mut filter = Filter::new();
        for _ in 0..random.usize(1..4) {
            filter = match random.u8(..9) {
                0 => filter.scope(
                    random
                        .choice(["blog", "shop", "shop:audit", "none"])
                        .unwrap(),
                ),
                1 => filter.state(random.choice(STATES).unwrap()),
                2 => filter.event_type(&format!("type.{}", random.u8(..14))),
                3 => filter.event_type_pattern(random.choice(["type.1*", "type.3"]).unwrap()),
                4 => filter.tenant(&format!("tenant{}", random.u8(..17))),
                5 => filter.dedup_key(&format!("key{}", random.u16(..4000))),
                6 => filter.contains(&format!("{}.", random.u8(10..100))),
                7 => filter.since(time(&mut random)),
                _ => filter.until(time(&mut random)),
            };
        }
        let mut expected = inbox.list(&filter, u32::MAX).await.unwrap();
        let mut newest = inbox.list(&filter.clone().newest_first(), 5).await.unwrap();
        newest.reverse();
        assert!(
            expected.ends_with(&newest) && newest.len() == expected.len().min(5),
            "{filter:?}"
        );
        expected.sort_by_key(|event| Reverse((event.received_at, event.id)));
        let limit = expected.len() as u32 / random.u32(1..5) + 1;
        assert_eq!(
            search_all(&inbox, &filter, limit).await,
            Vec::from_iter(expected.iter().map(|event| event.id)),
            "{filter:?}"
        );
        found += usize::from(!expected.is_empty());
    }
    assert!(found > 30, "{found}");
    assert!(inbox.delete(&Filter::new().newest_first()).await.is_err());
}

async fn a_key_is_found_however_far_apart_the_ids_of_its_events_are(database: &Database) {
    let inbox = database.inbox().await;
    let filter = Filter::new().dedup_key("evt_1");
    assert!(inbox.ids(&filter).await.unwrap().is_empty());
    // The index has a section for each 4,096 ids.
    let ids = [1, 4095, 4096, 8191, 8192, 20_000, 1 << 50];
    let keys = ["evt_1", r#"["evt_1","a"]"#].iter().cycle();
    let wanted = ids.into_iter().zip(keys.copied());
    let rows = wanted.chain([(4097, "evt_10"), (13_000, "evt_2")]);
    let rows = Vec::from_iter(rows.map(|(id, key)| format!("({id}, '{key}')")));
    let history = format!(
        "INSERT INTO tower_webhook_inbox (id, key, scope, state, due_at, received_at, retention, size, dedup_key) {own_ids}
        SELECT column1, {key}, 'shop', 'done', 0, 0, 1, 0, column2 FROM (VALUES {rows}) AS given",
        own_ids = database.postgres.as_ref().map_or("", |_| "OVERRIDING SYSTEM VALUE"),
        key = random_key(database),
        rows = rows.join(","),
    );
    database.sql(&history).await;
    assert_eq!(inbox.ids(&filter).await.unwrap(), ids);
    assert!(search_all(&inbox, &filter, 2).await.iter().rev().eq(&ids));
}

async fn a_text_is_found_however_its_sender_wrote_it(database: &Database) {
    let app = App::receiving(database.inbox().await, layer());
    let bodies: [&[u8]; 10] = [
        r#"{"to":"José <Jose+1@Example.com>","url":"a/b"}"#.as_bytes(),
        br#"{"to":"Jos\u00E9 \u003cjose+1@example.com\u003e","url":"a\/b"}"#,
        b"to=Jos%C3%A9+%3Cjose%2B1%40example.com%3E&url=a%2Fb",
        b"\xff\0jose+1@EXAMPLE.com\0",
        // Postgres writes these bytes as `\303\2511`.
        "é1".as_bytes(),
        b"100% of a_b, it's \\ \"so\"?",
        br#"{"quote":"it's \\ \"so\""}"#,
        b"",
        br#"{"Message":"{\"name\":\"M\\u00fcller\"}"}"#,
        b"payload=%7B%22name%22%3A%22M%5Cu00fcller%22%7D",
    ];
    for (index, body) in bodies.into_iter().enumerate() {
        let request = signer("standard", SECRET)
            .with_id(index.to_string())
            .sign(Bytes::from_static(body));
        assert_eq!(app.post(request.unwrap()).await, "stored");
    }
    for (text, expected) in [
        ("jose+1@example.COM", &[1, 2, 3, 4][..]),
        ("josé", &[1, 2, 3]),
        ("<jose", &[1, 2, 3]),
        ("a/b", &[1, 2, 3]),
        ("Müller", &[9, 10]),
        ("2511", &[]),
        ("100%", &[6]),
        ("a_b", &[6]),
        ("?", &[6]),
        ("it's \\ \"so\"", &[6, 7]),
        ("webhook-id", &[]),
        ("", &[]),
        ("a\0b", &[]),
    ] {
        assert_eq!(
            app.inbox.ids(&Filter::new().contains(text)).await.unwrap(),
            expected,
            "{text:?}"
        );
    }
}

async fn a_search_gets_past_large_bodies(database: &Database) {
    let app = App::receiving(database.inbox().await, layer());
    for id in 1..=7 {
        let body = format!(
            "{} {}",
            "0".repeat(1_500_000),
            if id % 3 == 1 { 4711 } else { id }
        );
        assert_eq!(app.post(event(&id.to_string(), &body)).await, "stored");
    }
    for limit in [1, 2, 50] {
        assert_eq!(
            search_all(&app.inbox, &Filter::new().contains("4711"), limit).await,
            [7, 4, 1]
        );
    }
}

async fn the_kept_counts_follow_every_writer(database: &Database) {
    let inbox = database.inbox().await;
    let app = App::receiving(inbox.clone(), layer().scope("shop"));
    let check = async || {
        let [kept, counted] = [Filter::new(), Filter::new().after_id(0)].map(async |filter| {
            let stats = inbox.stats(&filter).await.unwrap().into_iter();
            Vec::from_iter(stats.map(|it| {
                (
                    it.scope,
                    it.pending,
                    it.running,
                    it.done,
                    it.dead,
                    it.oldest_pending_age.is_some(),
                )
            }))
        });
        assert_eq!(kept.await, counted.await);
    };
    join_all(
        events("e", 300, "{}")
            .into_iter()
            .map(|request| app.post(request)),
    )
    .await;
    check().await;
    // This is how a replica of the last release writes, or a person. Postgres sums its rows up meanwhile.
    let mut random = Rng::with_seed(7);
    for _ in 0..10 {
        let statements = (0..500).map(|_| {
            let change = match random.u8(..8) {
                0 => format!("received_at = received_at - {}", random.u32(..4_000_000)),
                1 => format!("scope = '{}'", random.choice(["shop", "blog"]).unwrap()),
                _ => format!(
                    "state = '{}', due_at = 4102444800000",
                    random.choice(STATES).unwrap()
                ),
            };
            format!(
                "UPDATE tower_webhook_inbox SET {change} WHERE id = {};",
                random.u16(1..=300)
            )
        });
        database
            .sql(&format!("BEGIN; {} COMMIT", String::from_iter(statements)))
            .await;
        check().await;
    }
    let rows: usize = database
        .sql("SELECT count(*) FROM tower_webhook_inbox_counts")
        .await
        .parse()
        .unwrap();
    assert!(rows < 3500, "{rows} rows were never summed up");

    let in_chart = async || {
        inbox
            .last_day()
            .await
            .unwrap()
            .values()
            .flatten()
            .map(|hour| hour.done)
            .sum::<u64>()
    };
    let done = counts(&inbox).await[2];
    assert_eq!(
        inbox
            .delete(&Filter::new().state(State::Done))
            .await
            .unwrap(),
        done
    );
    check().await;
    assert_eq!(in_chart().await, done);
    let empty = if database.postgres.is_some() {
        "TRUNCATE"
    } else {
        "DELETE FROM"
    };
    database.sql(&format!("{empty} tower_webhook_inbox")).await;
    assert_eq!(counts(&inbox).await, [0; 4]);
}

async fn a_persons_data_is_erased_from_events_and_rejected_requests(database: &Database) {
    let mut app = App::with(database, layer(), |worker| {
        worker.retries(RetrySchedule::new([HOUR]))
    })
    .await;
    let body = |name: &str| json!({ "email": format!("{name}@example.com") }).to_string();
    for (id, name) in [
        ("done", "alice"),
        ("dead", "Alice"),
        ("pending", "alice"),
        ("other", "bob"),
    ] {
        app.post(event(id, &body(name))).await;
        let run = app.runs.next().await;
        match id {
            "dead" => run.answer(HandlerError::new(format!("no {name}@example.com")).permanent()),
            "pending" => run.fail(),
            _ => run.succeed(),
        }
    }
    for name in ["alice", "bob"] {
        assert_eq!(
            app.post(event("forged", "{}").map(|_| body(name).into()))
                .await,
            "signature_mismatch"
        );
    }
    wait_for_counts(&app.inbox, [1, 0, 2, 1]).await;
    eventually("both are kept", async || {
        (app.inbox.rejected(&Filter::new(), 9).await.unwrap().len() == 2).then_some(())
    })
    .await;

    let run = |arguments: &str| -> support::Run {
        cli(&format!("inbox --inbox {} {arguments}", database.url))
    };
    let ids = |arguments: &str| {
        let lines = run(&format!("{arguments} --json")).out;
        Vec::from_iter(lines.lines().map(|line| {
            serde_json::from_str::<serde_json::Value>(line).unwrap()["id"]
                .as_i64()
                .unwrap()
        }))
    };
    assert_eq!(ids("list --contains alice@"), [1, 2, 3]);
    assert_eq!(
        ids("list --contains alice@ --newest-first --limit 2"),
        [3, 2]
    );
    assert_eq!(ids("rejected --contains alice@"), [1]);
    assert_has(
        run("retry --contains alice@").err,
        "this will retry 1 dead event;",
    );
    assert_has(
        run("delete --contains alice@").err,
        "this will delete 1 done event, 1 dead event and 1 rejected request; give --yes",
    );

    let erased = run("delete --contains alice@ --yes --json");
    assert_eq!(
        (erased.code, erased.json()),
        (1, json!({ "deleted": 2, "deleted_rejected": 1, "left": 1 }))
    );
    assert_has(erased.err, "--state pending");
    assert_eq!(
        run("delete --contains alice@ --state pending --yes").code,
        0
    );
    assert_eq!(run("delete --contains alice@ --yes").code, 0);
    assert_eq!((ids("list"), ids("rejected")), (vec![4], vec![2]));
    assert_eq!(app.send("done").await, "duplicate");
    if database.postgres.is_none() {
        // Closing a file would drop this process's locks on it.
        app.inbox.shutdown(Duration::ZERO).await;
        let files = fs::read_dir(&database.folder)
            .unwrap()
            .map(|file| fs::read(file.unwrap().path()).unwrap());
        let text = String::from_utf8_lossy(&Vec::from_iter(files).concat()).to_lowercase();
        assert!(text.contains("bob@") && !text.contains("alice@"));
    }
}

async fn an_erasure_at_one_target_says_that_another_keeps_the_body(database: &Database) {
    let target = || Worker::new(axum::routing::any(async || {}));
    let app = App::with(database, layer(), |worker| {
        worker
            .types([""; 0])
            .target("a", target())
            .target("b", target())
    })
    .await;
    app.post(event("a", r#""alice""#)).await;
    wait_for_counts(&app.inbox, [0, 0, 2, 0]).await;
    let erase = |scope: &str| {
        cli(&format!(
            "inbox --inbox {} delete --contains alice --yes --endpoint {scope}",
            database.url
        ))
    };
    let partly = erase("default:a");
    assert_eq!(partly.code, 1);
    assert_has(
        partly.err,
        "still in 1 event; the targets of an endpoint share their bodies, so give --endpoint default",
    );
    assert_eq!(erase("default").code, 0);
    assert_eq!(
        database
            .sql("SELECT count(*) FROM tower_webhook_inbox_requests")
            .await,
        "0"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_erasure_during_an_export_deletes_all_and_says_that_it_is_not_complete() {
    let database = Database::sqlite();
    let mut app = App::start(&database).await;
    app.begin("done").await.succeed();
    app.begin("dead")
        .await
        .answer(HandlerError::new("no").permanent());
    wait_for_counts(&app.inbox, [0, 0, 1, 1]).await;
    let mut export = app.inbox.export().await.unwrap();
    for _ in 0..2 {
        export.next_lines().await.unwrap();
    }
    let erase = || {
        cli(&format!(
            "inbox --inbox {} delete --contains {{}} --yes",
            database.url
        ))
    };
    assert_has(erase().err, "the erasure is not complete");
    assert_eq!(counts(&app.inbox).await, [0; 4]);
    while export.next_lines().await.unwrap().is_some() {}
    assert_eq!(erase().code, 0);
}
