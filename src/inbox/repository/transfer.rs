//! Reads and writes whole tables, to move an inbox to another database.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value as Json};

use self::ColumnKind::{Binary, Expiry, Hash, Number, StateName, Words};
use super::handle::{Format, Repository};
use super::order::WAITING;
use crate::backend::{Key, StoreError};
use crate::inbox::batch_size::count_in_batch;
use crate::inbox::state::State;
use crate::sql::{Row, Transaction, Value, list, placeholders};

/// A page ends with the row that brings it to either of these.
const ROWS_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 8 << 20;

/// The name of a kind of row, and the values of its columns. Those that are `NULL` are left out.
pub(crate) type Record = (&'static str, Map<String, Json>);

#[derive(Clone, Copy, PartialEq)]
enum ColumnKind {
    /// The least and the greatest that it may be. Workers and lists fail on others, or overflow.
    Number(i64, i64),
    Words,
    /// It is written in base64.
    Binary,
    /// Workers fail on a key of another length, and on a state that they do not know.
    Hash,
    StateName,
    /// `tower_webhook_done.expires_at`, which is written as a number.
    Expiry,
}

/// It leaves room for the ids of later events.
const ID: ColumnKind = Number(1, i64::MAX / 2);
/// It is negative if several events share the request.
const REQUEST_ID: ColumnKind = Number(i64::MIN, i64::MAX);
/// Two of them add up to a `u32`.
const COUNT: ColumnKind = Number(0, i32::MAX as i64);
/// A time or a duration.
const MILLIS: ColumnKind = Number(0, WAITING);
const STATUS: ColumnKind = Number(100, 999);
const ORDER_KEY: ColumnKind = Number(1, i64::MAX);

struct Table {
    record: &'static str,
    name: &'static str,
    /// Those of format 1 come first, and the primary key is at the start.
    columns: &'static [(&'static str, ColumnKind)],
    key_columns: usize,
    in_format_one: usize,
    /// What to do about a row that is there already.
    on_conflict: &'static str,
}

/// The counts are left to the triggers, and an alert is raised again if its cause still holds.
#[rustfmt::skip]
const TABLES: &[Table] = &[
    Table {
        record: "event", name: "tower_webhook_inbox", key_columns: 1, in_format_one: 14, on_conflict: "",
        columns: &[
            ("id", ID), ("key", Hash), ("scope", Words), ("state", StateName), ("due_at", MILLIS),
            ("attempts", COUNT), ("earlier_attempts", COUNT), ("lost_attempts", COUNT), ("received_at", MILLIS),
            ("retention", MILLIS), ("size", COUNT), ("event_type", Words), ("dedup_key", Words), ("tenant", Words),
            ("endpoint", Words), ("request_id", REQUEST_ID), ("order_key", ORDER_KEY), ("free_tries", COUNT), ("remark", Words),
        ],
    },
    Table {
        record: "request", name: "tower_webhook_inbox_requests", key_columns: 1, in_format_one: 3, on_conflict: "",
        columns: &[("event_id", REQUEST_ID), ("head", Words), ("body", Binary)],
    },
    Table {
        record: "attempt", name: "tower_webhook_inbox_attempts", key_columns: 2, in_format_one: 5, on_conflict: "",
        columns: &[
            ("event_id", ID), ("number", COUNT), ("started_at", MILLIS), ("ended_at", MILLIS), ("cause", Words),
            ("status", STATUS), ("answer", Binary), ("duration", MILLIS), ("repeats", COUNT),
        ],
    },
    Table {
        record: "done_key", name: "tower_webhook_done", key_columns: 1, in_format_one: 2,
        on_conflict: "ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at
            WHERE excluded.expires_at > tower_webhook_done.expires_at",
        columns: &[("key", Hash), ("expires_at", Expiry)],
    },
    Table {
        record: "rejected", name: "tower_webhook_inbox_rejected", key_columns: 1, in_format_one: 0, on_conflict: "",
        columns: &[
            ("id", ID), ("scope", Words), ("received_at", MILLIS), ("code", Words), ("size", COUNT),
            ("head", Words), ("body", Binary),
        ],
    },
    Table {
        record: "scope", name: "tower_webhook_inbox_scopes", key_columns: 1, in_format_one: 0,
        on_conflict: "ON CONFLICT DO NOTHING",
        columns: &[
            ("scope", Words), ("scheme", Words), ("sender", Words), ("target", Words), ("secrets", Words),
            ("process", Words), ("expires_at", MILLIS), ("has_worker", COUNT), ("endpoint", Words), ("alias", Words),
        ],
    },
    Table {
        record: "queue", name: "tower_webhook_inbox_queues", key_columns: 1, in_format_one: 0,
        on_conflict: "ON CONFLICT (scope) DO UPDATE SET paused_at = coalesce(excluded.paused_at, tower_webhook_inbox_queues.paused_at)",
        columns: &[("scope", Words), ("paused_at", MILLIS)],
    },
];

/// Reads every table as it was at one moment.
pub(crate) struct TableReader {
    transaction: Box<dyn Transaction>,
    format: Format,
    tables: &'static [Table],
    /// The last row that was read from the first of them.
    last: Option<Map<String, Json>>,
}

/// Writes rows in one transaction.
pub(crate) struct TableWriter {
    transaction: Box<dyn Transaction>,
    /// The table of the rows that have yet to be written.
    table: &'static Table,
    rows: Vec<Vec<Option<Cell>>>,
    bytes: usize,
}

enum Cell {
    Number(i64),
    Words(String),
    Binary(Vec<u8>),
}

impl Repository {
    /// Returns `false` if the database cannot copy itself to a file.
    #[cfg(feature = "sqlite")]
    pub(crate) async fn copy_to(&self, path: &std::path::Path) -> Result<bool, StoreError> {
        self.database.copy_to(path).await
    }

    pub(crate) async fn read_tables(&self) -> Result<TableReader, StoreError> {
        Ok(TableReader {
            transaction: self.database.clone().snapshot().await?,
            format: self.format,
            tables: TABLES,
            last: None,
        })
    }

    /// Events must keep their ids, because the gateway's `webhook-id` can depend on them. So this fails
    /// if there are events already.
    pub(crate) async fn write_tables(&self) -> Result<TableWriter, StoreError> {
        if self.format == Format::One {
            return Err(StoreError::config(
                "the inbox has stored format 1; migrate it first",
            ));
        }
        let mut transaction = self.begin().await?.0;
        // The rows may come through a pipe.
        transaction
            .execute(transaction.dialect().allow_pauses.to_owned())
            .await?;
        let query = "SELECT id AS value FROM tower_webhook_inbox LIMIT 1".to_owned();
        if !transaction
            .fetch::<i64>(query, Vec::new())
            .await?
            .is_empty()
        {
            return Err(StoreError::config(
                "the inbox has events already, whose ids would clash; import into a new inbox, before a service uses it",
            ));
        }
        Ok(TableWriter {
            transaction,
            table: &TABLES[0],
            rows: Vec::new(),
            bytes: 0,
        })
    }
}

impl TableReader {
    /// The next rows. There are none once every table has been read.
    pub(crate) async fn next(&mut self) -> Result<Vec<Record>, StoreError> {
        while let Some((table, rest)) = self.tables.split_first() {
            let rows = self.page(table).await?;
            self.last = rows.last().map(|row| {
                let key = table.columns[..table.key_columns].iter();
                key.filter_map(|(name, _)| Some(((*name).to_owned(), row.get(*name)?.clone())))
                    .collect()
            });
            if !rows.is_empty() {
                return Ok(rows.into_iter().map(|row| (table.record, row)).collect());
            }
            self.tables = rest;
        }
        Ok(Vec::new())
    }

    pub(crate) async fn close(self) -> Result<(), StoreError> {
        self.transaction.commit().await
    }

    async fn page(&mut self, table: &Table) -> Result<Vec<Map<String, Json>>, StoreError> {
        let columns = match self.format {
            Format::One => &table.columns[..table.in_format_one],
            Format::Current => table.columns,
        };
        let Some(key) = columns.get(..table.key_columns) else {
            return Ok(Vec::new());
        };
        let last = self
            .last
            .take()
            .map(|last| to_cells(key, last))
            .transpose()?;
        let values = Vec::from_iter(last.iter().flatten().flatten().map(Cell::value));
        let key = list(key.iter().map(|(name, _)| name));
        let after = match values.len() {
            0 => "true".to_owned(),
            count => format!("({key}) > {}", placeholders(1, count)),
        };
        let rows = format!("FROM {} WHERE {after} ORDER BY {key} LIMIT", table.name);

        let mut limit = ROWS_AT_ONCE;
        if columns.iter().any(|(name, _)| *name == "body") {
            let query = format!("SELECT CAST(length(body) AS bigint) AS value {rows} {limit}");
            let sizes: Vec<usize> = self.transaction.fetch(query, values.clone()).await?;
            limit = count_in_batch(sizes, BYTES_AT_ONCE);
        }
        let expires_at = self.transaction.dialect().expires_at;
        let names = list(columns.iter().map(|(name, kind)| match kind {
            Expiry => format!("{expires_at} AS {name}"),
            _ => (*name).to_owned(),
        }));
        let rows = self
            .transaction
            .run(format!("SELECT {names} {rows} {limit}"), values)
            .await?;
        let rows = rows
            .into_iter()
            .map(|row| to_json(columns, &*row).map_err(StoreError::new));
        rows.collect()
    }
}

impl TableWriter {
    /// Returns the name of the record's kind.
    pub(crate) async fn push(
        &mut self,
        record: &str,
        row: Map<String, Json>,
    ) -> Result<&'static str, StoreError> {
        let table = TABLES.iter().find(|table| table.record == record);
        let table = table
            .ok_or_else(|| StoreError::config("this release does not know its kind of record"))?;
        let cells = to_cells(table.columns, row)?;
        if table.record != self.table.record
            || self.rows.len() >= ROWS_AT_ONCE
            || self.bytes >= BYTES_AT_ONCE
        {
            self.flush().await?;
            self.table = table;
        }
        self.bytes += cells.iter().flatten().map(Cell::size).sum::<usize>();
        self.rows.push(cells);
        Ok(table.record)
    }

    pub(crate) async fn commit(mut self) -> Result<(), StoreError> {
        self.flush().await?;
        self.transaction.commit().await
    }

    async fn flush(&mut self) -> Result<(), StoreError> {
        let (table, dialect) = (self.table, self.transaction.dialect());
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        if rows.is_empty() {
            return Ok(());
        }
        // Rejected requests get new ids, in the same order.
        let skipped = usize::from(table.record == "rejected");
        let mut own_ids = "";
        let ids = rows.iter().filter_map(|row| match row.first()? {
            Some(Cell::Number(id)) => Some(id),
            _ => None,
        });
        if let Some(id) = ids.max().filter(|_| table.record == "event") {
            self.transaction
                .execute((dialect.reserve_ids)(table.name, *id))
                .await?;
            own_ids = dialect.own_ids;
        }
        let columns = &table.columns[skipped..];
        let mut values = Vec::new();
        let tuples = rows.iter().map(|row| {
            let cells = row[skipped..].iter().zip(columns).map(|cell| match cell {
                (None, _) => "NULL".to_owned(),
                (Some(Cell::Number(time)), (_, Expiry)) => (dialect.expiry)(&time.to_string()),
                (Some(Cell::Number(number)), _) => number.to_string(),
                (Some(cell), _) => {
                    values.push(cell.value());
                    "?".to_owned()
                }
            });
            format!("({})", list(cells))
        });
        let statement = format!(
            "INSERT INTO {name} ({columns}) {own_ids} VALUES {tuples} {on_conflict}",
            name = table.name,
            columns = list(columns.iter().map(|(name, _)| name)),
            tuples = list(tuples),
            on_conflict = table.on_conflict,
        );
        self.transaction.run(statement, values).await.map(drop)
    }
}

impl Cell {
    fn value(&self) -> Value<'_> {
        match self {
            Self::Number(number) => Value::integer(*number),
            Self::Words(text) => Value::text(text),
            Self::Binary(bytes) => Value::bytes(bytes),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Number(_) => 8,
            Self::Words(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
        }
    }
}

fn to_json(columns: &[(&str, ColumnKind)], row: &dyn Row) -> sqlx::Result<Map<String, Json>> {
    let mut json = Map::new();
    for (name, kind) in columns {
        let value = match kind {
            Number(..) | Expiry => row.integer(name)?.map(Json::from),
            Words | StateName => row.text(name)?.map(Json::from),
            Binary | Hash => row
                .bytes(name)?
                .map(|bytes| BASE64_STANDARD.encode(bytes).into()),
        };
        json.extend(value.map(|value| ((*name).to_owned(), value)));
    }
    Ok(json)
}

fn to_cells(
    columns: &[(&str, ColumnKind)],
    mut row: Map<String, Json>,
) -> Result<Vec<Option<Cell>>, StoreError> {
    let within = |number: &serde_json::Number, range: RangeInclusive<i64>| {
        let number = number.as_i64().filter(|number| range.contains(number));
        number.map(Cell::Number)
    };
    let cells = columns.iter().enumerate().map(|(index, (name, kind))| {
        let cell = match (row.remove(*name), kind) {
            // SQLite would make up a missing id.
            (None | Some(Json::Null), _) if index == 0 => None,
            (None | Some(Json::Null), _) => return Ok(None),
            (Some(Json::Number(number)), Number(least, most)) => within(&number, *least..=*most),
            (Some(Json::Number(number)), Expiry) => within(&number, 0..=WAITING),
            (Some(Json::String(text)), Words) => Some(Cell::Words(text)),
            (Some(Json::String(text)), Binary) => {
                BASE64_STANDARD.decode(text).ok().map(Cell::Binary)
            }
            (Some(Json::String(text)), Hash) => BASE64_STANDARD
                .decode(text)
                .ok()
                .filter(|key| key.len() == size_of::<Key>())
                .map(Cell::Binary),
            (Some(Json::String(text)), StateName) => text
                .parse::<State>()
                .ok()
                .map(|state| Cell::Words(state.to_string())),
            _ => None,
        };
        cell.map(Some)
            .ok_or_else(|| StoreError::config(format!("its {name} is not as an export writes it")))
    });
    let cells = cells.collect::<Result<_, _>>()?;
    match row.keys().next() {
        Some(name) => Err(StoreError::config(format!(
            "this release does not know its field {name:.40?}"
        ))),
        None => Ok(cells),
    }
}
