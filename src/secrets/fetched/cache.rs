//! Caches fetched keys, and limits the work that an attacker can cause with invented key names.

use std::sync::Arc;
use std::time::Duration;

use axum_core::BoxError;
use http::Uri;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tokio::time::Instant;

use super::answer;
use super::source::{AnySource, KeyRequest};
use crate::mutex::Mutex;
use crate::rejection::{Rejection, RejectionKind};
use crate::scheme::Scheme;
use crate::secrets::{Lookups, Secret, Secrets};
use crate::timer::guarded;

const CAPACITY: u64 = 1000;
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// After this time a key is fetched again, to learn whether it was revoked.
const KEY_LIFE: Duration = Duration::from_secs(3600);
/// While fetches fail, a cached key stays in use until it is this old.
const STALE_LIFE: Duration = Duration::from_secs(24 * 3600);
const MISS_LIFE: Duration = Duration::from_secs(60);
const FAILURE_LIFE: Duration = Duration::from_secs(5);
/// The rate limit for unknown names: a burst of this many fetches, then one per `INTERVAL`.
const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(1);

/// `None` is a name that the sender does not know.
type KeyLookup = Result<Option<Secrets>, Rejection>;

pub(crate) struct KeyCache {
    scheme: Scheme,
    source: AnySource,
    keys: Cache<String, CachedLookup>,
    /// Separate from `keys`, so that a flood of invented names cannot evict real keys.
    misses: Cache<String, CachedLookup>,
    fetches: Lookups<String, KeyLookup>,
    /// When the whole burst will be available again.
    refilled_at: Mutex<Instant>,
}

#[derive(Clone)]
struct CachedLookup {
    lookup: KeyLookup,
    fetched_at: Instant,
    ends_at: Instant,
}

impl KeyCache {
    pub(crate) fn new(scheme: Scheme, source: AnySource) -> Arc<Self> {
        let cache = || {
            Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(CAPACITY)
                .build()
        };
        Arc::new(Self {
            scheme,
            source,
            keys: cache(),
            misses: cache(),
            fetches: Lookups::new(),
            refilled_at: Mutex::new(Instant::now()),
        })
    }

    /// `name` has passed the scheme's rule, which gave `url`.
    pub(crate) async fn get(self: &Arc<Self>, name: String, url: Uri) -> KeyLookup {
        if let Some(lookup) = self.cached(&name).await {
            return lookup;
        }
        let (cache, key) = (self.clone(), name.clone());
        let load = async move { cache.load(&name, url).await };
        let loaded = self.fetches.join(key, load).await;
        loaded.unwrap_or_else(|| Err(unavailable()))
    }

    async fn cached(&self, name: &str) -> Option<KeyLookup> {
        for cache in [&self.keys, &self.misses] {
            if let Some(entry) = cache.get(name).await
                && Instant::now() < entry.ends_at
            {
                return Some(entry.lookup);
            }
        }
        None
    }

    async fn load(&self, name: &str, url: Uri) -> KeyLookup {
        // Another fetch may have ended since the caller looked.
        if let Some(lookup) = self.cached(name).await {
            return lookup;
        }
        // A known key is exempt from the rate limit, so that a flood cannot prevent its renewal.
        let known = self.keys.get(name).await;
        if known.is_none() && !self.take_turn() {
            return Err(
                RejectionKind::SecretsUnavailable.because("too many new keys are being requested")
            );
        }
        match self.fetch(name, url).await {
            Ok(keys) => self.keep(name, keys).await,
            Err(error) => {
                // As a string, which subscribers escape: the error may quote the key's name.
                tracing::error!(
                    scheme = self.scheme.name(),
                    error = error.to_string(),
                    "cannot fetch the sender's key"
                );
                match known.filter(|entry| entry.fetched_at.elapsed() < STALE_LIFE) {
                    Some(mut stale) => {
                        stale.ends_at = Instant::now() + MISS_LIFE;
                        self.keys.insert(name.to_owned(), stale.clone()).await;
                        stale.lookup
                    }
                    None => remember(&self.misses, name, Err(unavailable()), FAILURE_LIFE).await,
                }
            }
        }
    }

    async fn fetch(&self, name: &str, url: Uri) -> Result<Vec<(String, Secret)>, BoxError> {
        let spec = self.scheme.spec();
        let rule = spec.fetched_key.as_ref();
        let request = KeyRequest {
            name: name.to_owned(),
            url,
            post: rule.and_then(|rule| rule.post.clone()),
            unknown_when: rule.and_then(|rule| rule.unknown_when.clone()),
        };
        let Some(answer) = guarded(FETCH_TIMEOUT, || (self.source.0)(request)).await? else {
            return Ok(Vec::new());
        };
        answer::keys(spec.key_rules.kind, name, &answer)
            .map_err(|fault| format!("the answer {fault}").into())
    }

    /// Caches every key of a set, so that even a fetch for an invented name loads the sender's new
    /// keys.
    async fn keep(&self, asked: &str, keys: Vec<(String, Secret)>) -> KeyLookup {
        let mut found = None;
        for (name, secret) in keys {
            let secrets = Secrets::of(&self.scheme.spec().key_rules, vec![secret]);
            let kept = remember(&self.keys, &name, Ok(Some(secrets)), KEY_LIFE).await;
            if name == asked {
                found = Some(kept);
            }
        }
        if let Some(found) = found {
            return found;
        }
        self.keys.invalidate(asked).await;
        remember(&self.misses, asked, Ok(None), MISS_LIFE).await
    }

    fn take_turn(&self) -> bool {
        let mut refilled_at = self.refilled_at.lock();
        let now = Instant::now();
        let next = now.max(*refilled_at) + INTERVAL;
        let has_turn = next <= now + INTERVAL * BURST;
        if has_turn {
            *refilled_at = next;
        }
        has_turn
    }
}

async fn remember(
    cache: &Cache<String, CachedLookup>,
    name: &str,
    lookup: KeyLookup,
    life: Duration,
) -> KeyLookup {
    let now = Instant::now();
    let entry = CachedLookup {
        lookup: lookup.clone(),
        fetched_at: now,
        ends_at: now + life,
    };
    cache.insert(name.to_owned(), entry).await;
    lookup
}

fn unavailable() -> Rejection {
    RejectionKind::SecretsUnavailable.because("the sender's key cannot be fetched now")
}
