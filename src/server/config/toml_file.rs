//! Reads a TOML file, and says where in it an error is.
//!
//! No error quotes its line, as the parser's own text would: the line may contain a token.

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;

use super::toml_mistakes::{self, HasField};
use crate::error::ConfigError;

pub(super) const MAX_TOML_BYTES: u64 = 1 << 20;

pub(super) struct TomlFile {
    pub(super) name: String,
    pub(super) text: String,
}

impl TomlFile {
    pub(super) fn new(path: &Path, text: String) -> Result<Self, ConfigError> {
        let file = Self {
            name: path.display().to_string(),
            text,
        };
        match toml_mistakes::escape_in_path(&file.text) {
            Some((span, cause)) => Err(ConfigError::new(cause).at(file.place(&span))),
            None => Ok(file),
        }
    }

    /// For a type whose errors name their field.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        let has_field = |header: &str, field: &str| {
            let is_bare = field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let probe = || toml::from_str::<T>(&format!("{header}\n'{field}' = 0")).err();
            is_bare && probe().is_none_or(|error| !error.message().contains("unknown field"))
        };
        toml::from_str(&self.text)
            .map_err(|error| self.explain(error.span(), "", error.message(), &has_field))
    }

    /// Names a common mistake in the user's terms, or else gives the `message` about the `field`.
    pub(super) fn explain(
        &self,
        span: Option<Range<usize>>,
        field: &str,
        message: &str,
        has_field: HasField<'_>,
    ) -> ConfigError {
        let start = span.as_ref().map(|span| span.start);
        let cause = start.and_then(|at| toml_mistakes::cause(&self.text, at, message, has_field));
        let error = ConfigError::new(cause.as_deref().unwrap_or(message));
        let error = if field.is_empty() {
            error
        } else {
            error.at(field)
        };
        error.at(self.place(&span.unwrap_or_default()))
    }

    /// The file's name, and the line unless the span is empty.
    pub(super) fn place(&self, span: &Range<usize>) -> String {
        match self.text.get(..span.start).filter(|_| span.end > 0) {
            Some(before) => format!("{}, line {}", self.name, before.split('\n').count()),
            None => self.name.clone(),
        }
    }
}
