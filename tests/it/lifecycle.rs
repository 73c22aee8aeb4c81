//! Readiness, and a drain with a deadline.

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};
use tower_webhook::WebhookLayer;

use crate::support::faulty::{Fault, FaultyStore};
use crate::support::*;

async fn readiness(layer: &WebhookLayer) -> &'static str {
    layer
        .ready()
        .await
        .map_or_else(|rejection| rejection.code(), |()| "ready")
}

#[tokio::test(start_paused = true)]
async fn readiness_follows_the_store_and_the_drain() {
    let store = FaultyStore::default();
    let layer = standard_layer().store("s", store.clone()).build().unwrap();
    for fault in [Fault::Error, Fault::Hang] {
        assert_eq!(readiness(&layer).await, "ready");
        store.fail("claim", fault, 1);
        sleep(secs(1)).await;
        assert_eq!(readiness(&layer).await, "store_unavailable");
        sleep(secs(1)).await;
    }
    layer.nested("other").drain().await;
    assert_eq!(readiness(&layer).await, "shutting_down");
}

#[tokio::test(start_paused = true)]
async fn many_probes_cost_the_store_one_test() {
    let store = FaultyStore::default();
    let layer = standard_layer().store("s", store.clone()).build().unwrap();
    assert_eq!(
        join_all((0..1000).map(|_| readiness(&layer))).await,
        ["ready"; 1000]
    );
    assert_eq!(store.calls(), ["claim", "release"]);
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_is_full_or_needs_no_store_is_ready() {
    let rig = Rig::new(standard_layer().max_in_progress(1));
    rig.plan(secs(5), End::Status(204))
        .spawn(standard("a", "{}"));
    sleep(secs(1)).await;
    assert_eq!(readiness(&rig.layer).await, "ready");

    let store = FaultyStore::default();
    store.fail("claim", Fault::Error, 1);
    let layer = standard_layer()
        .store("s", store)
        .danger_run_without_store(true);
    assert_eq!(readiness(&layer.build().unwrap()).await, "ready");
}

#[tokio::test(start_paused = true)]
async fn a_drain_with_a_deadline_tells_what_was_left() {
    let store = FaultyStore::default();
    let rig = Rig::new(standard_layer().store("s", store.clone()));
    for (id, time) in [("long", 100), ("short", 1), ("unrecorded", 3)] {
        rig.plan(secs(time), End::Status(204))
            .spawn(standard(id, "{}"));
    }
    sleep(secs(2)).await;
    store.fail("complete", Fault::Hang, usize::MAX);

    let start = Instant::now();
    let left = rig.layer.drain_within(secs(2)).await;
    let mut left: Vec<_> = left
        .iter()
        .map(|left| (left.scope(), left.delivery().id(), left.is_handled()))
        .collect();
    left.sort();
    assert_eq!(
        left,
        [("s", Some("long"), false), ("s", Some("unrecorded"), true)]
    );
    assert_eq!(start.elapsed(), secs(2));

    store.heal();
    assert!(
        rig.layer
            .drain_within(std::time::Duration::MAX)
            .await
            .is_empty()
    );
    assert_eq!((start.elapsed(), rig.finished()), (secs(98), 3));
}
