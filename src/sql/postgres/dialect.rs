use crate::sql::database::Dialect;

pub(super) const SCHEMA_LOCK: i64 = i64::from_be_bytes(*b"towerwhk");

pub(super) const DIALECT: Dialect = Dialect {
    now: "(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
    lock: "FOR UPDATE",
    lock_or_skip: "FOR UPDATE SKIP LOCKED",
    overwrites_deleted: false,
    expiry: |time| format!("to_timestamp(({time}) / 1000.0)"),
    // `IS TRUE` keeps the index on `expires_at` out of the plan.
    done_is_live: "(done.expires_at > statement_timestamp()) IS TRUE",
    has_format_table: "to_regclass('tower_webhook_format') IS NOT NULL",
    // A lock of the session would not work behind a pooler.
    try_lock_schema: || format!("pg_try_advisory_xact_lock({SCHEMA_LOCK})"),
};
