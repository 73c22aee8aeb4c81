//! The stored format: what a release has stored opens, and today's code writes the same.

use std::time::{Duration, UNIX_EPOCH};

use axum::extract::MatchedPath;
use tower_webhook::inbox::{Inbox, State};
use tower_webhook::store::{Claim, Key, SqliteStore, Store, StoreErrorKind, Token};

use super::rig::*;
use crate::support::{assert_has, event};

on_each_backend!(
    the_events_of_format_1_open_whole,
    a_new_event_is_written_in_format_1,
    a_newer_format_is_refused_and_left_alone,
    processes_that_start_together_make_the_tables_once,
);

/// An inbox of format 1, with an event in each state.
pub async fn load_golden(database: &Database) {
    let rows = include_str!("golden/rows.sql");
    let (tables, bytes, future) = match database.postgres {
        Some(_) => (include_str!("golden/postgres.sql"), "('\\x", "'2100-01-01'"),
        None => (include_str!("golden/sqlite.sql"), "(x'", "4102444800000"),
    };
    let rows = rows.replace("BYTES('", bytes).replace("FAR_FUTURE", future);
    database.sql(&format!("{tables}{rows}")).await;
}

pub async fn describe_tables(database: &Database) -> String {
    let query = match database.postgres {
        Some(_) => {
            "SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default, is_identity)
            FROM information_schema.columns WHERE table_schema = 'public'
            UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
        }
        None => "SELECT sql FROM sqlite_schema ORDER BY name",
    };
    let versions = database
        .sql("SELECT * FROM tower_webhook_format ORDER BY name")
        .await;
    format!("{}\n{versions}", database.sql(query).await)
}

async fn the_events_of_format_1_open_whole(database: &Database) {
    load_golden(database).await;
    let mut app = App::with(database, layer().scope("shop"), |worker| worker).await;
    let mut runs = app.runs.take(2).await;
    runs.sort_by_key(Run::name);
    assert_eq!([runs[0].name(), runs[1].name()], ["pending#2", "running#2"]);

    let Run {
        head,
        body,
        delivery,
        ..
    } = &runs[0];
    assert_eq!(
        format!("{} {} {:?}", head.method, head.uri, head.version),
        "PUT /in?a=1 HTTP/2.0"
    );
    assert_eq!(
        format!("{:?}", head.headers),
        r#"{"x-a": "1", "x-a": "\xff"}"#
    );
    assert_eq!(
        head.extensions.get::<MatchedPath>().unwrap().as_str(),
        "/{tenant}/in"
    );
    assert_eq!(&body[..], b"\0\xff\r\n");
    assert_eq!(
        (
            delivery.id(),
            delivery.event_type(),
            delivery.tenant(),
            delivery.secret_index()
        ),
        (Some("msg_1"), Some("paid"), Some("acme"), 1)
    );
    assert_eq!(
        delivery.timestamp(),
        Some(UNIX_EPOCH + Duration::new(1_790_000_000, 5))
    );
    assert_eq!(
        delivery.received_at(),
        Some(UNIX_EPOCH + Duration::from_secs(1_790_000_000))
    );

    assert_eq!(
        app.causes(&app.wait_for("dead", State::Dead).await).await,
        ["never"]
    );
    for id in ["running", "done", "purged"] {
        assert_eq!(app.send(id).await, "duplicate");
    }
    assert_eq!(app.send("dead").await, "stored");
    assert_eq!(app.runs.expect("dead#2").await.body, "");
}

async fn a_new_event_is_written_in_format_1(database: &Database) {
    let app = App::receiving(database.inbox().await, layer().scope("shop"));
    let request = event("new", r#"{"type":"paid"}"#);
    let header = |name| request.headers()[name].to_str().unwrap().to_owned();
    let [time, signature] = ["webhook-timestamp", "webhook-signature"].map(header);
    app.post(request).await;

    let head = format!(
        r#"{{"method":"POST","uri":"http://localhost/","route":"/","version":"1.1","headers":[["content-type","application/json"],["webhook-timestamp","{time}"],["webhook-id","new"],["webhook-signature","{signature}"]],"id":"new","dedup_key":"new","event_type":"paid","timestamp":[{time},0],"secret_index":0}}"#
    );
    let hex = |column| match database.postgres {
        Some(_) => format!("encode({column}, 'hex')"),
        None => format!("lower(hex({column}))"),
    };
    let query = format!(
        "SELECT id, {}, scope, state, due_at - received_at, received_at / 1000 - {time} BETWEEN 0 AND 60 AND
            attempts + earlier_attempts + lost_attempts = 0, retention, size, event_type, dedup_key, tenant, head, {}
        FROM tower_webhook_inbox JOIN tower_webhook_inbox_requests ON event_id = id",
        hex("key"),
        hex("body"),
    );
    assert_eq!(
        database.sql(&query).await.replace("|t|", "|1|"),
        format!(
            "1|adf470433e73690a63062ce899c1114c|shop|pending|0|1|604800000|{}|paid|new||{head}|7b2274797065223a2270616964227d",
            head.len() + 15
        )
    );
}

async fn a_newer_format_is_refused_and_left_alone(database: &Database) {
    load_golden(database).await;
    database
        .sql("UPDATE tower_webhook_format SET version = 3 WHERE name = 'inbox'")
        .await;
    for result in [
        Inbox::connect(&database.url).await,
        Inbox::connect_existing(&database.url).await,
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), StoreErrorKind::Config);
        assert_has(
            error,
            "its inbox has stored format 3, but this release reads format 2",
        );
    }
    assert_has(describe_tables(database).await, "inbox|3");
    assert_eq!(
        database
            .sql("SELECT count(*) FROM tower_webhook_inbox")
            .await,
        "4"
    );
}

async fn processes_that_start_together_make_the_tables_once(database: &Database) {
    let error = Inbox::connect_existing(&database.url).await.unwrap_err();
    assert_eq!(error.kind(), StoreErrorKind::Config);
    futures_util::future::join_all([(); 8].map(|()| database.inbox())).await;
    assert_eq!(
        counts(&Inbox::connect_existing(&database.url).await.unwrap()).await,
        [0; 4]
    );
}

#[tokio::test]
async fn the_sqlite_store_opens_format_1_and_refuses_a_newer_one() {
    let database = Database::sqlite();
    load_golden(&database).await;
    let token = |byte| Token::from_bytes([byte; 16]);
    let [done, held] = ["done", "new"].map(|id| Key::new("shop", None, id));
    let store = SqliteStore::connect(&database.url).await.unwrap();
    assert_eq!(
        store.claim(done, token(1), HOUR).await.unwrap(),
        Claim::Done
    );
    assert_eq!(
        store.claim(held, token(0xab), HOUR).await.unwrap(),
        Claim::Claimed
    );
    let query = "SELECT lower(hex(key)), hex(token), round((expires_at / 1000 - unixepoch()) / 600.0) FROM tower_webhook_leases";
    assert_eq!(
        database.sql(query).await,
        format!("adf470433e73690a63062ce899c1114c|{}|6.0", "AB".repeat(16))
    );

    database
        .sql("UPDATE tower_webhook_format SET version = 2 WHERE name = 'store'")
        .await;
    assert_has(
        SqliteStore::connect(&database.url).await.unwrap_err(),
        "its store has stored format 2",
    );
    assert_has(
        Inbox::connect(&database.url).await.unwrap_err(),
        "its store has stored format 2",
    );
}
