//! The inbox. `on_each_backend!` runs a test on SQLite, on Postgres, and behind PgBouncer.

macro_rules! on_each_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use crate::inbox::rig::Database;

            #[tokio::test(flavor = "multi_thread")]
            async fn sqlite() {
                super::$name(&Database::sqlite()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres"]
            async fn postgres() {
                super::$name(&Database::postgres()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs Postgres and PgBouncer"]
            async fn pgbouncer() {
                super::$name(&Database::pooled()).await;
            }
        }
    )*};
}

mod alerts;
mod backlog;
mod batches;
mod chaos;
mod cli;
mod commit;
mod flow;
pub mod format;
mod gate;
mod handover;
mod hooks;
mod leases;
mod migrations;
mod model;
pub mod operator;
mod options;
mod order;
mod postgres_faults;
mod receiving;
mod rejected;
pub mod rig;
mod routes;
mod scopes;
mod search;
mod sqlite_faults;
mod sqlite_files;
mod targets;
mod template;
mod transfer;
mod working;
