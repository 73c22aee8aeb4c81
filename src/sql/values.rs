//! The values that go into a statement, and the rows that come out.

use std::fmt::Display;

use sqlx::{ColumnIndex, Decode, Encode, Type, query::Query};

use crate::backend::{Key, StoreError};

#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Integer(i64),
    Text(Option<&'a str>),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Some(text))
    }

    pub(crate) fn key(key: &'a Key) -> Self {
        Self::Bytes(key.as_bytes())
    }

    pub(super) fn bind<'q, D>(
        query: Query<'q, D, D::Arguments>,
        value: Self,
    ) -> Query<'q, D, D::Arguments>
    where
        D: sqlx::Database,
        i64: Encode<'a, D> + Type<D>,
        Option<&'a str>: Encode<'a, D> + Type<D>,
        &'a [u8]: Encode<'a, D> + Type<D>,
    {
        match value {
            Self::Integer(number) => query.bind(number),
            Self::Text(text) => query.bind(text),
            Self::Bytes(bytes) => query.bind(bytes),
        }
    }
}

/// `(?,?),(?,?),(?,?)` for three rows of two columns.
pub(crate) fn placeholders(rows: usize, columns: usize) -> String {
    let row = format!("({})", vec!["?"; columns].join(","));
    vec![row.as_str(); rows].join(",")
}

/// Joins numbers, or rows of numbers, with commas.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(",")
}

pub(crate) type Rows = Vec<Box<dyn Row>>;

/// A row of either database.
pub(crate) trait Row: Send + Sync {
    fn optional_integer(&self, column: usize) -> Result<Option<i64>, StoreError>;
    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError>;
    fn optional_bytes(&self, column: usize) -> Result<Option<&[u8]>, StoreError>;
    fn flag(&self, column: usize) -> Result<bool, StoreError>;

    fn integer(&self, column: usize) -> Result<i64, StoreError> {
        self.optional_integer(column)?.ok_or_else(|| bad(column))
    }

    fn number(&self, column: usize) -> Result<u32, StoreError> {
        self.integer(column)?.try_into().map_err(|_| bad(column))
    }

    fn text(&self, column: usize) -> Result<&str, StoreError> {
        self.optional_text(column)?.ok_or_else(|| bad(column))
    }

    fn key(&self, column: usize) -> Result<Key, StoreError> {
        let bytes = self.optional_bytes(column)?.unwrap_or_default();
        bytes.try_into().map(Key).map_err(|_| bad(column))
    }
}

impl<R> Row for R
where
    R: sqlx::Row,
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> bool: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r str: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r [u8]: Decode<'r, R::Database> + Type<R::Database>,
{
    fn optional_integer(&self, column: usize) -> Result<Option<i64>, StoreError> {
        self.try_get(column).map_err(StoreError::new)
    }

    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        self.try_get(column).map_err(StoreError::new)
    }

    fn optional_bytes(&self, column: usize) -> Result<Option<&[u8]>, StoreError> {
        self.try_get(column).map_err(StoreError::new)
    }

    fn flag(&self, column: usize) -> Result<bool, StoreError> {
        self.try_get(column).map_err(StoreError::new)
    }
}

fn bad(column: usize) -> StoreError {
    StoreError::new(format!(
        "column {column} of a row has a value that this crate never writes"
    ))
}
