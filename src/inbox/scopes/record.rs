//! A scope's row: who may write it, and its statements.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::backend::{StoreError, millis};
use crate::inbox::identity::Identity;
use crate::sql::{Database, Dialect, Format, Missing, Row, Transaction, Value};

/// It has its own row in `tower_webhook_format`, because an inbox can exist without this table.
pub(in crate::inbox) const FORMAT: Format = Format {
    name: "scopes",
    version: 1,
};

/// How long a scope counts as served after its record was last renewed.
pub(in crate::inbox) const LEASE: Duration = Duration::from_secs(6);
/// A third, so that one renewal can fail.
pub(in crate::inbox) const RENEWAL_PERIOD: Duration = LEASE.checked_div(3).unwrap();

pub(in crate::inbox) type Records = BTreeMap<String, Record>;

#[derive(Clone)]
pub(in crate::inbox) struct Record {
    pub(in crate::inbox) scope: String,
    pub(in crate::inbox) owner: Identity,
    pub(in crate::inbox) expires_at: i64,
    pub(in crate::inbox) is_served: bool,
    /// Whether a worker has ever run for the scope.
    pub(in crate::inbox) has_worker: bool,
    /// The process that renewed it last.
    pub(in crate::inbox) process: String,
    /// Whether a process serves the scope, or it has pending, running or dead events.
    is_in_use: bool,
}

impl Record {
    /// Whether `newcomer` must keep out of the scope.
    pub(in crate::inbox) fn excludes(&self, newcomer: &Identity) -> bool {
        self.is_served && self.owner.target != newcomer.target
            || self.is_in_use && self.owner.is_stranger_to(newcomer)
    }

    /// The record as it would be after a renewal. A lease that has ended does not show that the
    /// owner has stopped: one replica that stops ends it for all, and so does an outage.
    pub(in crate::inbox) fn if_renewed(&self) -> Self {
        Self {
            is_served: true,
            is_in_use: true,
            ..self.clone()
        }
    }

    pub(in crate::inbox) fn refusal(&self, newcomer: &Identity) -> String {
        let Self { scope, owner, .. } = self;
        let state = if self.is_served {
            "is running"
        } else {
            "has left events that are not done"
        };
        let secrets = if owner.has_other_secrets(newcomer) {
            ", with other secrets"
        } else {
            ""
        };
        format!(
            "the scope {scope:?} belongs to another service, which {state}: it receives {owner}{secrets}"
        )
    }

    fn query(dialect: &Dialect) -> String {
        // Each state has its own index.
        let [pending, running, dead] = ["pending", "running", "dead"].map(|state| {
            format!("EXISTS (SELECT 1 FROM tower_webhook_inbox WHERE state = '{state}' AND scope = record.scope)")
        });
        format!(
            "SELECT scope, scheme, sender, target, secrets, expires_at, expires_at > {now}, has_worker = 1,
                CASE WHEN expires_at > {now} THEN true ELSE {pending} OR {running} OR {dead} END, process
            FROM tower_webhook_inbox_scopes AS record",
            now = dialect.now,
        )
    }

    fn from_row(row: &dyn Row) -> Result<Self, StoreError> {
        Ok(Self {
            scope: row.text(0)?.to_owned(),
            owner: Identity {
                scheme: row.text(1)?.to_owned(),
                sender: row.text(2)?.to_owned(),
                target: row.text(3)?.to_owned(),
                secrets: row.text(4)?.to_owned(),
            },
            expires_at: row.integer(5)?,
            is_served: row.flag(6)?,
            has_worker: row.flag(7)?,
            is_in_use: row.flag(8)?,
            process: row.text(9)?.to_owned(),
        })
    }
}

/// Returns `None` if the table does not exist.
pub(in crate::inbox) async fn read_records(
    database: &dyn Database,
) -> Result<Option<Records>, StoreError> {
    if FORMAT.needs_tables(database, Missing::Create).await? {
        return Ok(None);
    }
    let rows = database
        .read(Record::query(database.dialect()), Vec::new())
        .await?;
    let records = rows.iter().map(|row| {
        let record = Record::from_row(&**row)?;
        Ok((record.scope.clone(), record))
    });
    records.collect::<Result<_, _>>().map(Some)
}

/// Makes `identity` the owner of `scope` for the time of a lease, if `may_replace` the record that
/// is there. Returns that record, and whether it was replaced.
pub(in crate::inbox) async fn claim(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    scope: &str,
    identity: &Identity,
    process: &str,
    may_replace: impl Fn(&Record) -> bool,
) -> Result<(Record, bool), StoreError> {
    let Identity {
        scheme,
        sender,
        target,
        secrets,
    } = identity;
    let values = [scheme.as_str(), sender, target, secrets, process, scope].map(Value::text);
    // A missing row could not be locked.
    let insert = "INSERT INTO tower_webhook_inbox_scopes (scheme, sender, target, secrets, process, scope, expires_at)
        VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING";
    transaction
        .fetch(insert.to_owned(), values.to_vec())
        .await?;
    let query = format!(
        "{} WHERE scope = ? {}",
        Record::query(dialect),
        dialect.lock
    );
    let row = transaction
        .fetch(query, vec![Value::text(scope)])
        .await?
        .pop();
    let row =
        row.ok_or_else(|| StoreError::unavailable("the scope's record has just been removed"))?;
    let record = Record::from_row(&*row)?;
    let is_replaced = may_replace(&record);
    if is_replaced {
        let update = format!(
            "UPDATE tower_webhook_inbox_scopes
            SET scheme = ?, sender = ?, target = ?, secrets = ?, process = ?, expires_at = {now} + {lease} WHERE scope = ?",
            now = dialect.now,
            lease = millis(LEASE),
        );
        transaction.fetch(update, values.to_vec()).await?;
    }
    Ok((record, is_replaced))
}

/// Ends the lease, so that a successor need not wait for it. A replica that still runs renews it.
pub(in crate::inbox) async fn release(
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
    scope: &str,
    identity: &Identity,
) -> Result<(), StoreError> {
    let update = format!(
        "UPDATE tower_webhook_inbox_scopes SET expires_at = {} WHERE scope = ? AND sender = ? AND target = ?",
        dialect.now
    );
    let values = [scope, &identity.sender, &identity.target].map(Value::text);
    transaction.fetch(update, values.to_vec()).await.map(drop)
}

pub(in crate::inbox) async fn note_worker(
    transaction: &mut dyn Transaction,
    scope: &str,
) -> Result<(), StoreError> {
    let update =
        "UPDATE tower_webhook_inbox_scopes SET has_worker = 1 WHERE scope = ? AND has_worker = 0";
    transaction
        .fetch(update.to_owned(), vec![Value::text(scope)])
        .await
        .map(drop)
}

pub(in crate::inbox) async fn remove(
    database: &dyn Database,
    scope: &str,
) -> Result<(), StoreError> {
    let delete = "DELETE FROM tower_webhook_inbox_scopes WHERE scope = ?";
    let mut transaction = database.write().await?;
    transaction
        .fetch(delete.to_owned(), vec![Value::text(scope)])
        .await?;
    transaction.commit().await
}
