//! The way to a Redis server or Cluster.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use redis::aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig};
use redis::io::tcp::TcpSettings;
use redis::{Client, Cmd, ErrorKind, RedisResult, ServerErrorKind, Value};

use crate::store::remote::CONNECT_TIMEOUT;

/// A connection of any type.
pub(super) trait Link: Send + Sync {
    fn query<'a>(&'a self, command: &'a Cmd) -> BoxFuture<'a, RedisResult<Value>>;
}

/// A connection that looks after itself.
pub(super) struct Given<C>(pub(super) C);

impl<C: ConnectionLike + Clone + Send + Sync> Link for Given<C> {
    fn query<'a>(&'a self, command: &'a Cmd) -> BoxFuture<'a, RedisResult<Value>> {
        Box::pin(async { command.query_async(&mut self.0.clone()).await })
    }
}

/// Our own connection to a single server.
pub(super) struct Server {
    client: Client,
    manager: ArcSwap<ConnectionManager>,
}

impl Server {
    pub(super) async fn connect(client: Client) -> RedisResult<Self> {
        let manager = ConnectionManager::new_with_config(client.clone(), manager_config()).await?;
        Ok(Self {
            client,
            manager: ArcSwap::from_pointee(manager),
        })
    }
}

impl Link for Server {
    fn query<'a>(&'a self, command: &'a Cmd) -> BoxFuture<'a, RedisResult<Value>> {
        Box::pin(async {
            let manager = self.manager.load_full();
            let result = command
                .query_async(&mut ConnectionManager::clone(&manager))
                .await;
            // After a failover the name leads to the new primary, and the open connection does not.
            if result.as_ref().is_err_and(is_read_only) {
                let fresh =
                    ConnectionManager::new_lazy_with_config(self.client.clone(), manager_config())?;
                self.manager.compare_and_swap(&manager, Arc::new(fresh));
            }
            result
        })
    }
}

pub(super) fn is_read_only(error: &redis::RedisError) -> bool {
    error.kind() == ErrorKind::Server(ServerErrorKind::ReadOnly)
}

/// The layer has the deadline, and each operation makes a try to reconnect. The manager's own
/// back-off would keep deliveries failing for seconds after the server is back.
fn manager_config() -> ConnectionManagerConfig {
    ConnectionManagerConfig::new()
        .set_number_of_retries(0)
        .set_response_timeout(None)
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
}

pub(super) fn tcp_settings() -> TcpSettings {
    let settings = TcpSettings::default().set_nodelay(true);
    // A host that vanishes sends no reset, and the kernel would go on trying for a quarter of an hour.
    #[cfg(target_os = "linux")]
    let settings = settings.set_user_timeout(2 * CONNECT_TIMEOUT);
    settings
}

/// A section of `INFO` from each node, or nothing from a host that will not tell. Managed hosts
/// often forbid `CONFIG`, and seldom this.
pub(super) async fn info_of(link: &dyn Link, section: &str) -> Vec<String> {
    let replies = match link.query(redis::cmd("INFO").arg(section)).await {
        Ok(Value::Map(nodes)) => nodes.into_iter().map(|(_, reply)| reply).collect(),
        reply => Vec::from_iter(reply.ok()),
    };
    replies
        .into_iter()
        .filter_map(|reply| redis::from_redis_value(reply).ok())
        .collect()
}

pub(super) fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
