//! Reads a TOML file, and says where in it an error is.
//!
//! No error quotes its line, as the parser's own text would: the line may contain a token.

mod mistakes;

use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

pub use self::mistakes::has_field;
use crate::Error;
use crate::cli::options;

const MAX_BYTES: u64 = 1 << 20;

pub struct TomlFile {
    name: String,
    text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let text = String::from_utf8(options::read(path, MAX_BYTES)?)
            .map_err(|_| format!("{name} is not UTF-8; save it as UTF-8"))?;
        let file = Self { name, text };
        match mistakes::escape_in_path(&file.text) {
            Some((span, cause)) => Err(file.error_at(Some(span), cause)),
            None => Ok(file),
        }
    }

    /// For a type whose errors name their field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| self.explain::<T>(&error, ""))
    }

    pub fn parse_naming_fields<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let document = Deserializer::parse(&self.text);
        let document = document.map_err(|error| self.explain::<T>(&error, ""))?;
        serde_path_to_error::deserialize(document).map_err(|error| {
            let field = error.path().iter().map(ToString::to_string);
            let field: Vec<String> = field.filter(|part| !part.starts_with('[')).collect();
            self.explain::<T>(error.inner(), &format!("{}: ", field.join(".")))
        })
    }

    pub fn error(&self, cause: &str) -> Error {
        self.error_at(None, cause)
    }

    /// Returns `None` if the file does not have this field at its top level.
    pub fn error_in_field(&self, field: &str, cause: &str) -> Option<Error> {
        let span = DeTable::parse(&self.text)
            .ok()?
            .get_ref()
            .get(field)?
            .span();
        Some(self.error_at(Some(span), &format!("{field}: {cause}")))
    }

    /// The error names the field's line, or the element's line if the field is missing.
    pub fn error_in_element(&self, array: &str, index: usize, field: &str, cause: &str) -> Error {
        let span = DeTable::parse(&self.text).ok().and_then(|document| {
            let element = document.get_ref().get(array)?.get_ref().get(index)?;
            Some(element.get_ref().get(field).unwrap_or(element).span())
        });
        self.error_at(span, &format!("{array}.{field}: {cause}"))
    }

    /// Names a common mistake in the user's terms, or else gives the parser's own words.
    fn explain<T: DeserializeOwned>(&self, error: &toml::de::Error, field: &str) -> Error {
        let cause = mistakes::cause::<T>(&self.text, error);
        let cause = cause.as_deref().unwrap_or(error.message());
        self.error_at(error.span(), &format!("{field}{cause}"))
    }

    fn error_at(&self, span: Option<Range<usize>>, cause: &str) -> Error {
        let span = span.filter(|span| span.end > 0);
        match span.and_then(|span| self.text.get(..span.start)) {
            Some(before) => format!(
                "{}, line {}: {cause}",
                self.name,
                before.split('\n').count()
            )
            .into(),
            None => format!("{}: {cause}", self.name).into(),
        }
    }
}
