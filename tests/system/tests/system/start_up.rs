//! A store that cannot work is an error at start-up, with its cause and its kind.

use system_tests::{Postgres, Redis, free_port};
use tower_webhook::store::StoreErrorKind::{Config, Unavailable};
use tower_webhook::store::{PostgresStore, RedisStore, StoreError, StoreErrorKind};

use crate::support::*;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, StoreError>,
    kind: StoreErrorKind,
    cause: &str,
) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    assert_has(error.to_string().to_lowercase(), cause);
}

#[tokio::test]
async fn a_wrong_url_is_told_from_a_server_that_is_down() {
    let closed = format!("127.0.0.1:{}", free_port());
    assert_fails(
        PostgresStore::connect("postgres://:port").await,
        Config,
        "not valid",
    );
    assert_fails(
        RedisStore::connect("redis://:port").await,
        Config,
        "not valid",
    );
    assert_fails(
        PostgresStore::connect(&format!("postgres://me:hunter2@{closed}")).await,
        Unavailable,
        "refused",
    );
    assert_fails(
        RedisStore::connect(&format!("redis://:hunter2@{closed}")).await,
        Unavailable,
        "refused",
    );
    let sentinel =
        RedisStore::connect_sentinel([format!("redis://{closed}")], "redis://:hunter2@mymaster");
    assert_fails(sentinel.await, Unavailable, "refused");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn on_postgres() {
    let postgres = Postgres::start(&["fsync=off"]);
    let app = postgres.url().replace("postgres@", "app:hunter2@");
    assert_fails(PostgresStore::connect(&app).await, Config, "does not exist");
    postgres.sql(&format!("CREATE USER app; {}", PostgresStore::SCHEMA));
    for table in ["tower_webhook_leases", "tower_webhook_done"] {
        for right in ["SELECT", "INSERT", "UPDATE", "DELETE"] {
            postgres.sql(&format!("GRANT ALL ON ALL TABLES IN SCHEMA public TO app; REVOKE {right} ON {table} FROM app"));
            assert_fails(
                PostgresStore::connect(&app).await,
                Config,
                &format!("permission denied for table {table}"),
            );
        }
    }
    let pool = sqlx::PgPool::connect(&app).await.unwrap();
    assert_fails(
        PostgresStore::from_pool(&pool).await,
        Config,
        "permission denied",
    );

    postgres.sql("ALTER DATABASE postgres SET default_transaction_read_only = on");
    assert_fails(
        PostgresStore::connect(&postgres.url()).await,
        Unavailable,
        "read-only",
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn on_redis() {
    let (redis, primary) = (Redis::start(""), Redis::start(""));
    let app = redis.url().replace("//", "//app:hunter2@");
    assert_fails(RedisStore::connect(&app).await, Config, "wrongpass");
    let grant_all = "acl setuser app on >hunter2 ~tower-webhook:* +eval +get +set +pexpire +del";
    for command in ["eval", "get", "set", "pexpire", "del"] {
        redis.cli(&format!("{grant_all} -{command}"));
        assert_fails(RedisStore::connect(&app).await, Config, "command");
    }
    redis.cli(grant_all);
    RedisStore::connect(&app).await.unwrap();

    redis.cli(&format!("replicaof 127.0.0.1 {}", primary.port));
    assert_fails(
        RedisStore::connect(&redis.url()).await,
        Unavailable,
        "read only replica",
    );
}
