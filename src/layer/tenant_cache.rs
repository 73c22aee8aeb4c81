use std::convert::Infallible;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum_core::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use sha2::{Digest, Sha256};
use tokio::sync::{RwLock, Semaphore};
use tracing::Instrument;

use super::tenant::Tenant;
use crate::store::MAX_DURATION;

type LookupResult = Result<Option<Tenant>, BoxError>;
/// A stranger chooses the name, and so its length.
type NameHash = [u8; 32];
type SharedResult = Result<Option<Tenant>, Arc<dyn std::error::Error + Send + Sync>>;

/// The requests that may wait for lookups in tasks. Others wait for a turn, and leave nothing behind
/// if they give up.
const MAX_LOADS: usize = 256;

/// Remembers what a tenant lookup has answered, for
/// [`WebhookLayerBuilder::tenants`](crate::WebhookLayerBuilder::tenants).
///
/// That lookup runs before a request is verified, so anyone can make it query your database. With
/// this cache, requests for one name share one lookup, and a name that does not exist is remembered
/// too. An error is not remembered. At most 256 lookups run at once. Clones share the cache.
///
/// The lookup gets only the name, so its answer cannot depend on anything that the cache does not see.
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
    /// Apart from the tenants, so that a flood of invented names cannot push those out.
    misses: Cache<NameHash, ()>,
    /// It stores nothing, and only joins the lookups of one name and generation.
    lookups: Cache<(NameHash, u64), Infallible>,
    /// Counts invalidations. A lookup of an older generation may have read secrets that are revoked.
    generation: RwLock<u64>,
    loads: Arc<Semaphore>,
}

impl TenantCache {
    /// A cache with the defaults of [`TenantCacheBuilder`] in front of `lookup`.
    pub fn new<F>(lookup: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        Self::builder().build(lookup)
    }

    /// Starts a cache with options.
    pub fn builder() -> TenantCacheBuilder {
        TenantCacheBuilder {
            capacity: 10_000,
            time_to_live: Duration::from_secs(60),
            miss_time_to_live: Duration::from_secs(10),
            timeout: Duration::from_secs(10),
        }
    }

    /// The tenant of this name, from the cache or from the lookup.
    ///
    /// # Errors
    ///
    /// If the lookup fails, panics or reaches its timeout.
    pub fn get(
        &self,
        name: &str,
    ) -> impl Future<Output = Result<Option<Tenant>, BoxError>> + Send + use<> {
        let caches = self.0.clone();
        let name = name.to_owned();
        async move {
            let key = hash(&name);
            if let Some(known) = caches.known(key).await {
                return Ok(known);
            }
            let turn = caches.loads.clone().acquire_owned().await?;
            // In a task, or a stranger who hangs up each time would start one lookup after another.
            let load = async move {
                let _turn = turn;
                caches.load(key, name).await
            };
            Ok(tokio::spawn(load.in_current_span()).await??)
        }
    }

    /// Drops what is known of this name. Call it when a tenant is added or removed, or its secrets
    /// change. Other replicas have caches of their own, which wait for the time to live.
    pub async fn invalidate(&self, name: &str) {
        let key = hash(name);
        let mut generation = self.0.generation.write().await;
        *generation += 1;
        self.0.tenants.invalidate(&key).await;
        self.0.misses.invalidate(&key).await;
    }
}

impl fmt::Debug for TenantCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TenantCache").finish_non_exhaustive()
    }
}

impl Caches {
    /// `Some(None)` is a name that is known not to exist.
    async fn known(&self, key: NameHash) -> Option<Option<Tenant>> {
        match self.tenants.get(&key).await {
            Some(tenant) => Some(Some(tenant)),
            None => self.misses.contains_key(&key).then_some(None),
        }
    }

    async fn load(&self, key: NameHash, name: String) -> SharedResult {
        let generation = *self.generation.read().await;
        // moka runs one lookup for a key at a time. It gives an error to all who wait, and keeps none.
        let lookup = async { Err(self.look_up(key, name, generation).await) };
        match self.lookups.try_get_with((key, generation), lookup).await {
            Err(result) => SharedResult::clone(&result),
            Ok(never) => match never {},
        }
    }

    async fn look_up(&self, key: NameHash, name: String, generation: u64) -> SharedResult {
        // Another lookup may have ended since the caller looked.
        if let Some(known) = self.known(key).await {
            return Ok(known);
        }
        let lookup = AssertUnwindSafe(async { (self.lookup)(name).await }).catch_unwind();
        let found = match tokio::time::timeout(self.timeout, lookup).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err("it panicked".into()),
            Err(_) => Err(format!("no answer in {:?}", self.timeout).into()),
        }?;
        let current = self.generation.read().await;
        if *current == generation {
            match &found {
                Some(tenant) => self.tenants.insert(key, tenant.clone()).await,
                None => self.misses.insert(key, ()).await,
            }
        }
        Ok(found)
    }
}

fn hash(name: &str) -> NameHash {
    Sha256::digest(name).into()
}

/// The options of a [`TenantCache`].
#[derive(Debug)]
#[must_use]
pub struct TenantCacheBuilder {
    capacity: u64,
    time_to_live: Duration,
    miss_time_to_live: Duration,
    timeout: Duration,
}

impl TenantCacheBuilder {
    /// How many tenants are kept, and apart from them how many unknown names. The default is 10,000.
    pub fn capacity(self, capacity: u64) -> Self {
        Self { capacity, ..self }
    }

    /// How long a tenant is kept, and so how long a revoked secret may still work. The default is 60 s.
    pub fn time_to_live(self, time_to_live: Duration) -> Self {
        Self {
            time_to_live,
            ..self
        }
    }

    /// How long an unknown name is kept, and so how long a new tenant may get 401. The default is 10 s.
    pub fn miss_time_to_live(self, miss_time_to_live: Duration) -> Self {
        Self {
            miss_time_to_live,
            ..self
        }
    }

    /// When a lookup is dropped. It goes on after the layer's `lookup_timeout`, so that the next
    /// request finds its result. The default is 10 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Makes the cache in front of `lookup`, which gives `None` for a name that does not exist.
    pub fn build<F>(self, lookup: impl Fn(String) -> F + Send + Sync + 'static) -> TenantCache
    where
        F: Future<Output = Result<Option<Tenant>, BoxError>> + Send + 'static,
    {
        TenantCache(Arc::new(Caches {
            lookup: Box::new(move |name| lookup(name).boxed()),
            timeout: self.timeout,
            tenants: self.cache(self.time_to_live),
            misses: self.cache(self.miss_time_to_live),
            lookups: Cache::new(0),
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
