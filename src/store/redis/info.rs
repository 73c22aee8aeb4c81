//! What a server tells about itself. Managed hosts often forbid `CONFIG`, and seldom `INFO`.

use redis::Value;

use super::connection::Connection;

pub(super) async fn is_cluster(connection: &dyn Connection) -> bool {
    let nodes = section(connection, "cluster").await;
    nodes
        .iter()
        .any(|node| field(node, "cluster_enabled") == Some("1"))
}

pub(super) async fn warn_of_eviction(connection: &dyn Connection) {
    let nodes = section(connection, "memory").await;
    let limited = nodes
        .iter()
        .filter(|node| field(node, "maxmemory") != Some("0"));
    let mut policies = limited.filter_map(|node| field(node, "maxmemory_policy"));
    // Our keys expire, so the `volatile-*` policies drop them too.
    if let Some(policy) = policies.find(|policy| *policy != "noeviction") {
        tracing::warn!(
            policy,
            "Redis may evict handled events, which would then run again; set maxmemory-policy noeviction"
        );
    }
}

/// A section of `INFO` from each node, or nothing from a host that will not tell.
async fn section(connection: &dyn Connection, name: &str) -> Vec<String> {
    let replies = match connection.query(redis::cmd("INFO").arg(name)).await {
        Ok(Value::Map(nodes)) => nodes.into_iter().map(|(_, reply)| reply).collect(),
        reply => Vec::from_iter(reply.ok()),
    };
    replies
        .into_iter()
        .filter_map(|reply| redis::from_redis_value(reply).ok())
        .collect()
}

fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
