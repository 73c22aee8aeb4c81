//! Keeps `Secrets` in step with a file.
//!
//! It reads the file again and again. Modification times miss a quick second write, and file
//! notifications miss the swap of a symlink further up the path, which is how Kubernetes updates.

use std::fs::File;
use std::io::Read;
use std::path::{self, Path};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use zeroize::Zeroizing;

use super::key::{Secret, trim};
use super::secrets::{Secrets, Shared, collect};
use crate::ConfigError;
use crate::scheme::KeyRules;

const INTERVAL: Duration = Duration::from_millis(200);
const MAX_BYTES: usize = 64 << 10;

/// The file's text, or why it could not be read.
type Reading = Result<Zeroizing<String>, String>;

pub(super) fn watch(rules: KeyRules, path: &Path) -> Result<Secrets, ConfigError> {
    let first = read(path);
    let secrets = Secrets::of(rules, parse(rules, path, &first)?);
    let shared = Arc::downgrade(&secrets.0);
    let spawned = path::absolute(path).and_then(|path| {
        thread::Builder::new().name("webhook-secrets".into()).spawn(move || follow(&path, &shared, first))
    });
    spawned.map_err(|error| ConfigError::new(format!("cannot watch {}: {error}", path.display())))?;
    Ok(secrets)
}

fn follow(path: &Path, shared: &Weak<Shared>, mut applied: Reading) {
    let mut previous = applied.clone();
    loop {
        thread::sleep(INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        let reading = read(path);
        // Two readings must agree: a file caught in mid-write holds a short, guessable secret.
        if reading != applied && reading == previous {
            match parse(shared.rules, path, &reading) {
                Ok(list) => {
                    tracing::info!(path = %path.display(), secrets = list.len(), "reloaded the webhook secrets");
                    shared.list.store(Arc::new(list));
                }
                Err(error) => tracing::error!(%error, "cannot reload the webhook secrets; keeping the last good ones"),
            }
            applied = reading.clone();
        }
        previous = reading;
    }
}

fn read(path: &Path) -> Reading {
    // Room for any usual file, since growing would leave a copy that is not zeroized.
    let mut text = Zeroizing::new(String::with_capacity(4 << 10));
    match File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)) {
        Ok(len) if len > MAX_BYTES => Err(format!("the file has over {MAX_BYTES} bytes")),
        Ok(_) => Ok(text),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err("the file is not UTF-8; save it as UTF-8".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

fn parse(rules: KeyRules, path: &Path, reading: &Reading) -> Result<Vec<Secret>, ConfigError> {
    let in_file = |cause: &dyn std::fmt::Display| ConfigError::new(format!("{}: {cause}", path.display()));
    let text = reading.as_ref().map_err(|cause| in_file(cause))?;
    let lines = (1..).zip(text.lines().map(trim));
    // A comment taken for a secret would be a key that anyone can guess.
    let secrets = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    collect("the secret on line", secrets.map(|(number, line)| (number, Secret::parse(rules, line))))
        .map_err(|error| in_file(&error))
}
