//! Locks events, and writes their transitions. Every change of state goes through here.

use super::handle::{Format, InboxTransaction};
use super::order::{self, WAITING};
use super::search::Search;
use crate::backend::{Key, StoreError};
use crate::inbox::state::State;
use crate::inbox::transition::{Due, Progress, Transition, Trigger};
use crate::sql::{Column, Dialect, FromRow, NO_NUMBER, Row, done_keys, list, row};

/// The columns of a [`Progress`]. Reading a column takes much of a worker's time on SQLite, so the
/// counters that only a failure changes share one, which is `NULL` for most events.
pub(super) fn progress(format: Format) -> String {
    format!(
        "state, attempts, {order_key} AS order_key,
        CASE WHEN earlier_attempts + lost_attempts + coalesce({free_tries}, 0) > 0 OR {remark} IS NOT NULL
            THEN earlier_attempts || ' ' || lost_attempts || ' ' || coalesce({free_tries}, 0) || ' ' || coalesce(CAST({remark} AS text), '')
        END AS failures",
        order_key = format.or_null("order_key"),
        free_tries = format.or_null("free_tries"),
        remark = format.or_null("remark"),
    )
}

impl FromRow for Progress {
    fn read(row: &dyn Row, _: &str) -> Result<Self, StoreError> {
        let failures = row.text("failures").map_err(StoreError::new)?;
        let mut words = failures.unwrap_or_default().split_whitespace();
        let remark = words.clone().nth(3);
        let mut count = || {
            words
                .next()
                .map_or(Ok(0), str::parse)
                .map_err(StoreError::new)
        };
        Ok(Self {
            state: FromRow::read(row, "state")?,
            attempts: FromRow::read(row, "attempts")?,
            earlier_attempts: count()?,
            lost_attempts: count()?,
            free_tries: count()?,
            is_singled_out: remark == Some("singled_out"),
            is_ignored: remark == Some("ignored"),
            is_ordered: i64::get(row, "order_key")?.is_some(),
        })
    }
}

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
        pub(super) progress: Progress,
        pub(super) key_is_done: bool,
        pub(super) order_key: Option<i64>,
    }
}

row! {
    pub(super) struct KeyedEvent {
        pub(super) event: LockedEvent,
        pub(super) key: Key,
    }
}

/// An event, and what it becomes.
pub(super) type Moved = (LockedEvent, Transition);

impl LockedEvent {
    /// Its columns, in `tower_webhook_inbox AS event`.
    pub(super) fn columns(dialect: &Dialect, format: Format) -> String {
        let key_is_done = done_keys::is_done(dialect, "event.key");
        format!("id, {}, {key_is_done} AS key_is_done", progress(format))
    }

    pub(super) fn after(self, trigger: Trigger<'_>) -> Option<Moved> {
        Some((self, self.progress.after(trigger, self.key_is_done)?))
    }
}

impl InboxTransaction {
    /// Locks events in the order of their ids, so that two transactions cannot deadlock.
    pub(super) async fn lock(&mut self, search: &Search) -> Result<Vec<LockedEvent>, StoreError> {
        self.lock_reading("", search).await
    }

    pub(super) async fn lock_with_keys(
        &mut self,
        search: &Search,
    ) -> Result<Vec<KeyedEvent>, StoreError> {
        self.lock_reading("key,", search).await
    }

    async fn lock_reading<R: FromRow>(
        &mut self,
        more: &str,
        search: &Search,
    ) -> Result<Vec<R>, StoreError> {
        let dialect = self.0.dialect();
        let query = format!(
            "SELECT {more} {columns} FROM tower_webhook_inbox AS event WHERE {search} ORDER BY id {lock}",
            columns = LockedEvent::columns(dialect, self.1),
            lock = dialect.lock,
        );
        self.0.fetch(query, search.values()).await
    }

    /// Writes the transitions, records the keys of the events that have become done, and passes on
    /// the turns of their order keys. The statements in `more` go in the same round trip.
    pub(super) async fn save(&mut self, moved: &[Moved], more: &str) -> Result<(), StoreError> {
        self.execute(self.saving(moved, more)).await
    }

    /// Does the same, and commits in that round trip too.
    pub(super) async fn save_and_commit(
        self,
        moved: &[Moved],
        more: &str,
    ) -> Result<(), StoreError> {
        let statements = self.saving(moved, more);
        self.0.commit_after(statements).await
    }

    fn saving(&self, moved: &[Moved], more: &str) -> String {
        let dialect = self.0.dialect();
        let mut statements = update(dialect, self.1, moved);
        let needs_record =
            |(event, next): &&Moved| next.progress.state == State::Done && !event.key_is_done;
        statements += &record_done(
            dialect,
            moved.iter().filter(needs_record).map(|(event, _)| event.id),
        );
        statements += more;
        let gives_way = |(_, next): &&Moved| {
            matches!(next.progress.state, State::Done | State::Dead) || next.due == Due::InItsTurn
        };
        let keys = moved
            .iter()
            .filter(gives_way)
            .filter_map(|(event, _)| event.order_key);
        statements + &order::lock_and_release(dialect, &Vec::from_iter(keys))
    }
}

/// The statement that records the keys of these events as done.
pub(super) fn record_done(dialect: &Dialect, ids: impl IntoIterator<Item = i64>) -> String {
    match &*list(ids) {
        "" => String::new(),
        ids => done_keys::record(dialect, &format!("tower_webhook_inbox WHERE id IN ({ids})")),
    }
}

fn update(dialect: &Dialect, format: Format, moved: &[Moved]) -> String {
    const COLUMNS: [&str; 7] = [
        "state",
        "attempts",
        "earlier_attempts",
        "lost_attempts",
        "due_at",
        "free_tries",
        "remark",
    ];
    let Some((_, first)) = moved.first() else {
        return String::new();
    };
    let columns = match format {
        Format::One => &COLUMNS[..5],
        Format::Current => &COLUMNS,
    };
    let set = |values: [String; 7]| {
        let pairs = columns.iter().zip(values);
        list(pairs.map(|(column, value)| match *column {
            // The value is a delay, or `NULL` for an event that waits for its turn.
            "due_at" => format!("due_at = coalesce({} + {value}, {WAITING})", dialect.now),
            _ => format!("{column} = {value}"),
        }))
    };
    // The events of a batch mostly move alike, and then need no join.
    if moved.iter().all(|(_, transition)| transition == first) {
        let ids = list(moved.iter().map(|(event, _)| event.id));
        return format!(
            "UPDATE tower_webhook_inbox SET {} WHERE id IN ({ids});",
            set(values(first))
        );
    }
    let rows = moved
        .iter()
        .map(|(event, next)| format!("({}, {})", event.id, list(values(next))));
    format!(
        "WITH moved (id, {columns}) AS (VALUES {rows})
        UPDATE tower_webhook_inbox AS event SET {set} FROM moved WHERE event.id = moved.id;",
        columns = list(COLUMNS),
        rows = list(rows),
        set = set(COLUMNS.map(|column| format!("moved.{column}"))),
    )
}

fn values(Transition { progress, due }: &Transition) -> [String; 7] {
    let remark = match due {
        _ if progress.is_ignored => "'ignored'",
        _ if progress.is_singled_out => "'singled_out'",
        Due::AtLatestIn(_) => "'unavailable'",
        Due::In(_) | Due::InItsTurn => "NULL",
    };
    [
        format!("'{}'", progress.state),
        progress.attempts.to_string(),
        progress.earlier_attempts.to_string(),
        progress.lost_attempts.to_string(),
        due.delay()
            .map_or(NO_NUMBER.to_owned(), |it| it.as_millis().to_string()),
        progress.free_tries.to_string(),
        remark.to_owned(),
    ]
}
