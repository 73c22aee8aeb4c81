//! Calls a store under a deadline, and reports what goes wrong.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;

use super::contract::Claim;
use super::erased::{ErasedStore, Reply};
use super::error::StoreError;
use super::key::{Key, Token};
use crate::observe::metrics;
use crate::timer::within;

/// One scope's access to a store. The scope labels its logs and metrics.
pub(crate) struct StoreClient {
    scope: Arc<str>,
    timeout: Duration,
    backend: Arc<Backend>,
}

/// What the scopes of one layer share.
struct Backend {
    store: Box<dyn ErasedStore>,
    /// Tokens count up from a random start, which saves a system call for each.
    first_token: u128,
    tokens_made: AtomicU64,
}

impl StoreClient {
    pub(crate) fn new(store: Box<dyn ErasedStore>, scope: &str, timeout: Duration) -> Self {
        let backend = Backend {
            store,
            first_token: uuid::Uuid::new_v4().as_u128(),
            tokens_made: AtomicU64::new(0),
        };
        Self {
            scope: scope.into(),
            timeout,
            backend: Arc::new(backend),
        }
    }

    pub(crate) fn with_scope(&self, scope: &str) -> Self {
        Self {
            scope: scope.into(),
            timeout: self.timeout,
            backend: self.backend.clone(),
        }
    }

    pub(crate) fn scope(&self) -> &Arc<str> {
        &self.scope
    }

    pub(crate) fn new_token(&self) -> Token {
        let number = self.backend.tokens_made.fetch_add(1, Ordering::Relaxed);
        Token::from_bytes(
            self.backend
                .first_token
                .wrapping_add(number.into())
                .to_be_bytes(),
        )
    }

    pub(crate) async fn claim(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> Result<Claim, StoreError> {
        self.call("claim", self.backend.store.claim(key, token, lease))
            .await
    }

    pub(crate) async fn renew(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> Result<bool, StoreError> {
        self.call("renew", self.backend.store.renew(key, token, lease))
            .await
    }

    pub(crate) async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.call("complete", self.backend.store.complete(key, retention))
            .await
    }

    pub(crate) async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call("release", self.backend.store.release(key, token))
            .await
    }

    pub(crate) async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call("forget", self.backend.store.forget(key)).await
    }

    async fn call<T>(&self, operation: &'static str, reply: Reply<'_, T>) -> Result<T, StoreError> {
        let stop_timer = metrics::time_store(&self.scope, operation);
        let reply = pin!(AssertUnwindSafe(reply).catch_unwind());
        let result = match within(self.timeout, reply).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(StoreError::new("it panicked")),
            None => Err(StoreError::new(format!("no answer in {:?}", self.timeout))),
        };
        stop_timer();
        if let Err(error) = &result {
            tracing::error!(scope = &*self.scope, operation, %error, "the webhook store failed");
        }
        result
    }
}
