//! The values that go into a statement.

use std::fmt::{Display, Write};

use sqlx::{Encode, Type, query::Query};

use crate::backend::Key;

/// Postgres gives a bare `NULL` the type `text`.
pub(crate) const NO_NUMBER: &str = "CAST(NULL AS bigint)";
pub(crate) const NO_BYTES: &str = "CAST(NULL AS bytea)";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Value<'a> {
    Integer(Option<i64>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
}

impl<'a> Value<'a> {
    pub(crate) fn integer(number: impl Into<i64>) -> Self {
        Self::Integer(Some(number.into()))
    }

    pub(crate) fn bytes(bytes: &'a [u8]) -> Self {
        Self::Bytes(Some(bytes))
    }

    pub(crate) fn text(text: &'a str) -> Self {
        Self::Text(Some(text))
    }

    pub(crate) fn key(key: &'a Key) -> Self {
        Self::bytes(key.as_bytes())
    }

    pub(super) fn bind<'q, D>(
        query: Query<'q, D, D::Arguments>,
        value: Self,
    ) -> Query<'q, D, D::Arguments>
    where
        D: sqlx::Database,
        Option<i64>: Encode<'a, D> + Type<D>,
        Option<&'a str>: Encode<'a, D> + Type<D>,
        Option<&'a [u8]>: Encode<'a, D> + Type<D>,
    {
        match value {
            Self::Integer(number) => query.bind(number),
            Self::Text(text) => query.bind(text),
            Self::Bytes(bytes) => query.bind(bytes),
        }
    }

    /// Numbers cost less in the statement's text. Anything that a sender can write goes to `bound`.
    fn write(self, sql: &mut String, bound: &mut Vec<Self>) {
        match self {
            Self::Integer(Some(number)) => _ = write!(sql, "{number}"),
            Self::Integer(None) => sql.push_str(NO_NUMBER),
            Self::Text(None) => sql.push_str("NULL"),
            Self::Bytes(None) => sql.push_str(NO_BYTES),
            Self::Text(Some(_)) | Self::Bytes(Some(_)) => {
                sql.push('?');
                bound.push(self);
            }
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

/// A table of at least one row, for `FROM`, and the values of its placeholders.
///
/// Compiling a statement takes time for each value, so a column in which all rows agree is written
/// once. The first `keys` columns, at least one, are listed even then. With a constant in a join,
/// Postgres may compare every row with a whole table.
///
/// SQLite compiles many rows much faster here than in a `WITH` clause.
pub(crate) fn table<'a, const N: usize>(
    name: &str,
    columns: [&str; N],
    keys: usize,
    rows: impl IntoIterator<Item = [Value<'a>; N]>,
) -> (String, Vec<Value<'a>>) {
    let rows = Vec::from_iter(rows);
    let (mut sql, mut bound, mut listed) = ("(SELECT ".to_owned(), Vec::new(), Vec::new());
    for (index, column) in columns.into_iter().enumerate() {
        sql += if index > 0 { ", " } else { "" };
        let first = rows.first().filter(|_| index >= keys).map(|row| row[index]);
        if let Some(value) = first.filter(|it| rows.iter().all(|row| row[index] == *it)) {
            value.write(&mut sql, &mut bound);
        } else {
            listed.push(index);
            _ = write!(sql, "column{}", listed.len());
        }
        _ = write!(sql, " AS {column}");
    }
    for (position, row) in rows.iter().enumerate() {
        sql += if position > 0 {
            "),("
        } else {
            " FROM (VALUES ("
        };
        for &index in &listed {
            sql += if index > 0 { "," } else { "" };
            row[index].write(&mut sql, &mut bound);
        }
    }
    (sql + ")) AS given) AS " + name, bound)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_lists_only_its_keys_and_the_columns_that_differ_and_binds_every_text() {
        let [one, two] = [1, 2].map(Value::integer);
        let [same, other] = ["'; --", "?"].map(Value::text);
        let rows = [
            [one, two, other, same, two, Value::Bytes(None)],
            [one, two, Value::Text(None), same, two, Value::Bytes(None)],
        ];
        let (sql, values) = table("t", ["a", "b", "c", "d", "e", "f"], 2, rows);
        assert_eq!(
            sql,
            "(SELECT column1 AS a, column2 AS b, column3 AS c, ? AS d, 2 AS e, CAST(NULL AS bytea) AS f \
             FROM (VALUES (1,2,?),(1,2,NULL)) AS given) AS t"
        );
        assert!(values == [same, other]);
    }
}
