//! Stored format 1: the key `tower-webhook:1:<hex>` is `done` or `held:<hex token>`, and expires.
//!
//! Scripts are sent whole. They are short, and then no restart, `SCRIPT FLUSH` or new cluster node
//! costs a second round trip.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::ConnectionLike;
use redis::{ToRedisArgs, Value};

use super::connection::Connection;
use super::connector::{Connector, parse_url};
use super::errors::{is_out_of_memory, store_error};
use super::info::{Eviction, is_cluster, refuse_eviction};
use super::link::Link;
use crate::backend::{Key, StoreError, Token, cannot_use, millis, within_connect_timeout};
use crate::store::contract::{Claim, Store};
use crate::store::start_up::test_writes;

const CLAIM: &str = "local v = redis.call('GET', KEYS[1]) \
    if v == 'done' then return 2 end \
    if v and v ~= ARGV[1] then return 0 end \
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) return 1";
const RENEW: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0";
const DELETE_IF: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";
/// A full server refuses `SET`, but lets a script finish once it has written. The done record takes
/// the place of a longer claim, so it needs no more memory.
const OVERWRITE: &str =
    "redis.call('DEL', KEYS[1]) return redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])";
const DONE: &str = "done";

/// A store in Redis or Valkey, which many replicas can share.
///
/// Each operation is one atomic round trip on one key. Clones share one connection.
///
/// The store is only as durable as the server. If Redis loses a key in a failover or in a restart
/// without persistence, that event can run again.
///
/// ```no_run
/// use tower_webhook::store::RedisStore;
/// use tower_webhook::{Scheme, WebhookLayer};
///
/// # async fn run(secret: &str) -> Result<(), Box<dyn std::error::Error>> {
/// let layer = WebhookLayer::builder(Scheme::stripe())
///     .secrets([secret])
///     .store("billing", RedisStore::connect("redis://127.0.0.1").await?)
///     .build()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RedisStore(Arc<Link>);

impl RedisStore {
    /// Connects to a `redis://` or `rediss://` URL.
    ///
    /// The store reconnects automatically. If the server is a node of a Redis Cluster, the store
    /// connects to the whole cluster.
    ///
    /// TLS trusts the system's root certificates, and uses the process's default rustls provider.
    /// If no provider is installed, the `redis` feature installs aws-lc-rs. With only the
    /// `redis-core` feature, you must install one first.
    ///
    /// # Errors
    ///
    /// Fails if the URL is malformed, TLS has no provider, or a test write does not succeed within
    /// 5 s. The error never contains the password.
    ///
    /// It also fails if the server evicts keys when it is full, because their events would run
    /// again. To accept that, add `?danger_allow_eviction=true` to the URL.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let info = parse_url(url)?;
        let server = format!("Redis at {}", info.addr());
        let connect = async {
            let mut connector = Connector::server(info.clone()).map_err(store_error)?;
            let mut connection = connector.connect().await.map_err(store_error)?;
            if is_cluster(&*connection).await {
                connector = Connector::cluster(info).map_err(store_error)?;
                connection = connector.connect().await.map_err(store_error)?;
            }
            Self::start(connection, Some(connector), Eviction::from_url(url)).await
        };
        within_connect_timeout(connect)
            .await
            .map_err(|error| cannot_use(&server, &error))
    }

    /// Connects to the primary server that Redis Sentinel reports, and follows it through
    /// failovers.
    ///
    /// `sentinels` are the URLs of the Sentinels. `primary` is a URL whose host is the name under
    /// which the Sentinels know the primary. That URL also holds the primary's user, password and
    /// database. Start it with `rediss://` to use TLS.
    ///
    /// ```no_run
    /// use tower_webhook::store::RedisStore;
    ///
    /// # async fn run() -> Result<(), tower_webhook::store::StoreError> {
    /// let sentinels = ["redis://sentinel-1:26379", "redis://sentinel-2:26379"];
    /// let store = RedisStore::connect_sentinel(sentinels, "redis://:password@mymaster").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`connect`](Self::connect), and if no Sentinel knows the name.
    pub async fn connect_sentinel(
        sentinels: impl IntoIterator<Item: AsRef<str>>,
        primary: &str,
    ) -> Result<Self, StoreError> {
        let sentinels = sentinels
            .into_iter()
            .map(|url| parse_url(url.as_ref()))
            .collect::<Result<_, _>>()?;
        let connector =
            Connector::sentinel(sentinels, &parse_url(primary)?).map_err(store_error)?;
        let connect = async {
            let connection = connector.connect().await.map_err(store_error)?;
            Self::start(connection, Some(connector), Eviction::from_url(primary)).await
        };
        let store = within_connect_timeout(connect).await;
        let store = store.map_err(|error| cannot_use("Redis through Sentinel", &error))?;
        tokio::spawn(Link::follow_sentinels(Arc::downgrade(&store.0)));
        Ok(store)
    }

    /// Creates a store that uses your own connection.
    ///
    /// The store cannot replace this connection. A `ConnectionManager` or a `ClusterConnection`
    /// reconnects when it is closed, but a plain `MultiplexedConnection` does not. None of them
    /// follows a Sentinel failover, or notices when its replies are lost.
    ///
    /// ```no_run
    /// use tower_webhook::store::RedisStore;
    ///
    /// # async fn run() -> Result<(), axum::BoxError> {
    /// let client = redis::Client::open("redis://127.0.0.1")?;
    /// let connection = redis::aio::ConnectionManager::new(client).await?;
    /// let store = RedisStore::from_connection(connection).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if a test write fails, or if the server evicts keys when it is full.
    pub async fn from_connection(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<Self, StoreError> {
        within_connect_timeout(Self::start(Box::new(connection), None, Eviction::Refuse)).await
    }

    /// Does the same as [`from_connection`](Self::from_connection), but accepts a server that
    /// evicts keys when it is full. An event whose key is evicted can run again.
    ///
    /// # Errors
    ///
    /// Fails if a test write fails.
    pub async fn danger_from_evicting_connection(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<Self, StoreError> {
        within_connect_timeout(Self::start(Box::new(connection), None, Eviction::Allow)).await
    }

    async fn start(
        connection: Box<dyn Connection>,
        connector: Option<Connector>,
        eviction: Eviction,
    ) -> Result<Self, StoreError> {
        if eviction == Eviction::Refuse {
            refuse_eviction(&*connection).await?;
        }
        let store = Self(Arc::new(Link::new(connection, connector)));
        test_writes(&store).await?;
        Ok(store)
    }

    async fn eval(
        &self,
        script: &str,
        key: Key,
        arguments: impl ToRedisArgs,
    ) -> Result<Value, StoreError> {
        let name = name(key);
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(1).arg(&name).arg(arguments);
        self.0.send(&name, &command).await
    }
}

impl Store for RedisStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        match self.eval(CLAIM, key, (held(token), millis(lease))).await? {
            Value::Int(0) => Ok(Claim::Held),
            Value::Int(1) => Ok(Claim::Claimed),
            Value::Int(2) => Ok(Claim::Done),
            reply => Err(StoreError::new(format!(
                "Redis answered a claim with {reply:?}"
            ))),
        }
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self.eval(RENEW, key, (held(token), millis(lease))).await? == Value::Int(1))
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        let name = name(key);
        let mut set = redis::cmd("SET");
        set.arg(&name).arg(DONE).arg("PX").arg(millis(retention));
        match self.0.send(&name, &set).await {
            Err(error) if is_out_of_memory(&error) => {
                self.eval(OVERWRITE, key, (DONE, millis(retention))).await
            }
            result => result,
        }
        .map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.eval(DELETE_IF, key, held(token)).await.map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.eval(DELETE_IF, key, DONE).await.map(drop)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").finish_non_exhaustive()
    }
}

fn name(key: Key) -> String {
    format!("tower-webhook:1:{key}")
}

fn held(token: Token) -> String {
    format!("held:{token}")
}
