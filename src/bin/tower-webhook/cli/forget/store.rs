//! A store of the kind that its URL names.

use std::time::Duration;

use tower_webhook::store::{
    Claim, Key, PostgresStore, RedisStore, SqliteStore, Store, StoreError, Token,
};

use crate::Error;

pub enum AnyStore {
    Redis(RedisStore),
    Postgres(PostgresStore),
    Sqlite(SqliteStore),
}

impl AnyStore {
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let (kind, rest) = url.split_once(':').unwrap_or_default();
        let kind = kind.to_ascii_lowercase();
        let url = format!("{kind}:{rest}");
        match kind.as_str() {
            "redis" | "rediss" => Ok(Self::Redis(RedisStore::connect(&url).await?)),
            "postgres" | "postgresql" => {
                Ok(Self::Postgres(PostgresStore::connect_existing(&url).await?))
            }
            "sqlite" => Ok(Self::Sqlite(SqliteStore::connect_existing(&url).await?)),
            _ => Err(
                "the store must be a redis://, rediss://, postgres:// or sqlite:// URL; this \
                 command cannot reach a memory store, which forgets everything at a restart"
                    .into(),
            ),
        }
    }

    pub async fn is_done(&self, key: Key) -> Result<bool, StoreError> {
        match self {
            Self::Redis(store) => is_done(store, key).await,
            Self::Postgres(store) => is_done(store, key).await,
            Self::Sqlite(store) => is_done(store, key).await,
        }
    }

    pub async fn forget(&self, key: Key) -> Result<(), StoreError> {
        match self {
            Self::Redis(store) => store.forget(key).await,
            Self::Postgres(store) => store.forget(key).await,
            Self::Sqlite(store) => store.forget(key).await,
        }
    }
}

/// A claim is the only store operation that reveals this.
async fn is_done(store: &impl Store, key: Key) -> Result<bool, StoreError> {
    let token = Token::from_bytes(uuid::Uuid::new_v4().into_bytes());
    let claim = store.claim(key, token, Duration::from_secs(1)).await?;
    if claim == Claim::Claimed {
        store.release(key, token).await?;
    }
    Ok(claim == Claim::Done)
}
