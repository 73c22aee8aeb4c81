use std::collections::BTreeSet;
use std::time::Duration;

use crate::sql::database::Dialect;
use crate::sql::values::list;

pub(super) const SCHEMA_LOCK: i64 = i64::from_be_bytes(*b"towerwhk");
const NUMBER_LOCKS: i32 = i32::from_be_bytes(*b"twhk");
/// Numbers share this many locks, because the server's table of locks is small.
const LOCK_COUNT: i64 = 256;

pub(super) const DIALECT: Dialect = Dialect {
    // It is computed for each row, and `extract` would use the slow type `numeric`.
    now: "(date_part('epoch', statement_timestamp()) * 1000)::bigint",
    lock: "FOR UPDATE",
    lock_or_skip: "FOR UPDATE SKIP LOCKED",
    lock_numbers,
    lock_rejected: || format!("SELECT pg_advisory_xact_lock({NUMBER_LOCKS}, {LOCK_COUNT})"),
    bytewise: r#"COLLATE "C""#,
    // The escapes have only digits, so they survive `lower`.
    lowercase_body: r#"decode(lower(encode(body, 'escape') COLLATE "C"), 'escape')"#,
    bytes_contain: "position(convert_to(?, 'UTF8') IN bytes) > 0",
    fits_pattern: |pattern| {
        let escaped = pattern
            .replace('!', "!!")
            .replace('%', "!%")
            .replace('_', "!_");
        ("LIKE ? ESCAPE '!'", escaped.replace('*', "%"))
    },
    allow_pauses: "SET LOCAL idle_in_transaction_session_timeout = 0",
    own_ids: "OVERRIDING SYSTEM VALUE",
    reserve_ids: |table, last| {
        format!(
            "SELECT setval(name, greatest({last}, nextval(name))) FROM pg_get_serial_sequence('{table}', 'id') AS name"
        )
    },
    overwrites_deleted: false,
    expiry: |time| format!("to_timestamp(({time})::float8 / 1000)"),
    expires_at: "(date_part('epoch', expires_at) * 1000)::bigint",
    // `IS TRUE` keeps the index on `expires_at` out of the plan.
    done_is_live: "(done.expires_at > statement_timestamp()) IS TRUE",
    has_format_table: "to_regclass('tower_webhook_format') IS NOT NULL",
    // A lock of the session would not work behind a pooler.
    try_lock_schema: || format!("pg_try_advisory_xact_lock({SCHEMA_LOCK})"),
};

/// It takes the locks in ascending order, so that two transactions cannot deadlock. Several may be
/// in line for them, so it waits longer than for a row.
fn lock_numbers(numbers: &[i64], longest_pause: Duration) -> String {
    let locks = BTreeSet::from_iter(numbers.iter().map(|number| number.rem_euclid(LOCK_COUNT)));
    let take = |lock| format!("pg_advisory_xact_lock({NUMBER_LOCKS}, {lock})");
    format!(
        "SET LOCAL idle_in_transaction_session_timeout = {pause}; SET LOCAL lock_timeout = 4500;
        SELECT {locks}; SET LOCAL lock_timeout = 500;",
        pause = longest_pause.as_millis(),
        locks = list(locks.into_iter().map(take)),
    )
}
