use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, Guard};
use zeroize::Zeroizing;

use super::file::SecretsFile;
use super::list::{MAX_SECRETS, collect, parse};
use super::secret::{STRONG_KEY_BYTES, Secret};
use super::texts::{Purpose, SecretTexts};
use crate::error::{Blame, ConfigError};
use crate::rejection::{Rejection, RejectionKind};
use crate::scheme::{KeyRules, Scheme};

/// A list of secrets that you can change while the server is running.
///
/// All clones share one list, ordered newest first. Give one clone to the layer, and keep another
/// to rotate the secrets. The `Debug` output shows no secret, and the keys are zeroized when they
/// are dropped.
///
/// ```
/// use std::time::{Duration, SystemTime};
/// use tower_webhook::{Scheme, Secrets, Signer, Verifier};
///
/// let secrets = Secrets::new(&Scheme::github(), ["the old secret"])?;
/// let verifier = Verifier::new(Scheme::github(), secrets.clone())?;
///
/// secrets.rotate("the new secret", SystemTime::now() + Duration::from_secs(3600))?;
///
/// // The old secret works for another hour, and is now second in the list.
/// let request = Signer::new(Scheme::github(), ["the old secret"])?.sign("{}")?;
/// assert_eq!(verifier.verify(&request)?.secret_index(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Secrets(Arc<KeyList>);

struct KeyList {
    rules: KeyRules,
    list: ArcSwap<Vec<Secret>>,
}

impl KeyList {
    fn store(&self, list: Vec<Secret>) {
        warn_of_weak_key(&list);
        self.list.store(Arc::new(list));
    }
}

impl Secrets {
    /// Parses secrets in the form in which the sender shows them. List the newest first.
    ///
    /// It removes white space around each secret, and the `v1,` that Supabase shows before a
    /// secret. An ECDSA or RSA key may be PEM. It trusts that each string is meant as a secret, so
    /// do not split a variable or a file yourself: [`from_env`](Self::from_env) and
    /// [`from_file`](Self::from_file) check more.
    ///
    /// # Errors
    ///
    /// Fails if:
    ///
    /// - there are no secrets, or more than 32,
    /// - a secret is empty, is in quotes, or is not in the scheme's format, or
    /// - a value is clearly not a secret: a line of a `.env` file, JSON, YAML, a variable that was
    ///   never expanded, or the sender's API key.
    pub fn new(
        scheme: &Scheme,
        secrets: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        let rules = &scheme.spec().key_rules;
        Ok(Self::of(rules, parse(rules, secrets)?))
    }

    /// Reads comma-separated secrets from the environment variable `name`. List the newest first.
    ///
    /// ```no_run
    /// use tower_webhook::{Scheme, Secrets, WebhookLayer};
    ///
    /// let secrets = Secrets::from_env(&Scheme::stripe(), "WEBHOOK_SECRETS")?;
    /// let layer = WebhookLayer::new(Scheme::stripe(), secrets)?;
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the variable is not set, or for the same reasons as [`new`](Self::new). It also
    /// fails if:
    ///
    /// - there are several secrets, and one does not look random,
    /// - a secret has under 8 characters, is a placeholder, or is in a sender's manual, or
    /// - a secret seems to have a comment or a label beside it.
    ///
    /// `danger:` before a secret turns these three checks off for that secret. A secret that
    /// contains a comma must be in a [file](Self::from_file).
    pub fn from_env(scheme: &Scheme, name: &str) -> Result<Self, ConfigError> {
        let texts = SecretTexts::from_variable(&scheme.spec().key_rules, name, Purpose::Receiver)?;
        Self::new(scheme, texts.iter())
    }

    /// Creates secrets from raw HMAC keys, without trimming or decoding them. List the newest
    /// first.
    ///
    /// # Errors
    ///
    /// Fails if there are no keys or more than 32, if a key is empty or all zeros, or if the scheme
    /// accepts only public keys.
    pub fn from_bytes(
        scheme: &Scheme,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self, ConfigError> {
        let rules = &scheme.spec().key_rules;
        let secrets = keys
            .into_iter()
            .map(|key| Secret::shared(rules, &[key.as_ref()]));
        Ok(Self::of(rules, collect("secret", (1..).zip(secrets))?))
    }

    /// Reads secrets from a file, and reloads them whenever the file changes.
    ///
    /// The file must be UTF-8 and at most 64 KiB. Put one secret on each line or in each PEM block,
    /// newest first. Blank lines and lines that start with `#` and a space are skipped.
    ///
    /// A background thread applies each change within a second, including the swap of a Kubernetes
    /// symlink. It stops when the last clone is dropped. If the new content is refused, the thread
    /// logs the reason, and keeps only those secrets that are still in the file. If none is left,
    /// requests get 503 until the file is fixed.
    ///
    /// ```no_run
    /// use tower_webhook::{Scheme, Secrets, WebhookLayer};
    ///
    /// let secrets = Secrets::from_file(&Scheme::stripe(), "/run/secrets/stripe")?;
    /// let layer = WebhookLayer::new(Scheme::stripe(), secrets)?;
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the first read of the file fails, for the same reasons as
    /// [`from_env`](Self::from_env), or if a line has a comma and no `danger:` before it.
    pub fn from_file(scheme: &Scheme, path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let rules = &scheme.spec().key_rules;
        let file = SecretsFile::open(rules.clone(), path.as_ref())?;
        let secrets = Self::new(scheme, file.texts.iter())?;
        file.follow(Arc::downgrade(&secrets.0), |list, texts| {
            // The texts have been checked, so the only possible error is that there are none.
            let keys = parse(&list.rules, texts.iter()).unwrap_or_default();
            list.store(keys);
        })?;
        Ok(secrets)
    }

    /// Replaces all secrets atomically. The old secrets stop working immediately.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`new`](Self::new). The current secrets are then unchanged.
    pub fn replace(&self, secrets: impl IntoIterator<Item: AsRef<str>>) -> Result<(), ConfigError> {
        self.0.store(parse(&self.0.rules, secrets)?);
        Ok(())
    }

    /// Adds `new` as the newest secret, and keeps accepting the current secrets until
    /// `keep_old_until`.
    ///
    /// The verifier's clock decides when that time has passed. A secret that already has an earlier
    /// deadline keeps it. If there would be more than 32 secrets, the oldest is removed
    /// immediately. [`Secrets`] has an example.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`new`](Self::new). The current secrets are then unchanged.
    pub fn rotate(
        &self,
        new: impl AsRef<str>,
        keep_old_until: SystemTime,
    ) -> Result<(), ConfigError> {
        let new = parse(&self.0.rules, [new])?;
        warn_of_weak_key(&new);
        self.0.list.rcu(|old| {
            let old = old
                .iter()
                .map(|old| old.clone().ending(Some(keep_old_until)));
            let all = new.iter().cloned().chain(old);
            all.take(MAX_SECRETS).collect::<Vec<_>>()
        });
        Ok(())
    }

    /// Returns `true` if it logged a warning.
    pub(crate) fn warn_of_weak_key(&self) -> bool {
        warn_of_weak_key(&self.load())
    }

    pub(super) fn of(rules: &KeyRules, list: Vec<Secret>) -> Self {
        Self(Arc::new(KeyList {
            rules: rules.clone(),
            list: ArcSwap::from_pointee(list),
        }))
    }

    pub(crate) fn load(&self) -> Guard<Arc<Vec<Secret>>> {
        self.0.list.load()
    }

    /// Returns the list for verifying a request. An empty list is our fault and not the sender's,
    /// so the sender must try again.
    pub(crate) fn usable(&self) -> Result<Guard<Arc<Vec<Secret>>>, Rejection> {
        let list = self.load();
        if list.is_empty() {
            return Err(RejectionKind::SecretsUnavailable.because("there is no usable secret now"));
        }
        Ok(list)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secrets({} redacted)", self.load().len())
    }
}

/// A value that can be passed as secrets: a list of strings, newest first, or a [`Secrets`] handle.
///
/// This trait is sealed, so other crates cannot implement it.
///
/// ```
/// use tower_webhook::{Scheme, Secrets, Verifier};
///
/// let fixed = Verifier::new(Scheme::github(), ["the new secret", "the old secret"])?;
///
/// let secrets = Secrets::new(&Scheme::github(), ["the first secret"])?;
/// let rotatable = Verifier::new(Scheme::github(), secrets.clone())?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
pub trait IntoSecrets {
    #[doc(hidden)]
    fn into_source(self) -> Source;
}

impl<I: IntoIterator<Item: AsRef<str>>> IntoSecrets for I {
    fn into_source(self) -> Source {
        let texts = self.into_iter().map(|text| text.as_ref().to_owned());
        Source::Texts(texts.map(Zeroizing::new).collect())
    }
}

impl IntoSecrets for Secrets {
    fn into_source(self) -> Source {
        Source::Handle(self)
    }
}

/// Secrets that have not yet been checked against a scheme. No other crate can name this type,
/// which seals `IntoSecrets`.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it holds secrets")]
pub enum Source {
    Texts(Vec<Zeroizing<String>>),
    Handle(Secrets),
}

impl Source {
    /// What a builder has that was given no secrets.
    pub(crate) const NONE: Self = Self::Texts(Vec::new());

    pub(crate) fn resolve(self, scheme: &Scheme) -> Result<Secrets, ConfigError> {
        match self {
            Self::Texts(texts) => Secrets::new(scheme, texts),
            Self::Handle(secrets) if secrets.0.rules.make_same_keys(&scheme.spec().key_rules) => {
                Ok(secrets)
            }
            Self::Handle(_) => Err(ConfigError::new(format!(
                "the secrets were made for a scheme other than {}",
                scheme.name()
            ))
            .about("secrets")),
        }
    }
}

/// A weak secret is only a warning, because the sender may not issue a stronger one.
fn warn_of_weak_key(list: &[Secret]) -> bool {
    let Some(index) = list.iter().position(|secret| secret.is_weak) else {
        return false;
    };
    tracing::warn!(
        secret = index,
        "a webhook secret has under {STRONG_KEY_BYTES} bytes, so it can be guessed offline from \
         one signed request; use a longer secret"
    );
    true
}
