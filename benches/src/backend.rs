//! The stores and databases that the benchmarks run on.

use system_tests::{PgBouncer, Postgres, Proxy, Redis};

#[derive(Clone, Copy, Debug)]
pub enum Backend {
    None,
    Memory,
    Sqlite,
    Redis,
    /// Redis, with each write on disk before its answer.
    DurableRedis,
    Postgres,
    PgBouncer,
    /// Postgres, with its replies delayed by this many milliseconds.
    Distant(u64),
}

/// A new database's URL, and what must live for as long as it is used.
pub fn database(backend: Backend) -> (String, Box<dyn Send>) {
    match backend {
        Backend::None => ("none".into(), Box::new(())),
        Backend::Memory => ("memory".into(), Box::new(())),
        Backend::Sqlite => {
            let folder = tempfile::tempdir().unwrap();
            let url = format!("sqlite://{}/inbox.db", folder.path().display());
            (url, Box::new(folder))
        }
        Backend::Redis => {
            let redis = Redis::start("");
            (redis.url(), Box::new(redis))
        }
        Backend::DurableRedis => {
            let redis = Redis::start("--appendonly yes --appendfsync always");
            (redis.url(), Box::new(redis))
        }
        Backend::Postgres => {
            let postgres = Postgres::start(&[]);
            (postgres.url(), Box::new(postgres))
        }
        Backend::PgBouncer => {
            let postgres = Postgres::start(&[]);
            let pooler = PgBouncer::start(&postgres);
            (pooler.url(), Box::new((pooler, postgres)))
        }
        Backend::Distant(millis) => {
            let postgres = Postgres::start(&[]);
            let proxy = Proxy::to(postgres.port);
            proxy.delay_replies(millis);
            (proxy.url(&postgres.url()), Box::new((proxy, postgres)))
        }
    }
}
