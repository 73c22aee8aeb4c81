//! Saves the server from planning each batch, where that is possible.
//!
//! Planning is a third of the time of a small batch, so each connection prepares the statements
//! with SQL's `PREPARE`. Behind a transaction pooler that soon fails, because a transaction meets a
//! server connection that lacks them, or has them already. The store then sends whole statements
//! for the rest of its life. Nothing else can go wrong there: a name is a hash of its statement,
//! and `EXECUTE` travels in one message with its values.

use std::sync::atomic::{AtomicBool, Ordering};

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, PgConnection};

use super::sql::{self, Script};
use crate::sql::postgres::errors::{is_refusal, is_unknown_statement};

#[derive(Default)]
pub(crate) struct Preparer {
    has_given_up: AtomicBool,
}

impl Preparer {
    /// `is_prepared` tells whether `connection` has prepared the statements.
    pub(crate) async fn run(
        &self,
        connection: &mut PgConnection,
        is_prepared: &mut bool,
        script: &Script,
    ) -> Result<Vec<PgRow>, sqlx::Error> {
        let batch = match script {
            Script::Text(text) => return fetch(connection, text.clone()).await,
            Script::Batch(batch) => batch,
        };
        if !self.has_given_up.load(Ordering::Relaxed) && !*is_prepared {
            match fetch(connection, sql::prepare_all()).await {
                Ok(_) => *is_prepared = true,
                Err(error) if is_refusal(&error) => self.give_up(),
                Err(error) => return Err(error),
            }
        }
        if !self.has_given_up.load(Ordering::Relaxed) {
            match fetch(connection, batch.by_name()).await {
                Err(error) if is_unknown_statement(&error) => self.give_up(),
                result => return result,
            }
        }
        fetch(connection, batch.in_full()).await
    }

    fn give_up(&self) {
        if !self.has_given_up.swap(true, Ordering::Relaxed) {
            tracing::info!(
                "Postgres does not keep prepared statements, as happens behind a connection \
                 pooler; sending the full SQL each time"
            );
        }
    }
}

async fn fetch(connection: &mut PgConnection, text: String) -> Result<Vec<PgRow>, sqlx::Error> {
    sqlx::raw_sql(AssertSqlSafe(text))
        .fetch_all(connection)
        .await
}
