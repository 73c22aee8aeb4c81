//! The gateway's settings, as its TOML file has them.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;
use tower_webhook::Scheme;
use tower_webhook::inbox::RetrySchedule;

use super::fixed_headers::FixedHeaders;
use super::values::{Address, Database, Names, Size, Source, Time, parsed, some_list, some_parsed};
use crate::Error;
use crate::gateway::forward::target::TargetUrl;
use crate::toml_file::TomlFile;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    #[serde(deserialize_with = "some_parsed")]
    pub listen: Option<Address>,
    #[serde(deserialize_with = "some_parsed")]
    pub metrics_listen: Option<Address>,
    pub inbox: Option<Database>,
    #[serde(deserialize_with = "some_list")]
    pub other_scopes: Option<Names>,
    /// It is only an option, since a file would keep it after the one start that needs it.
    #[serde(skip)]
    pub takes_over: bool,
    #[serde(deserialize_with = "some_parsed")]
    pub max_connections: Option<NonZeroUsize>,
    #[serde(deserialize_with = "some_parsed")]
    pub idle_timeout: Option<Time>,
    #[serde(deserialize_with = "some_parsed")]
    pub stop_timeout: Option<Time>,
    pub save_rejected: Option<SaveRejected>,
    pub endpoint: Vec<EndpointConfig>,
}

impl Config {
    /// Whether a source names this variable.
    pub fn reads_variable(&self, variable: &str) -> bool {
        let of_endpoints = self.endpoint.iter().flat_map(|endpoint| {
            let sources = [
                endpoint.secrets.as_ref(),
                endpoint.forward_secret.as_ref(),
                endpoint.verify_token.as_ref(),
                endpoint.key_credentials.as_ref(),
                endpoint.store.as_ref().and_then(Database::source),
            ];
            let headers = endpoint.headers.sources();
            sources.into_iter().flatten().chain(headers)
        });
        of_endpoints
            .chain(self.inbox.as_ref().and_then(Database::source))
            .any(|source| matches!(source, Source::Env(name) if name == variable))
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SaveRejected {
    pub folder: PathBuf,
    #[serde(default, deserialize_with = "some_parsed")]
    pub max_files: Option<NonZeroUsize>,
    #[serde(default, deserialize_with = "some_parsed")]
    pub body_limit: Option<Size>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EndpointConfig {
    pub path: String,
    pub scheme: Scheme,
    pub secrets: Option<Source>,
    #[serde(deserialize_with = "parsed")]
    pub forward: TargetUrl,
    pub forward_secret: Option<Source>,
    #[serde(default)]
    pub headers: FixedHeaders,
    #[serde(default, deserialize_with = "parsed")]
    pub mode: Mode,
    pub direct_answers: Option<bool>,
    #[serde(default)]
    pub danger_lose_events: bool,
    pub scope: Option<String>,
    pub service: Option<String>,
    pub store: Option<Database>,
    #[serde(default, deserialize_with = "some_list")]
    pub retries: Option<RetrySchedule>,
    #[serde(default, deserialize_with = "some_parsed")]
    pub concurrency: Option<NonZeroUsize>,
    #[serde(default, deserialize_with = "some_parsed")]
    pub timeout: Option<Time>,
    #[serde(default, deserialize_with = "some_parsed")]
    pub body_limit: Option<Size>,
    #[serde(default, deserialize_with = "some_parsed")]
    pub response_limit: Option<Size>,
    pub public_origin: Option<String>,
    pub endpoint_id: Option<String>,
    pub challenge: Option<bool>,
    pub verify_token: Option<Source>,
    pub key_credentials: Option<Source>,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Inbox,
    Direct,
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "inbox" => Ok(Self::Inbox),
            "direct" => Ok(Self::Direct),
            _ => Err("it must be inbox or direct"),
        }
    }
}

/// A setting that has the right form, and still cannot be used.
pub struct BadSetting {
    endpoint: Option<usize>,
    field: &'static str,
    cause: String,
}

impl BadSetting {
    pub fn new(field: &'static str, cause: impl Display) -> Self {
        Self {
            endpoint: None,
            field,
            cause: cause.to_string(),
        }
    }

    pub fn of_endpoint(self, index: usize) -> Self {
        Self {
            endpoint: Some(index),
            ..self
        }
    }

    /// The error, with the line and the field of the file, or else with the option.
    pub fn locate(self, file: Option<&TomlFile>) -> Error {
        let Self { field, cause, .. } = self;
        let in_file = file.and_then(|file| match self.endpoint {
            Some(index) => Some(file.error_in_element("endpoint", index, field, &cause)),
            None if field == "endpoint" => Some(file.error(&cause)),
            None => file.error_in_field(field, &cause),
        });
        in_file.unwrap_or_else(|| match option_name(field) {
            name if cause.contains(&name) => cause.into(),
            name => format!("{name}: {cause}").into(),
        })
    }
}

/// The variable or the option that corresponds to a field. A variable's own name is left as it is.
pub fn option_name(field: &str) -> String {
    let upper = field.to_uppercase();
    match field {
        "listen" | "metrics_listen" => upper,
        "endpoint_id" | "forward_secret" | "inbox" | "key_credentials" | "other_scopes"
        | "public_origin" | "retries" | "scheme" | "scope" | "secrets" | "store"
        | "verify_token" => {
            format!("WEBHOOK_{upper}")
        }
        "headers" => "--header".to_owned(),
        "mode" => "--direct".to_owned(),
        _ if field == upper => upper,
        _ => format!("--{}", field.replace('_', "-")),
    }
}
