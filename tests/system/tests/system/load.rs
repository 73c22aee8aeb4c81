//! Thousands of connections to one replica on Postgres. How fast it is belongs in the benchmarks.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use system_tests::{Postgres, Proxy, allow_many_connections, send_all, until};

use crate::replicas::Fleet;
use crate::support::*;

fn done_rows(postgres: &Postgres) -> usize {
    postgres
        .sql("SELECT count(*) FROM tower_webhook_done")
        .parse()
        .unwrap()
}

#[test]
#[ignore = "needs Postgres"]
fn replays_of_one_request_do_not_keep_other_events_from_being_recorded() {
    allow_many_connections();
    let postgres = Postgres::start(&["fsync=off"]);
    let fleet = Fleet::on(postgres.url());
    let replica = fleet.replica();
    assert_eq!(replica.send("replayed", "{}"), 204);

    // The other events are spread among the replays, so they start and finish during the flood.
    let others = events("other", 20, r#"{"millis":300}"#);
    let mut requests = vec![event("replayed", "{}"); 20_000];
    for (number, other) in others.iter().enumerate() {
        requests[2000 + number * 500] = other.clone();
    }
    let answers = send_all(replica.port(), &requests, 2000);
    assert_eq!([answers.count(204), answers.count(200)], [20, 19_980]);
    assert_eq!(done_rows(&postgres), 21);
    assert_eq!(send_all(fleet.replica().port(), &others, 20).count(200), 20);
}

#[test]
#[ignore = "needs Postgres"]
fn a_burst_on_top_of_steady_traffic_over_a_slow_link_handles_every_event_once() {
    allow_many_connections();
    let postgres = Postgres::start(&["fsync=off"]);
    let link = Proxy::to(postgres.port);
    link.delay_replies(20);
    let template = Receiver::template(&[("WEBHOOK_STORE", &link.url(&postgres.url()))]);
    let body = r#"{"type":"webhook.test"}"#;

    let is_over = AtomicBool::new(false);
    let handled: usize = thread::scope(|scope| {
        let steady = scope.spawn(|| {
            let rounds = (0..200).take_while(|_| !is_over.load(SeqCst));
            let send = |round: u32| {
                send_all(template.port(), &events(&round.to_string(), 128, body), 32).count(204)
            };
            rounds.map(send).sum::<usize>()
        });
        // What is refused is sent again, while the steady traffic goes on.
        let mut left = events("burst", 5000, body);
        for _ in 0..5 {
            let mut statuses = send_all(template.port(), &left, left.len())
                .statuses
                .into_iter();
            left.retain(|_| statuses.next() != Some(204));
        }
        is_over.store(true, SeqCst);
        assert_eq!(left.len(), 0);
        5000 + steady.join().unwrap()
    });
    assert_eq!(
        template
            .process
            .log()
            .matches("the test event arrived")
            .count(),
        handled
    );
    until("all are recorded", || {
        (done_rows(&postgres) == handled).then_some(())
    });
}
