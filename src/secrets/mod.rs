//! The sources of keys: pasted text, environment variables, files, and the sender's own server.

mod ambiguous;
#[cfg(feature = "public-keys")]
mod fetched;
mod file;
mod generate;
mod guessable;
mod handle;
mod list;
#[cfg(any(feature = "moka", feature = "public-keys"))]
mod lookups;
mod not_a_secret;
mod pasted;
mod randomness;
mod secret;
mod texts;

#[cfg(feature = "fetch-keys")]
pub use self::fetched::HttpsKeySource;
#[cfg(feature = "public-keys")]
pub(crate) use self::fetched::{AnySource, KeyCache};
#[cfg(feature = "public-keys")]
pub use self::fetched::{KeyRequest, KeySource};
pub(crate) use self::handle::Source;
pub use self::handle::{IntoSecrets, Secrets};
#[cfg(any(feature = "moka", feature = "public-keys"))]
pub(crate) use self::lookups::Lookups;
pub(crate) use self::secret::Secret;
pub use self::texts::SecretTexts;
