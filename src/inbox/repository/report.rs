//! Records how attempts ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;

use super::events::record_done;
use super::handle::InboxTransaction;
use super::search::Search;
use crate::backend::{StoreError, millis};
use crate::inbox::state::State;
use crate::inbox::transition::{AttemptEnd, Charge, Ticket, Trigger};
use crate::sql::{Batcher, Database, Dialect, Transaction, Value, Write, table};

const OVERTAKEN: &str = "an earlier attempt succeeded while this one was running";

#[derive(Clone)]
pub(crate) struct AttemptReport {
    pub(crate) id: i64,
    pub(crate) ticket: Ticket,
    pub(crate) ending: AttemptEnd,
    pub(crate) answer: AnswerRecord,
    pub(crate) keep_done: Duration,
}

/// What is kept of the handler's answer. It is empty if no handler has ended.
#[derive(Clone, Default)]
pub(crate) struct AnswerRecord {
    pub(crate) status: Option<StatusCode>,
    /// The start of its body.
    pub(crate) body: Bytes,
    pub(crate) duration: Option<Duration>,
    pub(crate) bypass: Option<Bypass>,
}

/// Why an attempt has ended well without the application.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Bypass {
    /// Nothing wants the event's type.
    Ignored,
    /// The event has gone to the queues of the targets.
    Routed,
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

/// The attempts that have ended, by event and number.
type EndedAttempts = BTreeMap<(i64, u32), EndedAttempt>;

#[derive(Default)]
struct EndedAttempt {
    cause: Option<String>,
    answer: AnswerRecord,
    /// Tries that do not count share the row of their attempt, so that an outage writes few rows.
    free_tries: u32,
}

impl AttemptReport {
    fn to_ended(&self) -> EndedAttempt {
        let failure = self.ending.failure();
        let is_free = failure.is_some_and(|failure| failure.charge == Charge::Nothing);
        EndedAttempt {
            cause: failure.map(|failure| failure.full_cause()),
            answer: self.answer.clone(),
            free_tries: self.ticket.free_tries + u32::from(is_free),
        }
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
        InboxTransaction::of_batch(transaction)
            .record(reports)
            .await
    }
}

impl InboxTransaction {
    /// Records the reports, and commits.
    pub(crate) async fn record(
        mut self,
        reports: &[AttemptReport],
    ) -> Result<Vec<Recorded>, StoreError> {
        let ids = Vec::from_iter(reports.iter().map(|report| report.id));
        let locked = self.lock(&Search::by_ids(&ids)).await?;
        let mut events = BTreeMap::from_iter(locked.into_iter().map(|event| (event.id, event)));
        let mut moved = BTreeMap::new();
        let mut ended = EndedAttempts::new();
        let mut more = String::new();
        let mut recorded = vec![Recorded::default(); reports.len()];
        for (report, recorded) in reports.iter().zip(&mut recorded) {
            let AttemptReport {
                id,
                ticket,
                ref ending,
                keep_done,
                ..
            } = *report;
            let Some(event) = events.get_mut(&id) else {
                continue;
            };
            let running = event.progress.ticket();
            let trigger = Trigger::Ended {
                ticket,
                ending,
                keep_done,
            };
            let Some((_, transition)) = event.after(trigger) else {
                // With its key done, the event is done as soon as its running attempt ends.
                if matches!(ending, AttemptEnd::Succeeded) {
                    more += &record_done(self.0.dialect(), [id]);
                    event.key_is_done = true;
                    ended.insert((id, ticket.attempt), report.to_ended());
                }
                continue;
            };
            // One batch can have the reports of two attempts of an event.
            event.progress = transition.progress;
            moved.insert(id, (*event, transition));
            let state = transition.progress.state;
            *recorded = Recorded {
                state: Some(state),
                had_lease: running == Some(ticket),
            };

            // Nobody recovers a done event if the worker of its later attempt is killed.
            if let Some(later) = running.filter(|running| *running != ticket) {
                let overtaken = EndedAttempt {
                    cause: Some(OVERTAKEN.to_owned()),
                    ..EndedAttempt::default()
                };
                ended.insert((id, later.attempt), overtaken);
            }
            if matches!(ending, AttemptEnd::CutOff) && state == State::Pending {
                // It goes back to its place in the queue, and leaves no trace.
                more += &format!(
                    "UPDATE tower_webhook_inbox SET due_at = received_at WHERE id = {id} AND state || '' = 'pending';
                    DELETE FROM tower_webhook_inbox_attempts WHERE event_id = {id} AND number = {};",
                    ticket.attempt
                );
            } else {
                ended.insert((id, ticket.attempt), report.to_ended());
            }
        }
        if !ended.is_empty() {
            match end_attempts(self.0.dialect(), &ended) {
                (statement, values) if values.is_empty() => more = statement + ";" + &more,
                (statement, values) => drop(self.0.run(statement, values).await?),
            }
        }
        // The events come last, since saving them may take locks that new events wait for.
        self.save_and_commit(&Vec::from_iter(moved.into_values()), &more)
            .await?;
        Ok(recorded)
    }
}

fn end_attempts<'a>(dialect: &Dialect, ended: &'a EndedAttempts) -> (String, Vec<Value<'a>>) {
    let rows = ended.iter().map(|((id, number), attempt)| {
        let answer = &attempt.answer;
        [
            Value::integer(*id),
            Value::integer(*number),
            Value::Text(attempt.cause.as_deref()),
            Value::Bytes(Some(&*answer.body).filter(|body| !body.is_empty())),
            Value::Integer(answer.status.map(|status| status.as_u16().into())),
            Value::Integer(answer.duration.map(millis)),
            Value::integer(attempt.free_tries),
        ]
    });
    let columns = [
        "event_id", "number", "cause", "answer", "status", "duration", "repeats",
    ];
    let (ended, values) = table("ended", columns, 2, rows);
    let statement = format!(
        "UPDATE tower_webhook_inbox_attempts AS attempt SET ended_at = {now}, cause = ended.cause, answer = ended.answer,
            status = ended.status, duration = ended.duration, repeats = ended.repeats
        FROM {ended} WHERE attempt.event_id = ended.event_id AND attempt.number = ended.number",
        now = dialect.now,
    );
    (statement, values)
}
