//! What a sender's signature looks like. A scheme is data; `verify` is the one engine that reads it.

mod builder;
mod dedup;
mod encoding;
mod lookalikes;
mod message;
mod presets;
mod spec;
mod time_format;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub use self::builder::SchemeBuilder;
pub use self::dedup::DedupKey;
pub use self::encoding::Encoding;
pub(crate) use self::message::{Message, Part, Values};
pub use self::spec::Algorithm;
pub(crate) use self::spec::{
    BodyStyle, FORM, Header, KeyRules, Place, Primitive, SecretFormat, Spec, TimePlace, UrlStyle,
    Version,
};
pub use self::time_format::TimeFormat;
use crate::ConfigError;

/// How one sender signs its webhooks, and what tells its events apart.
///
/// Take a preset from its constructor or its name, or describe another sender with
/// [`Scheme::builder`]. A preset also brings its sender's body limit, deadline and retention.
///
/// ```
/// use tower_webhook::Scheme;
///
/// let scheme: Scheme = "Stripe".parse()?;
/// assert_eq!(scheme.name(), Scheme::stripe().name());
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Scheme(Arc<Spec>);

impl Scheme {
    /// Starts the description of an HMAC sender that has no preset.
    pub fn builder(name: impl Into<String>) -> SchemeBuilder {
        SchemeBuilder::new(name.into())
    }

    /// Every preset, once each.
    pub fn presets() -> impl Iterator<Item = Self> {
        presets::ALL.iter().map(|preset| preset())
    }

    /// The scheme's name, in lower case for a preset.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same scheme with another dedup key.
    #[must_use]
    pub fn with_dedup_key(mut self, key: DedupKey) -> Self {
        Arc::make_mut(&mut self.0).dedup_key = key;
        self
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.0
    }

    fn new(spec: Spec) -> Self {
        Self(Arc::new(spec))
    }
}

/// Parses the name of a preset, in any letter case.
impl FromStr for Scheme {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Self, ConfigError> {
        let name = name.trim();
        if presets::STANDARD_ALIASES
            .iter()
            .any(|alias| alias.eq_ignore_ascii_case(name))
        {
            return Ok(Self::standard());
        }
        Self::presets()
            .find(|preset| preset.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                // The name is not repeated: two settings swapped would put a secret here.
                let known: Vec<String> = Self::presets()
                    .map(|preset| preset.name().to_owned())
                    .collect();
                ConfigError::new(format!(
                    "unknown scheme; the known ones are {} (standard is also named {})",
                    known.join(", "),
                    presets::STANDARD_ALIASES.join(", "),
                ))
            })
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scheme").field(&self.name()).finish()
    }
}
