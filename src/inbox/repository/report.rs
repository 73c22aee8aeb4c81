//! Records how attempts ended.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{key_is_done, without_nul};
use crate::backend::StoreError;
use crate::inbox::state::State;
use crate::sql::{Dialect, Transaction, Value, Write, list, placeholders};

const OVERTAKEN: &str = "an earlier attempt succeeded while this one was running";

#[derive(Clone)]
pub(crate) struct Report {
    pub(crate) id: i64,
    pub(crate) attempt: u32,
    pub(crate) ending: Ending,
    pub(crate) keep_done: Duration,
}

#[derive(Clone)]
pub(crate) enum Ending {
    Succeeded,
    Failed(Failure),
    /// A shutdown has stopped the handler, and the attempt does not count.
    CutOff,
}

#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) cause: String,
    /// It is stored after the cause, and never logged.
    pub(crate) detail: Option<Arc<str>>,
    /// The delay before the next attempt, if there is to be one.
    pub(crate) retry_in: Option<Duration>,
    /// Its worker never reported.
    pub(crate) is_lost: bool,
}

impl Failure {
    fn stored_cause(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{}: {}", self.cause, without_nul(detail)),
            None => self.cause.clone(),
        }
    }
}

/// What a report did.
#[derive(Clone, Copy)]
pub(crate) struct Recorded {
    /// The event's new state, unless the report changed nothing.
    pub(crate) state: Option<State>,
    /// Whether the attempt still held the lease on its event.
    pub(crate) had_lease: bool,
    /// The later attempt that was running when this one made the event done. Its row ends too,
    /// since nobody recovers a done event if that attempt's worker is killed.
    overtaken: Option<u32>,
}

/// The attempts that have ended, by event and number, each with its cause if it failed.
type Causes = BTreeMap<(i64, u32), Option<String>>;

/// The columns that a report reads or changes.
struct Event {
    state: State,
    attempts: u32,
    lost_attempts: u32,
    key_is_done: bool,
    /// The time from now to its new `due_at`, once a report has changed it.
    due_in: Option<Duration>,
}

impl Event {
    fn apply(&mut self, report: &Report) -> Recorded {
        let running = (self.state == State::Running).then_some(self.attempts);
        let had_lease = running == Some(report.attempt);
        let next = match &report.ending {
            // The work did happen, however late it is reported.
            Ending::Succeeded => Some((State::Done, report.keep_done)),
            _ if !had_lease => None,
            _ if self.key_is_done => Some((State::Done, report.keep_done)),
            Ending::Failed(failure) => {
                self.lost_attempts = if failure.is_lost {
                    self.lost_attempts + 1
                } else {
                    0
                };
                Some(match failure.retry_in {
                    Some(delay) => (State::Pending, delay),
                    None => (State::Dead, Duration::ZERO),
                })
            }
            Ending::CutOff => {
                self.attempts -= 1;
                Some((State::Pending, Duration::ZERO))
            }
        };
        if let Some((state, due_in)) = next {
            self.state = state;
            self.due_in = Some(due_in);
        }
        Recorded {
            state: next.map(|(state, _)| state),
            had_lease,
            overtaken: running.filter(|_| next.is_some() && !had_lease),
        }
    }
}

impl Write for Report {
    type Output = Recorded;

    async fn apply(
        reports: &[Self],
        transaction: &mut dyn Transaction,
        dialect: &Dialect,
    ) -> Result<Vec<Recorded>, StoreError> {
        let mut events = lock_events(reports, transaction, dialect).await?;
        let deleted = Recorded {
            state: None,
            had_lease: false,
            overtaken: None,
        };
        let record = |report: &Self| {
            events
                .get_mut(&report.id)
                .map_or(deleted, |event| event.apply(report))
        };
        let recorded: Vec<Recorded> = reports.iter().map(record).collect();

        let mut ended = Causes::new();
        let mut statements = update_events(&events, dialect);
        for (report, recorded) in reports.iter().zip(&recorded) {
            let Report { id, attempt, .. } = *report;
            if let Some(later) = recorded.overtaken {
                ended.insert((id, later), Some(OVERTAKEN.to_owned()));
            }
            match (&report.ending, recorded.state) {
                (_, None) => {}
                (Ending::CutOff, Some(State::Pending)) => {
                    statements += &format!(
                        "DELETE FROM tower_webhook_inbox_attempts WHERE event_id = {id} AND number = {attempt};"
                    );
                }
                (Ending::Failed(failure), _) => {
                    ended.insert((id, attempt), Some(failure.stored_cause()));
                }
                _ => {
                    ended.insert((id, attempt), None);
                }
            }
        }
        if !statements.is_empty() {
            transaction.execute(statements).await?;
        }
        end_attempts(&ended, transaction, dialect).await?;
        Ok(recorded)
    }
}

/// In the order of their ids, so that two batches cannot deadlock.
async fn lock_events(
    reports: &[Report],
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> Result<BTreeMap<i64, Event>, StoreError> {
    let query = format!(
        "SELECT id, state, attempts, lost_attempts, {key_is_done} FROM tower_webhook_inbox AS event
        WHERE id IN ({ids}) ORDER BY id {lock}",
        key_is_done = key_is_done(dialect),
        ids = list(reports.iter().map(|report| report.id)),
        lock = dialect.lock,
    );
    let mut events = BTreeMap::new();
    for row in transaction.fetch(query, Vec::new()).await? {
        let event = Event {
            state: row.text(1)?.parse().map_err(StoreError::new)?,
            attempts: row.number(2)?,
            lost_attempts: row.number(3)?,
            key_is_done: row.flag(4)?,
            due_in: None,
        };
        events.insert(row.integer(0)?, event);
    }
    Ok(events)
}

/// The statements that write the changed events back, and record the keys of the done ones.
fn update_events(events: &BTreeMap<i64, Event>, dialect: &Dialect) -> String {
    let mut rows = Vec::new();
    let mut done = Vec::new();
    for (id, event) in events {
        let Event {
            state,
            attempts,
            lost_attempts,
            ..
        } = event;
        let Some(due_in) = event.due_in else { continue };
        let due_in = due_in.as_millis();
        rows.push(format!(
            "({id}, '{state}', {attempts}, {lost_attempts}, {due_in})"
        ));
        if *state == State::Done && !event.key_is_done {
            done.push(id);
        }
    }
    let now = dialect.now;
    let mut statements = String::new();
    if !rows.is_empty() {
        statements += &format!(
            "WITH changed (id, state, attempts, lost_attempts, due_in) AS (VALUES {rows})
            UPDATE tower_webhook_inbox AS event SET state = changed.state, attempts = changed.attempts,
                lost_attempts = changed.lost_attempts, due_at = {now} + changed.due_in
            FROM changed WHERE event.id = changed.id;",
            rows = list(rows),
        );
    }
    if !done.is_empty() {
        statements += &format!(
            "INSERT INTO tower_webhook_done (key, expires_at)
            SELECT key, {expiry} FROM tower_webhook_inbox WHERE id IN ({ids}) ORDER BY key
            ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at;",
            expiry = (dialect.expiry)(&format!("{now} + retention")),
            ids = list(done),
        );
    }
    statements
}

async fn end_attempts(
    ended: &Causes,
    transaction: &mut dyn Transaction,
    dialect: &Dialect,
) -> Result<(), StoreError> {
    if ended.is_empty() {
        return Ok(());
    }
    let statement = format!(
        "WITH ended (event_id, number, cause) AS (VALUES {rows})
        UPDATE tower_webhook_inbox_attempts AS attempt SET ended_at = {now}, cause = ended.cause
        FROM ended WHERE attempt.event_id = ended.event_id AND attempt.number = ended.number",
        rows = placeholders(ended.len(), 3),
        now = dialect.now,
    );
    let values = ended.iter().flat_map(|(&(id, number), cause)| {
        [
            Value::Integer(id),
            Value::Integer(number.into()),
            Value::Text(cause.as_deref()),
        ]
    });
    transaction
        .fetch(statement, values.collect())
        .await
        .map(drop)
}
