//! The table that says which service each scope belongs to.

use std::time::Duration;

use super::handle::{InboxTransaction, Repository};
use crate::backend::{StoreError, millis};
use crate::inbox::identity::Identity;
use crate::sql::{Dialect, Value, from_row, row};

from_row!(Identity {
    scheme,
    sender,
    target,
    secrets
});

row! {
    #[derive(Clone)]
    pub(crate) struct ScopeRow {
        pub(crate) scope: String,
        pub(crate) owner: Identity,
        pub(crate) expires_at: i64,
        pub(crate) is_served: bool,
        /// Whether a worker has ever run for the scope.
        pub(crate) has_worker: bool,
        /// Whether a process serves the scope, or it has pending, running or dead events.
        pub(crate) is_in_use: bool,
        /// The process that renewed it last.
        pub(crate) process: String,
    }
}

fn select(dialect: &Dialect) -> String {
    // Each state has its own index.
    let [pending, running, dead] = ["pending", "running", "dead"].map(|state| {
        format!("EXISTS (SELECT 1 FROM tower_webhook_inbox WHERE state = '{state}' AND scope = record.scope)")
    });
    format!(
        "SELECT scope, scheme, sender, target, secrets, expires_at, expires_at > {now} AS is_served, has_worker = 1 AS has_worker,
            CASE WHEN expires_at > {now} THEN true ELSE {pending} OR {running} OR {dead} END AS is_in_use, process
        FROM tower_webhook_inbox_scopes AS record",
        now = dialect.now,
    )
}

impl Repository {
    /// Returns them ordered by scope, or `None` if the stored format has no such table.
    pub(crate) async fn scopes(&self) -> Result<Option<Vec<ScopeRow>>, StoreError> {
        if self.format < 2 {
            return Ok(None);
        }
        let query = select(self.database.dialect());
        let mut rows: Vec<ScopeRow> = self.database.fetch(query, Vec::new()).await?;
        rows.sort_by(|one, other| one.scope.cmp(&other.scope));
        Ok(Some(rows))
    }

    pub(crate) async fn remove_scope(&self, scope: &str) -> Result<(), StoreError> {
        let delete = "DELETE FROM tower_webhook_inbox_scopes WHERE scope = ?";
        let mut transaction = self.begin().await?;
        transaction.with_texts(delete, &[scope]).await?;
        transaction.commit().await
    }
}

impl InboxTransaction {
    /// Makes `owner` the owner of `scope` for the time of `lease`, if `may_replace` the row that is
    /// there. Returns that row, and whether it was replaced.
    pub(crate) async fn claim_scope(
        &mut self,
        scope: &str,
        owner: &Identity,
        process: &str,
        lease: Duration,
        may_replace: impl Fn(&ScopeRow) -> bool,
    ) -> Result<(ScopeRow, bool), StoreError> {
        let dialect = self.0.dialect();
        let texts = [
            &*owner.scheme,
            &owner.sender,
            &owner.target,
            &owner.secrets,
            process,
            scope,
        ];
        // A missing row could not be locked.
        let insert = "INSERT INTO tower_webhook_inbox_scopes (scheme, sender, target, secrets, process, scope, expires_at)
            VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING";
        self.with_texts(insert, &texts).await?;
        let query = format!("{} WHERE scope = ? {}", select(dialect), dialect.lock);
        let row = self.0.fetch(query, vec![Value::text(scope)]).await?.pop();
        let row =
            row.ok_or_else(|| StoreError::unavailable("the scope's record has just been removed"))?;
        let is_replaced = may_replace(&row);
        if is_replaced {
            let update = format!(
                "UPDATE tower_webhook_inbox_scopes
                SET scheme = ?, sender = ?, target = ?, secrets = ?, process = ?, expires_at = {now} + {lease} WHERE scope = ?",
                now = dialect.now,
                lease = millis(lease),
            );
            self.with_texts(&update, &texts).await?;
        }
        Ok((row, is_replaced))
    }

    /// Ends the lease, so that a successor need not wait for it. A replica that still runs renews it.
    pub(crate) async fn release_scope(
        &mut self,
        scope: &str,
        owner: &Identity,
    ) -> Result<(), StoreError> {
        let update = format!(
            "UPDATE tower_webhook_inbox_scopes SET expires_at = {} WHERE scope = ? AND sender = ? AND target = ?",
            self.0.dialect().now
        );
        self.with_texts(&update, &[scope, &owner.sender, &owner.target])
            .await
    }

    pub(crate) async fn note_worker(&mut self, scope: &str) -> Result<(), StoreError> {
        let update = "UPDATE tower_webhook_inbox_scopes SET has_worker = 1 WHERE scope = ? AND has_worker = 0";
        self.with_texts(update, &[scope]).await
    }

    async fn with_texts(&mut self, statement: &str, texts: &[&str]) -> Result<(), StoreError> {
        let values = texts.iter().copied().map(Value::text).collect();
        self.0.run(statement.to_owned(), values).await.map(drop)
    }
}
