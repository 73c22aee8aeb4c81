//! The projects in Node, Python and PHP.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::SystemTime;

use system_tests::{Process, output};
use tempfile::tempdir;
use tower_webhook::{Preset, Scheme, Verifier};

use super::rig::*;
use crate::serve::rig::App;
use crate::support::*;

#[test]
fn for_every_sender_the_readme_carries_an_event_through_the_gateway() {
    let (site, app) = (tempdir().unwrap(), App::accepting());
    let languages = ["node", "python", "php"].into_iter().cycle();
    for (number, (sender, language)) in senders().zip(languages).enumerate() {
        let project = Project::new(site.path(), sender, language);
        let settings: toml::Table = project.read("gateway.toml").parse().unwrap();
        project.replace(
            settings["endpoint"][0]["forward"].as_str().unwrap(),
            &app.url(),
        );
        let [_, _, serve, send] = project.commands();
        output(&mut project.shell(&format!("{serve} --check")));

        let _gateway = Receiver::of(&mut project.shell(&serve));
        output(&mut project.shell(&send));
        let verifier = Verifier::new(Scheme::standard(), [project.read("secrets/forward")]);
        let forwarded = &app.wait_for(number + 1)[number];
        assert!(verifier.unwrap().verify(forwarded).is_ok(), "{sender}");

        let (readme, preset) = (project.read("README.md"), Preset::find(sender).unwrap());
        assert_has(&readme, preset.retry_period());
        if !preset.test_scheme().fetches_keys() {
            assert_has(&readme, preset.secret_to_copy());
        }
    }
}

#[test]
fn the_settings_for_fetched_keys_are_accepted_after_the_readmes_steps() {
    let site = tempdir().unwrap();
    for preset in Preset::all().filter(|it| it.test_scheme().fetches_keys()) {
        let project = Project::new(site.path(), preset.name(), "node");
        assert_has(project.read("README.md"), "Delete the line `secrets`");
        project.replace("secrets = { file = \"secrets/sender\" }\n", "");
        project.replace("# key_credentials", "key_credentials");
        fs::write(project.folder.join("secrets/key-credentials"), "id:secret").unwrap();
        output(&mut project.shell("tower-webhook serve --config gateway.toml --check"));
    }
}

/// Runs the README's commands, except those that download the dependencies.
fn follow_the_readme(language: &str, prepare: impl FnOnce(&Project)) {
    let site = tempdir().unwrap();
    let project = Project::new(site.path(), "linkharbor", language);
    prepare(&project);
    let [test, start, serve, send] = project.commands();
    output(&mut project.shell(test.lines().last().unwrap()));

    let mut receiver = Process::spawn(&mut project.shell(&start));
    let gateway = Receiver::of(&mut project.shell(&serve));
    output(&mut project.shell(&send));
    receiver.wait_for("event msg_");

    let secret = project.read("secrets/sender");
    let event = linkharbor(secret.trim(), "independent", SystemTime::now());
    assert_eq!(post(&gateway.url, &event), 200);
    receiver.wait_for(&format!(" has {} bytes", event.body().len()));
}

#[test]
#[ignore = "needs Node.js, and npm install in examples/receivers"]
fn node() {
    follow_the_readme("node", |project| {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/receivers");
        symlink(
            examples.join("node_modules"),
            project.folder.join("node_modules"),
        )
        .unwrap();
        assert!(!project.read("package.json").contains("devDependencies"));
    });
}

#[test]
#[ignore = "needs python3 with standardwebhooks 1.4.2"]
fn python() {
    follow_the_readme("python", |project| {
        project.replace(".venv/bin/python", "python3")
    });
}

#[test]
#[ignore = "needs PHP"]
fn php() {
    follow_the_readme("php", |_| {});
}
