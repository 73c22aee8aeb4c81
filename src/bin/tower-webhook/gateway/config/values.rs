//! The kinds of value in the settings. No error repeats a value, which may be a misplaced secret.

use std::convert::Infallible;
use std::env;
use std::fmt::{self, Display};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use tower_webhook::{ConfigError, Scheme, Secrets};

use crate::Error;
use crate::cli::options;
use crate::duration;
use crate::gateway::storage::DatabaseUrl;

/// More than any URL, token or header needs.
const MAX_SOURCE_BYTES: u64 = 64 << 10;
pub const SOURCE_FORMS: &str = r#"{ env = "NAME" } or { file = "PATH" }"#;

/// Where a secret is: `{ env = "NAME" }` or `{ file = "PATH" }`.
#[derive(Clone)]
pub enum Source {
    Env(String),
    File(PathBuf),
}

impl Source {
    /// Secrets in a file are read again whenever it changes.
    pub fn secrets(&self, scheme: &Scheme) -> Result<Secrets, ConfigError> {
        match self {
            Self::Env(name) => Secrets::from_env(scheme, name),
            Self::File(path) => Secrets::from_file(scheme, path),
        }
    }

    pub fn text(&self) -> Result<String, Error> {
        let text = match self {
            Self::Env(name) => {
                env::var(name).map_err(|_| format!("{name} is not set, or is not UTF-8"))?
            }
            Self::File(path) => String::from_utf8(options::read(path, MAX_SOURCE_BYTES)?)
                .map_err(|_| format!("{} is not UTF-8; save it as UTF-8", path.display()))?,
        };
        Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
    }
}

impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Written::deserialize(deserializer)? {
            Written::Source(source) => Ok(source),
            Written::Text(_) => Err(de::Error::custom(format_args!(
                "this file must not contain secrets; write {SOURCE_FORMS}"
            ))),
        }
    }
}

/// A database's URL, or where to read one that contains a password.
pub enum Database {
    Url(DatabaseUrl),
    From(Source),
}

impl Database {
    pub fn source(&self) -> Option<&Source> {
        match self {
            Self::Url(_) => None,
            Self::From(source) => Some(source),
        }
    }

    pub fn url(&self) -> Result<DatabaseUrl, Error> {
        match self {
            Self::Url(url) => Ok(url.clone()),
            Self::From(source) => Ok(source.text()?.parse::<DatabaseUrl>()?),
        }
    }
}

impl<'de> Deserialize<'de> for Database {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Written::deserialize(deserializer)? {
            Written::Source(source) => Ok(Self::From(source)),
            Written::Text(text) => match text.parse::<DatabaseUrl>().map_err(de::Error::custom)? {
                url if url.has_password() => Err(de::Error::custom(format_args!(
                    "the URL has a password, but this file must not contain secrets; write {SOURCE_FORMS}"
                ))),
                url => Ok(Self::Url(url)),
            },
        }
    }
}

/// A value that is written in place, or where to read it.
pub enum Written {
    Text(String),
    Source(Source),
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrSource)
    }
}

struct TextOrSource;

impl<'de> Visitor<'de> for TextOrSource {
    type Value = Written;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(SOURCE_FORMS)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Written, E> {
        Ok(Written::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Written, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            env: Option<String>,
            file: Option<PathBuf>,
        }
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_uppercase())
                && name
                    .chars()
                    .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
        };
        let table = Table::deserialize(MapAccessDeserializer::new(map))?;
        match (table.env, table.file) {
            (Some(name), None) if is_name(name.trim()) => {
                Ok(Written::Source(Source::Env(name.trim().to_owned())))
            }
            (Some(_), None) => Err(de::Error::custom(
                "env must be the name of a variable, in capitals and with no $, such as GITHUB_SECRETS",
            )),
            (None, Some(path)) => Ok(Written::Source(Source::File(path))),
            _ => Err(de::Error::custom(format_args!(
                "write either {SOURCE_FORMS}"
            ))),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Address(pub SocketAddr);

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let first = text.to_socket_addrs().ok().and_then(|mut all| all.next());
        first
            .map(Self)
            .ok_or("it must be a host and a port, such as 127.0.0.1:3000")
    }
}

#[derive(Clone, Copy)]
pub struct Time(pub Duration);

impl FromStr for Time {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(86_400);
        match duration::parse(text) {
            Ok(time) if allowed.contains(&time) => Ok(Self(time)),
            Err(duration::Fault::Ambiguous) => Err(duration::AMBIGUOUS),
            _ => Err("it must be a time from 1ms to 24h, with its unit, such as 30s"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Someone who writes `25` rarely means 25 bytes.
        let has_unit = text.ends_with(|c: char| c.is_ascii_alphabetic());
        let size = text.parse::<ByteSize>().ok().filter(|_| has_unit);
        let bytes = size.and_then(|size| usize::try_from(size.as_u64()).ok());
        let bytes = bytes.filter(|bytes| (1..=256 << 20).contains(bytes));
        bytes
            .map(Self)
            .ok_or("it must be a size from 1B to 256MiB, with its unit, such as 5MiB")
    }
}

/// Names with commas between them.
#[derive(Clone, Default)]
pub struct Names(pub Vec<String>);

impl FromStr for Names {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let names = text.split(',').map(|name| name.trim().to_owned());
        Ok(Self(names.collect()))
    }
}

pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "true" | "yes" | "1" => Ok(Self(true)),
            "off" | "false" | "no" | "0" => Ok(Self(false)),
            _ => Err("it must be on or off"),
        }
    }
}

/// Reads a field as its option is read.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = one_value(toml::Value::deserialize(deserializer)?)?;
    text.trim().parse().map_err(de::Error::custom)
}

/// Reads a list, or a text with commas.
pub fn some_list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    let values = match toml::Value::deserialize(deserializer)? {
        toml::Value::Array(values) => values,
        value => vec![value],
    };
    let texts: Result<Vec<_>, D::Error> = values.into_iter().map(one_value).collect();
    let list = texts?.join(",").parse();
    list.map(Some).map_err(de::Error::custom)
}

fn one_value<E: de::Error>(value: toml::Value) -> Result<String, E> {
    match value {
        toml::Value::String(text) => Ok(text),
        toml::Value::Integer(number) => Ok(number.to_string()),
        toml::Value::Array(_) => Err(E::custom("it takes one value, and not a list")),
        other => Ok(other.type_str().to_owned()),
    }
}

pub fn some_parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    parsed(deserializer).map(Some)
}
