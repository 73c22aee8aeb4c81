//! The options that every subcommand takes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use http::{HeaderName, HeaderValue};
use tower_webhook::server::{Config, SettingSource};
use tower_webhook::{Diagnoser, Scheme, SecretTexts, Verifier, VerifierBuilder};

use crate::error::Error;

/// More than the largest body that any sender sends.
pub const MAX_BODY_BYTES: u64 = 64 << 20;

pub struct CommonOptions {
    pub config: Config,
    pub scheme: Scheme,
    pub public_origin: Option<String>,
    pub endpoint_id: Option<String>,
    pub json: bool,
}

impl CommonOptions {
    pub fn new(config: Config, json: bool) -> Result<Self, Error> {
        Ok(Self {
            scheme: config.scheme()?,
            public_origin: config.get("public_origin")?,
            endpoint_id: config.get("endpoint_id")?,
            config,
            json,
        })
    }

    /// These options, with the values of the gateway's settings file.
    pub fn with_file(&self, path: &Path) -> Result<Self, Error> {
        let mut config = self.config.clone();
        config.read_file(path)?;
        Self::new(config, self.json)
    }

    /// The inbox's URL. A tool takes the gateway's default only together with the gateway's file.
    pub fn inbox_url(&self, has_file: bool) -> Result<String, Error> {
        let url = match has_file {
            true => self
                .config
                .database("inbox")?
                .map(|url| url.as_str().to_owned()),
            false => self.given("inbox")?,
        };
        Ok(url.ok_or("no inbox: give --inbox URL, or set WEBHOOK_INBOX; the default of `serve` is sqlite://webhooks.db")?)
    }

    /// The value of a setting, but not its default.
    pub fn given(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self
            .config
            .get(name)?
            .filter(|_| self.config.is_given(name)))
    }

    /// The secrets' texts, which the scheme has accepted. A file is read once, so it may be a pipe.
    pub fn secrets(&self) -> Result<Vec<String>, Error> {
        let texts = match self.config.source("secrets")? {
            Some(SettingSource::Env(name)) => SecretTexts::from_env(&self.scheme, &name)?,
            Some(SettingSource::File(path)) => {
                let file = open(&path)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                SecretTexts::from_reader(&self.scheme, file)
                    .map_err(|error| format!("{}: {error}", path.display()))?
            }
            _ if self.scheme.fetches_keys() => {
                return Err(
                    "no key, and this command does not fetch keys: give the sender's \
                    certificate, or a test key from `secret`, in WEBHOOK_SECRETS or \
                    --secrets-file"
                        .into(),
                );
            }
            _ => return Err("no secret: set WEBHOOK_SECRETS, or give --secrets-file".into()),
        };
        Ok(texts.iter().map(String::from).collect())
    }

    /// A verifier that lacks only its secrets. `origin` is the default for `--public-origin`.
    pub fn verifier(&self, scheme: &Scheme, origin: &str) -> VerifierBuilder {
        let builder = Verifier::builder(scheme.clone())
            .public_origin(self.public_origin.as_deref().unwrap_or(origin));
        match &self.endpoint_id {
            Some(id) => builder.endpoint_id(id),
            None => builder,
        }
    }

    pub fn diagnoser(&self, secrets: &[String]) -> Result<Diagnoser, Error> {
        let diagnoser = Diagnoser::new(self.scheme.clone(), secrets)?;
        let diagnoser = self
            .public_origin
            .iter()
            .fold(diagnoser, Diagnoser::public_origin);
        Ok(self
            .endpoint_id
            .iter()
            .fold(diagnoser, Diagnoser::endpoint_id))
    }
}

pub fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let header = text.split_once(':').and_then(|(name, value)| {
        // `parse` would refuse text that is not ASCII.
        let value = HeaderValue::from_bytes(value.trim().as_bytes());
        name.trim().parse().ok().zip(value.ok())
    });
    header.ok_or("a header is a name, a colon and a value, such as 'X-GitHub-Event: push'")
}

/// Refuses a blank value, which is what a script passes when its variable is not set.
pub fn parse_not_blank(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("it is empty; check the variable that it came from"),
        _ => Ok(text.to_owned()),
    }
}

/// A file, or standard input for `-`.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if open(path)?
            .take(MAX_BODY_BYTES + 1)
            .read_to_end(&mut bytes)? as u64
            > MAX_BODY_BYTES
        {
            return Err(io::Error::other(format!(
                "it has over {MAX_BODY_BYTES} bytes"
            )));
        }
        Ok(bytes)
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}
