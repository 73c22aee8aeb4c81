//! Records which service each scope belongs to, so that no service runs another's events.
//!
//! A process renews the records of its scopes while it runs. A record whose time has expired still
//! says whose events the scope holds.

pub(super) mod keeper;
pub(super) mod record;

pub(super) use self::keeper::{Scopes, Standing};
pub(super) use self::record::{FORMAT, Records, read_records};
