//! Explains why a request fails. Except for UTF-16, a usual mistake is named only if undoing it makes
//! the signature match.
//!
//! These are guesses for a person. A receiver that tried them would accept bytes that nobody signed.

mod body;
mod diagnoser;
mod json;
mod secret;
mod trial;
mod url;

pub use self::diagnoser::{Diagnoser, Diagnosis};
#[cfg(feature = "console")]
pub(crate) use self::json::indent;
pub use self::trial::Mistake;
