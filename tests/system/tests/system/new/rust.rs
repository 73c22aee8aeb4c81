//! The project in Rust.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use system_tests::output;
use tempfile::tempdir;
use toml::Table;

use super::rig::*;
use crate::support::*;

fn checkout() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    root.canonicalize().unwrap()
}

fn table(path: PathBuf) -> Table {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

#[test]
fn the_manifest_is_the_examples_and_no_file_names_the_checkout() {
    let site = tempdir().unwrap();
    let project = Project::new(site.path(), "stripe", "rust");
    let written = project.read("Cargo.toml");
    let written: Table = written
        .replace("vendor/tower-webhook", "../..")
        .parse()
        .unwrap();
    let example = table(checkout().join("examples/axum-receiver/Cargo.toml"));
    for name in ["features", "dependencies", "dev-dependencies"] {
        assert_eq!(written[name], example[name]);
    }

    let checkout = format!("{}/", checkout().display());
    for path in tree(&project.folder).iter().filter(|path| path.is_file()) {
        let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        assert!(!text.contains(&checkout), "{path:?}");
    }
}

/// The example is the same program, except for its defaults and its handlers.
#[test]
fn for_every_sender_the_readme_and_the_defaults_carry_an_event_to_the_template() {
    let site = tempdir().unwrap();
    for sender in senders() {
        let project = Project::new(site.path(), sender, "rust");
        project.replace("cargo run", "axum-receiver");
        let [_, start, send] = project.commands();
        let start = format!(
            "set -a; . ./defaults.env; {}",
            start.replace("axum-receiver", "exec axum-receiver")
        );
        let _service = Receiver::of(&mut project.shell(&start));
        output(&mut project.shell(&send));
        fs::remove_dir_all(&project.folder).unwrap();
    }
}

#[test]
#[ignore = "needs rustfmt and clippy, and builds the library again"]
fn it_builds_outside_the_checkout_and_its_test_passes_for_every_sender() {
    let site = tempdir().unwrap();
    fs::write(site.path().join("Cargo.toml"), "[workspace]").unwrap();
    use_the_checkouts_profiles(site.path());
    let project = Project::new(site.path(), "stripe", "rust");
    add_every_senders_events(&project);
    let shell = |script: &str| {
        let mut shell = project.shell(script);
        like_cargo(&mut shell);
        // Clippy is the compiler here. `cargo clippy` would go through every dependency a second time.
        shell.env_remove("CARGO_TARGET_DIR").envs([
            ("RUSTC_WORKSPACE_WRAPPER", "clippy-driver"),
            ("CLIPPY_ARGS", "-Dwarnings"),
            ("CARGO_NET_OFFLINE", "true"),
        ]);
        shell
    };

    let [test, start, send] = project.commands();
    let run = Run::of(&mut shell(&test), b"");
    assert!(
        run.code == 0 && !run.err.contains("warning"),
        "{}{}",
        run.err,
        run.out
    );
    let passed = run.out.matches("refuses_a_forged_one ... ok").count();
    assert_eq!(passed, senders().count() + 1);
    output(&mut shell(
        "cargo build --locked && cargo fmt --all --check",
    ));
    assert!(versions(&project.folder).is_subset(&versions(&checkout())));

    let mut service = Receiver::of(&mut shell(&start));
    assert_has(output(&mut shell(&send)), "204 No Content");
    service.process.wait_for("the test event arrived");
}

/// With other profiles, cargo would build every dependency again.
fn use_the_checkouts_profiles(folder: &Path) {
    let mut manifest = table(checkout().join("Cargo.toml"));
    manifest.retain(|name, _| name == "profile");
    fs::create_dir(folder.join(".cargo")).unwrap();
    fs::write(folder.join(".cargo/profiles.toml"), manifest.to_string()).unwrap();
    let config = fs::read_to_string(checkout().join(".cargo/config.toml")).unwrap();
    let config = format!("include = ['profiles.toml']\n{config}");
    fs::write(folder.join(".cargo/config.toml"), config).unwrap();
}

/// Makes each sender's `events.rs` a module of one test, so that one build checks them all.
fn add_every_senders_events(project: &Project) {
    let tests = project.folder.join("tests/senders");
    fs::create_dir_all(&tests).unwrap();
    let mut modules = BTreeSet::from(["samples"]);
    for sender in senders() {
        let site = tempdir().unwrap();
        let source = Project::new(site.path(), sender, "rust").folder.join("src");
        // The samples' tests use the module `events`.
        let module = if sender == "linkharbor" {
            "events"
        } else {
            sender
        };
        fs::copy(source.join("events.rs"), tests.join(format!("{module}.rs"))).unwrap();
        if sender == "linkharbor" {
            fs::copy(source.join("samples.rs"), tests.join("samples.rs")).unwrap();
            output(
                Command::new("rustfmt")
                    .args(["--check", "--edition=2024"])
                    .arg(source.join("main.rs")),
            );
        }
        modules.insert(module);
    }
    let lines = modules.iter().map(|module| format!("mod {module};\n"));
    fs::write(tests.join("main.rs"), String::from_iter(lines)).unwrap();
}

/// The checksum of each crate from a registry in a project's lock file.
fn versions(project: &Path) -> BTreeSet<String> {
    let lock = table(project.join("Cargo.lock"));
    let packages = lock["package"].as_array().unwrap().iter();
    BTreeSet::from_iter(packages.filter_map(|it| Some(it.get("checksum")?.to_string())))
}
