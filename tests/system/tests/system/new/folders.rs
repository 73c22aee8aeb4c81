//! Where `new` writes, what it refuses, and the secrets that it makes.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tempfile::tempdir;

use super::rig::*;
use crate::support::*;

fn new(current: &Path, folder: &str, options: &str) -> Run {
    let mut command = program("tower-webhook");
    command.args(["new", folder]).current_dir(current);
    Run::of(command.args(options.split_whitespace()), b"")
}

const NODE: &str = "--scheme stripe --language node";

#[test]
fn the_folder_may_be_new_or_empty_or_a_link_and_may_have_other_files() {
    let site = tempdir().unwrap();
    let site = site.path();
    for folder in ["empty", "used/secrets", "linked", "current"] {
        fs::create_dir_all(site.join(folder)).unwrap();
    }
    fs::write(site.join("used/secrets/other"), "mine").unwrap();
    symlink("linked", site.join("link")).unwrap();
    for folder in ["a/b/c", "d/../e", "empty", "used", "link", "slash/"] {
        assert_eq!(new(site, folder, NODE).code, 0, "{folder}");
        assert!(site.join(folder).join("receiver.mjs").is_file());
    }
    assert_eq!(fs::read(site.join("used/secrets/other")).unwrap(), b"mine");

    let run = new(&site.join("current"), ".", &format!("{NODE} --json"));
    for file in run.json()["files"].as_array().unwrap() {
        assert!(site.join("current").join(file.as_str().unwrap()).is_file());
    }
}

#[test]
fn after_a_clash_nothing_is_written_and_the_error_names_the_file() {
    for (path, link_target, message) in [
        ("shop/.gitignore", None, "shop/.gitignore already exists"),
        (
            "shop/secrets/sender",
            None,
            "shop/secrets/sender already exists",
        ),
        ("shop/README.md/a", None, "shop/README.md already exists"),
        ("shop/secrets", None, "shop/secrets is not a folder"),
        ("shop", None, "shop is not a folder"),
        ("shop", Some("missing"), "shop is not a folder"),
        (
            "shop/README.md",
            Some("../missing"),
            "shop/README.md is a symbolic link",
        ),
        (
            "shop/secrets",
            Some(".."),
            "shop/secrets is a symbolic link",
        ),
    ] {
        let site = tempdir().unwrap();
        let path = site.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match link_target {
            Some(target) => symlink(target, &path).unwrap(),
            None => fs::write(&path, "mine").unwrap(),
        }
        let before = tree(site.path());
        let run = new(site.path(), "shop", NODE);
        assert_has(&run.err, &format!("{message}, so nothing was written"));
        assert_eq!((run.code, tree(site.path())), (2, before));
        assert!(link_target.is_some() || fs::read(&path).unwrap() == b"mine");
    }
}

#[test]
fn after_a_failed_write_it_removes_what_it_has_written() {
    let site = tempdir().unwrap();
    // The first files fit under this limit on the size of a file, and the library's source does not.
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 8; exec \"$@\"", "sh"])
        .arg(program("tower-webhook").get_program())
        .args(["new", "a/shop", "--scheme", "stripe"]);
    let run = Run::of(limited.current_dir(&site), b"");
    assert_has(
        run.err,
        "cannot write a/shop/Cargo.lock, so nothing was written",
    );
    assert!(tree(site.path()).is_empty());
}

#[test]
fn a_wrong_sender_or_language_writes_nothing() {
    let site = tempdir().unwrap();
    for (options, message) in [
        ("", "no sender: give --scheme NAME"),
        ("--scheme strype", "unknown scheme (did you mean stripe?)"),
        ("--scheme-file acme.toml", "`new` takes only a preset"),
        ("--scheme stripe --language go", "rust, node, python, php"),
    ] {
        let run = new(site.path(), "shop", options);
        assert_has(run.err, message);
        assert!(run.code == 2 && tree(site.path()).is_empty());
    }
    let run = new(site.path(), "shop", "--scheme Lemon-Squeezy --language PHP");
    assert_has(
        run.out,
        "for lemonsqueezy is in shop. Your code goes in receiver.php",
    );
}

#[test]
fn the_package_has_the_folders_name_if_cargo_takes_it() {
    let site = tempdir().unwrap();
    fs::create_dir(site.path().join("here")).unwrap();
    for (current, folder, package) in [
        ("here", ".", "here"),
        ("", "My Shop_v2.0", "my-shop-v2-0"),
        ("", "2026", "stripe-webhooks"),
        ("", "größe", "stripe-webhooks"),
        ("", "build", "stripe-webhooks"),
        ("", "tower_webhook", "stripe-webhooks"),
    ] {
        let current = site.path().join(current);
        assert_eq!(new(&current, folder, "--scheme stripe").code, 0);
        let manifest = fs::read_to_string(current.join(folder).join("Cargo.toml"));
        assert_has(manifest.unwrap(), &format!("\nname = \"{package}\"\n"));
    }
}

#[test]
fn inside_a_workspace_it_says_what_that_needs() {
    let site = tempdir().unwrap();
    fs::write(site.path().join("Cargo.toml"), "[workspace]").unwrap();
    let run = new(site.path(), "crates/shop", "--scheme stripe");
    assert_has(run.err, "add the folder to `exclude` there");
}

#[test]
fn each_secret_and_placeholder_is_new_and_only_its_owner_can_read_a_secret() {
    let mut seen = BTreeSet::new();
    for sender in ["meta", "meta", "paypal", "paypal"] {
        let site = tempdir().unwrap();
        let project = Project::new(site.path(), sender, "python");
        let secrets = tree(&project.folder.join("secrets"));
        assert_eq!(secrets.len(), 3);
        for path in secrets {
            assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
            assert!(seen.insert(fs::read_to_string(path).unwrap()));
        }
        assert!(sender != "paypal" || seen.insert(project.read("test-scheme.toml")));
        for ignored in ["/secrets/\n", "webhooks.db*\n"] {
            assert_has(project.read(".gitignore"), ignored);
        }
    }
}
