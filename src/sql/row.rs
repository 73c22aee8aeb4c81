//! Reads the rows of either database into structs, by the names of their columns.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::StatusCode;
use sqlx::{ColumnIndex, Decode, Type};

use crate::backend::{Key, StoreError, Token};

/// A struct with a field for each column, or the value of a column. A query that is read as one
/// value calls its column `value`.
pub(crate) trait FromRow: Sized {
    fn read(row: &dyn Row, column: &str) -> Result<Self, StoreError>;
}

/// Implements [`FromRow`] for a struct. A field that is such a struct itself takes its own columns
/// from the same row.
macro_rules! from_row {
    ($name:ident { $($field:ident),* $(,)? }) => {
        impl $crate::sql::FromRow for $name {
            fn read(row: &dyn $crate::sql::Row, _: &str) -> Result<Self, $crate::backend::StoreError> {
                Ok(Self { $($field: $crate::sql::FromRow::read(row, stringify!($field))?),* })
            }
        }
    };
}

/// Defines a struct, and implements [`FromRow`] for it.
macro_rules! row {
    ($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])* $vis struct $name { $($(#[$field_meta])* $field_vis $field: $type,)* }
        $crate::sql::from_row!($name { $($field),* });
    };
}

pub(crate) use {from_row, row};

/// The type of a column's value. It is `None` for `NULL`.
pub(crate) trait Column: Sized {
    fn get(row: &dyn Row, column: &str) -> Result<Option<Self>, StoreError>;
}

impl<T: Column> FromRow for Option<T> {
    fn read(row: &dyn Row, column: &str) -> Result<Self, StoreError> {
        T::get(row, column)
    }
}

impl<T: Column> FromRow for T {
    fn read(row: &dyn Row, column: &str) -> Result<Self, StoreError> {
        T::get(row, column)?.ok_or_else(|| unexpected(column))
    }
}

/// Each line has a type, the method of [`Row`] that reads it, and a conversion that may fail.
macro_rules! columns {
    ($($type:ty: $method:ident, $convert:expr;)*) => {$(
        impl Column for $type {
            fn get(row: &dyn Row, column: &str) -> Result<Option<Self>, StoreError> {
                let convert = |value| $convert(value).ok_or_else(|| unexpected(column));
                row.$method(column).map_err(StoreError::new)?.map(convert).transpose()
            }
        }
    )*};
}

columns! {
    bool: flag, Some;
    i64: integer, Some;
    u32: integer, |number| u32::try_from(number).ok();
    u64: integer, |number| u64::try_from(number).ok();
    usize: integer, |number| usize::try_from(number).ok();
    Duration: integer, |millis| Some(duration(millis));
    SystemTime: integer, |millis| UNIX_EPOCH.checked_add(duration(millis));
    StatusCode: integer, |number| StatusCode::from_u16(u16::try_from(number).ok()?).ok();
    String: text, |text| Some(String::from(text));
    Bytes: bytes, |bytes| Some(Bytes::copy_from_slice(bytes));
    Key: bytes, |bytes| TryFrom::try_from(bytes).ok().map(Key);
    Token: bytes, |bytes| TryFrom::try_from(bytes).ok().map(Token::from_bytes);
}

/// An age is negative if the database's clock has been set back.
fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.try_into().unwrap_or(0))
}

fn unexpected(column: &str) -> StoreError {
    StoreError::new(format!(
        "the column {column} has a value that this crate never writes"
    ))
}

/// A row of either database.
pub(crate) trait Row: Send + Sync {
    fn flag(&self, column: &str) -> sqlx::Result<Option<bool>>;
    fn integer(&self, column: &str) -> sqlx::Result<Option<i64>>;
    fn text(&self, column: &str) -> sqlx::Result<Option<&str>>;
    fn bytes(&self, column: &str) -> sqlx::Result<Option<&[u8]>>;
}

impl<R> Row for R
where
    R: sqlx::Row,
    for<'r> &'r str: ColumnIndex<R> + Decode<'r, R::Database> + Type<R::Database>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> bool: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> &'r [u8]: Decode<'r, R::Database> + Type<R::Database>,
{
    fn flag(&self, column: &str) -> sqlx::Result<Option<bool>> {
        self.try_get(column)
    }

    fn integer(&self, column: &str) -> sqlx::Result<Option<i64>> {
        self.try_get(column)
    }

    fn text(&self, column: &str) -> sqlx::Result<Option<&str>> {
        self.try_get(column)
    }

    fn bytes(&self, column: &str) -> sqlx::Result<Option<&[u8]>> {
        self.try_get(column)
    }
}
