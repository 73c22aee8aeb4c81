use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::{ArcSwap, Guard};
use zeroize::Zeroizing;

use super::key::{STRONG_KEY_BYTES, Secret};
use super::secret_texts::{MAX_SECRETS, SecretTexts, collect, parse};
use super::secrets_file::SecretsFile;
use crate::scheme::KeyRules;
use crate::{ConfigError, Scheme};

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
pub struct Secrets(Arc<KeyList>);

struct KeyList {
    rules: KeyRules,
    list: ArcSwap<Vec<Secret>>,
}

impl Secrets {
    /// Secrets as the sender shows them, newest first. White space around each is trimmed, and
    /// so is the `v1,` that Supabase shows before a secret.
    ///
    /// # Errors
    ///
    /// If there are none or over 32, or one is empty, in quotes, or not in the scheme's form. Also
    /// if one is plainly not a secret: a line of a `.env` file, JSON, YAML, a variable that was never
    /// expanded, or the sender's API key.
    pub fn new(
        scheme: &Scheme,
        secrets: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, ConfigError> {
        let rules = scheme.spec().key_rules();
        Ok(Self::of(rules, parse(rules, secrets)?))
    }

    /// Secrets from the environment variable `name`, separated by commas, newest first.
    ///
    /// Prefer it to splitting the variable yourself: it notices a comma that is part of a secret.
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
    /// If the variable is not set, or its secrets fail as in [`new`](Self::new). Also if it has
    /// several pieces and one has under 8 bytes. Use [`from_file`](Self::from_file) for such secrets,
    /// and for any secret that holds a comma.
    pub fn from_env(scheme: &Scheme, name: &str) -> Result<Self, ConfigError> {
        Self::new(scheme, SecretTexts::from_env(scheme, name)?.iter())
    }

    /// HMAC keys as raw bytes, newest first. Nothing is trimmed or decoded.
    ///
    /// # Errors
    ///
    /// If there are none or over 32, one is empty, or the scheme takes only public keys.
    pub fn from_bytes(
        scheme: &Scheme,
        keys: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self, ConfigError> {
        let rules = scheme.spec().key_rules();
        let secrets = keys
            .into_iter()
            .map(|key| Secret::shared(rules, &[key.as_ref()]));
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
        let rules = scheme.spec().key_rules();
        let file = SecretsFile::open(rules, path.as_ref());
        let secrets = Self::new(scheme, file.texts()?.iter())?;
        file.follow(Arc::downgrade(&secrets.0), |list, texts| {
            Self(list).replace(texts.iter())
        })?;
        Ok(secrets)
    }

    /// Replaces all secrets at once.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new). The present secrets then stay.
    pub fn replace(&self, secrets: impl IntoIterator<Item: AsRef<str>>) -> Result<(), ConfigError> {
        let list = parse(self.0.rules, secrets)?;
        warn_if_weak(&list, false);
        self.0.list.store(Arc::new(list));
        Ok(())
    }

    /// Makes `new` the newest secret, and keeps the present ones until `keep_old_until` on the
    /// verifier's clock, or until an earlier deadline that they already have. Past 32 secrets the
    /// oldest goes at once.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new). The present secrets then stay.
    pub fn rotate(
        &self,
        new: impl AsRef<str>,
        keep_old_until: SystemTime,
    ) -> Result<(), ConfigError> {
        let new = parse(self.0.rules, [new])?;
        warn_if_weak(&new, false);
        let retire = |old: &Secret| Secret {
            until: Some(
                old.until
                    .map_or(keep_old_until, |until| until.min(keep_old_until)),
            ),
            ..old.clone()
        };
        self.0.list.rcu(|old| {
            new.iter()
                .cloned()
                .chain(old.iter().map(retire))
                .take(MAX_SECRETS)
                .collect::<Vec<_>>()
        });
        Ok(())
    }

    /// Tells whether it has warned.
    pub(crate) fn warn_if_weak(&self, answers_challenges: bool) -> bool {
        warn_if_weak(&self.load(), answers_challenges)
    }

    fn of(rules: KeyRules, list: Vec<Secret>) -> Self {
        Self(Arc::new(KeyList {
            rules,
            list: ArcSwap::from_pointee(list),
        }))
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
        Source::Texts(
            self.into_iter()
                .map(|text| Zeroizing::new(text.as_ref().to_owned()))
                .collect(),
        )
    }
}

impl IntoSecrets for Secrets {
    fn into_source(self) -> Source {
        Source::Handle(self)
    }
}

/// Secrets that have yet to meet their scheme. No other crate can name it, which seals `IntoSecrets`.
#[derive(Clone)]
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
            Self::Handle(secrets) if secrets.0.rules.make_same_keys(scheme.spec().key_rules()) => {
                Ok(secrets)
            }
            Self::Handle(_) => Err(ConfigError::new(format!(
                "the secrets were made for another scheme than {}",
                scheme.name()
            ))),
        }
    }
}

/// A weak secret is no error, since it may be deliberate, and the sender may allow no other.
fn warn_if_weak(list: &[Secret], answers_challenges: bool) -> bool {
    let Some(index) = list.iter().position(|secret| secret.is_weak) else {
        return false;
    };
    let source = if answers_challenges {
        "the answer to a challenge, which anyone can ask for; use a longer one, or turn the challenge off"
    } else {
        "one signed request; use a longer one"
    };
    tracing::warn!(
        secret = index,
        "a webhook secret has under {STRONG_KEY_BYTES} bytes, so it can be guessed offline from {source}"
    );
    true
}
