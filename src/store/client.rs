//! Calls a store under a deadline, and reports what goes wrong.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::contract::Claim;
use super::erased::AnyStore;
use crate::backend::{Key, Reply, StoreError, Token};
use crate::observe::{LogLimit, metrics};
use crate::timer::within;

/// The maximum number of concurrent claims for new deliveries. The others wait here, where a
/// timeout costs nothing. In the store they would delay the work in progress, and could time out
/// after they had taken effect.
const MAX_NEW_CLAIMS: usize = 512;

/// One scope's access to a store. The scope labels its logs and metrics.
#[derive(Clone)]
pub(crate) struct StoreClient {
    scope: Arc<str>,
    timeout: Duration,
    backend: Arc<Backend>,
}

/// What the scopes of one layer share.
struct Backend {
    store: AnyStore,
    new_claims: Semaphore,
    /// Tokens count up from a random start, which saves a system call for each.
    first_token: u128,
    tokens_made: AtomicU64,
    error_log: LogLimit,
}

impl StoreClient {
    pub(crate) fn new(store: AnyStore, scope: &str, timeout: Duration) -> Self {
        let backend = Backend {
            store,
            new_claims: Semaphore::new(MAX_NEW_CLAIMS),
            first_token: uuid::Uuid::new_v4().as_u128(),
            tokens_made: AtomicU64::new(0),
            error_log: LogLimit::default(),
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

    /// Claims the key for a delivery whose handler has not started. It waits for a permit for up to
    /// the timeout, and then the call itself gets the whole timeout again.
    pub(crate) async fn claim_new(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
        now: Instant,
    ) -> Result<Claim, StoreError> {
        match &self.backend.store {
            AnyStore::Memory(store) => {
                Ok(self.timed("claim", || store.claim_sync(key, token, lease, now)))
            }
            AnyStore::Other(_) => Box::pin(self.claim_in_turn(key, token, lease)).await,
        }
    }

    async fn claim_in_turn(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> Result<Claim, StoreError> {
        let Some(_turn) = within(self.timeout, pin!(self.backend.new_claims.acquire())).await
        else {
            let cause = format!(
                "it has been busy with {MAX_NEW_CLAIMS} other claims for {:?}",
                self.timeout
            );
            let error = StoreError::unavailable(cause).set_may_have_executed(false);
            self.log("claim", &error);
            return Err(error);
        };
        self.claim(key, token, lease).await
    }

    pub(crate) async fn claim(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> Result<Claim, StoreError> {
        self.call(
            "claim",
            self.backend.store.erased().claim(key, token, lease),
        )
        .await
    }

    pub(crate) async fn renew(
        &self,
        key: Key,
        token: Token,
        lease: Duration,
    ) -> Result<bool, StoreError> {
        self.call(
            "renew",
            self.backend.store.erased().renew(key, token, lease),
        )
        .await
    }

    pub(crate) async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        match &self.backend.store {
            AnyStore::Memory(store) => {
                self.timed("complete", || store.complete_sync(key, retention))
            }
            AnyStore::Other(store) => {
                self.call("complete", store.complete(key, retention))
                    .await?
            }
        }
        Ok(())
    }

    pub(crate) async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.call("release", self.backend.store.erased().release(key, token))
            .await
    }

    pub(crate) async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.call("forget", self.backend.store.erased().forget(key))
            .await
    }

    /// Finds out whether a key is done or held. A store has no operation that only reads, so this
    /// claims the key and frees it.
    pub(crate) async fn look_up(&self, key: Key) -> Result<Claim, StoreError> {
        self.claim_and_free("look_up", key).await
    }

    /// Claims a key that belongs to no event, and frees it.
    pub(crate) async fn test_write(&self) -> Result<(), StoreError> {
        self.claim_and_free("ready", Key::random()).await.map(drop)
    }

    async fn claim_and_free(&self, operation: &'static str, key: Key) -> Result<Claim, StoreError> {
        let token = self.new_token();
        let store = self.backend.store.erased();
        let write = async move {
            let claim = store.claim(key, token, self.timeout).await?;
            if claim == Claim::Claimed {
                store.release(key, token).await?;
            }
            Ok(claim)
        };
        self.call(operation, write.boxed()).await
    }

    fn timed<T>(&self, operation: &'static str, call: impl FnOnce() -> T) -> T {
        let stop_timer = metrics::time_store(&self.scope, operation);
        let result = call();
        stop_timer();
        result
    }

    /// Boxed, because otherwise the timer would make every delivery's task larger and slower to
    /// spawn.
    fn call<'a, T: Send + 'a>(
        &'a self,
        operation: &'static str,
        reply: Reply<'a, T>,
    ) -> Reply<'a, T> {
        Box::pin(async move {
            let stop_timer = metrics::time_store(&self.scope, operation);
            let reply = pin!(AssertUnwindSafe(reply).catch_unwind());
            let result = match within(self.timeout, reply).await {
                Some(Ok(result)) => result,
                Some(Err(_)) => Err(StoreError::new("it panicked")),
                None => Err(StoreError::unavailable(format!(
                    "no answer in {:?}",
                    self.timeout
                ))),
            };
            stop_timer();
            result.inspect_err(|error| self.log(operation, error))
        })
    }

    fn log(&self, operation: &str, error: &StoreError) {
        if let Some(skipped) = self.backend.error_log.admit() {
            let skipped = (skipped > 0).then_some(skipped);
            tracing::error!(scope = &*self.scope, operation, %error, skipped, "the webhook store failed");
        }
    }
}
