//! Receivers and workers are killed at random, while handlers fail and one event kills every process
//! that runs it. There are outages and pauses too, and half of the events have an order key. Each
//! event is sent until it is acknowledged, and then never again.
//!
//! `CHAOS_EVENTS` sets the size. Run a large one with `--release`.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;
use system_tests::{Process, Signal, free_port, send_until_acknowledged};
use tokio::time::sleep;

use super::rig::{Database, PATIENCE, counts};
use crate::support::*;

on_each_backend!(every_acknowledged_event_ends_done_or_dead_and_commits_once);

const ROLES: [&str; 4] = ["receive", "both", "work", "work"];
const POISON: usize = 500;
/// Of each 1,000 events, the one with this number always fails.
const HOPELESS: usize = 999;
/// How many events of the backlog must end before the next kill. If time alone set the pace, a slow
/// machine would get so many kills that ordinary events used up their attempts.
const EVENTS_BETWEEN_KILLS: u64 = 100;
const LATEST_START: &str = "SELECT coalesce(max(started_at), 0) FROM tower_webhook_inbox_attempts";

struct Fleet<'a> {
    database: &'a Database,
    wave: usize,
    ports: [u16; 4],
    processes: Vec<Process>,
    kills: usize,
    poisonings: usize,
}

impl<'a> Fleet<'a> {
    fn start(database: &'a Database, wave: usize) -> Self {
        let ports = ROLES.map(|_| free_port());
        let mut fleet = Self {
            database,
            wave,
            ports,
            processes: Vec::new(),
            kills: 0,
            poisonings: 0,
        };
        fleet.processes = (0..ROLES.len()).map(|index| fleet.spawn(index)).collect();
        fleet
    }

    fn spawn(&self, index: usize) -> Process {
        Process::spawn(program("inbox_replica").envs([
            ("WEBHOOK_INBOX", &*self.database.url),
            ("WEBHOOK_SECRETS", SECRET),
            ("LISTEN", &format!("127.0.0.1:{}", self.ports[index])),
            ("ROLE", ROLES[index]),
            // The events of one key are in different waves, so their order is known.
            ("ORDER_KEYS", &self.wave.to_string()),
            ("OUTAGE_FILE", self.outage_file().to_str().unwrap()),
        ]))
    }

    fn outage_file(&self) -> std::path::PathBuf {
        self.database.folder.path().join("outage")
    }

    fn kill_one(&mut self, rng: &mut Rng) {
        let victim = rng.usize(..ROLES.len());
        self.processes[victim].signal(Signal::KILL);
        self.processes[victim].wait();
        self.processes[victim] = self.spawn(victim);
        self.kills += 1;
    }

    /// Waits a moment, and starts again what the poison has killed.
    async fn watch(&mut self, millis: u64) {
        sleep(Duration::from_millis(millis)).await;
        for index in 0..ROLES.len() {
            if let Some(status) = self.processes[index].status() {
                assert_eq!(status.signal(), Some(9), "{}", self.processes[index].log());
                self.processes[index] = self.spawn(index);
                self.poisonings += 1;
            }
        }
    }
}

fn body(number: usize) -> &'static str {
    match number {
        POISON => "poison",
        _ if number % 1000 == HOPELESS => "hopeless",
        _ => "{}",
    }
}

async fn every_acknowledged_event_ends_done_or_dead_and_commits_once(database: &Database) {
    let size: usize = env::var("CHAOS_EVENTS").map_or(5000, |size| size.parse().unwrap());
    let inbox = database.inbox().await;
    let rowid = database
        .postgres
        .as_ref()
        .map_or("", |_| ", rowid bigserial");
    database
        .sql(&format!("CREATE TABLE effects (id text{rowid})"))
        .await;
    let wave = (size / 40).min(2000);
    let mut fleet = Fleet::start(database, wave);
    let number = async |query: &str| database.sql(query).await.parse::<u64>().unwrap();
    let start = Instant::now();
    let rng = &mut Rng::with_seed(1);

    // One process is killed somewhere in each wave.
    let mut latest_start = None;
    for first in (0..size).step_by(wave) {
        match first / wave % 20 {
            6 => fs::write(fleet.outage_file(), "").unwrap(),
            10 => fs::remove_file(fleet.outage_file()).unwrap(),
            14 => assert!(inbox.pause("default").await.unwrap()),
            // By now every transaction that began before the pause has ended.
            16 => latest_start = Some(number(LATEST_START).await),
            18 => {
                assert_eq!(
                    Some(number(LATEST_START).await),
                    latest_start,
                    "an event ran during a pause"
                );
                assert!(inbox.resume("default").await.unwrap());
            }
            _ => {}
        }
        let numbers = first..size.min(first + wave);
        let requests: Vec<_> = numbers
            .map(|number| event(&number.to_string(), body(number)))
            .collect();
        let kill_at = rng.usize(..requests.len());
        let acknowledged = Arc::new(AtomicUsize::new(0));
        let ports = fleet.ports[..2].to_vec();
        let load = tokio::spawn(send_until_acknowledged(
            ports,
            requests,
            64,
            acknowledged.clone(),
        ));
        while acknowledged.load(SeqCst) < kill_at && !load.is_finished() {
            fleet.watch(1).await;
        }
        fleet.kill_one(rng);
        while !load.is_finished() {
            fleet.watch(1).await;
        }
        load.await.unwrap();
    }

    let _ = fs::remove_file(fleet.outage_file());
    inbox.resume("default").await.unwrap();

    let mut least_open = (u64::MAX, Instant::now());
    let mut open_at_last_kill = size as u64;
    let [done, dead] = loop {
        let [pending, running, done, dead] = counts(&inbox).await;
        let open = pending + running;
        if open == 0 {
            break [done, dead];
        }
        if open >= 1000 && open + EVENTS_BETWEEN_KILLS <= open_at_last_kill {
            fleet.kill_one(rng);
            open_at_last_kill = open;
        }
        least_open = least_open.min((open, Instant::now()));
        assert!(
            least_open.1.elapsed() < PATIENCE,
            "{open} events do not end"
        );
        for _ in 0..(size / 10_000).max(5) {
            fleet.watch(40).await;
        }
    };

    let attempts = number("SELECT count(*) FROM tower_webhook_inbox_attempts").await;
    let lost =
        number("SELECT count(*) FROM tower_webhook_inbox_attempts WHERE cause LIKE '%was killed%'")
            .await;
    println!(
        "{size} events in {:.0?}: {done} done, {dead} dead, {attempts} attempts of which {lost} were lost, \
         {} kills and {} by the poison",
        start.elapsed(),
        fleet.kills,
        fleet.poisonings
    );
    assert_eq!(done + dead, size as u64);
    assert_eq!(
        number("SELECT count(DISTINCT dedup_key) FROM tower_webhook_inbox").await,
        size as u64
    );
    // Each done event has one row, and no other event has any.
    assert_eq!(number("SELECT count(*) FROM effects").await, done);
    let of_done = "SELECT count(DISTINCT effects.id) FROM effects
        JOIN tower_webhook_inbox ON dedup_key = effects.id WHERE state = 'done'";
    assert_eq!(number(of_done).await, done);

    let mut latest = HashMap::new();
    for id in database
        .sql("SELECT id FROM effects ORDER BY rowid")
        .await
        .lines()
    {
        let id: usize = id.parse().unwrap();
        if id % wave % 2 == 1 {
            let before = latest.insert(id % wave, id);
            assert!(before < Some(id), "{id} succeeded after {before:?}");
        }
    }
    let in_outages = "SELECT count(*) FROM tower_webhook_inbox_attempts WHERE repeats > 0";
    assert!(number(in_outages).await > 0, "no event met an outage");

    let poison =
        format!("SELECT state, attempts FROM tower_webhook_inbox WHERE dedup_key = '{POISON}'");
    assert_eq!(database.sql(&poison).await, "dead|8");
    // An event can have the bad luck to fail eight times, but the poison must not take its neighbours along.
    let planned = (0..size).filter(|number| body(*number) != "{}").count() as u64;
    assert!(
        (planned..=planned + 2).contains(&dead),
        "{dead} are dead, and {planned} were to be"
    );
    assert!(
        lost > 8 && attempts > size as u64 * 21 / 20,
        "too few attempts failed or were lost"
    );
}
