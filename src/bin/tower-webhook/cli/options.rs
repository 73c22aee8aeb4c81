//! The options that every subcommand takes.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use http::{HeaderName, HeaderValue};
use tower_webhook::{Scheme, SecretTexts, Verifier, VerifierBuilder};

use crate::Error;
use crate::toml_file::TomlFile;

/// More than the largest body that any sender sends.
pub const MAX_BODY_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The sender, by the name that `schemes` lists [default: standard]
    #[arg(
        long = "scheme",
        global = true,
        env = "WEBHOOK_SCHEME",
        value_name = "SCHEME"
    )]
    preset: Option<Scheme>,
    /// A TOML file that describes the sender, or gives a preset its settings
    #[arg(long, global = true, env = "WEBHOOK_SCHEME_FILE", value_name = "FILE")]
    pub scheme_file: Option<PathBuf>,
    #[arg(skip = Scheme::standard())]
    pub scheme: Scheme,
    /// A file of secrets, one per line, newest first, instead of WEBHOOK_SECRETS or WEBHOOK_SECRETS_FILE
    #[arg(long, global = true, value_name = "FILE")]
    pub secrets_file: Option<PathBuf>,
    /// The origin that the sender calls, for schemes that sign the URL [default: taken from the request]
    #[arg(
        long,
        global = true,
        env = "WEBHOOK_PUBLIC_ORIGIN",
        value_name = "ORIGIN"
    )]
    pub public_origin: Option<String>,
    /// The endpoint's id, for Standard Webhooks v2a
    #[arg(long, global = true, env = "WEBHOOK_ENDPOINT_ID", value_name = "ID")]
    pub endpoint_id: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

impl Options {
    /// Sets `scheme` from the name or the file.
    pub fn choose_scheme(&mut self) -> Result<(), Error> {
        self.scheme = match (&self.preset, &self.scheme_file) {
            (Some(_), Some(_)) => return Err("give a scheme or a scheme file, not both; WEBHOOK_SCHEME and WEBHOOK_SCHEME_FILE count too".into()),
            (None, Some(path)) => TomlFile::read(path)?.parse()?,
            (preset, None) => preset.clone().unwrap_or_else(Scheme::standard),
        };
        Ok(())
    }

    /// The secrets' texts, which the scheme has accepted. A file is read once, so it may be a pipe.
    pub fn secrets(&self) -> Result<Vec<String>, Error> {
        let source = match &self.secrets_file {
            Some(path) => Some(Variable::File(path.clone())),
            None => secrets_variable("WEBHOOK_SECRETS")?,
        };
        let texts = match source {
            Some(Variable::Text) => SecretTexts::from_env(&self.scheme, "WEBHOOK_SECRETS")?,
            Some(Variable::File(path)) => {
                let file = open(&path)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                SecretTexts::from_reader(&self.scheme, file)
                    .map_err(|error| format!("{}: {error}", path.display()))?
            }
            None if self.scheme.fetches_keys() => {
                return Err(
                    "no key, and this command does not fetch keys: give the sender's \
                    certificate, or a test key from `secret`, in WEBHOOK_SECRETS or \
                    --secrets-file"
                        .into(),
                );
            }
            None => return Err("no secret: set WEBHOOK_SECRETS, or give --secrets-file".into()),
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
}

/// An environment variable. A blank one counts as unset.
pub fn var(name: &str) -> Option<String> {
    let text = env::var_os(name)?.to_string_lossy().into_owned();
    (!text.trim().is_empty()).then_some(text)
}

/// Where a pair of variables, `NAME` and `NAME_FILE`, has a secret.
pub enum Variable {
    Text,
    File(PathBuf),
}

/// A blank `name` does not count as unset, so that reading it reports the missing secret.
pub fn secrets_variable(name: &str) -> Result<Option<Variable>, Error> {
    match (var(name), var(&format!("{name}_FILE"))) {
        (Some(_), Some(_)) => Err(format!("set {name} or {name}_FILE, not both").into()),
        (None, Some(path)) => Ok(Some(Variable::File(path.trim().into()))),
        (_, None) => Ok(env::var_os(name).map(|_| Variable::Text)),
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
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::other(format!("it has over {limit} bytes")));
        }
        Ok(bytes)
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()).into())
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    })
}
