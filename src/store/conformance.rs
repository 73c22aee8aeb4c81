//! A test suite that checks whether a [`Store`] keeps its guarantees. Run it in the tests of your
//! own store.
//!
//! ```
//! use tower_webhook::store::{MemoryStore, conformance};
//!
//! # #[tokio::main] async fn main() {
//! conformance::run(MemoryStore::new()).await.unwrap();
//! # }
//! ```

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, try_join, try_join_all};
use tokio::time::sleep;

use super::contract::Claim::{Claimed, Done, Held};
use super::contract::{Claim, Store};
use crate::backend::{Key, StoreError, Token};

/// Longer than the whole suite takes.
const LONG: Duration = Duration::from_secs(120);
/// Long enough for a slow store to run the next operation before this time ends.
const SHORT: Duration = Duration::from_secs(2);
/// Longer than `SHORT`, even in a store that rounds to whole seconds.
const LAPSE: Duration = Duration::from_millis(3200);

/// Runs every check on `store`.
///
/// It takes about four seconds. It writes fewer than 100 random keys, which expire within two
/// minutes. Use a multi-threaded runtime, so that the concurrent operations really race.
///
/// # Errors
///
/// Fails if the store breaks a guarantee. The error lists each broken guarantee, and the result
/// that revealed it.
pub async fn run(store: impl Store) -> Result<(), StoreError> {
    let store = Arc::new(store);
    let probe = || Probe::new(&store);
    let mut results = vec![("racing claims have one winner", racing_claims(&store).await)];
    results.push((
        "a claim that races with complete never wins",
        claims_racing_complete(&store).await,
    ));
    let checks = [
        (
            "a claim is valid only for its own token",
            claim_holds(probe()).boxed(),
        ),
        (
            "release frees only its own claim",
            release_frees(probe()).boxed(),
        ),
        ("a lease expires", lease_lapses(probe()).boxed()),
        (
            "renew extends its own lease",
            renew_extends(probe()).boxed(),
        ),
        (
            "a repeated claim extends its lease",
            claim_extends(probe()).boxed(),
        ),
        (
            "only forget or expiry changes a done key",
            done_is_final(probe()).boxed(),
        ),
        (
            "complete needs no claim, and a done key expires",
            done_expires(probe()).boxed(),
        ),
        (
            "forget frees only a done key",
            forget_frees(probe()).boxed(),
        ),
    ];
    results.extend(
        join_all(checks.map(|(rule, check)| check.map(move |result| (rule, result)))).await,
    );

    let broken: Vec<String> = results
        .into_iter()
        .filter_map(|(rule, result)| Some(format!("{rule}: {}", result.err()?)))
        .collect();
    if broken.is_empty() {
        Ok(())
    } else {
        Err(StoreError::new(format!(
            "the store breaks these rules:\n{}",
            broken.join("\n")
        )))
    }
}

type Check = Result<(), StoreError>;

async fn claim_holds(p: Probe<impl Store>) -> Check {
    expect("renew of a free key", p.renew(A, LONG).await?, false)?;
    expect("claim of a free key", p.claim(B, LONG).await?, Claimed)?;
    expect("claim with another token", p.claim(A, LONG).await?, Held)?;
    expect(
        "claim with the same token",
        p.claim(B, LONG).await?,
        Claimed,
    )?;
    expect("renew with another token", p.renew(A, LONG).await?, false)?;
    expect(
        "claim of another key",
        Probe::new(&p.store).claim(A, LONG).await?,
        Claimed,
    )
}

async fn release_frees(p: Probe<impl Store>) -> Check {
    p.release(A).await?;
    expect(
        "claim after a release of a free key",
        p.claim(A, LONG).await?,
        Claimed,
    )?;
    p.release(B).await?;
    expect(
        "claim after a release with another token",
        p.claim(B, LONG).await?,
        Held,
    )?;
    p.release(A).await?;
    expect("renew after release", p.renew(A, LONG).await?, false)?;
    expect("claim after release", p.claim(B, LONG).await?, Claimed)
}

async fn lease_lapses(p: Probe<impl Store>) -> Check {
    p.claim(A, SHORT).await?;
    // Neither may extend the lease.
    expect("claim during the lease", p.claim(B, LONG).await?, Held)?;
    p.renew(B, LONG).await?;
    sleep(LAPSE).await;
    expect("renew after the lease", p.renew(A, LONG).await?, false)?;
    expect("claim after the lease", p.claim(B, LONG).await?, Claimed)?;
    p.release(A).await?;
    expect(
        "claim after the former holder's release",
        p.claim(A, LONG).await?,
        Held,
    )
}

async fn renew_extends(p: Probe<impl Store>) -> Check {
    p.claim(A, SHORT).await?;
    expect("renew by the holder", p.renew(A, LONG).await?, true)?;
    sleep(LAPSE).await;
    expect("claim after the first lease", p.claim(B, LONG).await?, Held)
}

async fn claim_extends(p: Probe<impl Store>) -> Check {
    p.claim(A, SHORT).await?;
    p.claim(A, LONG).await?;
    sleep(LAPSE).await;
    expect("claim after the first lease", p.claim(B, LONG).await?, Held)
}

async fn done_is_final(p: Probe<impl Store>) -> Check {
    p.claim(A, SHORT).await?;
    p.store.complete(p.key, LONG).await?;
    p.store.complete(p.key, LONG).await?;
    expect("renew of a done key", p.renew(A, SHORT).await?, false)?;
    p.release(A).await?;
    expect("claim by the former holder", p.claim(A, SHORT).await?, Done)?;
    sleep(LAPSE).await;
    expect("claim after the lease", p.claim(B, LONG).await?, Done)
}

async fn done_expires(p: Probe<impl Store>) -> Check {
    p.store.complete(p.key, SHORT).await?;
    expect("claim during the retention", p.claim(A, LONG).await?, Done)?;
    sleep(LAPSE).await;
    expect(
        "claim after the retention",
        p.claim(B, LONG).await?,
        Claimed,
    )?;
    p.store.complete(p.key, LONG).await?;
    expect(
        "claim after a second complete",
        p.claim(A, LONG).await?,
        Done,
    )
}

async fn forget_frees(p: Probe<impl Store>) -> Check {
    p.store.forget(p.key).await?;
    p.claim(A, LONG).await?;
    p.store.forget(p.key).await?;
    expect(
        "claim after forget of a claimed key",
        p.claim(B, LONG).await?,
        Held,
    )?;
    p.store.complete(p.key, LONG).await?;
    p.store.forget(p.key).await?;
    expect(
        "claim after forget of a done key",
        p.claim(B, LONG).await?,
        Claimed,
    )
}

async fn racing_claims(store: &Arc<impl Store>) -> Check {
    for _ in 0..40 {
        let claims = Probe::new(store).race().await?;
        expect(
            "the number of winners",
            claims.iter().filter(|claim| **claim == Claimed).count(),
            1,
        )?;
    }
    Ok(())
}

async fn claims_racing_complete(store: &Arc<impl Store>) -> Check {
    for _ in 0..40 {
        let p = Probe::new(store);
        p.claim(A, LONG).await?;
        let (claims, ()) = try_join(p.race(), store.complete(p.key, LONG)).await?;
        expect("whether a claim won", claims.contains(&Claimed), false)?;
    }
    Ok(())
}

const A: u8 = 0xA0;
const B: u8 = 0xB0;

/// A store and a fresh key. Tokens are named by one byte.
struct Probe<S> {
    store: Arc<S>,
    key: Key,
}

impl<S: Store> Probe<S> {
    fn new(store: &Arc<S>) -> Self {
        Self {
            store: store.clone(),
            key: Key::random(),
        }
    }

    async fn claim(&self, token: u8, lease: Duration) -> Result<Claim, StoreError> {
        self.store
            .claim(self.key, Token::from_bytes([token; 16]), lease)
            .await
    }

    async fn renew(&self, token: u8, lease: Duration) -> Result<bool, StoreError> {
        self.store
            .renew(self.key, Token::from_bytes([token; 16]), lease)
            .await
    }

    async fn release(&self, token: u8) -> Check {
        self.store
            .release(self.key, Token::from_bytes([token; 16]))
            .await
    }

    /// Claims from 16 tasks at once.
    async fn race(&self) -> Result<Vec<Claim>, StoreError> {
        let tasks = (0..16).map(|token| {
            let racer = Self {
                store: self.store.clone(),
                key: self.key,
            };
            tokio::spawn(async move { racer.claim(token, LONG).await })
        });
        try_join_all(tasks)
            .await
            .map_err(StoreError::new)?
            .into_iter()
            .collect()
    }
}

fn expect<T: PartialEq + Debug>(step: &str, found: T, expected: T) -> Check {
    if found == expected {
        Ok(())
    } else {
        Err(StoreError::new(format!(
            "{step} was {found:?}, but {expected:?} was expected"
        )))
    }
}
