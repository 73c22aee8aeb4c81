use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::ConnectionLike;
use redis::cluster::ClusterClient;
use redis::{Client, Cmd, ConnectionAddr, IntoConnectionInfo, RedisResult, Value};

use super::link::{Given, Link, Server, field, info_of, is_read_only, tcp_settings};
use crate::store::contract::{Claim, Store};
use crate::store::error::StoreError;
use crate::store::key::{Key, Token};
use crate::store::remote::{connect_within, describe, millis};

// Stored format 1: the key `tower-webhook:1:<hex>` is `done` or `held:<hex token>`, and expires.
//
// Scripts are sent whole. They are short, and then no restart, `SCRIPT FLUSH` or new cluster node
// costs a second round trip.
const CLAIM: &str = "local v = redis.call('GET', KEYS[1]) \
    if v == 'done' then return 2 end \
    if v and v ~= ARGV[1] then return 0 end \
    redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) return 1";
const RENEW: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('PEXPIRE', KEYS[1], ARGV[2]) end return 0";
const DELETE_IF: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0";
const DONE: &str = "done";

/// A store in Redis, for many replicas. Each operation is one atomic round trip on one key.
///
/// It is as durable as the server: what a failover, a restart without persistence or an eviction
/// loses can run again. Clones share one connection.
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
pub struct RedisStore(Arc<dyn Link>);

impl RedisStore {
    /// Connects to a `redis://` or `rediss://` URL, and reconnects by itself from then on. If the
    /// server is a node of a Cluster, it connects to the Cluster.
    ///
    /// TLS trusts the system's certificates. It makes aws-lc-rs the process's rustls provider, unless
    /// one is installed already.
    ///
    /// # Errors
    ///
    /// If the URL is malformed, or the server does not run a script within 5 s. The error holds no password.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let info = url
            .trim()
            .into_connection_info()
            .map_err(|error| StoreError::new(format!("the Redis URL is not valid: {error}")))?;
        if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
            // The redis crate takes the process's provider, and panics where two are compiled in.
            let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        }
        let server = describe("Redis", info.addr(), url);
        let connect = async {
            let server =
                Server::connect(Client::open(info.clone().set_tcp_settings(tcp_settings()))?)
                    .await?;
            let link: Arc<dyn Link> = if info_of(&server, "cluster")
                .await
                .iter()
                .any(|node| field(node, "cluster_enabled") == Some("1"))
            {
                let client = ClusterClient::builder([info])
                    .tcp_settings(tcp_settings())
                    .build()?;
                Arc::new(Given(client.get_async_connection().await?))
            } else {
                Arc::new(server)
            };
            Self::start(link).await
        };
        connect_within(&server, connect).await
    }

    /// Uses your own connection. A `ConnectionManager` and a `ClusterConnection` reconnect by
    /// themselves; a bare `MultiplexedConnection` does not.
    ///
    /// # Errors
    ///
    /// If the server does not run a script.
    pub async fn from_connection(
        connection: impl ConnectionLike + Clone + Send + Sync + 'static,
    ) -> Result<Self, StoreError> {
        Self::start(Arc::new(Given(connection)))
            .await
            .map_err(StoreError::new)
    }

    async fn start(link: Arc<dyn Link>) -> RedisResult<Self> {
        // It deletes nothing, and shows a missing password or permission now and not at the first delivery.
        link.query(&script(DELETE_IF, Key([0; 16]), "")).await?;
        let can_evict = |node: &&String| field(node, "maxmemory") != Some("0");
        let nodes = info_of(&*link, "memory").await;
        let mut policies = nodes
            .iter()
            .filter(can_evict)
            .filter_map(|node| field(node, "maxmemory_policy"));
        // Our keys expire, so the `volatile-*` policies drop them too.
        if let Some(policy) = policies.find(|policy| *policy != "noeviction") {
            tracing::warn!(
                policy,
                "Redis may evict handled events, which would then run again; set maxmemory-policy noeviction"
            );
        }
        Ok(Self(link))
    }

    async fn send(&self, command: &Cmd) -> Result<Value, StoreError> {
        match self.0.query(command).await {
            // A connection that closed while idle shows it only now. Every operation is safe to repeat.
            Err(error) if error.is_connection_dropped() || is_read_only(&error) => {
                self.0.query(command).await
            }
            result => result,
        }
        .map_err(StoreError::new)
    }
}

impl Store for RedisStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        match self
            .send(script(CLAIM, key, &held(token)).arg(millis(lease)))
            .await?
        {
            Value::Int(0) => Ok(Claim::Held),
            Value::Int(1) => Ok(Claim::Claimed),
            Value::Int(2) => Ok(Claim::Done),
            reply => Err(StoreError::new(format!(
                "Redis answered a claim with {reply:?}"
            ))),
        }
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        Ok(self
            .send(script(RENEW, key, &held(token)).arg(millis(lease)))
            .await?
            == Value::Int(1))
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.send(
            redis::cmd("SET")
                .arg(name(key))
                .arg(DONE)
                .arg("PX")
                .arg(millis(retention)),
        )
        .await
        .map(drop)
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.send(&script(DELETE_IF, key, &held(token)))
            .await
            .map(drop)
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.send(&script(DELETE_IF, key, DONE)).await.map(drop)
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

fn script(source: &str, key: Key, value: &str) -> Cmd {
    let mut command = redis::cmd("EVAL");
    command.arg(source).arg(1).arg(name(key)).arg(value);
    command
}
