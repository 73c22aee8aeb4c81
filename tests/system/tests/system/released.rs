//! A replica of the released commit beside today's, on one store.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use system_tests::{Postgres, Redis, Released};

use crate::chaos::{EVENTS, storm_of};
use crate::replicas::{Fleet, a_killed_replica_is_taken_over, racing_copies_run_once};
use crate::support::*;

fn released(fleet: &Fleet) -> Receiver {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| Released::check_out().example("system-tests", "replica", "debug"));
    let mut command = Command::new(&*PROGRAM);
    command.env_clear();
    fleet.replica_of(command)
}

/// `empty` gives a fleet whose store holds nothing.
fn they_share_their_records(empty: impl Fn() -> Fleet) {
    let fleet = empty();
    racing_copies_run_once(&fleet, [released(&fleet), fleet.replica()]);
    a_killed_replica_is_taken_over(&fleet, released(&fleet), fleet.replica());
    assert_eq!(released(&fleet).send("slow", "{}"), 200);

    let fleet = empty();
    a_killed_replica_is_taken_over(&fleet, fleet.replica(), released(&fleet));
    assert_eq!(fleet.replica().send("slow", "{}"), 200);
}

#[test]
#[ignore = "needs redis-server and the repository's history"]
fn on_redis() {
    let redis = Redis::start("");
    they_share_their_records(|| {
        redis.cli("flushall");
        Fleet::on(redis.url())
    });
}

#[test]
#[ignore = "needs Postgres and the repository's history"]
fn on_postgres() {
    let postgres = Postgres::start(&["fsync=off", "max_connections=200"]);
    they_share_their_records(|| {
        postgres.sql("DROP TABLE IF EXISTS tower_webhook_leases, tower_webhook_done");
        Fleet::on(postgres.url())
    });

    let fleet = Fleet::committing(&postgres, postgres.url(), "READ COMMITTED");
    storm_of(&fleet, |number| {
        if number == 0 {
            released(&fleet)
        } else {
            fleet.replica()
        }
    });
    let rows = postgres.sql("SELECT count(*), count(DISTINCT id) FROM effects");
    assert_eq!(rows, format!("{EVENTS}|{EVENTS}"));
}
