//! A project in Rust: the template in `templates/rust`, made for one sender.

use std::fs;
use std::path::{self, Path};

use askama::Template;

use super::folder::ProjectFile;
use super::library;
use super::sender::{SchemeFile, Sender};
use crate::error::Error;

/// The senders whose events the handlers in `samples.rs` read. Another sender may use the same
/// type for another shape, and its events would then fail.
const SENDERS_OF_SAMPLES: [&str; 4] = ["clerk", "linkharbor", "standard", "usher"];

/// Cargo, Rust or Windows has its own use for each of these.
const RESERVED_NAMES: &str = "build deps examples incremental alloc core proc-macro std test crate self super aux con nul prn";

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/templates/rust/",
            $name
        ))
    };
}

#[derive(Template)]
#[template(path = "rust/Cargo.toml.jinja", escape = "none")]
struct Manifest {
    package: String,
}

pub fn files(sender: &Sender, folder: &Path) -> Result<Vec<ProjectFile>, Error> {
    let package = package_name(folder).unwrap_or_else(|| format!("{}-webhooks", sender.name));
    let mut files = vec![
        ProjectFile::rendered("Cargo.toml", &Manifest { package })?,
        library::lock_file()?,
        ProjectFile::new("SETTINGS.md", template!("SETTINGS.md")),
    ];
    files.extend(source(sender));

    let scheme = if sender.settings.is_empty() {
        format!("WEBHOOK_SCHEME={}", sender.name)
    } else {
        files.push(ProjectFile::rendered(
            "scheme.toml",
            &SchemeFile { sender },
        )?);
        "WEBHOOK_SCHEME_FILE=scheme.toml".to_owned()
    };
    let defaults = format!("{}{scheme}\n", template!("defaults.env"));
    files.push(ProjectFile::new("defaults.env", defaults));
    files.extend(library::files()?);
    Ok(files)
}

/// The template is a program that compiles, and so it has no placeholders. This replaces its
/// sender and its test event's type.
fn source(sender: &Sender) -> Vec<ProjectFile> {
    let test_type = sender.test_type.as_deref().unwrap_or("webhook.test");
    let events = template!("src/events.rs")
        .replace("\"standard\"", &format!("{:?}", sender.name))
        .replace("\"webhook.test\"", &format!("{test_type:?}"));
    let main = template!("src/main.rs");
    if SENDERS_OF_SAMPLES.contains(&&*sender.name) {
        return vec![
            ProjectFile::new("src/main.rs", main),
            ProjectFile::new("src/events.rs", events),
            ProjectFile::new("src/samples.rs", template!("src/samples.rs")),
        ];
    }
    vec![
        ProjectFile::new("src/main.rs", without_samples(main)),
        ProjectFile::new("src/events.rs", without_samples(&events)),
    ]
}

fn without_samples(source: &str) -> String {
    let mut lines = Vec::from_iter(source.lines().filter(|line| !line.contains("samples")));
    lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
    lines.join("\n") + "\n"
}

/// The words of the folder's name, unless cargo would refuse them.
fn package_name(folder: &Path) -> Option<String> {
    // Only the file system knows the name of `.` or `..`.
    let real = folder.canonicalize().unwrap_or_default();
    let name = folder.file_name().or(real.file_name())?.to_str()?;
    let words = name.split(|c: char| !c.is_alphanumeric());
    let name = Vec::from_iter(words.filter(|word| !word.is_empty()))
        .join("-")
        .to_lowercase();
    let is_taken =
        RESERVED_NAMES.split(' ').any(|it| it == name) || library::is_in_lock_file(&name);
    let is_valid = name.is_ascii() && name.starts_with(|c: char| c.is_ascii_alphabetic());
    (is_valid && !is_taken).then_some(name)
}

/// A workspace whose `members` has a pattern that matches the project would no longer build.
pub fn note_on_workspace(folder: &Path) -> Option<String> {
    let folder = path::absolute(folder).ok()?;
    let mut manifests = folder.ancestors().skip(1).map(|it| it.join("Cargo.toml"));
    let outer = manifests.find(|path| {
        let text = fs::read_to_string(path).unwrap_or_default();
        let manifest = text.parse::<toml::Table>().unwrap_or_default();
        manifest.contains_key("workspace")
    })?;
    Some(format!(
        "the project is a workspace of its own; if `members` in {} matches its folder, add the \
         folder to `exclude` there",
        outer.display()
    ))
}
