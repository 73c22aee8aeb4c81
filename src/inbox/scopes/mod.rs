//! Records which service each scope belongs to, so that no service runs another's events.
//!
//! A process renews the records of its scopes while it runs. A record whose time has expired still
//! says whose events the scope holds.

mod claim;
mod keeper;

pub(super) use self::claim::{LEASE, RENEWAL_PERIOD};
pub(super) use self::keeper::{Claimant, Scopes, Standing};
