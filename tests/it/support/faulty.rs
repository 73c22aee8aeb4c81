//! The memory store behind a bad network.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tower_webhook::store::{Claim, Key, MemoryStore, Store, StoreError, Token};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It fails, and is not executed.
    Error,
    /// It is never answered, and is not executed.
    Hang,
    /// It is executed, and never answered.
    LostReply,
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

    /// Drops the newest claim, as a failover would.
    pub async fn lose_claim(&self, key: Key) {
        let token = self.state.lock().unwrap().last_token.unwrap();
        self.inner.release(key, token).await.unwrap();
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let fault = {
            let mut state = self.state.lock().unwrap();
            state.calls.push(operation);
            let due = state
                .faults
                .iter_mut()
                .find(|(name, _, times)| *name == operation && *times > 0);
            due.map(|(_, fault, times)| {
                *times -= 1;
                *fault
            })
        };
        match fault {
            None => return call.await,
            Some(Fault::Error) => return Err(StoreError::new("a planned fault")),
            Some(Fault::LostReply) => drop(call.await),
            Some(Fault::Hang) => {}
        }
        std::future::pending().await
    }
}

impl Store for FaultyStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        self.state.lock().unwrap().last_token = Some(token);
        self.call("claim", self.inner.claim(key, token, lease))
            .await
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        self.call("renew", self.inner.renew(key, token, lease))
            .await
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.call("complete", self.inner.complete(key, retention))
            .await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call("release", self.inner.release(key, token)).await
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call("forget", self.inner.forget(key)).await
    }
}
