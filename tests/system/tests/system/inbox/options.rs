//! Settings that make no sense, and delays as people type them.

use std::time::Duration;

use metrics_exporter_prometheus::PrometheusBuilder;
use tower_webhook::inbox::{Inbox, RetrySchedule};

use super::rig::*;
use crate::support::assert_has;

#[test]
fn delays_are_taken_as_people_type_them() {
    let expected = RetrySchedule::new([500, 30_000, 300_000, 5_400_000].map(Duration::from_millis));
    for text in [
        "500ms,30s,5m,1h30m",
        " 500MS, 30 S ,5m,90Min,\r\n",
        "\u{feff}0.5s,30sec,5 minutes,1.5h",
        "500ms\r\n30s\r\n5m\r\n90m\r\n",
    ] {
        assert_eq!(text.parse::<RetrySchedule>().unwrap(), expected, "{text:?}");
    }
    assert_eq!(
        " None\n".parse::<RetrySchedule>().unwrap(),
        RetrySchedule::new([])
    );
    assert_eq!(
        RetrySchedule::default(),
        "5s,30s,5m,30m,2h,5h,10h,10h".parse().unwrap()
    );
    for (text, cause) in [
        ("", "delay 1 is empty"),
        ("1s,,2s", "delay 2 is empty"),
        ("5", "delay 1 is not a number with a unit"),
        ("1s,-1s", "delay 2 is not a number with a unit"),
        ("1s;2s", "delay 1 is not a number with a unit"),
        (
            "5s,1M",
            "delay 2 has the unit M, which could mean minutes or months",
        ),
        ("5s 30s", "delay 1 has a space where a comma is expected"),
    ] {
        assert_has(text.parse::<RetrySchedule>().unwrap_err(), cause);
    }
}

#[tokio::test]
async fn an_endpoint_that_cannot_work_is_refused_and_leaves_nothing_behind() {
    let database = Database::sqlite();
    let inbox = database.inbox().await;
    let new = || worker(handler().0);
    let endpoint = |worker| inbox.endpoint(layer().build().unwrap(), worker).map(drop);
    for (worker, cause) in [
        (new().concurrency(0), "concurrency must not be zero"),
        (new().body_budget(0), "body_budget must not be zero"),
        (new().lease(Duration::ZERO), "lease is 0ns"),
        (
            new().handler_timeout(Duration::ZERO),
            "handler_timeout is 0ns",
        ),
        (new().poll_interval(Duration::ZERO), "poll_interval is 0ns"),
        (new().keep_done(Duration::MAX), "keep_done is"),
        (
            new().retries(RetrySchedule::new([Duration::MAX])),
            "a retry delay is",
        ),
    ] {
        assert_has(endpoint(worker).unwrap_err(), cause);
    }
    assert_has(inbox.work_only("a\0", new()).unwrap_err(), "NUL");

    endpoint(new()).unwrap();
    assert_has(
        endpoint(new()).unwrap_err(),
        "already has the scope \"default\"",
    );
    assert_has(inbox.work_only("default", new()).unwrap_err(), "already");
    assert_has(
        inbox.receive_only(layer().build().unwrap()).unwrap_err(),
        "already",
    );
    let outside =
        std::thread::scope(|scope| scope.spawn(|| inbox.work_only("other", new())).join());
    assert_has(outside.unwrap().unwrap_err(), "inside a tokio runtime");
    inbox.shutdown(Duration::ZERO).await;
    assert_has(inbox.work_only("other", new()).unwrap_err(), "shut down");
}

#[tokio::test]
async fn a_url_of_another_kind_is_refused_and_not_repeated() {
    for url in ["webhooks.db", "redis://:hunter2@127.0.0.1", ""] {
        let error = Inbox::connect(url).await.unwrap_err().to_string();
        assert_has(&error, "must start with sqlite:// or postgres://");
        assert!(!error.contains("hunter2"));
    }
    let database = Database::sqlite();
    Inbox::connect(&format!(
        " {}\r\n",
        database.url.replace("sqlite:", "SQLite:")
    ))
    .await
    .unwrap();
    assert!(database.file().exists());
}

#[tokio::test]
async fn the_metrics_of_an_empty_inbox_are_zero_and_not_absent() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _on_this_thread = metrics::set_default_local_recorder(&recorder);
    let database = Database::sqlite();
    let _app = App::start(&database).await;
    let text = eventually("the gauges are set", async || {
        Some(recorder.handle().render()).filter(|text| text.contains("inbox_oldest_pending"))
    })
    .await;
    for result in ["done", "failed", "dead", "cut_off", "late"] {
        assert_has(
            &text,
            &format!("inbox_attempts_total{{scope=\"default\",result=\"{result}\"}} 0\n"),
        );
    }
    assert_has(&text, "inbox_events{scope=\"default\",state=\"dead\"} 0\n");
}

#[tokio::test]
async fn each_operation_can_run_in_a_task_of_its_own() {
    let database = Database::sqlite();
    let url = database.url.clone();
    let operate = async move {
        let all = tower_webhook::inbox::Filter::all();
        Inbox::migrate(&url).await?;
        Inbox::migration_sql(&url).await.unwrap_err();
        Inbox::connect_existing(&url).await?;
        tower_webhook::store::SqliteStore::connect(&url).await?;
        tower_webhook::store::PostgresStore::connect("postgres://#")
            .await
            .unwrap_err();
        let inbox = Inbox::connect(&url).await?;
        inbox
            .register(&layer().build().unwrap(), Default::default())
            .await?;
        inbox.unregister("default").await?;
        let read = (
            inbox.stats(&all).await?,
            inbox.list(&all, 1).await?,
            inbox.ids(&all).await?,
            inbox.attempts(1).await?,
        );
        assert_eq!(read, Default::default());
        assert!(inbox.request(1).await?.is_none());
        inbox.scopes().await?;
        let changed =
            inbox.retry(&all).await? + inbox.replay(&all).await? + inbox.delete(&all).await?;
        Ok::<_, tower_webhook::store::StoreError>(changed)
    };
    assert_eq!(tokio::spawn(operate).await.unwrap().unwrap(), 0);
}
