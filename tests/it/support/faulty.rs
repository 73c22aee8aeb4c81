//! The memory store behind a bad network.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_webhook::store::{Claim, Key, MemoryStore, Store, StoreError, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It fails, and is not executed.
    Error,
    /// It is never answered, and is not executed.
    Hang,
    /// It is executed, and never answered.
    LostReply,
    /// It is never answered, and is executed after this time.
    ExecutesLate(Duration),
}

#[derive(Clone, Default)]
pub struct FaultyStore {
    pub inner: MemoryStore,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    faults: Vec<(&'static str, Fault, usize)>,
    calls: Vec<&'static str>,
    last_token: Option<Token>,
    strikes: Vec<(Key, &'static str, Instant)>,
    executed_late: usize,
}

impl FaultyStore {
    /// Makes the next `times` calls of `operation` go wrong.
    pub fn fail(&self, operation: &'static str, fault: Fault, times: usize) {
        self.state
            .lock()
            .unwrap()
            .faults
            .push((operation, fault, times));
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().faults.clear();
    }

    pub fn calls(&self) -> Vec<&'static str> {
        self.state.lock().unwrap().calls.clone()
    }

    pub fn count(&self, operation: &str) -> usize {
        self.calls()
            .iter()
            .filter(|call| **call == operation)
            .count()
    }

    /// How many calls of `operation` on `key` have gone wrong since `time`.
    pub fn faults_since(&self, time: Instant, key: Key, operation: &str) -> usize {
        let strikes = &self.state.lock().unwrap().strikes;
        strikes
            .iter()
            .filter(|strike| (strike.0, strike.1) == (key, operation) && strike.2 >= time)
            .count()
    }

    pub fn executed_late(&self) -> usize {
        self.state.lock().unwrap().executed_late
    }

    /// Drops the newest claim, as a failover would.
    pub async fn lose_claim(&self, key: Key) {
        let token = self.state.lock().unwrap().last_token.unwrap();
        self.inner.release(key, token).await.unwrap();
    }

    async fn call<T, F>(
        &self,
        operation: &'static str,
        key: Key,
        call: impl FnOnce(MemoryStore) -> F,
    ) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let call = call(self.inner.clone());
        match self.next_fault(operation, key) {
            None => return call.await,
            Some(Fault::Error) => return Err(StoreError::new("a planned fault")),
            Some(Fault::LostReply) => drop(call.await),
            Some(Fault::Hang) => {}
            Some(Fault::ExecutesLate(delay)) => {
                let state = self.state.clone();
                tokio::spawn(async move {
                    sleep(delay).await;
                    drop(call.await);
                    state.lock().unwrap().executed_late += 1;
                });
            }
        }
        std::future::pending().await
    }

    fn next_fault(&self, operation: &'static str, key: Key) -> Option<Fault> {
        let state = &mut *self.state.lock().unwrap();
        state.calls.push(operation);
        let (_, fault, times) = state
            .faults
            .iter_mut()
            .find(|(name, _, times)| *name == operation && *times > 0)?;
        *times -= 1;
        state.strikes.push((key, operation, Instant::now()));
        Some(*fault)
    }
}

impl Store for FaultyStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        self.state.lock().unwrap().last_token = Some(token);
        self.call("claim", key, async move |store| {
            store.claim(key, token, lease).await
        })
        .await
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        self.call("renew", key, async move |store| {
            store.renew(key, token, lease).await
        })
        .await
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.call("complete", key, async move |store| {
            store.complete(key, retention).await
        })
        .await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call("release", key, async move |store| {
            store.release(key, token).await
        })
        .await
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call("forget", key, async move |store| store.forget(key).await)
            .await
    }
}
