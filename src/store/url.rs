use std::fmt;
use std::path::{self, Path};
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use crate::error::ConfigError;

/// Where a store or an inbox is: `memory`, `moka`, `sqlite://PATH`, or a `postgres://`, `redis://`
/// or `rediss://` URL.
///
/// Letter case does not matter in the scheme. It never displays a password.
///
/// ```
/// use tower_webhook::store::{DatabaseKind, DatabaseUrl};
///
/// let url: DatabaseUrl = "Postgres://app:hunter2@db/shop".parse()?;
/// assert_eq!(url.kind(), DatabaseKind::Postgres);
/// assert_eq!(url.to_string(), "postgres://db/shop");
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DatabaseUrl {
    kind: DatabaseKind,
    text: String,
}

/// What a [`DatabaseUrl`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DatabaseKind {
    /// The default store in memory.
    Memory,
    /// The moka store in memory.
    Moka,
    /// A Postgres server.
    Postgres,
    /// A Redis or Valkey server.
    Redis,
    /// A SQLite file.
    Sqlite,
}

impl DatabaseUrl {
    /// Returns the kind of database.
    pub fn kind(&self) -> DatabaseKind {
        self.kind
    }

    /// Returns the whole URL, **with its password**.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Returns the path, if this is the URL of a SQLite file.
    pub fn sqlite_file(&self) -> Option<&Path> {
        let rest = self.text.strip_prefix("sqlite:")?;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        rest.split('?').next().map(Path::new)
    }

    #[cfg(feature = "server")]
    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(self.kind, DatabaseKind::Memory | DatabaseKind::Moka)
    }

    /// Fails if the feature for this kind of database is off.
    #[cfg(feature = "_sql")]
    pub(crate) fn check_feature(&self) -> Result<(), ConfigError> {
        let (feature, is_on) = match self.kind {
            DatabaseKind::Memory => return Ok(()),
            DatabaseKind::Moka => ("moka", cfg!(feature = "moka")),
            DatabaseKind::Postgres => ("postgres", cfg!(feature = "postgres-core")),
            DatabaseKind::Redis => ("redis", cfg!(feature = "redis-core")),
            DatabaseKind::Sqlite => ("sqlite", cfg!(feature = "sqlite")),
        };
        ConfigError::ensure(
            is_on,
            format_args!("it needs the feature `{feature}`, which is off in this build"),
        )
    }

    /// Returns whether the URL contains a password.
    pub fn has_password(&self) -> bool {
        // The drivers drop these characters, and decode the name of a parameter.
        let text = self.text.replace(['\t', '\n', '\r'], "");
        let after_scheme = text.split_once("://").map_or("", |(_, rest)| rest);
        let decoded = percent_decode_str(&text).decode_utf8_lossy();
        let user = after_scheme.rsplit_once('@').map_or("", |(user, _)| user);
        self.kind != DatabaseKind::Sqlite && (user.contains(':') || decoded.contains("password="))
    }
}

impl FromStr for DatabaseUrl {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim();
        let (scheme, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        let scheme = scheme.to_ascii_lowercase();
        let kind = match (scheme.as_str(), rest.is_empty()) {
            ("memory", true) => DatabaseKind::Memory,
            ("moka", true) => DatabaseKind::Moka,
            ("postgres" | "postgresql", false) => DatabaseKind::Postgres,
            ("redis" | "rediss", false) => DatabaseKind::Redis,
            ("sqlite", false) => DatabaseKind::Sqlite,
            // The text is not repeated, since it may hold a password.
            _ => {
                return Err(ConfigError::new(
                    "it must be sqlite://PATH or postgres://...; a store can also be memory, moka or redis://...",
                ));
            }
        };
        let text = scheme + rest;
        Ok(Self { kind, text })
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
                DatabaseKind::Memory | DatabaseKind::Moka => "memory, until the process stops",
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

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DatabaseUrl({self})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(feature = "server")]
    fn a_database_whose_feature_is_off_names_the_feature() {
        for (url, feature, is_on) in [
            (
                "postgresql://db",
                "`postgres`",
                cfg!(feature = "postgres-core"),
            ),
            ("rediss://cache", "`redis`", cfg!(feature = "redis-core")),
            ("moka", "`moka`", cfg!(feature = "moka")),
        ] {
            let error = url.parse::<DatabaseUrl>().unwrap().check_feature().err();
            let names_it = error.map(|error| error.to_string().contains(feature));
            assert_eq!(names_it, (!is_on).then_some(true), "{url}");
        }
    }

    #[test]
    fn a_password_is_noticed_in_every_spelling_that_a_driver_reads() {
        for (url, has_password) in [
            ("postgres://me:hunter2@db/app", true),
            ("postgres://db/app?password=hunter2", true),
            ("postgres://db/app?pass%77ord=hunter2", true),
            ("postgres://db/app?pass\tword=hunter2", true),
            ("postgres:app?password=hunter2", true),
            ("postgres://me@db:5433/app?sslmode=require", false),
        ] {
            let found = url.parse::<DatabaseUrl>().unwrap().has_password();
            assert_eq!(found, has_password, "{url}");
        }
    }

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
