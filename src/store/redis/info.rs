//! What a server tells about itself. Managed hosts often forbid `CONFIG`, and seldom `INFO`.

use redis::Value;

use super::connection::Connection;
use crate::backend::{StoreError, StoreErrorKind};

/// Whether a server that may drop our keys to free memory is acceptable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Eviction {
    Refuse,
    Allow,
}

impl Eviction {
    pub(super) fn from_url(url: &str) -> Self {
        let mut parameters = url.trim().split(['?', '&', '#']).skip(1);
        match parameters.any(|it| it.eq_ignore_ascii_case("danger_allow_eviction=true")) {
            true => Self::Allow,
            false => Self::Refuse,
        }
    }
}

pub(super) async fn is_cluster(connection: &dyn Connection) -> bool {
    let nodes = section(connection, "cluster").await;
    nodes
        .iter()
        .any(|node| field(node, "cluster_enabled") == Some("1"))
}

/// An evicted key leaves no trace, so nothing would show that events run twice.
pub(super) async fn refuse_eviction(connection: &dyn Connection) -> Result<(), StoreError> {
    let nodes = section(connection, "memory").await;
    let limited = nodes
        .iter()
        .filter(|node| field(node, "maxmemory") != Some("0"));
    let mut policies = limited.filter_map(|node| field(node, "maxmemory_policy"));
    // Our keys expire, so the `volatile-*` policies drop them too.
    let Some(policy) = policies.find(|policy| *policy != "noeviction") else {
        return Ok(());
    };
    let cause = format!(
        "its maxmemory-policy is {policy}, so it may evict handled events, which would then run \
         again; set it to noeviction, or accept that with ?danger_allow_eviction=true in the URL \
         (or RedisStore::danger_from_evicting_connection)"
    );
    Err(StoreError::with_kind(StoreErrorKind::Config, cause))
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
