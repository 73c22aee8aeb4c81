//! Connections and transactions on Postgres.

mod commit;
mod connections;
mod database;
mod dialect;
mod errors;
mod tables;
mod upgrade;
mod url;

pub(crate) use self::connections::{Connections, PostgresConnection, PostgresSource, Script};
pub(crate) use self::database::PostgresDatabase;
pub(crate) use self::errors::{is_refusal, is_unknown_statement};
pub(crate) use self::tables::{STORE_TABLES, make_store_tables};
pub(crate) use self::upgrade::upgrade_script;
