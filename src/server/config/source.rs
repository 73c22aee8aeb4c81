//! Values that a setting points to, so that no secret has to be in a file or on a command line.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::{env, fmt};

use toml::Value;

use crate::error::ConfigError;
use crate::scheme::Scheme;
use crate::secrets::Secrets;

pub(super) const SOURCE_FORMS: &str = r#"{ env = "NAME" } or { file = "PATH" }"#;
/// More than any URL, token or header needs.
const MAX_SOURCE_BYTES: u64 = 64 << 10;

/// Where the value of a setting is.
#[derive(Clone)]
pub enum SettingSource {
    /// It is written in place.
    Text(String),
    /// It is in this environment variable, as `{ env = "NAME" }` says.
    Env(String),
    /// It is in this file, as `{ file = "PATH" }` says.
    File(PathBuf),
}

impl SettingSource {
    /// Reads the value, without a byte order mark or white space around it.
    ///
    /// # Errors
    ///
    /// Fails if the variable is not set, the file cannot be read, or the value is not UTF-8.
    pub fn text(&self) -> Result<String, ConfigError> {
        let text = match self {
            Self::Text(text) => text.clone(),
            Self::Env(name) => env::var(name)
                .map_err(|_| ConfigError::new(format!("{name} is not set, or is not UTF-8")))?,
            Self::File(path) => read_text(path, MAX_SOURCE_BYTES)?,
        };
        Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
    }

    /// Reads the value as secrets. Those in a file are read again whenever it changes.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Secrets::from_env`] and [`Secrets::from_file`].
    pub fn secrets(&self, scheme: &Scheme) -> Result<Secrets, ConfigError> {
        match self {
            Self::Text(text) => Secrets::new(scheme, [text]),
            Self::Env(name) => Secrets::from_env(scheme, name),
            Self::File(path) => Secrets::from_file(scheme, path),
        }
    }

    pub(super) fn from_toml(value: &Value) -> Result<Self, String> {
        if let Some(text) = value.as_str() {
            return Ok(Self::Text(text.to_owned()));
        }
        let table = value.as_table().filter(|table| table.len() == 1);
        let field = |name: &str| table?.get(name)?.as_str();
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_uppercase())
                && name
                    .chars()
                    .all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'))
        };
        match (field("env").map(str::trim), field("file")) {
            (Some(name), _) if is_name(name) => Ok(Self::Env(name.to_owned())),
            (Some(_), _) => Err(
                "env must be the name of a variable, in capitals and with no $, \
                such as GITHUB_SECRETS"
                    .into(),
            ),
            (_, Some(path)) => Ok(Self::File(path.into())),
            _ => Err(format!("write either {SOURCE_FORMS}")),
        }
    }
}

/// It leaves out a text, which may be a secret.
impl fmt::Debug for SettingSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(_) => f.write_str("Text(..)"),
            Self::Env(name) => write!(f, "Env({name:?})"),
            Self::File(path) => write!(f, "File({path:?})"),
        }
    }
}

/// An environment variable. A blank one counts as unset.
pub(in crate::server) fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|text| !text.to_string_lossy().trim().is_empty())
}

/// A file, or standard input for `-`.
pub(super) fn read_text(path: &Path, limit: u64) -> Result<String, ConfigError> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let length = if path == Path::new("-") {
        io::stdin().take(limit + 1).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
    };
    let length =
        length.map_err(|error| ConfigError::new(format!("cannot read {name}: {error}")))?;
    ConfigError::ensure(
        length as u64 <= limit,
        format_args!("cannot read {name}: it has over {limit} bytes"),
    )?;
    String::from_utf8(bytes)
        .map_err(|_| ConfigError::new(format!("{name} is not UTF-8; save it as UTF-8")))
}
