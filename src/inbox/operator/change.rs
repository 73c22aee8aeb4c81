//! The operations that change events, in batches that hold no lock for long.

use super::read::find_ids;
use crate::backend::{StoreError, StoreErrorKind};
use crate::inbox::filter::Filter;
use crate::inbox::handle::Inbox;
use crate::inbox::repository::purge::{ROWS_AT_ONCE, delete_found, forget_keys};
use crate::inbox::repository::restart;
use crate::inbox::state::State;
use crate::sql::{Database, Value, list};

#[derive(Clone, Copy)]
enum Change {
    Retry,
    Replay,
    Delete,
}

impl Change {
    /// Refuses a filter that the caller cannot have meant.
    fn check(self, filter: &Filter) -> Result<(), StoreError> {
        let fault = match (self, filter.wanted_state()) {
            _ if !filter.is_explicit() => {
                "the filter has no condition; to change every event, use Filter::all"
            }
            (Self::Retry, Some(State::Done)) => {
                "a done event is not retried; to run it again, use Inbox::replay"
            }
            (Self::Replay, Some(State::Pending | State::Dead)) => {
                "only a done event is replayed; to run another event, use Inbox::retry"
            }
            _ => return Ok(()),
        };
        Err(StoreError::with_kind(StoreErrorKind::Misuse, fault))
    }

    /// The filter's condition, narrowed to the states that this change applies to.
    fn condition(self, filter: &Filter) -> (String, Vec<Value<'_>>) {
        let states = match self {
            Self::Retry => "'pending', 'dead'",
            Self::Replay => "'done'",
            Self::Delete => "'pending', 'done', 'dead'",
        };
        let (condition, values) = filter.condition();
        (format!("{condition} AND state || '' IN ({states})"), values)
    }
}

/// Changing events.
///
/// Each of these methods changes only the events that match its filter when it begins, and that
/// still match when it reaches them. None of them changes a running event.
impl Inbox {
    /// Schedules the dead and pending events that match `filter` to run now, and returns their
    /// number.
    ///
    /// The events become pending, and their retry delays start again from the first one. A done
    /// event is not changed: only [`replay`](Self::replay) runs it again.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// // Retry everything that has failed.
    /// inbox.retry(&Filter::new().state(State::Dead)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all), or asks for done events. It also fails
    /// if the database cannot be written, and then some of the events may already have been changed.
    pub async fn retry(&self, filter: &Filter) -> Result<u64, StoreError> {
        let count = self.change(filter, Change::Retry).await;
        self.wake_workers();
        count
    }

    /// Schedules the done events that match `filter` to run again, and returns their number.
    ///
    /// **Their handler runs again, and can commit again**, because the inbox forgets that they were
    /// done.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// inbox.replay(&Filter::new().ids([42])).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all), or asks for dead or pending events. It
    /// also fails if the database cannot be written, and then some of the events may already have
    /// been changed.
    pub async fn replay(&self, filter: &Filter) -> Result<u64, StoreError> {
        let count = self.change(filter, Change::Replay).await;
        self.wake_workers();
        count
    }

    /// Deletes the events that match `filter` together with their requests, and returns their
    /// number. On SQLite, it also erases their bytes from the file and its log.
    ///
    /// The inbox keeps the key of a done event, so a redelivery of it is still a duplicate. **A
    /// pending or dead event is lost**, unless its sender sends it again.
    ///
    /// ```no_run
    /// use std::time::{Duration, SystemTime};
    ///
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// let last_month = SystemTime::now() - Duration::from_secs(30 * 86_400);
    /// let deleted = inbox.delete(&Filter::new().state(State::Dead).until(last_month)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all). It also fails if the database cannot be
    /// written, and then some of the events may already have been deleted. If only the erasure
    /// has failed, the next call finishes it, even if no event matches.
    pub async fn delete(&self, filter: &Filter) -> Result<u64, StoreError> {
        let count = self.change(filter, Change::Delete).await?;
        self.database().erase_deleted().await?;
        Ok(count)
    }

    async fn change(&self, filter: &Filter, change: Change) -> Result<u64, StoreError> {
        change.check(filter)?;
        let database = self.database();
        // The search can take long, so it is made outside the transactions, which check again.
        let ids = find_ids(database, change.condition(filter)).await?;
        let mut batch = filter.clone();
        let mut count = 0;
        for ids in ids.chunks(ROWS_AT_ONCE) {
            batch = batch.ids(ids.iter().copied());
            let (condition, values) = change.condition(&batch);
            let query = format!(
                "SELECT id, size, key, state = 'done' FROM tower_webhook_inbox
                WHERE {condition} ORDER BY id {lock}",
                lock = database.dialect().lock,
            );
            count += match change {
                Change::Retry | Change::Replay => make_pending(database, query, values).await?,
                Change::Delete => delete_found(database, &query, &values).await?,
            };
        }
        Ok(count)
    }
}

/// `query` locks its rows. Each has an event's id, its size, its key, and whether it is done.
async fn make_pending(
    database: &dyn Database,
    query: String,
    values: Vec<Value<'_>>,
) -> Result<u64, StoreError> {
    let mut transaction = database.write().await?;
    let mut ids = Vec::new();
    let mut done_keys = Vec::new();
    for row in transaction.fetch(query, values).await? {
        ids.push(row.integer(0)?);
        if row.flag(3)? {
            done_keys.push(row.key(2)?);
        }
    }
    if !ids.is_empty() {
        forget_keys(&mut *transaction, &done_keys).await?;
        let statement = format!(
            "UPDATE tower_webhook_inbox SET {restart} WHERE id IN ({ids})",
            restart = restart(database.dialect()),
            ids = list(&ids),
        );
        transaction.execute(statement).await?;
    }
    transaction.commit().await?;
    Ok(ids.len() as u64)
}
