//! Connections and transactions on Postgres.

mod commit;
pub(crate) mod connections;
pub(crate) mod database;
pub(crate) mod errors;
pub(crate) mod tables;
mod url;

pub(crate) use self::connections::Connector;
pub(crate) use self::database::PostgresDatabase;
