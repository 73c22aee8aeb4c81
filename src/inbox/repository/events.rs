//! Locks events, and writes their transitions. Every change of state goes through here.

use super::handle::InboxTransaction;
use super::search::Search;
use crate::backend::{Key, StoreError};
use crate::inbox::state::State;
use crate::inbox::transition::{Progress, Transition, Trigger};
use crate::sql::{Column, Dialect, Row, done_keys, from_row, list, row};

/// The columns of a [`Progress`].
pub(super) const PROGRESS: &str = "state, attempts, earlier_attempts, lost_attempts";

from_row!(Progress {
    state,
    attempts,
    earlier_attempts,
    lost_attempts
});

impl Column for State {
    fn get(row: &dyn Row, column: &str) -> Result<Option<Self>, StoreError> {
        let name = row.text(column).map_err(StoreError::new)?;
        name.map(str::parse).transpose().map_err(StoreError::new)
    }
}

row! {
    /// An event whose row this transaction has locked.
    #[derive(Clone, Copy)]
    pub(super) struct LockedEvent {
        pub(super) id: i64,
        pub(super) key: Key,
        pub(super) progress: Progress,
        pub(super) key_is_done: bool,
    }
}

/// An event, and what it becomes.
pub(super) type Moved = (LockedEvent, Transition);

impl LockedEvent {
    /// Its columns, in `tower_webhook_inbox AS event`.
    pub(super) fn columns(dialect: &Dialect) -> String {
        let key_is_done = done_keys::is_done(dialect, "event.key");
        format!("id, key, {PROGRESS}, {key_is_done} AS key_is_done")
    }

    pub(super) fn after(self, trigger: Trigger<'_>) -> Option<Moved> {
        Some((self, self.progress.after(trigger, self.key_is_done)?))
    }
}

impl InboxTransaction {
    /// Locks events in the order of their ids, so that two transactions cannot deadlock.
    pub(super) async fn lock(&mut self, search: &Search) -> Result<Vec<LockedEvent>, StoreError> {
        let dialect = self.0.dialect();
        let query = format!(
            "SELECT {columns} FROM tower_webhook_inbox AS event WHERE {search} ORDER BY id {lock}",
            columns = LockedEvent::columns(dialect),
            lock = dialect.lock,
        );
        self.0.fetch(query, search.values()).await
    }

    /// Writes the transitions, and records the keys of the events that have become done. The
    /// statements in `more` go in the same round trip.
    pub(super) async fn save(&mut self, moved: &[Moved], more: &str) -> Result<(), StoreError> {
        let Some((_, first)) = moved.first() else {
            return Ok(());
        };
        let dialect = self.0.dialect();
        let now = dialect.now;
        // The events of a batch mostly move alike, and then need no join.
        let mut statements = if moved.iter().all(|(_, transition)| transition == first) {
            let Progress {
                state,
                attempts,
                earlier_attempts,
                lost_attempts,
            } = first.progress;
            format!(
                "UPDATE tower_webhook_inbox SET state = '{state}', attempts = {attempts}, earlier_attempts = {earlier_attempts},
                    lost_attempts = {lost_attempts}, due_at = {now} + {due_in} WHERE id IN ({ids});",
                due_in = first.due_in.as_millis(),
                ids = list(moved.iter().map(|(event, _)| event.id)),
            )
        } else {
            let rows = moved.iter().map(|(event, Transition { progress, due_in })| {
                let Progress { state, attempts, earlier_attempts, lost_attempts } = progress;
                let (id, due_in) = (event.id, due_in.as_millis());
                format!("({id}, '{state}', {attempts}, {earlier_attempts}, {lost_attempts}, {due_in})")
            });
            format!(
                "WITH moved (id, {PROGRESS}, due_in) AS (VALUES {rows})
                UPDATE tower_webhook_inbox AS event SET state = moved.state, attempts = moved.attempts,
                    earlier_attempts = moved.earlier_attempts, lost_attempts = moved.lost_attempts, due_at = {now} + moved.due_in
                FROM moved WHERE event.id = moved.id;",
                rows = list(rows),
            )
        };
        let needs_record =
            |(event, next): &&Moved| next.progress.state == State::Done && !event.key_is_done;
        let ids = list(moved.iter().filter(needs_record).map(|(event, _)| event.id));
        if !ids.is_empty() {
            statements +=
                &done_keys::record(dialect, &format!("tower_webhook_inbox WHERE id IN ({ids})"));
        }
        self.0.execute(statements + more).await
    }
}
