//! What adding and removing targets does to the events that are already stored.

use super::delete::ROWS_AT_ONCE;
use super::events::LockedEvent;
use super::handle::{Format, Repository};
use crate::backend::StoreError;
use crate::inbox::transition::Trigger;
use crate::sql::{Value, row, table};

const REMOVED: &str =
    "its target has been removed; add that target again before you retry the event";

row! {
    #[derive(PartialEq)]
    pub(crate) struct UnservedTarget {
        pub(crate) scope: String,
        pub(crate) endpoint: String,
        /// It changes whenever a process serves the target.
        expires_at: i64,
    }
}

impl Repository {
    /// Rewrites the head of an event that shares its request with no other.
    pub(crate) async fn edit_head(
        &self,
        id: i64,
        edit: fn(&str) -> Result<String, StoreError>,
    ) -> Result<(), StoreError> {
        let mut transaction = self.begin().await?;
        let query =
            format!("SELECT head AS value FROM tower_webhook_inbox_requests WHERE event_id = {id}");
        for head in transaction.0.fetch::<String>(query, Vec::new()).await? {
            let update =
                format!("UPDATE tower_webhook_inbox_requests SET head = ? WHERE event_id = {id}");
            transaction
                .0
                .run(update, vec![Value::text(&edit(&head)?)])
                .await?;
        }
        transaction.commit().await
    }

    /// Those that have pending or running events.
    pub(crate) async fn unserved_targets(&self) -> Result<Vec<UnservedTarget>, StoreError> {
        let [pending, running] = ["pending", "running"].map(|state| {
            format!("(SELECT 1 FROM tower_webhook_inbox WHERE state = '{state}' AND scope = record.scope LIMIT 1)")
        });
        let query = format!(
            "SELECT scope, endpoint, expires_at FROM tower_webhook_inbox_scopes AS record
            WHERE endpoint <> '' AND expires_at <= {now} AND coalesce({pending}, {running}) = 1",
            now = self.database.dialect().now,
        );
        self.database.fetch_quickly(query, Vec::new()).await
    }

    /// Makes some of the target's events dead, so that a person sees them. Returns their number.
    pub(crate) async fn give_up(&self, target: &UnservedTarget) -> Result<usize, StoreError> {
        let dialect = self.database.dialect();
        let expired = format!("'running' AND due_at <= {}", dialect.now);
        let [pending, running] = ["'pending'", &expired].map(|state| {
            format!(
                "SELECT * FROM (SELECT {columns} FROM tower_webhook_inbox AS event
                    WHERE scope = ? AND state = {state} ORDER BY due_at LIMIT {ROWS_AT_ONCE} {lock}) AS found",
                columns = LockedEvent::columns(dialect, Format::Current),
                lock = dialect.lock_or_skip,
            )
        });
        let mut transaction = self.begin().await?;
        let query = format!("{pending} UNION ALL {running}");
        let events: Vec<LockedEvent> = transaction
            .0
            .fetch(query, vec![Value::text(&target.scope); 2])
            .await?;
        let moved = Vec::from_iter(
            events
                .iter()
                .filter_map(|event| event.after(Trigger::TargetRemoved)),
        );
        if !moved.is_empty() {
            let rows = moved
                .iter()
                .map(|(event, next)| [event.id, next.progress.attempts.into()].map(Value::integer));
            let (last, _) = table("last", ["event_id", "number"], 1, rows);
            let causes = format!(
                "INSERT INTO tower_webhook_inbox_attempts (event_id, number, started_at, ended_at, cause)
                SELECT last.*, {now}, {now}, '{REMOVED}' FROM {last} WHERE true
                ON CONFLICT (event_id, number) DO UPDATE SET ended_at = excluded.ended_at, cause = excluded.cause;",
                now = dialect.now,
            );
            transaction.save(&moved, &causes).await?;
        }
        transaction.commit().await.map(|()| moved.len())
    }
}
