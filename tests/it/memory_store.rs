//! The memory store, the conformance suite, and the stored key.

use std::time::Duration;

use tokio::time::sleep;
use tower_webhook::store::{Claim, Key, MemoryStore, Store, StoreError, Token, conformance};

use crate::support::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn it_passes_the_conformance_suite() {
    conformance::run(MemoryStore::new()).await.unwrap();
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    ChecksThenSets,
    ClaimIgnoresToken,
    RenewInserts,
    RenewDoesNotExtend,
    ReleaseDeletesDone,
    DoneNeverExpires,
    LeaseNeverLapses,
    ForgetDoesNothing,
}

struct Flawed(MemoryStore, Flaw);

impl Store for Flawed {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        match self.1 {
            Flaw::ChecksThenSets => {
                let is_ours = self.0.renew(key, token, lease).await?;
                let found = if is_ours {
                    Claim::Claimed
                } else {
                    self.0.claim(key, token, Duration::ZERO).await?
                };
                // The round trip between a `GET` and a `SET`.
                tokio::task::yield_now().await;
                if found == Claim::Claimed {
                    self.0.claim(key, token, lease).await?;
                }
                Ok(found)
            }
            Flaw::ClaimIgnoresToken => self.0.claim(key, Token::from_bytes([0; 16]), lease).await,
            Flaw::LeaseNeverLapses => self.0.claim(key, token, Duration::MAX).await,
            _ => self.0.claim(key, token, lease).await,
        }
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        match self.1 {
            Flaw::RenewInserts => Ok(self.0.claim(key, token, lease).await? == Claim::Claimed),
            Flaw::RenewDoesNotExtend => self.0.renew(key, token, secs(1)).await,
            _ => self.0.renew(key, token, lease).await,
        }
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.0
            .complete(
                key,
                if self.1 == Flaw::DoneNeverExpires {
                    Duration::MAX
                } else {
                    retention
                },
            )
            .await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        if self.1 == Flaw::ReleaseDeletesDone {
            self.0.forget(key).await?;
        }
        self.0.release(key, token).await
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        if self.1 == Flaw::ForgetDoesNothing {
            Ok(())
        } else {
            self.0.forget(key).await
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_suite_names_the_rule_that_a_flawed_store_breaks() {
    for (flaw, rule) in [
        (
            Flaw::ChecksThenSets,
            "racing claims have one winner: the number of winners was 16",
        ),
        (
            Flaw::ClaimIgnoresToken,
            "a claim is valid only for its own token",
        ),
        (Flaw::RenewInserts, "renew of a free key was true"),
        (Flaw::RenewDoesNotExtend, "renew extends its own lease"),
        (
            Flaw::ReleaseDeletesDone,
            "only forget or expiry changes a done key",
        ),
        (Flaw::DoneNeverExpires, "claim after the retention was Done"),
        (Flaw::LeaseNeverLapses, "a lease expires"),
        (Flaw::ForgetDoesNothing, "forget frees only a done key"),
    ] {
        assert_has(
            conformance::run(Flawed(MemoryStore::new(), flaw))
                .await
                .unwrap_err(),
            rule,
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_store_keeps_the_newest_keys_and_every_live_claim() {
    logs::start();
    let store = MemoryStore::with_capacity(100);
    let rig = Rig::new(
        standard_layer()
            .store("s", store.clone())
            .duplicate_wait(Duration::ZERO),
    );
    rig.plan(secs(20), End::Status(204))
        .spawn(standard("live", "{}"));
    sleep(secs(1)).await;
    for id in 0..1000 {
        assert_eq!(rig.send(standard(&id.to_string(), "{}")).await, "204");
    }
    assert_eq!(store.evicted_early(), 900);
    for id in 950..1000 {
        assert_eq!(
            rig.send(standard(&id.to_string(), "{}")).await,
            "200 duplicate"
        );
    }
    assert_eq!(rig.send(standard("live", "{}")).await, "503 in_progress");
    assert_eq!(
        logs::take().matches("forgets keys early").count(),
        10,
        "at each power of two"
    );
}

#[tokio::test]
async fn the_first_early_eviction_is_reported() {
    logs::start();
    let store = MemoryStore::with_capacity(1);
    for id in ["a", "b"] {
        store
            .complete(Key::new("s", None, id), secs(60))
            .await
            .unwrap();
    }
    assert_has(
        logs::take(),
        "retries of those events will run the handler again total=1",
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_an_expired_key_is_no_early_eviction() {
    let store = MemoryStore::with_capacity(10);
    for round in 0..3 {
        for id in 0..10 {
            store
                .complete(Key::new("s", None, &format!("{round} {id}")), secs(60))
                .await
                .unwrap();
        }
        assert_eq!(store.evicted_early(), 0);
        sleep(secs(61)).await;
    }
}

#[tokio::test]
async fn a_large_store_keeps_nearly_its_capacity() {
    let (store, key) = (MemoryStore::with_capacity(50_000), |id: u32| {
        Key::new("s", None, &id.to_string())
    });
    let is_done = async |id| {
        store
            .claim(key(id), Token::from_bytes([1; 16]), secs(0))
            .await
            .unwrap()
            == Claim::Done
    };
    for id in 0..60_000 {
        store.complete(key(id), secs(3600)).await.unwrap();
        if id == 48_000 {
            assert!(store.evicted_early() == 0 && is_done(0).await);
        }
    }
    assert_eq!(
        (
            is_done(0).await,
            is_done(12_000).await,
            store.evicted_early()
        ),
        (false, true, 10_000)
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_done_again_does_not_go_with_its_first_record() {
    let (store, key) = (MemoryStore::with_capacity(2), |id| Key::new("s", None, id));
    for id in ["a", "a", "b"] {
        store.complete(key(id), secs(60)).await.unwrap();
        sleep(secs(1)).await;
    }
    let claim = store
        .claim(key("a"), Token::from_bytes([1; 16]), secs(1))
        .await
        .unwrap();
    assert_eq!((claim, store.evicted_early()), (Claim::Done, 0));
}

#[tokio::test]
async fn many_live_claims_all_stand() {
    let store = MemoryStore::with_capacity(1);
    for (token, due) in [(1, Claim::Claimed), (2, Claim::Held)] {
        for id in 0..2000 {
            let claim = store.claim(
                Key::new("s", None, &id.to_string()),
                Token::from_bytes([token; 16]),
                secs(60),
            );
            assert_eq!(claim.await.unwrap(), due);
        }
    }
}

/// The values are from Python's `hashlib`, by the rule in `docs/compatibility.md`.
#[test]
fn the_key_of_stored_format_1_never_changes() {
    assert_eq!(
        Key::new("billing", None, "evt_1").to_string(),
        "c49ff5996c5b92ac470bb291fc5544bb"
    );
    assert_eq!(
        Key::new("billing", Some("acme"), "évt_1").to_string(),
        "5f2f5604c891ccad7653dbbdbd243f4e"
    );
}

#[tokio::test(start_paused = true)]
async fn under_two_retentions_expired_keys_go_first_and_then_the_oldest() {
    let (store, key) = (MemoryStore::with_capacity(10), |id: u32| {
        Key::new("s", None, &id.to_string())
    });
    let is_done = async |id| {
        store
            .claim(key(id), Token::from_bytes([1; 16]), secs(0))
            .await
            .unwrap()
            == Claim::Done
    };
    store.complete(key(0), secs(3600)).await.unwrap();
    for id in 1..100 {
        store.complete(key(id), secs(5)).await.unwrap();
        sleep(secs(1)).await;
    }
    assert_eq!((is_done(0).await, store.evicted_early()), (true, 0));

    // A key with a short retention is not pushed out by older ones with a long one.
    sleep(secs(5)).await;
    for id in 100..110 {
        store.complete(key(id), secs(60)).await.unwrap();
    }
    assert_eq!(
        (is_done(0).await, is_done(100).await, store.evicted_early()),
        (false, true, 1)
    );
}
