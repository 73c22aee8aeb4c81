//! `Store` as a trait object, which keeps the store's type out of the layer's.

use std::any::Any;
use std::time::Duration;

use super::contract::{Claim, Store};
use super::memory::MemoryStore;
#[cfg(feature = "moka")]
use super::moka::MokaStore;
use crate::backend::{Key, Reply, Token};
use crate::error::{Blame, ConfigError};

pub(crate) enum AnyStore {
    /// The default store answers at once, so a new delivery needs no deadline and no allocation for
    /// it.
    Memory(MemoryStore),
    Other(Box<dyn ErasedStore>),
}

impl AnyStore {
    pub(crate) fn new(store: impl Store) -> Result<Self, ConfigError> {
        let any = &store as &dyn Any;
        let memory = any.downcast_ref::<MemoryStore>();
        let capacity = memory.map(MemoryStore::capacity);
        #[cfg(feature = "moka")]
        let capacity = capacity.or(any.downcast_ref().map(MokaStore::capacity));
        ConfigError::ensure(
            capacity != Some(0),
            "the memory store's capacity must not be zero",
        )
        .about("store")?;
        Ok(memory
            .cloned()
            .map_or_else(|| Self::Other(Box::new(store)), Self::Memory))
    }

    pub(super) fn erased(&self) -> &dyn ErasedStore {
        match self {
            Self::Memory(store) => store,
            Self::Other(store) => &**store,
        }
    }
}

pub(crate) trait ErasedStore: Send + Sync {
    fn claim(&self, key: Key, token: Token, lease: Duration) -> Reply<'_, Claim>;
    fn renew(&self, key: Key, token: Token, lease: Duration) -> Reply<'_, bool>;
    fn complete(&self, key: Key, retention: Duration) -> Reply<'_, ()>;
    fn release(&self, key: Key, token: Token) -> Reply<'_, ()>;
    fn forget(&self, key: Key) -> Reply<'_, ()>;
}

/// Each call starts inside its future, where the layer catches a panic.
impl<S: Store> ErasedStore for S {
    fn claim(&self, key: Key, token: Token, lease: Duration) -> Reply<'_, Claim> {
        Box::pin(async move { Store::claim(self, key, token, lease).await })
    }

    fn renew(&self, key: Key, token: Token, lease: Duration) -> Reply<'_, bool> {
        Box::pin(async move { Store::renew(self, key, token, lease).await })
    }

    fn complete(&self, key: Key, retention: Duration) -> Reply<'_, ()> {
        Box::pin(async move { Store::complete(self, key, retention).await })
    }

    fn release(&self, key: Key, token: Token) -> Reply<'_, ()> {
        Box::pin(async move { Store::release(self, key, token).await })
    }

    fn forget(&self, key: Key) -> Reply<'_, ()> {
        Box::pin(async move { Store::forget(self, key).await })
    }
}
