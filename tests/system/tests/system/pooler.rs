//! `PostgresStore` behind PgBouncer in transaction mode.

use futures_util::future::try_join_all;
use system_tests::{PgBouncer, Postgres, send_all};
use tower_webhook::store::{PostgresStore, conformance};

use crate::support::*;

#[test]
#[ignore = "needs Postgres and PgBouncer"]
fn the_template_handles_every_event_once() {
    let postgres = Postgres::start(&["fsync=off"]);
    // With no setting at all: the store must not need one.
    let pooler = PgBouncer::with_settings(&postgres, "");
    for (scope, query) in [("a", ""), ("b", "?statement-cache-capacity=0")] {
        let settings = [
            ("WEBHOOK_STORE", &*format!("{}{query}", pooler.url())),
            ("WEBHOOK_SCOPE", scope),
        ];
        let replicas = [Receiver::template(&settings), Receiver::template(&settings)];
        let events = events("new", 2000, r#"{"type":"webhook.test"}"#);
        assert_eq!(send_all(replicas[0].port(), &events, 8).count(204), 2000);
        assert_eq!(send_all(replicas[1].port(), &events, 8).count(200), 2000);
        let runs = replicas.map(|replica| {
            replica
                .process
                .log()
                .matches("the test event arrived")
                .count()
        });
        assert_eq!(runs, [2000, 0]);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres and PgBouncer"]
async fn replicas_start_together_and_conform() {
    let postgres = Postgres::start(&["fsync=off"]);
    let pooler = PgBouncer::start(&postgres);
    let url = pooler.url();
    let mut stores = try_join_all((0..3).map(|_| PostgresStore::connect(&url)))
        .await
        .unwrap();
    stores.push(
        PostgresStore::from_pool(&sqlx::PgPool::connect(&url).await.unwrap())
            .await
            .unwrap(),
    );
    try_join_all(stores.into_iter().map(conformance::run))
        .await
        .unwrap();
}
