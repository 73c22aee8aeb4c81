//! `cargo install`, as the manual gives it.

use std::path::Path;
use std::process::Command;

use system_tests::{cargo, output};

use crate::support::assert_has;

#[test]
#[ignore = "needs git, and builds the binary twice"]
fn a_path_and_a_git_url_each_give_a_binary_with_every_subcommand() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap();
    let path = root.to_str().unwrap();
    for source in [
        &["--path", path][..],
        &["--git", &format!("file://{path}"), "tower-webhook"],
    ] {
        let folder = tempfile::tempdir().unwrap();
        let mut install = cargo();
        install
            .args(["install", "--locked", "--features", "cli", "--debug"])
            .args(source);
        // With another profile, it would build every dependency again.
        install.arg("--config").arg(root.join(".cargo/config.toml"));
        install.arg("--target-dir").arg(root.join("target/install"));
        output(install.arg("--root").arg(folder.path()));

        let help = output(Command::new(folder.path().join("bin/tower-webhook")).arg("--help"));
        for name in [
            "serve", "new", "send", "verify", "check", "secret", "schemes", "inbox", "forget",
        ] {
            assert_has(&help, &format!("\n  {name} "));
        }
    }
}
