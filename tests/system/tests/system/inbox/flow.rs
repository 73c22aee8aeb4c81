//! Pauses, rates, the turns of tenants, and the poll, on real databases.

use std::time::Duration;

use futures_util::future::join_all;
use system_tests::Proxy;
use tokio::time::sleep;
use tower_webhook::inbox::{Filter, Inbox, State, WaitReason};
use tower_webhook::{Scheme, Tenant, WebhookLayer, WebhookLayerBuilder};

use super::rig::*;
use crate::support::{SECRET, event, events};

on_each_backend!(
    a_pause_holds_in_every_replica_and_across_a_restart,
    replicas_share_one_rate,
    a_backlog_of_one_tenant_does_not_delay_another,
    tenants_that_only_wait_do_not_hide_one_that_is_ready,
);

async fn a_pause_holds_in_every_replica_and_across_a_restart(database: &Database) {
    // It does not learn of the pause from a poll.
    let mut app = App::with(database, layer(), |worker| worker.poll_interval(HOUR)).await;
    let running = app.begin("a").await;
    let operator = Inbox::connect_existing(&database.url).await.unwrap();
    for has_changed in [true, false] {
        assert_eq!(operator.pause("default").await.unwrap(), has_changed);
    }
    assert_eq!(app.send("b").await, "stored");
    running.succeed();
    app.wait_for("a", State::Done).await;

    let mut restarted = App::start(database).await;
    assert_eq!(restarted.send("c").await, "stored");
    let mut other = App::on(restarted.inbox.clone(), layer().scope("other"), |it| it);
    other.expect_none().await;
    app.inbox.shutdown(PATIENCE).await;
    assert_eq!(counts(&operator).await, [2, 0, 1, 0]);
    let waiting = restarted.wait_for("b", State::Pending).await;
    assert_eq!(waiting.waits_for, Some(WaitReason::Resume));

    operator.pause("empty").await.unwrap();
    let stats = operator.stats(&Filter::new()).await.unwrap();
    let paused = stats.iter().map(|it| (&*it.scope, it.paused_at.is_some()));
    assert_eq!(Vec::from_iter(paused), [("default", true), ("empty", true)]);

    for has_changed in [true, false] {
        assert_eq!(operator.resume("default").await.unwrap(), has_changed);
    }
    restarted
        .runs
        .take(2)
        .await
        .into_iter()
        .for_each(Run::succeed);
    wait_for_counts(&operator, [0, 0, 3, 0]).await;
}

async fn replicas_share_one_rate(database: &Database) {
    let mut inboxes = Vec::new();
    for _ in 0..2 {
        let inbox = database.inbox().await;
        let worker = worker(axum::routing::post(async || ())).rate("50/s".parse().unwrap());
        inbox.work_only("default", worker).unwrap();
        inboxes.push(inbox);
    }
    let receiver = App::receiving(database.inbox().await, layer().store_timeout(PATIENCE));
    join_all(
        events("e", 150, "{}")
            .into_iter()
            .map(|request| receiver.post(request)),
    )
    .await;
    wait_for_counts(&receiver.inbox, [0, 0, 150, 0]).await;
    let span = "SELECT max(started_at) - min(started_at) FROM tower_webhook_inbox_attempts";
    let millis: u64 = database.sql(span).await.parse().unwrap();
    // Six can start together, and the first start is recorded a little after it was allowed.
    assert!(millis >= 2600, "150 events started in {millis} ms");
}

/// The tenant is the part of the id before the dash.
fn with_tenants() -> WebhookLayerBuilder {
    let layer = WebhookLayer::builder(Scheme::standard()).store_timeout(PATIENCE);
    layer.tenants(async |head: http::request::Parts| {
        let name = head.headers["webhook-id"].to_str()?.split('-').next();
        Ok(name.map(|name| Tenant::new(name, [SECRET])))
    })
}

async fn fill(database: &Database, ids: impl Iterator<Item = String>) {
    let receiver = App::receiving(database.inbox().await, with_tenants());
    for ids in Vec::from_iter(ids).chunks(500) {
        let answers = join_all(ids.iter().map(|id| receiver.post(event(id, "{}")))).await;
        assert!(answers.iter().all(|answer| answer == "stored"));
    }
}

fn tenant(run: &Run) -> String {
    run.delivery.tenant().unwrap().to_owned()
}

async fn a_backlog_of_one_tenant_does_not_delay_another(database: &Database) {
    fill(database, (0..1000).map(|number| format!("big-{number}"))).await;
    let mut app = App::with(database, with_tenants(), |worker| worker.concurrency(4)).await;
    let mut runs = app.runs.take(4).await;
    for id in ["able-1", "able-2", "zeta-1"] {
        assert_eq!(app.send(id).await, "stored");
    }
    let mut turns = Vec::new();
    for _ in 0..6 {
        runs.remove(0).succeed();
        runs.push(app.runs.next().await);
        turns.push(tenant(&runs[3]));
    }
    assert_eq!(turns, ["zeta", "able", "big", "able", "big", "big"]);
    app.inbox.shutdown(Duration::ZERO).await;

    // Room for several events at once is shared too, and none of it stays unused.
    fill(database, (0..100).map(|number| format!("other-{number}"))).await;
    app.inbox
        .delete(&Filter::new().tenant("able"))
        .await
        .unwrap();
    let mut app = App::with(database, with_tenants(), |worker| worker.concurrency(12)).await;
    let runs = app.runs.take(12).await;
    let count = |name| runs.iter().filter(|run| tenant(run) == name).count();
    assert_eq!(["big", "other"].map(count), [6, 6]);
}

async fn tenants_that_only_wait_do_not_hide_one_that_is_ready(database: &Database) {
    fill(database, (0..1500).map(|number| format!("idle{number}-1"))).await;
    database
        .sql("UPDATE tower_webhook_inbox SET due_at = due_at + 3600000")
        .await;
    fill(database, (0..50).map(|number| format!("big-{number}"))).await;
    fill(database, ["zeta-1".into()].into_iter()).await;
    let mut app = App::with(database, with_tenants(), |worker| worker.concurrency(1)).await;
    let mut turns = Vec::new();
    for _ in 0..3 {
        let run = app.runs.next().await;
        turns.push(tenant(&run));
        run.succeed();
    }
    assert_eq!(turns, ["big", "big", "zeta"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn idle_queues_share_their_round_trips() {
    let database = Database::postgres();
    let proxy = Proxy::to(database.postgres.as_ref().unwrap().port);
    let inbox = Inbox::connect(&proxy.url(&database.url)).await.unwrap();
    let start = |number: usize| {
        let layer = layer().scope(format!("queue {number}"));
        App::on(inbox.clone(), layer, |worker| {
            worker.poll_interval(Duration::from_millis(500))
        })
    };
    let mut apps = Vec::from_iter((0..200).map(start));
    apps[199].begin("a").await.succeed();
    apps[199].wait_for("a", State::Done).await;
    let (before, since) = (proxy.requests(), std::time::Instant::now());
    sleep(Duration::from_secs(3)).await;
    let each_second = (proxy.requests() - before) as u64 / since.elapsed().as_secs();
    assert!(each_second < 50, "{each_second} round trips a second");
}
