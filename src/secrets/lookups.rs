//! Merges concurrent lookups of one name.

use std::collections::HashMap;
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use tracing::Instrument;

use crate::mutex::{Mutex, MutexGuard};

/// Its output is `None` if the lookup has panicked.
type SharedLookup<V> = Shared<BoxFuture<'static, Option<V>>>;

/// The lookups that are running.
#[derive(Clone)]
pub(crate) struct Lookups<K, V>(Arc<Mutex<HashMap<K, SharedLookup<V>>>>);

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + Sync + 'static> Lookups<K, V> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Returns the lookup that is running for `key`, or else starts `lookup`. It runs in its own
    /// task, or a client that disconnects each time could cancel and restart it again and again.
    pub(crate) fn join(
        &self,
        key: K,
        lookup: impl Future<Output = V> + Send + 'static,
    ) -> SharedLookup<V> {
        let start = |key: &K| {
            let (lookups, key) = (self.clone(), key.clone());
            let lookup = AssertUnwindSafe(lookup).catch_unwind().map(move |result| {
                lookups.running().remove(&key);
                result.ok()
            });
            let lookup = lookup.in_current_span().boxed().shared();
            tokio::spawn(lookup.clone());
            lookup
        };
        self.running().entry(key).or_insert_with_key(start).clone()
    }

    pub(crate) fn running(&self) -> MutexGuard<'_, HashMap<K, SharedLookup<V>>> {
        self.0.lock()
    }
}
