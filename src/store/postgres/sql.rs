//! Every statement. `$1` is the key, and durations are in milliseconds.
//!
//! Statements are sent as plain text, with their values filled in. sqlx sends a statement and its
//! parameters apart, and a transaction pooler may then run them against another client's statement.
//!
//! Outside a transaction `now()` is the time of the statement.

use std::time::Duration;

use crate::store::key::{Key, Token};
use crate::store::remote::millis;

pub(super) const TABLES_EXIST: &str = "SELECT to_regclass('tower_webhook_leases') IS NOT NULL AND to_regclass('tower_webhook_done') IS NOT NULL";

/// `IF NOT EXISTS` alone fails when two sessions create one table at once. The number is
/// `towerwhk` in ASCII.
pub(super) const LOCK_SCHEMA: &str = "SELECT pg_advisory_xact_lock(8390055908410353771)";

pub(super) const TAKE_LEASE: &str = "
    INSERT INTO tower_webhook_leases AS lease (key, token, expires_at)
    VALUES ($1, $2, now() + $3 * interval '1 millisecond')
    ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE lease.token = excluded.token OR lease.expires_at <= now() RETURNING key";

/// Gives the key if it is done, and then hands the lease back.
pub(super) const CHECK_DONE: &str = "
    WITH done AS (SELECT key FROM tower_webhook_done WHERE key = $1 AND expires_at > now()),
    returned AS (DELETE FROM tower_webhook_leases WHERE key = $1 AND token = $2 AND EXISTS (SELECT 1 FROM done))
    SELECT key FROM done";

pub(super) const RENEW: &str = "
    UPDATE tower_webhook_leases SET expires_at = now() + $3 * interval '1 millisecond'
    WHERE key = $1 AND token = $2 AND expires_at > now() RETURNING key";

pub(super) const COMPLETE: &str = "
    WITH ended AS (DELETE FROM tower_webhook_leases WHERE key = $1)
    INSERT INTO tower_webhook_done (key, expires_at) VALUES ($1, now() + $2 * interval '1 millisecond')
    ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at";

pub(super) const RELEASE: &str = "DELETE FROM tower_webhook_leases WHERE key = $1 AND token = $2";

pub(super) const FORGET: &str = "DELETE FROM tower_webhook_done WHERE key = $1";

/// A plain insert, whose unique violation means "duplicate" at every isolation level: under
/// REPEATABLE READ, `ON CONFLICT` would give a serialization failure. Counting `expired` makes the
/// delete run first. It leaves the lease row alone, which renewals change under the transaction.
pub(super) const FENCE: &str = "
    WITH expired AS (DELETE FROM tower_webhook_done WHERE key = $1 AND expires_at <= statement_timestamp() RETURNING 1)
    INSERT INTO tower_webhook_done (key, expires_at)
    SELECT $1, statement_timestamp() + $2 * interval '1 millisecond' FROM (SELECT count(*) FROM expired) AS first";

/// `$1` is the size of a batch here. `SKIP LOCKED` lets replicas purge side by side.
pub(super) const PURGES: [&str; 2] = [
    "DELETE FROM tower_webhook_done WHERE key = ANY (ARRAY (
        SELECT key FROM tower_webhook_done WHERE expires_at <= now() ORDER BY expires_at LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING key",
    "DELETE FROM tower_webhook_leases WHERE key = ANY (ARRAY (
        SELECT key FROM tower_webhook_leases WHERE expires_at <= now() LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING key",
];

/// Puts `values` in the places of `$1`, `$2` and so on. No text of a sender is ever among them.
pub(super) fn fill(template: &str, values: &[String]) -> String {
    (1..)
        .zip(values)
        .fold(template.to_owned(), |sql, (number, value)| {
            sql.replace(&format!("${number}"), value)
        })
}

/// A `bytea` literal, whatever `standard_conforming_strings` is.
pub(super) fn bytes(bytes: &[u8; 16]) -> String {
    format!(r"E'\\x{}'::bytea", const_hex::encode(bytes))
}

pub(super) fn keyed(template: &str, key: Key, duration: Duration) -> String {
    fill(template, &[bytes(&key.0), millis(duration).to_string()])
}

pub(super) fn leased(template: &str, key: Key, token: Token, lease: Duration) -> String {
    fill(
        template,
        &[
            bytes(&key.0),
            bytes(token.as_bytes()),
            millis(lease).to_string(),
        ],
    )
}
