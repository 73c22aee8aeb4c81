//! Opens connections to a server, a Cluster, or the primary that Sentinel names.

use redis::cluster::ClusterClient;
use redis::io::tcp::TcpSettings;
use redis::sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult,
    TlsMode,
};
use rustls::crypto::CryptoProvider;
use tokio::sync::Mutex;

use super::connection::Connection;
use crate::backend::{StoreError, StoreErrorKind, has_raw_password, invalid_url, raw_password};

pub(super) enum Connector {
    Server(Box<Client>),
    Cluster(Box<ClusterClient>),
    Sentinel(Box<Mutex<Sentinels>>),
}

pub(super) struct Sentinels {
    client: SentinelClient,
    /// The primary to which the last connection was made.
    connected: Option<ConnectionAddr>,
}

impl Connector {
    pub(super) fn server(server: ConnectionInfo) -> RedisResult<Self> {
        Ok(Self::Server(Box::new(Client::open(server)?)))
    }

    pub(super) fn cluster(node: ConnectionInfo) -> RedisResult<Self> {
        let client = ClusterClient::builder([node])
            .tcp_settings(tcp_settings())
            .build()?;
        Ok(Self::Cluster(Box::new(client)))
    }

    /// The host of `primary` is the name under which the Sentinels know it.
    pub(super) fn sentinel(
        sentinels: Vec<ConnectionInfo>,
        primary: &ConnectionInfo,
    ) -> RedisResult<Self> {
        let node = SentinelNodeConnectionInfo::default()
            .set_redis_connection_info(primary.redis_settings().clone())
            .set_tcp_settings(tcp_settings());
        let (name, node) = match primary.addr() {
            ConnectionAddr::Tcp(name, _) => (name, node),
            ConnectionAddr::TcpTls { host, .. } => (host, node.set_tls_mode(TlsMode::Secure)),
            _ => {
                return Err((
                    redis::ErrorKind::InvalidClientConfig,
                    "the primary's URL must be redis://NAME",
                )
                    .into());
            }
        };
        let client =
            SentinelClient::build(sentinels, name, Some(node), SentinelServerType::Master)?;
        Ok(Self::Sentinel(Box::new(Mutex::new(Sentinels {
            client,
            connected: None,
        }))))
    }

    pub(super) async fn connect(&self) -> RedisResult<Box<dyn Connection>> {
        // The callers have their own deadlines.
        let config = AsyncConnectionConfig::new()
            .set_response_timeout(None)
            .set_connection_timeout(None);
        Ok(match self {
            Self::Server(client) => Box::new(
                client
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?,
            ),
            Self::Cluster(client) => Box::new(client.get_async_connection().await?),
            Self::Sentinel(sentinels) => {
                let mut sentinels = sentinels.lock().await;
                let primary = sentinels.client.async_get_client().await?;
                let connection = primary
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?;
                sentinels.connected = Some(primary.get_connection_info().addr().clone());
                Box::new(connection)
            }
        })
    }

    /// Whether the Sentinels name another primary than that of the last connection.
    pub(super) async fn has_primary_moved(&self) -> bool {
        let Self::Sentinel(sentinels) = self else {
            return false;
        };
        let mut sentinels = sentinels.lock().await;
        let primary = sentinels.client.async_get_client().await;
        primary.is_ok_and(|primary| {
            sentinels.connected.as_ref() != Some(primary.get_connection_info().addr())
        })
    }
}

/// Parses a URL, and makes sure that TLS can be used if the URL asks for it.
pub(super) fn parse_url(url: &str) -> Result<ConnectionInfo, StoreError> {
    // The URL of a Unix socket has no authority, and has its password in the query.
    if has_raw_password(url) && !url.contains("unix://") {
        return Err(raw_password("Redis"));
    }
    let info = url
        .trim()
        .into_connection_info()
        .map_err(|error| invalid_url("Redis", error))?;
    if matches!(info.addr(), ConnectionAddr::TcpTls { .. }) {
        // The redis crate takes the process's provider, and panics where it cannot tell which that
        // is.
        #[cfg(feature = "redis")]
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        if CryptoProvider::get_default().is_none() {
            let cause = "rediss:// needs a rustls provider; install one with CryptoProvider::install_default";
            return Err(StoreError::with_kind(StoreErrorKind::Config, cause));
        }
    }
    Ok(info.set_tcp_settings(tcp_settings()))
}

fn tcp_settings() -> TcpSettings {
    let settings = TcpSettings::default().set_nodelay(true);
    // A host that vanishes sends no reset, and the kernel would go on trying for a quarter of an
    // hour.
    #[cfg(target_os = "linux")]
    let settings = settings.set_user_timeout(2 * crate::backend::CONNECT_TIMEOUT);
    settings
}
