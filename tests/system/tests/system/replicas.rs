//! Several processes on one store, and a store that goes away.

use std::process::Command;
use std::{fs, thread};

use system_tests::{Postgres, Redis, Signal, until};
use tempfile::NamedTempFile;

use crate::support::*;

/// The settings and the journal that replicas share.
pub struct Fleet {
    journal: NamedTempFile,
    settings: Vec<(&'static str, String)>,
}

impl Fleet {
    pub fn on(store: String) -> Self {
        let journal = NamedTempFile::new().unwrap();
        Self {
            settings: vec![
                ("WEBHOOK_STORE", store),
                ("JOURNAL", journal.path().display().to_string()),
            ],
            journal,
        }
    }

    pub fn committing(postgres: &Postgres, url: String, isolation: &str) -> Self {
        postgres.sql("CREATE TABLE effects (id text)");
        let mut fleet = Self::on(url);
        fleet.settings.push(("ISOLATION", isolation.into()));
        fleet
    }

    pub fn replica(&self) -> Receiver {
        self.replica_of(program("replica"))
    }

    pub fn replica_of(&self, program: Command) -> Receiver {
        let settings: Vec<_> = self
            .settings
            .iter()
            .map(|(name, value)| (*name, &**value))
            .collect();
        Receiver::with_defaults(program, &settings)
    }

    pub fn journal(&self) -> String {
        fs::read_to_string(&self.journal).unwrap()
    }

    pub fn count(&self, line: &str) -> usize {
        self.journal()
            .lines()
            .filter(|found| *found == line)
            .count()
    }
}

pub fn racing_copies_run_once(fleet: &Fleet, replicas: [Receiver; 2]) {
    for id in (0..20).map(|id| id.to_string()) {
        let statuses: Vec<u16> = thread::scope(|scope| {
            let copies = replicas
                .iter()
                .cycle()
                .take(16)
                .map(|replica| scope.spawn(|| replica.send(&id, "{}")));
            copies
                .collect::<Vec<_>>()
                .into_iter()
                .map(|copy| copy.join().unwrap())
                .collect()
        });
        assert!(
            statuses
                .iter()
                .all(|status| matches!(status, 200 | 204 | 503)),
            "{statuses:?}"
        );
        assert_eq!(fleet.count(&format!("started {id}")), 1);
    }
}

pub fn a_killed_replica_is_taken_over(fleet: &Fleet, mut victim: Receiver, heir: Receiver) {
    let url = victim.url.clone();
    let first = thread::spawn(move || post(&url, &event("slow", r#"{"millis":60000}"#)));
    until("the handler starts", || {
        (fleet.count("started slow") == 1).then_some(())
    });
    // For longer than a lease, so that it has been renewed.
    for _ in 0..15 {
        assert_eq!(heir.send("slow", "{}"), 503);
    }
    victim.process.signal(Signal::KILL);
    assert_eq!(first.join().unwrap(), 0);
    assert_eq!(
        [
            heir.send_until_acknowledged("slow"),
            heir.send("slow", "{}")
        ],
        [204, 200]
    );
    assert_eq!(
        [fleet.count("started slow"), fleet.count("handled slow")],
        [2, 1]
    );
}

/// What begins it, and what ends it.
type Outage<S> = (fn(&mut S), fn(&mut S));

/// A 503 while the store is still away is the deadline at work: the store itself never answers.
fn service_resumes<S>(fleet: &Fleet, store: &mut S, outages: [Outage<S>; 2]) {
    let replica = fleet.replica();
    assert_eq!(replica.send("before", "{}"), 204);
    for (id, (begin, end)) in ["frozen", "restarted"].into_iter().zip(outages) {
        begin(store);
        let statuses = [replica.send(id, "{}"), replica.send("before", "{}")];
        end(store);
        assert_eq!(
            (statuses, fleet.count(&format!("started {id}"))),
            ([503, 503], 0),
            "{id}"
        );
        assert_eq!(
            [
                replica.send_until_acknowledged(id),
                replica.send_until_acknowledged("before")
            ],
            [204, 200],
            "{id}"
        );
    }
}

#[test]
#[ignore = "needs redis-server"]
fn on_redis() {
    let mut redis = Redis::start("--appendonly yes --appendfsync always");
    let fleet = Fleet::on(redis.url());
    racing_copies_run_once(&fleet, [fleet.replica(), fleet.replica()]);
    a_killed_replica_is_taken_over(&fleet, fleet.replica(), fleet.replica());
    let freeze: Outage<Redis> = (
        |redis| redis.signal(Signal::STOP),
        |redis| redis.signal(Signal::CONT),
    );
    service_resumes(
        &fleet,
        &mut redis,
        [freeze, (Redis::kill, Redis::start_again)],
    );
}

#[test]
#[ignore = "needs Postgres"]
fn on_postgres() {
    let mut postgres = Postgres::start(&["fsync=off"]);
    let fleet = Fleet::on(postgres.url());
    racing_copies_run_once(&fleet, [fleet.replica(), fleet.replica()]);
    a_killed_replica_is_taken_over(&fleet, fleet.replica(), fleet.replica());
    let freeze: Outage<Postgres> = (
        |postgres| postgres.signal(Signal::STOP),
        |postgres| postgres.signal(Signal::CONT),
    );
    service_resumes(
        &fleet,
        &mut postgres,
        [freeze, (Postgres::kill, Postgres::start_again)],
    );
}

#[test]
#[ignore = "needs Postgres"]
fn a_replica_that_wakes_after_its_lease_commits_nothing() {
    let postgres = Postgres::start(&["fsync=off"]);
    let fleet = Fleet::committing(&postgres, postgres.url(), "REPEATABLE READ");
    let (mut sleeper, heir) = (fleet.replica(), fleet.replica());
    let url = sleeper.url.clone();
    let first = thread::spawn(move || post(&url, &event("a", r#"{"millis":3000}"#)));
    until("the handler starts", || {
        (fleet.count("started a") == 1).then_some(())
    });
    sleeper.process.signal(Signal::STOP);
    assert_eq!(heir.send_until_acknowledged("a"), 204);
    sleeper.process.signal(Signal::CONT);
    assert_eq!((first.join().unwrap(), fleet.count("handled a")), (204, 2));
    assert_eq!(postgres.sql("SELECT id FROM effects"), "a");
}
