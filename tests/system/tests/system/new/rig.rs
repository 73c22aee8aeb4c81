//! A new project, whose README's commands a test runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use system_tests::{free_port, output};
use tower_webhook::Preset;

use crate::support::*;

pub struct Project {
    pub folder: PathBuf,
    port: u16,
    app_port: u16,
}

impl Project {
    /// Its files have free ports in the place of 3000 and 8000.
    pub fn new(parent: &Path, sender: &str, language: &str) -> Self {
        let project = Self {
            folder: parent.join(sender),
            port: free_port(),
            app_port: free_port(),
        };
        let mut new = program("tower-webhook");
        new.args(["new", "--scheme", sender, "--language", language]);
        output(new.arg(&project.folder));
        project.replace(":3000", &format!(":{}", project.port));
        project.replace(":8000", &format!(":{}", project.app_port));
        project
    }

    /// Replaces a text in the README and in the gateway's settings.
    pub fn replace(&self, old: &str, new: &str) {
        for name in ["README.md", "gateway.toml"] {
            if let Ok(text) = fs::read_to_string(self.folder.join(name)) {
                fs::write(self.folder.join(name), text.replace(old, new)).unwrap();
            }
        }
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    /// The README's blocks of commands.
    pub fn commands<const N: usize>(&self) -> [String; N] {
        let readme = self.read("README.md");
        let blocks = readme.split("```sh\n").skip(1);
        let blocks = blocks.map(|block| block.split_once("\n```").unwrap().0.to_owned());
        Vec::from_iter(blocks).try_into().unwrap()
    }

    /// A shell in the project's folder, with the workspace's binaries on its path.
    pub fn shell(&self, script: &str) -> Command {
        let binary = PathBuf::from(program("tower-webhook").get_program());
        let binaries = binary.parent().unwrap().display();
        let mut shell = Command::new("bash");
        shell
            .args(["-e", "-c", script])
            .current_dir(&self.folder)
            .env("PATH", format!("{binaries}:{}", env::var("PATH").unwrap()))
            .env("LISTEN", format!("127.0.0.1:{}", self.port))
            .env("APP_PORT", self.app_port.to_string());
        shell
    }
}

/// Every preset, and two aliases.
pub fn senders() -> impl Iterator<Item = &'static str> {
    Preset::all()
        .map(|it| it.name())
        .chain(["usher", "forgejo"])
}

/// The path of everything below `folder`, in order.
pub fn tree(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        paths.push(entry.path());
        if entry.file_type().unwrap().is_dir() {
            paths.extend(tree(&entry.path()));
        }
    }
    paths.sort();
    paths
}
