//! Builds programs against the last release, from this repository's history.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::process::output;

/// The source of the commit that `.ci/released` names, under `target/`.
pub struct Released(PathBuf);

impl Released {
    pub fn check_out() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let commit = include_str!("../../../.ci/released").trim();
        let directory = root.join("target/released").join(commit);
        fs::create_dir_all(&directory).unwrap();
        let archive = directory.join("source.tar");
        output(
            Command::new("git")
                .current_dir(&root)
                .args(["archive", commit, "--output"])
                .arg(&archive),
        );
        output(
            Command::new("tar")
                .current_dir(&directory)
                .args(["-xf", "source.tar"]),
        );
        Self(directory)
    }

    /// Adds a file of today's to the released source.
    pub fn add(&self, path: &str, text: &str) {
        let path = self.0.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Builds an example, and gives its path. `profile` is `debug` or `release`.
    pub fn example(&self, package: &str, name: &str, profile: &str) -> PathBuf {
        let arguments = ["--package", package, "--example", name];
        self.build(&arguments, profile).join("examples").join(name)
    }

    /// Builds these targets, and gives the folder that has the binaries.
    pub fn build(&self, targets: &[&str], profile: &str) -> PathBuf {
        // The released crates have today's names and versions, so cargo would take one for the other.
        // It keeps apart what it builds through a wrapper, by the wrapper's path, which has the commit.
        let wrapper = self.0.join("env");
        let _ = symlink("/usr/bin/env", &wrapper);
        output(
            cargo()
                .current_dir(&self.0)
                .env("RUSTC_WORKSPACE_WRAPPER", wrapper)
                .args(["build", "--locked", "--target-dir", "target"])
                .args(targets)
                .args((profile == "release").then_some("--release")),
        );
        self.0.join("target").join(profile)
    }
}

/// Cargo, without the variables that it sets for a test. Build scripts that watch them would run again.
///
/// Whatever its `--target-dir`, it uses the dependencies that were built for this program.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // This program is `BUILD_DIR/PROFILE/deps/NAME`.
    let program = env::current_exe().unwrap();
    cargo.env("CARGO_BUILD_BUILD_DIR", program.ancestors().nth(3).unwrap());
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST") {
            cargo.env_remove(name);
        }
    }
    cargo
}
