//! What a project needs to know about its sender, and the secrets that it starts with.

use askama::Template;
use serde_json::{Map, Value};
use tower_webhook::{Preset, Scheme, Signer};

use super::folder::ProjectFile;
use crate::error::Error;

pub struct Sender {
    /// The preset's name or alias, in its usual spelling.
    pub name: String,
    pub preset: Preset,
    pub scheme: Scheme,
    /// The settings that the preset requires, each with a placeholder.
    pub settings: Vec<(&'static str, String)>,
    /// The type of the event that `send` sends, if it has one.
    pub test_type: Option<String>,
    /// Whether the sender delivers its secret in a handshake, as Notion does.
    pub offers_secret: bool,
    secret: String,
    public_key: Option<String>,
}

/// A scheme file with the preset's settings.
#[derive(Template)]
#[template(path = "scheme.toml.jinja", escape = "none")]
pub struct SchemeFile<'a> {
    pub sender: &'a Sender,
}

impl Sender {
    pub fn new(name: &str) -> Result<Self, Error> {
        let preset = Preset::find(name)?;
        let settings = preset.required_settings().map(|it| (it, placeholder(it)));
        let settings = Vec::from_iter(settings);
        let fields = settings.iter().map(|(field, value)| (*field, &**value));
        let fields = fields.chain([("preset", name)]);
        let fields = Map::from_iter(fields.map(|(field, value)| (field.into(), value.into())));
        let scheme: Scheme = serde_json::from_value(Value::Object(fields))?;

        let secret = scheme.generate_secret()?;
        let signer = Signer::new(scheme.clone(), [&secret])?;
        let event = signer.delivery(signer.sign_test_event()?.into_body())?;
        let test_type = event.event_type().or(event.unsigned_event_type());
        Ok(Self {
            name: scheme.sender().to_owned(),
            test_type: test_type.map(str::to_owned),
            offers_secret: signer.handshakes()?.iter().any(|it| it.offers_secret),
            public_key: signer.public_key(),
            preset,
            scheme,
            settings,
            secret,
        })
    }

    pub fn has_key_pair(&self) -> bool {
        self.public_key.is_some()
    }

    pub fn needs_verify_token(&self) -> bool {
        self.scheme.clone().with_verify_token("any").is_ok()
    }

    pub fn needs_key_credentials(&self) -> bool {
        self.preset.name() == "plaid"
    }

    /// Whether the user chooses the secret, and so can give the sender the one that `new` has made.
    pub fn takes_our_secret(&self) -> bool {
        self.preset.secret_to_copy().contains("you set")
    }

    /// The names of the required settings, for a sentence in Markdown.
    pub fn setting_names(&self) -> String {
        Vec::from_iter(self.settings.iter().map(|(name, _)| format!("`{name}`"))).join(" and ")
    }

    /// Random secrets, with which the project runs until it has the sender's.
    pub fn secret_files(&self) -> Result<Vec<ProjectFile>, Error> {
        let mut files = match &self.public_key {
            None => vec![ProjectFile::secret("secrets/sender", &self.secret)],
            Some(public_key) => vec![
                ProjectFile::secret("secrets/sender", public_key),
                ProjectFile::secret("secrets/test-key", &self.secret),
            ],
        };
        if self.needs_verify_token() {
            let token = self.scheme.generate_secret()?;
            files.push(ProjectFile::secret("secrets/verify-token", &token));
        }
        Ok(files)
    }
}

/// A placeholder is random, because the user may forget to replace it. With a fixed one, such as the
/// `WEBHOOK_ID` of PayPal's simulator, anyone could get the sender to sign an event for this project.
fn placeholder(setting: &str) -> String {
    let prefix = if setting == "topic" { "arn:" } else { "" };
    format!("{prefix}replace-me-{}", uuid::Uuid::new_v4().simple())
}
