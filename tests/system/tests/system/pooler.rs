//! `PostgresStore` behind PgBouncer in transaction mode.

use system_tests::{PgBouncer, Postgres, send_all};
use tower_webhook::store::{PostgresStore, conformance};

use crate::postgres::InTurn;
use crate::support::*;

#[test]
#[ignore = "needs Postgres and PgBouncer"]
fn the_template_handles_every_event_once() {
    let postgres = Postgres::start(&["fsync=off"]);
    // With no setting at all: the store must not need one.
    let pooler = PgBouncer::with_settings(&postgres, "");
    for (scope, query, connections) in [
        ("a", "", 8),
        ("b", "?statement-cache-capacity=0", 8),
        ("c", "", 256),
    ] {
        let settings = [
            ("WEBHOOK_STORE", &*format!("{}{query}", pooler.url())),
            ("WEBHOOK_SCOPE", scope),
        ];
        let replicas = [Receiver::template(&settings), Receiver::template(&settings)];
        let events = events("new", 2000, r#"{"type":"webhook.test"}"#);
        assert_eq!(
            send_all(replicas[0].port(), &events, connections).count(204),
            2000
        );
        assert_eq!(
            send_all(replicas[1].port(), &events, connections).count(200),
            2000
        );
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
    let in_turn = InTurn::connect(&url).await;
    let pool = sqlx::PgPool::connect(&url).await.unwrap();
    let from_pool = PostgresStore::from_pool(&pool).await.unwrap();
    tokio::try_join!(conformance::run(in_turn), conformance::run(from_pool)).unwrap();
}

#[test]
#[ignore = "needs Postgres and PgBouncer"]
fn statements_are_prepared_only_where_the_connection_keeps_them() {
    let postgres = Postgres::start(&["fsync=off"]);
    let forgetful = PgBouncer::with_settings(&postgres, "server_reset_query_always = 1");
    let shared = PgBouncer::with_settings(&postgres, "default_pool_size = 1");
    for (url, notices) in [(postgres.url(), 0), (forgetful.url(), 1), (shared.url(), 1)] {
        let template = Receiver::template(&[("WEBHOOK_STORE", &url), ("WEBHOOK_SCOPE", &url)]);
        assert_eq!(
            send_all(template.port(), &events("a", 100, "{}"), 8).count(204),
            100
        );
        assert_eq!(
            template
                .process
                .log()
                .matches("does not keep prepared")
                .count(),
            notices,
            "{url}"
        );
    }
}
