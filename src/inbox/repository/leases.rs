//! Renews the leases of running events, and finds those that have ended.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::events::progress;
use super::handle::{Format, InboxTransaction};
use super::take::{ABOUT, RunningEvent};
use crate::backend::{StoreError, millis};
use crate::inbox::transition::Ticket;
use crate::sql::{Batcher, Database, Transaction, Value, Write, list};

const EXPIRED_AT_ONCE: usize = 500;

/// The runs of one worker, each with the id of its event.
pub(crate) struct Renewal {
    pub(crate) runs: Vec<(i64, Ticket)>,
    pub(crate) lease: Duration,
}

pub(crate) type Renewals = Arc<Batcher<Renewal>>;

impl Write for Renewal {
    /// The runs whose leases it has renewed.
    type Output = Vec<(i64, Ticket)>;
    type Destination = Arc<dyn Database>;

    async fn send(
        renewals: &[Self],
        mut transaction: Box<dyn Transaction>,
        _: &Self::Destination,
    ) -> Result<Vec<Self::Output>, StoreError> {
        let dialect = transaction.dialect();
        let rows = renewals.iter().flat_map(|Self { runs, lease }| {
            runs.iter().map(
                |(
                    id,
                    Ticket {
                        attempt,
                        free_tries,
                    },
                )| {
                    format!("({id}, {attempt}, {free_tries}, {})", millis(*lease))
                },
            )
        });
        // A locked row is being finished or recovered. Waiting for it could cause a deadlock.
        let statement = format!(
            "WITH run (event_id, number, tries, lease) AS (VALUES {rows}),
            unlocked AS MATERIALIZED (SELECT id FROM tower_webhook_inbox WHERE id IN ({ids}) {lock})
            UPDATE tower_webhook_inbox SET due_at = {now} + lease FROM run
            WHERE id = event_id AND state || '' = 'running' AND attempts = number AND free_tries = tries
                AND (id IN (SELECT id FROM unlocked)) IS TRUE
            RETURNING id AS value",
            rows = list(rows),
            ids = list(renewals.iter().flat_map(|renewal| &renewal.runs).map(|(id, _)| id)),
            now = dialect.now,
            lock = dialect.lock_or_skip,
        );
        let renewed = HashSet::from_iter(transaction.fetch::<i64>(statement, Vec::new()).await?);
        transaction.commit().await?;
        let own = |renewal: &Self| {
            let runs = renewal.runs.iter().copied();
            runs.filter(|(id, _)| renewed.contains(id)).collect()
        };
        Ok(renewals.iter().map(own).collect())
    }
}

impl InboxTransaction {
    /// Finds and locks running events whose leases have ended.
    pub(crate) async fn find_expired(
        &mut self,
        scope: &str,
    ) -> Result<Vec<RunningEvent>, StoreError> {
        let dialect = self.0.dialect();
        let query = format!(
            "SELECT id, {progress}, {ABOUT} FROM tower_webhook_inbox
            WHERE state = 'running' AND scope = ? AND due_at <= {now} ORDER BY due_at LIMIT {EXPIRED_AT_ONCE} {lock}",
            progress = progress(Format::Current),
            now = dialect.now,
            lock = dialect.lock_or_skip,
        );
        self.0.fetch(query, vec![Value::text(scope)]).await
    }
}
