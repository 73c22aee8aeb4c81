//! Thousands of connections to one replica on Postgres. How fast it is belongs in the benchmarks.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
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
    // A replay may be asked to retry, if a busy machine makes it wait too long.
    assert_eq!(
        [answers.count(204), answers.count(200) + answers.count(503)],
        [20, 19_980]
    );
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

    let (is_over, passed) = (AtomicBool::new(false), AtomicUsize::new(0));
    let handled: usize = thread::scope(|scope| {
        let steady = scope.spawn(|| {
            let mut handled = 0;
            for round in (0..1000).take_while(|_| !is_over.load(SeqCst)) {
                let count = send_all(template.port(), &events(&round.to_string(), 128, body), 32)
                    .count(204);
                passed.fetch_add(usize::from(count == 128), SeqCst);
                handled += count;
            }
            handled
        });
        // What is refused is sent again, while the steady traffic goes on.
        let mut left = events("burst", 5000, body);
        until("the burst is handled", || {
            let mut statuses = send_all(template.port(), &left, left.len())
                .statuses
                .into_iter();
            left.retain(|_| statuses.next() != Some(204));
            left.is_empty().then_some(())
        });
        let before = passed.load(SeqCst);
        until("the steady traffic passes whole", || {
            (passed.load(SeqCst) > before + 1).then_some(())
        });
        is_over.store(true, SeqCst);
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
