//! Every statement of the store.
//!
//! Statements are sent as plain text, with their values written in. sqlx sends a statement and its
//! parameters apart, and a transaction pooler may then run them against another client's statement.
//! The values are hashes, tokens and numbers: no text of a sender is ever among them.
//!
//! One text is one round trip and one transaction, and `now()` is the time at which it began.
//!
//! A claim is as durable as a done record. Committing it asynchronously would be faster, but a crash
//! of Postgres could then lose the lease of a running handler.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::backend::{Key, Token, millis};

/// - Each statement must see what was committed before it, whatever the server's default is.
/// - A row that another transaction keeps locked must not hold up the rest of its batch.
/// - The statistics of the leases are always out of date, so the planner would scan the table. A
///   plain index scan also locks rows in the order of their keys, which avoids deadlocks.
const PREAMBLE: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = 500; \
                        SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;";

// In the statements of a batch, `$1` has the keys, `$2` the tokens and `$3` the milliseconds. Each
// stands in a subquery, which hides its length from the planner, so that one plan serves all
// batches. The key of a returned row is either done, or held under the call's token.

/// The filter makes a copy of a done or held event cost no write.
const TAKE_LEASES: &str = "
    INSERT INTO tower_webhook_leases AS lease (key, token, expires_at)
    SELECT key, token, now() + millis * interval '1 millisecond'
    FROM unnest((SELECT $1), (SELECT $2), (SELECT $3)) AS wanted (key, token, millis)
    WHERE (SELECT expires_at > now() FROM tower_webhook_done WHERE key = wanted.key) IS NOT TRUE
    AND (SELECT expires_at > now() AND token <> wanted.token
        FROM tower_webhook_leases WHERE key = wanted.key) IS NOT TRUE
    ON CONFLICT (key) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE lease.token = excluded.token OR lease.expires_at <= now()
    RETURNING key, false AS is_done";

/// This is a separate statement because it needs a newer snapshot. The snapshot of `TAKE_LEASES`
/// misses an attempt that completed, and so freed its lease, after that statement began. `IS TRUE`
/// keeps the index on `expires_at` out of the plan.
const FIND_DONE: &str = "
    SELECT key, true AS is_done FROM tower_webhook_done
    WHERE key = ANY ((SELECT $1)::bytea[]) AND (expires_at > now()) IS TRUE";

const RENEW: &str = "
    UPDATE tower_webhook_leases AS lease SET expires_at = now() + millis * interval '1 millisecond'
    FROM unnest((SELECT $1), (SELECT $2), (SELECT $3)) AS wanted (key, token, millis)
    WHERE lease.key = wanted.key AND lease.token = wanted.token AND expires_at > now()
    RETURNING lease.key, false AS is_done";

const RECORD_DONE: &str = "
    INSERT INTO tower_webhook_done (key, expires_at)
    SELECT key, now() + millis * interval '1 millisecond'
    FROM unnest((SELECT $1), (SELECT $3)) AS wanted (key, millis)
    ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at";

const END_LEASES: &str = "DELETE FROM tower_webhook_leases WHERE key = ANY ((SELECT $1)::bytea[])";

const RELEASE: &str = "
    DELETE FROM tower_webhook_leases AS lease USING unnest((SELECT $1), (SELECT $2)) AS wanted (key, token)
    WHERE lease.key = wanted.key AND lease.token = wanted.token";

const FORGET: &str = "DELETE FROM tower_webhook_done WHERE key = ANY ((SELECT $1)::bytea[])";

#[derive(Clone, Copy)]
pub(crate) enum Operation {
    Renew,
    Complete,
    Release,
    Forget,
    Claim,
}

impl Operation {
    pub(crate) const ALL: [Self; 5] = [
        Self::Renew,
        Self::Complete,
        Self::Release,
        Self::Forget,
        Self::Claim,
    ];
}

pub(crate) struct PostgresCall {
    pub(crate) operation: Operation,
    pub(crate) key: Key,
    /// Operations that take no token or no duration ignore them.
    pub(crate) token: Token,
    pub(crate) duration: Duration,
}

const PLACEHOLDERS: [&str; 3] = ["$1", "$2", "$3"];

fn statements(operation: Operation) -> &'static [&'static str] {
    match operation {
        Operation::Claim => &[TAKE_LEASES, FIND_DONE],
        Operation::Renew => &[RENEW],
        // The done rows may wait for a handler's transaction, and must hold no lease locked
        // meanwhile.
        Operation::Complete => &[RECORD_DONE, END_LEASES],
        Operation::Release => &[RELEASE],
        Operation::Forget => &[FORGET],
    }
}

/// The calls of one operation, as SQL literals.
pub(super) struct Batch {
    operation: Operation,
    values: [String; 3],
}

impl Batch {
    pub(super) fn new(operation: Operation, calls: &[PostgresCall]) -> Self {
        let values = [
            bytea_array(calls.iter().map(|call| call.key.as_bytes())),
            bytea_array(calls.iter().map(|call| call.token.as_bytes())),
            bigint_array(calls.iter().map(|call| millis(call.duration))),
        ];
        Self { operation, values }
    }

    /// For a connection that has run [`prepare_all`].
    pub(super) fn by_name(&self) -> String {
        self.text(|statement| {
            let [keys, tokens, millis] = self.values_for(statement);
            format!("EXECUTE {}({keys}, {tokens}, {millis})", name(statement))
        })
    }

    pub(super) fn in_full(&self) -> String {
        self.text(|statement| {
            let fill = |text: String, (place, value): (&&str, &String)| text.replace(place, value);
            PLACEHOLDERS
                .iter()
                .zip(&self.values)
                .fold(statement.to_owned(), fill)
        })
    }

    fn text(&self, write: impl Fn(&str) -> String) -> String {
        let statements: Vec<String> = statements(self.operation)
            .iter()
            .map(|text| write(text))
            .collect();
        format!("{PREAMBLE} {}", statements.join(";"))
    }

    /// The server would parse the values that a statement does not use, so those are left out.
    fn values_for(&self, statement: &str) -> [&str; 3] {
        [0, 1, 2].map(|index| {
            if statement.contains(PLACEHOLDERS[index]) {
                &self.values[index]
            } else {
                "NULL"
            }
        })
    }
}

pub(super) fn prepare_all() -> String {
    let prepare = |text: &&str| {
        format!(
            "PREPARE {} (bytea[], bytea[], bigint[]) AS {text};",
            name(text)
        )
    };
    Operation::ALL
        .into_iter()
        .flat_map(statements)
        .map(prepare)
        .collect()
}

/// A hash, since other versions of this crate may use the same server connection.
fn name(statement: &str) -> String {
    format!(
        "tower_webhook_{}",
        const_hex::encode(&Sha256::digest(statement)[..12])
    )
}

/// Deletes up to `limit` expired rows from each table, and gives a row for each. `SKIP LOCKED` lets
/// replicas purge side by side.
pub(super) fn purges(limit: usize) -> [String; 2] {
    [("tower_webhook_done", "ORDER BY expires_at"), ("tower_webhook_leases", "")].map(|(table, order)| {
        format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            DELETE FROM {table} WHERE key = ANY (ARRAY (
                SELECT key FROM {table} WHERE expires_at <= now() {order} LIMIT {limit} FOR UPDATE SKIP LOCKED))
            RETURNING 1"
        )
    })
}

/// An `E` string reads the same whatever `standard_conforming_strings` is. The string and the array
/// each take half of the backslashes.
fn bytea_array<'a>(values: impl Iterator<Item = &'a [u8; 16]>) -> String {
    let mut hex = const_hex::Buffer::<16>::new();
    let mut items = String::new();
    for value in values {
        items.extend([r"\\\\x", hex.format(value), ","]);
    }
    format!("E'{{{}}}'::bytea[]", items.trim_end_matches(','))
}

fn bigint_array(values: impl Iterator<Item = i64>) -> String {
    let items: Vec<String> = values.map(|value| value.to_string()).collect();
    format!("'{{{}}}'::bigint[]", items.join(","))
}
