//! What an error of Postgres means, by its SQLSTATE.

use std::io;

use sqlx::Error;

use crate::backend::{Obstacle, StoreError, StoreErrorKind};

const READ_ONLY: &str = "25006";
const TRANSACTION_ABORTED: &str = "25P02";
const UNKNOWN_STATEMENT: &str = "26000";
const DEADLOCK: &str = "40P01";
const LOCK_TIMEOUT: &str = "55P03";
/// The classes of a broken connection, and of a server that shuts down.
const DISCONNECTED: [&str; 2] = ["08", "57P"];
/// The classes of a rollback by the server, a lack of resources, a lock, a cancellation and a disk
/// error.
const TRANSIENT: [&str; 5] = ["40", "53", "55", "57", "58"];
/// The classes of a refused login, a missing database or schema, and a missing right or table.
const MISCONFIGURED: [&str; 4] = ["28", "3D", "3F", "42"];

pub(super) fn store_error(error: Error) -> StoreError {
    let kind = match &error {
        // This is how a refused certificate arrives.
        Error::Io(error) if error.kind() == io::ErrorKind::InvalidData => StoreErrorKind::Config,
        Error::Configuration(_) | Error::Tls(_) => StoreErrorKind::Config,
        _ if has_code(&error, &MISCONFIGURED) => StoreErrorKind::Config,
        _ if has_code(&error, &[TRANSACTION_ABORTED]) => StoreErrorKind::Misuse,
        _ if needs_reconnect(&error) || has_code(&error, &TRANSIENT) => StoreErrorKind::Unavailable,
        _ => StoreErrorKind::Other,
    };
    let is_locked = has_code(&error, &[LOCK_TIMEOUT, DEADLOCK]);
    StoreError::with_kind(kind, error).with_obstacle(is_locked.then_some(Obstacle::Locked))
}

/// Whether the connection ended, so that nobody knows if its statement committed.
pub(super) fn is_disconnection(error: &Error) -> bool {
    error.as_database_error().is_none() || has_code(error, &DISCONNECTED)
}

/// Returns whether the connection should be replaced. After a failover, the host name resolves to
/// the new primary, but an existing connection stays with the read-only server.
pub(super) fn needs_reconnect(error: &Error) -> bool {
    is_disconnection(error) || has_code(error, &[READ_ONLY])
}

/// Whether the server, or a pooler, has refused the statement itself.
pub(crate) fn is_refusal(error: &Error) -> bool {
    error.as_database_error().is_some() && !has_code(error, &TRANSIENT)
}

pub(crate) fn is_unknown_statement(error: &Error) -> bool {
    has_code(error, &[UNKNOWN_STATEMENT])
}

fn has_code(error: &Error, prefixes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| prefixes.iter().any(|prefix| code.starts_with(prefix)))
}
