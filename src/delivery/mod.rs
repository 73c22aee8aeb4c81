//! A request that has passed verification, and the lookup of fields in its body.

pub(crate) mod json;
mod receipt;
mod verified;

pub(crate) use self::receipt::{CommitState, Receipt};
pub use self::verified::Delivery;
pub(crate) use self::verified::{KeyText, VerifiedRequest};
