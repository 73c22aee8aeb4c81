//! Reloads `Secrets` when a file changes.
//!
//! It polls the file's content. Modification times miss a second write that quickly follows the
//! first. File notifications miss the swap of a symlink in a parent directory, which is how
//! Kubernetes updates a secret.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};
use std::sync::Weak;
use std::thread;
use std::time::Duration;

use zeroize::Zeroizing;

use super::list::refused;
use super::texts::{Purpose, SecretTexts, read_content};
use crate::error::{Blame, ConfigError};
use crate::observe::metrics;
use crate::scheme::KeyRules;

const INTERVAL: Duration = Duration::from_millis(200);
/// A change counts once this many consecutive reads agree, because a half-written file contains a
/// short secret that is easy to guess.
const READS_OF_CHANGE: u32 = 2;
/// `fetch-secret > file` leaves the file empty while the command runs, and that must not stop the
/// endpoint.
const READS_OF_NOTHING: u32 = 10;

#[derive(Clone, PartialEq)]
enum Reading {
    Content(Zeroizing<Vec<u8>>),
    /// The file was removed, or replaced by one that we may not read.
    Gone(String),
    /// The error says nothing about the file. For example, a flood of connections can use up the
    /// file descriptors, and that must not revoke a secret.
    Failed(String),
}

impl Reading {
    fn of(path: &Path) -> Self {
        use ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
        match File::open(path).and_then(read_content) {
            Ok(content) => Self::Content(content),
            Err(error) => match error.kind() {
                NotFound | PermissionDenied | IsADirectory | NotADirectory => {
                    Self::Gone(error.to_string())
                }
                _ => Self::Failed(error.to_string()),
            },
        }
    }

    fn content(&self) -> &[u8] {
        match self {
            Self::Content(content) => content,
            Self::Gone(_) | Self::Failed(_) => &[],
        }
    }

    fn texts(&self, rules: &KeyRules, path: &Path) -> Result<SecretTexts, ConfigError> {
        let texts = match self {
            Self::Content(content) => SecretTexts::from_content(rules, content, Purpose::Receiver),
            Self::Gone(cause) | Self::Failed(cause) => Err(ConfigError::new(cause)),
        };
        texts.map_err(|error| error.at(path.display()).about("secrets"))
    }
}

/// Puts new secrets in the place of the present ones.
type Apply<T> = fn(&T, &SecretTexts);

pub(super) struct SecretsFile {
    rules: KeyRules,
    path: PathBuf,
    reading: Reading,
    is_refused: bool,
    /// The secrets of the last content that was accepted.
    pub(super) texts: SecretTexts,
}

impl SecretsFile {
    pub(super) fn open(rules: KeyRules, path: &Path) -> Result<Self, ConfigError> {
        let reading = Reading::of(path);
        Ok(Self {
            texts: reading.texts(&rules, path)?,
            rules,
            path: path.to_owned(),
            reading,
            is_refused: false,
        })
    }

    /// Applies each change to `target`, in a thread that ends when `target` is dropped.
    pub(super) fn follow<T: Send + Sync + 'static>(
        self,
        target: Weak<T>,
        apply: Apply<T>,
    ) -> Result<(), ConfigError> {
        let name = self.path.display().to_string();
        let spawned = path::absolute(&self.path).and_then(|path| {
            let file = Self { path, ..self };
            thread::Builder::new()
                .name("webhook-secrets".into())
                .spawn(move || file.poll(&target, apply))
        });
        spawned.map_err(|error| refused(format!("cannot watch {name}: {error}")))?;
        Ok(())
    }

    fn poll<T>(mut self, target: &Weak<T>, apply: Apply<T>) {
        let (mut previous, mut reads) = (self.reading.clone(), 1_u32);
        loop {
            // It is set each time, because the recorder may be installed after the file is opened.
            metrics::secrets_file_refused(&self.path, self.is_refused);
            thread::sleep(INTERVAL);
            let Some(target) = target.upgrade() else {
                return metrics::secrets_file_refused(&self.path, false);
            };
            let reading = Reading::of(&self.path);
            reads = if reading == previous {
                reads.saturating_add(1)
            } else {
                1
            };
            let needed = match reading.content() {
                [] => READS_OF_NOTHING,
                _ => READS_OF_CHANGE,
            };
            if reads >= needed && reading != self.reading {
                self.reading = reading.clone();
                self.reload(&*target, apply);
            }
            previous = reading;
        }
    }

    fn reload<T>(&mut self, target: &T, apply: Apply<T>) {
        let texts = self.reading.texts(&self.rules, &self.path);
        self.is_refused = texts.is_err();
        match texts {
            Ok(texts) => {
                self.texts = texts;
                apply(target, &self.texts);
                let secrets = self.texts.iter().count();
                tracing::info!(path = %self.path.display(), secrets, "reloaded the webhook secrets");
            }
            Err(error) if matches!(self.reading, Reading::Failed(_)) => {
                tracing::error!(%error, "cannot read the webhook secrets; they stay as they are");
            }
            // A secret may have been removed because it leaked, so it must not outlive its line.
            Err(error) => {
                let left = self.texts.still_in(&self.rules, self.reading.content());
                apply(target, &left);
                tracing::error!(
                    %error,
                    secrets = left.iter().count(),
                    "cannot reload the webhook secrets; keeping only those that are still in the file"
                );
            }
        }
    }
}
