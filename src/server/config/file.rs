//! Reads the settings file, which may have the fields that the settings declare and no others.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::given::{Config, Given};
use super::setting::{Setting, SettingLevel};
use super::source::read_text;
use super::toml_file::{MAX_TOML_BYTES, TomlFile};
use crate::error::ConfigError;

type FileFields = BTreeMap<&'static str, Given>;

/// Reading a file.
impl Config {
    /// Adds the values in a TOML file, which has an `[[endpoint]]` table for each endpoint.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, has a field that is no setting, or has no endpoint. Also
    /// fails if an option was given that the file would leave without effect.
    pub fn read_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        // A variable is only dropped, since it may be meant for another command.
        for setting in self.settings.iter().filter(|it| it.is_for_one_endpoint()) {
            if let Some(Given::Option(long, _)) = self.given.remove(setting.name) {
                let field = setting.name.trim_end_matches("_file");
                return Err(ConfigError::new(format!(
                    "--{long} does not apply to a file's endpoints; set `{field}` in the [[endpoint]]"
                )));
            }
        }
        let file = TomlFile::new(path, read_text(path, MAX_TOML_BYTES)?)?;
        let settings = self.settings.clone();
        let reader = FileReader {
            file: &file,
            settings: &settings,
        };
        let top = DeTable::parse(&file.text);
        let top = top.map_err(|error| reader.error(error.span(), "", error.message()))?;
        let mut top = top.into_inner();
        let endpoints = top.remove("endpoint");
        for (name, field) in reader.fields(&top, "", "")? {
            if !self.is_given(name) {
                self.given.insert(name, field);
            }
        }
        let endpoints = match &endpoints {
            Some(value) => match value.get_ref() {
                DeValue::Array(tables) => &tables[..],
                _ => {
                    return Err(reader.error(
                        Some(value.span()),
                        "endpoint",
                        "expected a sequence of tables",
                    ));
                }
            },
            None => &[],
        };
        let endpoints = endpoints.iter().map(|table| reader.endpoint(self, table));
        self.endpoints = endpoints.collect::<Result<_, _>>()?;
        ConfigError::ensure(
            !self.endpoints.is_empty(),
            format_args!("{}: there is no [[endpoint]]", file.name),
        )
    }
}

struct FileReader<'a> {
    file: &'a TomlFile,
    settings: &'a [&'static Setting],
}

impl FileReader<'_> {
    fn endpoint(&self, top: &Config, value: &Spanned<DeValue<'_>>) -> Result<Config, ConfigError> {
        let bad = |message: &str| self.error(Some(value.span()), "endpoint", message);
        let table = value.get_ref().as_table();
        let table = table.ok_or_else(|| bad("it must be a table"))?;
        let mut endpoint = top.clone();
        endpoint.given.extend(self.fields(table, "endpoint.", "")?);
        let missing = |name: &str| bad(&format!("missing field `{name}`"));
        for setting in self.settings {
            if setting.level == SettingLevel::RequiredOfEndpoint
                && !table.contains_key(setting.name)
            {
                return Err(missing(setting.name));
            }
        }
        // It is read here, where an error inside a description still has its line.
        let scheme = table.get("scheme").ok_or_else(|| missing("scheme"))?;
        let scheme = self.deserialize(scheme, "endpoint.scheme")?;
        endpoint.table = Some((self.file.place(&value.span()), scheme));
        Ok(endpoint)
    }

    /// `outer` is `endpoint.` or empty, and `prefix` is the start of the settings' names.
    fn fields(
        &self,
        table: &DeTable<'_>,
        outer: &str,
        prefix: &str,
    ) -> Result<FileFields, ConfigError> {
        let mut fields = FileFields::new();
        for (key, value) in table {
            let name = format!("{prefix}{}", key.get_ref());
            let (path, inner) = (format!("{outer}{name}"), format!("{name}."));
            let bad = |message: &str| self.error(Some(key.span()), &path, message);
            if let Some(name) = self.names(outer).find(|known| *known == name) {
                let place = format!("{}: {path}", self.file.place(&value.span()));
                fields.insert(name, Given::Field(self.deserialize(value, &path)?, place));
            } else if self.names(outer).any(|known| known.starts_with(&inner)) {
                let table = value.get_ref().as_table();
                let table = table.ok_or_else(|| bad("it must be a table"))?;
                fields.extend(self.fields(table, outer, &inner)?);
            } else {
                let known = self.keys(outer, prefix).join("`, `");
                return Err(bad(&format!(
                    "unknown field `{}`, expected one of `{known}`",
                    key.get_ref()
                )));
            }
        }
        Ok(fields)
    }

    fn names(&self, outer: &str) -> impl Iterator<Item = &'static str> {
        let is_here = move |setting: &&&Setting| match outer {
            "" => setting.is_field_at_top(),
            _ => setting.is_field_of_endpoint(),
        };
        self.settings.iter().filter(is_here).map(|it| it.name)
    }

    /// The keys that a table may have.
    fn keys(&self, outer: &str, prefix: &str) -> Vec<&'static str> {
        let names = self
            .names(outer)
            .chain(outer.is_empty().then_some("endpoint"));
        let keys = names.filter_map(|name| name.strip_prefix(prefix)?.split('.').next());
        let mut keys = Vec::from_iter(keys);
        keys.dedup();
        keys
    }

    fn deserialize<T: DeserializeOwned>(
        &self,
        value: &Spanned<DeValue<'_>>,
        path: &str,
    ) -> Result<T, ConfigError> {
        T::deserialize(ValueDeserializer::from(value.clone()))
            .map_err(|error| self.error(error.span().or(Some(value.span())), path, error.message()))
    }

    fn error(&self, span: Option<Range<usize>>, path: &str, message: &str) -> ConfigError {
        let has_field = |header: &str, field: &str| self.keys(header, "").contains(&field);
        self.file.explain(span, path, message, &has_field)
    }
}
