//! Makes sure at start-up that the store's tables exist. They have no row in
//! `tower_webhook_format`, because a store needs no third table.

use super::connections::Connections;
use super::dialect::SCHEMA_LOCK;
use crate::backend::StoreError;
use crate::sql::migrate::Missing;

pub(crate) const STORE_TABLES: &str = include_str!("schema.sql");

pub(crate) async fn make_store_tables(
    connections: &Connections,
    missing: Missing,
) -> Result<(), StoreError> {
    // Checked first, because even `CREATE TABLE IF NOT EXISTS` needs the `CREATE` privilege.
    let exist = "SELECT WHERE to_regclass('tower_webhook_leases') IS NOT NULL AND to_regclass('tower_webhook_done') IS NOT NULL";
    if !connections.get_and_run(exist.to_owned()).await?.is_empty() {
        return Ok(());
    }
    if missing == Missing::Refuse {
        return Err(StoreError::config("it contains no store of tower-webhook"));
    }
    // `IF NOT EXISTS` alone fails when two sessions create one table at once.
    let create = format!("SELECT pg_advisory_xact_lock({SCHEMA_LOCK});\n{STORE_TABLES}");
    connections.get_and_run(create).await.map(drop)
}
