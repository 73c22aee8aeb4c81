//! Opens the dedup stores, each once however many endpoints use it.

use std::collections::HashMap;
use std::fmt;
use std::path::{self, Path};
use std::str::FromStr;

use tower_webhook::WebhookLayerBuilder;
use tower_webhook::store::{
    MemoryStore, MokaStore, PostgresStore, RedisStore, SqliteStore, StoreError,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DatabaseUrl {
    kind: Kind,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Memory,
    Moka,
    Postgres,
    Redis,
    Sqlite,
}

impl DatabaseUrl {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn can_hold_inbox(&self) -> bool {
        matches!(self.kind, Kind::Postgres | Kind::Sqlite)
    }

    pub fn sqlite_file(&self) -> Option<&Path> {
        let rest = self.text.strip_prefix("sqlite:")?;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        rest.split('?').next().map(Path::new)
    }

    pub fn has_password(&self) -> bool {
        let after_scheme = self.text.split_once("://").map_or("", |(_, rest)| rest);
        let user = after_scheme.rsplit_once('@').map_or("", |(user, _)| user);
        self.kind != Kind::Sqlite && (user.contains(':') || after_scheme.contains("password="))
    }
}

/// It leaves out the user and the query, either of which may hold a password.
impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = self.sqlite_file() {
            let file = path::absolute(file).unwrap_or(file.to_owned());
            return write!(f, "the SQLite file {}", file.display());
        }
        let Some((scheme, rest)) = self.text.split_once("://") else {
            return f.write_str(match self.kind {
                Kind::Memory | Kind::Moka => "memory, until the gateway stops",
                _ => "a database server",
            });
        };
        let (before_query, query) = rest.split_once(['?', '#']).unwrap_or((rest, ""));
        // With an `@` on the far side of a `?`, either of the two may be part of a password.
        let place = before_query.rsplit('@').next();
        let place = place.filter(|_| !query.contains('@'));
        write!(f, "{scheme}://{}", place.unwrap_or("..."))
    }
}

impl Default for DatabaseUrl {
    fn default() -> Self {
        Self {
            kind: Kind::Sqlite,
            text: "sqlite://webhooks.db".to_owned(),
        }
    }
}

impl FromStr for DatabaseUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (scheme, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        let scheme = scheme.to_ascii_lowercase();
        let kind = match (scheme.as_str(), rest.is_empty()) {
            ("memory", true) => Kind::Memory,
            ("moka", true) => Kind::Moka,
            ("postgres" | "postgresql", false) => Kind::Postgres,
            ("redis" | "rediss", false) => Kind::Redis,
            ("sqlite", false) => Kind::Sqlite,
            _ => {
                return Err(
                    "it must be sqlite://PATH or postgres://...; a store can also be memory, moka or redis://...",
                );
            }
        };
        let text = scheme + rest;
        Ok(Self { kind, text })
    }
}

#[derive(Default)]
pub struct Stores {
    postgres: HashMap<DatabaseUrl, PostgresStore>,
    redis: HashMap<DatabaseUrl, RedisStore>,
    sqlite: HashMap<DatabaseUrl, SqliteStore>,
}

impl Stores {
    pub async fn add_to(
        &mut self,
        builder: WebhookLayerBuilder,
        scope: &str,
        url: &DatabaseUrl,
    ) -> Result<WebhookLayerBuilder, StoreError> {
        Ok(match url.kind {
            Kind::Memory => builder.store(scope, MemoryStore::new()),
            Kind::Moka => builder.store(scope, MokaStore::new()),
            Kind::Postgres => builder.store(
                scope,
                once(&mut self.postgres, url, PostgresStore::connect(&url.text)).await?,
            ),
            Kind::Redis => builder.store(
                scope,
                once(&mut self.redis, url, RedisStore::connect(&url.text)).await?,
            ),
            Kind::Sqlite => builder.store(
                scope,
                once(&mut self.sqlite, url, SqliteStore::connect(&url.text)).await?,
            ),
        })
    }
}

async fn once<S: Clone>(
    open: &mut HashMap<DatabaseUrl, S>,
    url: &DatabaseUrl,
    connect: impl Future<Output = Result<S, StoreError>>,
) -> Result<S, StoreError> {
    let store = match open.get(url) {
        Some(store) => store.clone(),
        None => connect.await?,
    };
    open.insert(url.clone(), store.clone());
    Ok(store)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_password_is_shown() {
        for (url, shown) in [
            (
                "postgres://me:hunter2@db:5433/app",
                "postgres://db:5433/app",
            ),
            ("postgres://me:hun/te@r2@db/app", "postgres://db/app"),
            ("postgres://db/app?password=hunter2", "postgres://db/app"),
            ("postgres://db/app?password=a@hunter2", "postgres://..."),
            ("postgres://me:hunter2?@db/app", "postgres://..."),
            ("rediss://:hunter2#@cache", "rediss://..."),
            ("postgres:me:hunter2@db", "a database server"),
        ] {
            assert_eq!(url.parse::<DatabaseUrl>().unwrap().to_string(), shown);
        }
    }
}
