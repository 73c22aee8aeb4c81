//! A project in Node, Python or PHP: a receiver from `examples/receivers`, and the gateway's settings.

use askama::Template;
use serde_json::{Map, Value};
use tower_webhook::Scheme;

use super::folder::ProjectFile;
use super::language::Language;
use super::sender::{SchemeFile, Sender};
use crate::error::Error;

macro_rules! example {
    ($name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/examples/receivers/",
            $name
        ))
    };
}

macro_rules! copies {
    ($($name:literal),*) => {
        vec![$(ProjectFile::new($name, example!($name))),*]
    };
}

#[derive(Template)]
#[template(path = "gateway.toml.jinja", escape = "none")]
struct GatewayFile<'a> {
    sender: &'a Sender,
}

pub fn files(sender: &Sender, language: Language) -> Result<Vec<ProjectFile>, Error> {
    let mut files = match language {
        Language::Node => copies!["receiver.mjs", "receiver.test.mjs"],
        Language::Python => copies!["receiver.py", "test_receiver.py", "requirements.txt"],
        Language::Php => copies!["receiver.php", "receiver_test.php"],
        Language::Rust => Vec::new(),
    };
    if language == Language::Node {
        files.push(package_json()?);
    }
    files.push(ProjectFile::rendered(
        "gateway.toml",
        &GatewayFile { sender },
    )?);
    if !sender.settings.is_empty() {
        // `send` cannot read the scheme from the gateway's file.
        files.push(ProjectFile::rendered(
            "test-scheme.toml",
            &SchemeFile { sender },
        )?);
    }
    if sender.needs_key_credentials() {
        // It is empty, but it has the permissions that the user's editor would not give it.
        files.push(ProjectFile::secret("secrets/key-credentials", ""));
    }
    let secret = Scheme::standard().generate_secret()?;
    files.push(ProjectFile::secret("secrets/forward", &secret));
    Ok(files)
}

/// The example's development dependencies are the linters of this repository.
fn package_json() -> Result<ProjectFile, Error> {
    let mut package: Map<String, Value> = serde_json::from_str(example!("package.json"))?;
    package.remove("devDependencies");
    let text = serde_json::to_string_pretty(&package)?;
    Ok(ProjectFile::new("package.json", text + "\n"))
}
