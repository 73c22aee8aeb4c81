//! The state that `build()` makes once. axum may apply a layer per route, connection or request,
//! so none can be made in `Layer::layer`.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::axum::Routes;
use super::deadline::within;
use super::load::Load;
use super::outcome::OutcomeHook;
use super::response::RejectionHook;
use super::settings::Settings;
use super::tenant::Recipients;
use crate::meter;
use crate::store::{AnyStore, StoreError, Token};
use crate::verify::Engine;

/// What all scopes of a layer share.
pub(super) struct Shared {
    pub(super) engine: Engine,
    pub(super) recipients: Recipients,
    pub(super) store: Box<dyn AnyStore>,
    pub(super) settings: Settings,
    pub(super) load: Load,
    pub(super) tokens: Tokens,
    pub(super) on_outcome: Option<OutcomeHook>,
    pub(super) map_rejection: Option<RejectionHook>,
}

/// One scope.
pub(super) struct Endpoint {
    pub(super) shared: Arc<Shared>,
    pub(super) scope: Arc<str>,
    pub(super) routes: Routes,
}

impl Endpoint {
    pub(super) fn new(shared: Arc<Shared>, scope: &str) -> Arc<Self> {
        Arc::new(Self {
            shared,
            scope: scope.into(),
            routes: Routes::default(),
        })
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.shared.settings
    }

    /// Calls the store, under its deadline.
    pub(super) async fn ask<'a, T>(
        &'a self,
        operation: &'static str,
        call: impl FnOnce(&'a dyn AnyStore) -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let timeout = self.settings().store_timeout;
        let stop_timer = meter::time_store(&self.scope, operation);
        let reply = match within(
            timeout,
            pin!(AssertUnwindSafe(call(&*self.shared.store)).catch_unwind()),
        )
        .await
        {
            Some(Ok(reply)) => reply,
            Some(Err(_)) => Err(StoreError::new("it panicked")),
            None => Err(StoreError::new(format!("no answer in {timeout:?}"))),
        };
        stop_timer();
        reply.inspect_err(|error| tracing::error!(scope = &*self.scope, operation, %error, "the webhook store failed"))
    }
}

/// Mints tokens without a system call for each: they count up from a random start.
pub(super) struct Tokens {
    start: u128,
    minted: AtomicU64,
}

impl Tokens {
    pub(super) fn new() -> Self {
        Self {
            start: uuid::Uuid::new_v4().as_u128(),
            minted: AtomicU64::new(0),
        }
    }

    pub(super) fn mint(&self) -> Token {
        Token::from_bytes(
            self.start
                .wrapping_add(self.minted.fetch_add(1, Ordering::Relaxed).into())
                .to_be_bytes(),
        )
    }
}
