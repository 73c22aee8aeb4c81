//! Makes sure at start-up that the store's tables exist.

use sqlx::Row;

use super::connections::Connections;
use crate::backend::StoreError;
use crate::sql::Missing;
use crate::store::postgres::sql;

pub(crate) async fn prepare(connections: &Connections, missing: Missing) -> Result<(), StoreError> {
    // Checked first, because even `CREATE TABLE IF NOT EXISTS` needs the `CREATE` privilege.
    let rows = connections
        .get_and_run(sql::TABLES_EXIST.to_owned())
        .await?;
    if rows.iter().any(|row| matches!(row.try_get(0), Ok(true))) {
        return Ok(());
    }
    if missing == Missing::Refuse {
        return Err(StoreError::config("it contains no store of tower-webhook"));
    }
    let create = sql::create_tables(sql::SCHEMA);
    connections.get_and_run(create).await.map(drop)
}
