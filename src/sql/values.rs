//! The values that go into a statement.

use std::fmt::Display;

use sqlx::{Encode, Type, query::Query};

use crate::backend::Key;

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

/// A number that may be missing, as SQL. Numbers in the text cost less than parameters do.
pub(crate) fn number_or_null(number: Option<impl Display>) -> String {
    number.map_or_else(
        || "CAST(NULL AS bigint)".to_owned(),
        |number| number.to_string(),
    )
}

/// A table of `rows`, for `FROM`. SQLite compiles many rows much faster here than in a `WITH` clause.
pub(crate) fn table(
    name: &str,
    columns: &[&str],
    rows: impl IntoIterator<Item = impl Display>,
) -> String {
    let columns = columns
        .iter()
        .zip(1..)
        .map(|(name, number)| format!("column{number} AS {name}"));
    format!(
        "(SELECT {} FROM (VALUES {}) AS given) AS {name}",
        list(columns),
        list(rows)
    )
}
