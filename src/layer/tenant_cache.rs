use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum_core::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use tokio::sync::{RwLock, Semaphore};

use super::tenant::Tenant;
use crate::secrets::Lookups;
use crate::store::MAX_DURATION;
use crate::timer::guarded;

type LookupResult = Result<Option<Tenant>, BoxError>;
/// The caches store a hash, because anyone can send a name of any length.
type NameHash = [u8; 32];
type SharedResult = Result<Option<Tenant>, Arc<dyn std::error::Error + Send + Sync>>;

/// The number of requests that may wait for a lookup in a spawned task. Other requests wait for a
/// permit first, so they leave no task behind if they are cancelled.
const MAX_LOADS: usize = 256;

/// A cache for the tenant lookup of
/// [`WebhookLayerBuilder::tenants`](crate::WebhookLayerBuilder::tenants).
///
/// The layer looks up the tenant before it verifies the request, so anyone can make it query your
/// database. With this cache, concurrent requests for one name share one lookup, and at most 256
/// lookups run at the same time. The cache remembers tenants and also names that do not exist. It
/// does not remember errors. Clones share the same cache.
///
/// The lookup receives only the name, so its result cannot depend on anything that is not part of
/// the cache key.
///
/// ```
/// use tower_webhook::{Scheme, Tenant, TenantCache, WebhookLayer};
/// # async fn secret_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
///
/// let shops = TenantCache::new(async |shop: String| {
///     Ok(secret_of(&shop).await?.map(|secret| Tenant::new(shop, [secret])))
/// });
/// let layer = WebhookLayer::builder(Scheme::standard())
///     .tenants(move |head| shops.get(head.uri.path().trim_start_matches("/webhooks/")))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct TenantCache(Arc<Caches>);

struct Caches {
    lookup: Box<dyn Fn(String) -> BoxFuture<'static, LookupResult> + Send + Sync>,
    timeout: Duration,
    tenants: Cache<NameHash, Tenant>,
    /// Separate from `tenants`, so that a flood of invented names cannot evict real tenants.
    misses: Cache<NameHash, ()>,
    /// The lookups that are running, by name and generation. Requests for one name share one.
    lookups: Lookups<(NameHash, u64), SharedResult>,
    /// Counts invalidations. A lookup of an older generation may have read secrets that are
    /// revoked.
    generation: RwLock<u64>,
    loads: Arc<Semaphore>,
}

impl TenantCache {
    /// Creates a cache for `lookup`, with the defaults of [`TenantCacheBuilder`].
    ///
    /// `lookup` returns `None` for a name that does not exist.
    pub fn new<F>(lookup: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        Self::builder().build(lookup)
    }

    /// Returns a builder, with which you can set the capacity and the expiry times.
    pub fn builder() -> TenantCacheBuilder {
        TenantCacheBuilder {
            capacity: 10_000,
            time_to_live: Duration::from_secs(60),
            miss_time_to_live: Duration::from_secs(10),
            timeout: Duration::from_secs(10),
        }
    }

    /// Returns the tenant with this name, or `None` if there is no such tenant. It calls the lookup
    /// only if the name is not in the cache.
    ///
    /// # Errors
    ///
    /// Fails if the lookup returns an error, panics or times out.
    pub fn get(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<Option<Tenant>, BoxError>> + Send + use<> {
        let caches = self.0.clone();
        let name = name.to_owned();
        async move {
            let key = hash(&name);
            if let Some(known) = caches.known(key) {
                return Ok(known);
            }
            caches.join_lookup(key, name).await
        }
    }

    /// Removes this name from the cache. Call it when you add or remove a tenant, or change its
    /// secrets.
    ///
    /// Other replicas have their own caches, and see the change only when their entry expires.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> Result<(), axum::BoxError> {
    /// use std::collections::HashMap;
    /// use std::sync::{Arc, Mutex};
    ///
    /// use tower_webhook::{Tenant, TenantCache};
    ///
    /// let secrets = Arc::new(Mutex::new(HashMap::from([("acme", "whsec_current")])));
    /// let database = secrets.clone();
    /// let shops = TenantCache::new(move |shop: String| {
    ///     let secret = database.lock().unwrap().get(shop.as_str()).copied();
    ///     async move { Ok(secret.map(|secret| Tenant::new(shop, [secret]))) }
    /// });
    /// assert!(shops.get("acme").await?.is_some());
    ///
    /// secrets.lock().unwrap().remove("acme");
    /// shops.invalidate("acme").await;
    /// assert!(shops.get("acme").await?.is_none());
    /// # Ok(()) }
    /// ```
    pub async fn invalidate(&self, name: &str) {
        let key = hash(name);
        let mut generation = self.0.generation.write().await;
        *generation += 1;
        self.0.tenants.invalidate(&key);
        self.0.misses.invalidate(&key);
    }
}

impl fmt::Debug for TenantCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TenantCache").finish_non_exhaustive()
    }
}

impl Caches {
    /// `Some(None)` is a name that is known not to exist.
    fn known(&self, key: NameHash) -> Option<Option<Tenant>> {
        match self.tenants.get(&key) {
            Some(tenant) => Some(Some(tenant)),
            None => self.misses.contains_key(&key).then_some(None),
        }
    }

    /// Waits for the lookup that is running for this name, or else starts one.
    async fn join_lookup(self: Arc<Self>, key: NameHash, name: String) -> LookupResult {
        let generation = *self.generation.read().await;
        let running = self.lookups.running().get(&(key, generation)).cloned();
        let lookup = match running {
            Some(lookup) => lookup,
            None => {
                let turn = self.loads.clone().acquire_owned().await?;
                let caches = self.clone();
                self.lookups.join((key, generation), async move {
                    let _turn = turn;
                    caches.look_up(key, name, generation).await
                })
            }
        };
        Ok(lookup.await.ok_or("it panicked")??)
    }

    async fn look_up(&self, key: NameHash, name: String, generation: u64) -> SharedResult {
        // Another lookup may have ended since the caller looked.
        if let Some(known) = self.known(key) {
            return Ok(known);
        }
        let found = guarded(self.timeout, || (self.lookup)(name)).await?;
        let current = self.generation.read().await;
        if *current == generation {
            match &found {
                Some(tenant) => self.tenants.insert(key, tenant.clone()),
                None => self.misses.insert(key, ()),
            }
        }
        Ok(found)
    }
}

fn hash(name: &str) -> NameHash {
    Sha256::digest(name).into()
}

/// A builder for a [`TenantCache`], created by [`TenantCache::builder`].
///
/// ```
/// use std::time::Duration;
///
/// use tower_webhook::{Tenant, TenantCache};
/// # async fn secret_of(_: &str) -> std::io::Result<Option<String>> { Ok(None) }
///
/// let shops = TenantCache::builder()
///     .capacity(100_000)
///     .time_to_live(Duration::from_secs(300))
///     .build(async |shop: String| {
///         Ok(secret_of(&shop).await?.map(|secret| Tenant::new(shop, [secret])))
///     });
/// ```
#[derive(Debug)]
#[must_use]
pub struct TenantCacheBuilder {
    capacity: u64,
    time_to_live: Duration,
    miss_time_to_live: Duration,
    timeout: Duration,
}

impl TenantCacheBuilder {
    /// Sets how many tenants the cache holds. It also holds the same number of unknown names,
    /// separately. The default is 10,000.
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    /// Sets how long the cache keeps a tenant. A revoked secret may still work for this long. The
    /// default is 60 s.
    pub fn time_to_live(mut self, time_to_live: Duration) -> Self {
        self.time_to_live = time_to_live;
        self
    }

    /// Sets how long the cache remembers that a name does not exist. A new tenant may get 401 for
    /// this long. The default is 10 s.
    pub fn miss_time_to_live(mut self, miss_time_to_live: Duration) -> Self {
        self.miss_time_to_live = miss_time_to_live;
        self
    }

    /// Sets how long a lookup may run before the cache cancels it. The default is 10 s.
    ///
    /// A lookup keeps running after the layer's `lookup_timeout` has passed, so that the next
    /// request finds its result in the cache.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Builds the cache for `lookup`, which returns `None` for a name that does not exist.
    pub fn build<F>(self, lookup: impl Fn(String) -> F + Send + Sync + 'static) -> TenantCache
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        TenantCache(Arc::new(Caches {
            lookup: Box::new(move |name| lookup(name).boxed()),
            timeout: self.timeout,
            tenants: self.cache(self.time_to_live),
            misses: self.cache(self.miss_time_to_live),
            lookups: Lookups::new(),
            generation: RwLock::new(0),
            loads: Arc::new(Semaphore::new(MAX_LOADS)),
        }))
    }

    fn cache<T: Clone + Send + Sync + 'static>(
        &self,
        time_to_live: Duration,
    ) -> Cache<NameHash, T> {
        // moka panics at a time to live of over 1,000 years.
        Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(self.capacity)
            .time_to_live(time_to_live.min(MAX_DURATION))
            .build()
    }
}
