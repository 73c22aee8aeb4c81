//! Records how attempts ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::handle::{InboxTransaction, Repository};
use super::search::Search;
use crate::backend::StoreError;
use crate::inbox::label::without_nul;
use crate::inbox::state::State;
use crate::inbox::transition::{AttemptEnd, Failure, Trigger};
use crate::sql::{Batcher, Database, Transaction, Value, Write, placeholders};

const OVERTAKEN: &str = "an earlier attempt succeeded while this one was running";

#[derive(Clone)]
pub(crate) struct AttemptReport {
    pub(crate) id: i64,
    pub(crate) attempt: u32,
    pub(crate) ending: AttemptEnd,
    pub(crate) keep_done: Duration,
}

/// What a report did.
#[derive(Clone, Copy, Default)]
pub(crate) struct Recorded {
    /// The event's new state, unless the report changed nothing.
    pub(crate) state: Option<State>,
    /// Whether the attempt still held the lease on its event.
    pub(crate) had_lease: bool,
}

pub(crate) type Reports = Arc<Batcher<AttemptReport>>;

/// The attempts that have ended, by event and number, each with its cause if it failed.
type Causes = BTreeMap<(i64, u32), Option<String>>;

impl Repository {
    pub(crate) fn reports(&self) -> Reports {
        Batcher::new(self.database.clone())
    }
}

impl Write for AttemptReport {
    type Output = Recorded;
    type Destination = Arc<dyn Database>;

    async fn send(
        reports: &[Self],
        transaction: Box<dyn Transaction>,
        _: &Self::Destination,
    ) -> Result<Vec<Recorded>, StoreError> {
        let mut transaction = InboxTransaction(transaction);
        let recorded = transaction.record(reports).await?;
        transaction.commit().await.map(|()| recorded)
    }
}

impl InboxTransaction {
    pub(crate) async fn record(
        &mut self,
        reports: &[AttemptReport],
    ) -> Result<Vec<Recorded>, StoreError> {
        let ids = Vec::from_iter(reports.iter().map(|report| report.id));
        let locked = self.lock(&Search::by_ids(&ids)).await?;
        let mut events = BTreeMap::from_iter(locked.into_iter().map(|event| (event.id, event)));
        let mut moved = BTreeMap::new();
        let mut ended = Causes::new();
        let mut delete_uncounted = String::new();
        let mut recorded = vec![Recorded::default(); reports.len()];
        for (report, recorded) in reports.iter().zip(&mut recorded) {
            let AttemptReport {
                id,
                attempt,
                ref ending,
                keep_done,
            } = *report;
            let Some(event) = events.get_mut(&id) else {
                continue;
            };
            let running = event.progress.running_attempt();
            let trigger = Trigger::Ended {
                attempt,
                ending,
                keep_done,
            };
            let Some((_, transition)) = event.after(trigger) else {
                continue;
            };
            // One batch can have the reports of two attempts of an event.
            event.progress = transition.progress;
            moved.insert(id, (*event, transition));
            let state = transition.progress.state;
            *recorded = Recorded {
                state: Some(state),
                had_lease: running == Some(attempt),
            };

            // Nobody recovers a done event if the worker of its later attempt is killed.
            if let Some(later) = running.filter(|running| *running != attempt) {
                ended.insert((id, later), Some(OVERTAKEN.to_owned()));
            }
            match ending {
                AttemptEnd::CutOff if state == State::Pending => {
                    delete_uncounted += &format!(
                        "DELETE FROM tower_webhook_inbox_attempts WHERE event_id = {id} AND number = {attempt};"
                    );
                }
                AttemptEnd::Failed(failure) => {
                    drop(ended.insert((id, attempt), Some(stored_cause(failure))))
                }
                AttemptEnd::Succeeded | AttemptEnd::CutOff => {
                    drop(ended.insert((id, attempt), None))
                }
            }
        }
        self.save(&Vec::from_iter(moved.into_values()), &delete_uncounted)
            .await?;
        self.end_attempts(&ended).await?;
        Ok(recorded)
    }

    async fn end_attempts(&mut self, ended: &Causes) -> Result<(), StoreError> {
        if ended.is_empty() {
            return Ok(());
        }
        let statement = format!(
            "WITH ended (event_id, number, cause) AS (VALUES {rows})
            UPDATE tower_webhook_inbox_attempts AS attempt SET ended_at = {now}, cause = ended.cause
            FROM ended WHERE attempt.event_id = ended.event_id AND attempt.number = ended.number",
            rows = placeholders(ended.len(), 3),
            now = self.0.dialect().now,
        );
        let values = ended.iter().flat_map(|(&(id, number), cause)| {
            [
                Value::Integer(id),
                Value::Integer(number.into()),
                Value::Text(cause.as_deref()),
            ]
        });
        self.0.run(statement, values.collect()).await.map(drop)
    }
}

fn stored_cause(failure: &Failure) -> String {
    match &failure.detail {
        Some(detail) => format!("{}: {}", failure.cause, without_nul(detail)),
        None => failure.cause.clone(),
    }
}
