//! The store on moka.

use std::time::Duration;

use tokio::time::sleep;
use tower_webhook::store::{Claim, Key, MokaStore, Store, Token, conformance};

use crate::support::*;

fn key(id: u32) -> Key {
    Key::new("s", None, &id.to_string())
}

async fn is_done(store: &MokaStore, id: u32) -> bool {
    let claim = store
        .claim(key(id), Token::from_bytes([1; 16]), secs(0))
        .await;
    claim.unwrap() == Claim::Done
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn it_passes_the_conformance_suite() {
    conformance::run(MokaStore::new()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_paused_clock() {
    conformance::run(MokaStore::new()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_full_store_keeps_new_keys_keys_in_use_and_live_claims() {
    logs::start();
    let store = MokaStore::with_capacity(200);
    let rig = Rig::new(
        standard_layer()
            .store("s", store.clone())
            .duplicate_wait(Duration::ZERO),
    );
    store
        .claim(key(9999), Token::from_bytes([2; 16]), secs(30))
        .await
        .unwrap();
    for id in 0..1000 {
        assert_eq!(rig.send(standard(&id.to_string(), "{}")).await, "204");
        assert_eq!(rig.send(standard("0", "{}")).await, "200 duplicate");
    }
    assert_eq!(store.evicted_early(), 800);
    assert_eq!(
        [is_done(&store, 1).await, is_done(&store, 810).await],
        [false, true]
    );
    assert_eq!(rig.send(standard("9999", "{}")).await, "503 in_progress");
    assert_eq!(
        logs::take().matches("forgets keys early").count(),
        10,
        "at each power of two"
    );
}

/// On the real clock, since it is moka that must see the keys expire. It does so in steps of a second.
#[tokio::test]
async fn expired_keys_go_before_live_ones_and_are_no_early_eviction() {
    let store = MokaStore::with_capacity(10);
    store.complete(key(0), Duration::MAX).await.unwrap();
    for id in 1..10 {
        store.complete(key(id), secs(3600)).await.unwrap();
        store
            .complete(key(id), Duration::from_millis(10))
            .await
            .unwrap();
    }
    assert_eq!(store.evicted_early(), 0);
    sleep(Duration::from_millis(2500)).await;
    for id in 10..19 {
        store.complete(key(id), secs(3600)).await.unwrap();
    }
    assert_eq!((store.evicted_early(), is_done(&store, 0).await), (0, true));
}

#[test]
fn a_capacity_of_zero_is_refused() {
    let layer = standard_layer().store("s", MokaStore::with_capacity(0));
    assert_has(layer.build().unwrap_err(), "capacity must not be zero");
}
