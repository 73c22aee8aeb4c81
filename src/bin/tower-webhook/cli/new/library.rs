//! This library's own source, which the binary carries.
//!
//! The crate is in no registry, and someone who has installed the binary from a package has no
//! checkout. So a Rust project gets a copy.

use include_dir::{Dir, DirEntry, include_dir};
use toml::Table;

use super::folder::ProjectFile;
use crate::error::Error;

const VENDOR: &str = "vendor/tower-webhook";

static SOURCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/src");
/// The rustdoc includes these pages, and the project's README points to them.
static MANUAL: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");

macro_rules! root_file {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $name))
    };
}

pub fn files() -> Result<Vec<ProjectFile>, Error> {
    let vendored = |name: &str, text: &str| ProjectFile::new(format!("{VENDOR}/{name}"), text);
    let mut files = vec![
        vendored("Cargo.toml", &manifest(root_file!("Cargo.toml"))?),
        vendored("README.md", root_file!("README.md")),
        vendored("LICENSE-APACHE", root_file!("LICENSE-APACHE")),
        vendored("LICENSE-MIT", root_file!("LICENSE-MIT")),
        vendored("askama.toml", root_file!("askama.toml")),
    ];
    add_folder(&SOURCE, "src", &mut files);
    add_folder(&MANUAL, "docs", &mut files);
    Ok(files)
}

/// The versions with which the library was tested. At its first run in the project, cargo keeps
/// those that it needs, and drops the others.
pub fn lock_file() -> Result<ProjectFile, Error> {
    let mut lock: Table = root_file!("Cargo.lock").parse()?;
    if let Some(packages) = lock.get_mut("package").and_then(|it| it.as_array_mut()) {
        packages.retain(|package| package.get("source").is_some());
    }
    Ok(ProjectFile::new("Cargo.lock", lock.to_string()))
}

/// Whether a project may depend on a crate of this name, in which `-` also stands for `_`.
pub fn is_in_lock_file(name: &str) -> bool {
    let lock = root_file!("Cargo.lock").replace('_', "-");
    lock.contains(&format!("name = \"{name}\""))
}

fn add_folder(folder: &Dir, name: &str, files: &mut Vec<ProjectFile>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(folder) if folder.path().as_os_str() == "bin" => {}
            DirEntry::Dir(folder) => add_folder(folder, name, files),
            DirEntry::File(file) => {
                let path = format!("{VENDOR}/{name}/{}", file.path().display());
                files.push(ProjectFile::new(path, file.contents()));
            }
        }
    }
}

/// Keeps what builds the library. The rest names files that are not copied. `original` is the
/// manifest of a checkout, or the one that `cargo package` has rewritten.
fn manifest(original: &str) -> Result<String, Error> {
    const KEPT: [&str; 6] = [
        "package",
        "lib",
        "features",
        "dependencies",
        "target",
        "lints",
    ];
    let mut manifest: Table = original.parse()?;
    manifest.retain(|name, _| KEPT.contains(&name));
    // Without this table, cargo would look for a workspace in the folders above the project.
    manifest.insert("workspace".into(), Table::new().into());
    Ok(manifest.to_string())
}
