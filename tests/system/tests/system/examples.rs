//! The examples beside the template.

use system_tests::{Postgres, until};

use crate::support::*;

#[test]
fn plain_hyper_does_the_templates_job() {
    let hyper = Receiver::start("hyper", &[]);
    assert_eq!([hyper.send("a", "{}"), hyper.send("a", "{}")], [204, 200]);
    assert_eq!(cli(&format!("check {}", hyper.url)).code, 0);
    let status = |path| get(&format!("http://{}{path}", hyper.address())).0;
    assert_eq!(
        ["/healthz", "/webhooks", "/other"].map(status),
        [200, 405, 404]
    );
}

#[test]
#[ignore = "needs Postgres"]
fn the_inbox_takes_each_event_once_and_retries_work_that_fails() {
    let postgres = Postgres::start(&[]);
    let replicas =
        [(); 2].map(|()| Receiver::start("postgres-inbox", &[("DATABASE_URL", &postgres.url())]));
    for id in 0..20 {
        assert_eq!(
            replicas
                .each_ref()
                .map(|replica| replica.send(&id.to_string(), r#"{"type":"t"}"#)),
            [202, 200]
        );
    }
    assert_eq!(replicas[0].send("bad", "not JSON"), 202);

    let left = || postgres.sql("SELECT attempts >= 2, last_error LIKE 'expected%' FROM inbox");
    until("only the bad event is left, and has been retried", || {
        (left() == "t|t").then_some(())
    });
    assert_eq!(
        replicas
            .iter()
            .map(|replica| replica.process.log().matches("processed an").count())
            .sum::<usize>(),
        20
    );
}
