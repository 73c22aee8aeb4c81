use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, Guard};
use zeroize::Zeroizing;

use super::key::{Fault, Secret, is_quoted};
use super::secrets_file;
use crate::scheme::KeyRules;
use crate::{ConfigError, Scheme};

/// Each secret costs every request a pass over its body.
const MAX_SECRETS: usize = 32;

/// Secrets that can change while requests are served.
///
/// Clones share one list, newest first. Give one clone to the layer and keep another to rotate
/// with. `Debug` shows no secret, and the keys are zeroized when they are dropped.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tower_webhook::{Scheme, Secrets, WebhookLayer};
///
/// let scheme = Scheme::linkharbor();
/// let secrets = Secrets::new(&scheme, ["the old secret"])?;
/// let layer = WebhookLayer::new(scheme, secrets.clone())?;
///
/// secrets.rotate("the new secret", SystemTime::now() + Duration::from_secs(300))?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Secrets(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub(super) rules: KeyRules,
    pub(super) list: ArcSwap<Vec<Secret>>,
}

impl Secrets {
    /// Secrets as the sender shows them, newest first. White space around each is trimmed.
    ///
    /// # Errors
    ///
    /// If there are none or over 32, or one is empty, in quotes, or not in the scheme's form.
    pub fn new(scheme: &Scheme, secrets: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, ConfigError> {
        let rules = scheme.spec().key_rules();
        Ok(Self::of(rules, parse(rules, secrets)?))
    }

    /// HMAC keys as raw bytes, newest first. Nothing is trimmed or decoded.
    ///
    /// # Errors
    ///
    /// If there are none or over 32, one is empty, or the scheme takes only public keys.
    pub fn from_bytes(scheme: &Scheme, keys: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Self, ConfigError> {
        let rules = scheme.spec().key_rules();
        let secrets = keys.into_iter().map(|key| Secret::shared(rules, &[key.as_ref()]));
        Ok(Self::of(rules, collect("secret", (1..).zip(secrets))?))
    }

    /// Secrets from a UTF-8 file of up to 64 KiB: one a line, newest first. Blank lines and lines
    /// that start with `#` are skipped.
    ///
    /// A thread takes up any change within a second, the swap of a Kubernetes symlink too, for as
    /// long as a clone lives. If a reload fails, it logs why and the last good secrets stay.
    ///
    /// # Errors
    ///
    /// If the file cannot be read now, or its secrets fail as in [`new`](Self::new).
    pub fn from_file(scheme: &Scheme, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        secrets_file::watch(scheme.spec().key_rules(), path.as_ref())
    }

    /// Replaces all secrets at once.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new). The present secrets then stay.
    pub fn replace(&self, secrets: impl IntoIterator<Item: AsRef<str>>) -> Result<(), ConfigError> {
        self.0.list.store(Arc::new(parse(self.0.rules, secrets)?));
        Ok(())
    }

    /// Makes `new` the newest secret, and keeps the present ones until `keep_old_until` on the
    /// verifier's clock, or until an earlier deadline that they already have. Past 32 secrets the
    /// oldest goes at once.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new). The present secrets then stay.
    pub fn rotate(&self, new: impl AsRef<str>, keep_old_until: SystemTime) -> Result<(), ConfigError> {
        let new = parse(self.0.rules, [new])?;
        let retire = |old: &Secret| Secret {
            keys: old.keys.clone(),
            until: Some(old.until.map_or(keep_old_until, |until| until.min(keep_old_until))),
        };
        self.0.list.rcu(|old| new.iter().cloned().chain(old.iter().map(retire)).take(MAX_SECRETS).collect::<Vec<_>>());
        Ok(())
    }

    pub(super) fn of(rules: KeyRules, list: Vec<Secret>) -> Self {
        Self(Arc::new(Shared { rules, list: ArcSwap::from_pointee(list) }))
    }

    pub(super) fn load(&self) -> Guard<Arc<Vec<Secret>>> {
        self.0.list.load()
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({} redacted)", self.load().len())
    }
}

/// What can be given as secrets: any list of texts, newest first, or a [`Secrets`] handle.
///
/// The trait is sealed.
pub trait IntoSecrets {
    #[doc(hidden)]
    fn into_source(self) -> Source;
}

impl<I: IntoIterator<Item: AsRef<str>>> IntoSecrets for I {
    fn into_source(self) -> Source {
        Source::Texts(self.into_iter().map(|text| Zeroizing::new(text.as_ref().to_owned())).collect())
    }
}

impl IntoSecrets for Secrets {
    fn into_source(self) -> Source {
        Source::Handle(self)
    }
}

/// Secrets that have yet to meet their scheme. No other crate can name it, which seals `IntoSecrets`.
#[expect(missing_debug_implementations, reason = "it holds secrets")]
pub enum Source {
    Texts(Vec<Zeroizing<String>>),
    Handle(Secrets),
}

impl Default for Source {
    fn default() -> Self {
        Self::Texts(Vec::new())
    }
}

impl Source {
    pub(crate) fn resolve(self, scheme: &Scheme) -> Result<Secrets, ConfigError> {
        match self {
            Self::Texts(texts) => Secrets::new(scheme, texts),
            Self::Handle(secrets) if secrets.0.rules == scheme.spec().key_rules() => Ok(secrets),
            Self::Handle(_) => {
                Err(ConfigError::new(format!("the secrets were made for another scheme than {}", scheme.name())))
            }
        }
    }
}

fn parse(rules: KeyRules, texts: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<Secret>, ConfigError> {
    let texts: Vec<_> = texts.into_iter().take(MAX_SECRETS + 1).collect();
    // What is left of `"new,old"` when it is split at the comma.
    if let [first, .., last] = texts.as_slice() {
        ConfigError::unless(!is_quoted(first.as_ref(), last.as_ref()), "the secrets are still in quotes; remove them")?;
    }
    collect("secret", (1..).zip(texts.iter().map(|text| Secret::parse(rules, text.as_ref()))))
}

/// Gathers numbered secrets. A fault is told by `noun` and number, never by the secret's text.
pub(super) fn collect(
    noun: &str,
    secrets: impl Iterator<Item = (usize, Result<Secret, Fault>)>,
) -> Result<Vec<Secret>, ConfigError> {
    let list: Vec<Secret> = secrets
        .take(MAX_SECRETS + 1)
        .map(|(number, secret)| secret.map_err(|fault| ConfigError::new(format!("{noun} {number} {fault}"))))
        .collect::<Result<_, _>>()?;
    ConfigError::unless(!list.is_empty(), "there is no secret")?;
    ConfigError::unless(list.len() <= MAX_SECRETS, format_args!("there are over {MAX_SECRETS} secrets"))?;
    Ok(list)
}
