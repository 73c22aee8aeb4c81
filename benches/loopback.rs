//! axum over loopback HTTP on each store, beside the released commit, and the bytes that a key takes
//! in Redis, Postgres and SQLite. It needs both servers, PgBouncer, and the repository's history.
//!
//! `ONLY="Postgres 32"` picks rows by the start of their name and connections, and `ONLY=bytes` the sizes.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use benchmarks::backend::{Backend, database};
use benchmarks::workload::Workload;
use benchmarks::{median, runtime, subjects};
use futures_util::future::join_all;
use system_tests::{Answers, Postgres, Process, Redis, allow_many_connections, send_all};
use tower_webhook::store::{Key, PostgresStore, RedisStore, SqliteStore, Store};

const KEYS: usize = 100_000;

/// A name, the store, the connections, the requests of a round, and the rounds.
type Row = (&'static str, Backend, usize, usize, usize);

const ROWS: [Row; 9] = [
    ("axum alone", Backend::None, 32, 32_000, 15),
    ("memory store", Backend::Memory, 32, 32_000, 15),
    ("Redis", Backend::Redis, 32, 16_000, 15),
    ("Postgres", Backend::Postgres, 1, 100, 101),
    ("Postgres", Backend::Postgres, 32, 6_400, 9),
    ("Postgres", Backend::Postgres, 256, 12_800, 9),
    (
        "Postgres behind PgBouncer",
        Backend::PgBouncer,
        256,
        12_800,
        9,
    ),
    (
        "Postgres, replies delayed by 20 ms",
        Backend::Distant(20),
        256,
        2_560,
        3,
    ),
    (
        "Postgres, replies delayed by 2 ms",
        Backend::Distant(2),
        4_000,
        12_000,
        3,
    ),
];

/// Starts a subject on servers of its own, and gives what sends it one round.
fn start(
    subject: &Path,
    (_, backend, connections, requests, _): Row,
) -> impl FnMut() -> Answers + use<> {
    let (store, servers) = database(backend);
    let mut process = Process::spawn(Command::new(subject).arg(store));
    let port = process.wait_for("listening on port ").parse().unwrap();
    move || {
        let _running = (&process, &servers);
        send_all(port, &Workload::USUAL.requests(requests), connections)
    }
}

/// Deliveries that were handled, a second.
fn rate(answers: &Answers) -> f64 {
    answers.count(204) as f64 / answers.elapsed.as_secs_f64()
}

fn p99_millis(answers: &Answers) -> f64 {
    let mut times = answers.times.clone();
    times.sort();
    times[times.len() * 99 / 100].as_secs_f64() * 1e3
}

fn measure(subjects: &[PathBuf; 2], row: Row) {
    let (name, backend, connections, _, rounds) = row;
    // The released commit gives wrong answers behind a pooler.
    let count = if matches!(backend, Backend::PgBouncer) {
        1
    } else {
        2
    };
    let mut senders: Vec<_> = subjects[..count]
        .iter()
        .map(|subject| start(subject, row))
        .collect();
    let mut results: [Vec<Answers>; 2] = Default::default();
    for _ in 0..rounds {
        for (send, results) in senders.iter_mut().zip(&mut results) {
            results.push(send());
        }
    }

    let [today, released] = &results;
    let summary = |rounds: &[Answers]| {
        let refused: usize = rounds
            .iter()
            .map(|round| round.statuses.len() - round.count(204))
            .sum();
        format!(
            "{:.0} | {refused}",
            median(rounds.iter().map(rate).collect())
        )
    };
    let ratios = today
        .iter()
        .zip(released)
        .map(|(today, released)| rate(today) / rate(released));
    let comparison = match released.is_empty() {
        true => "- | - | -".to_owned(),
        false => format!("{} | {:.2}", summary(released), median(ratios.collect())),
    };
    let p99 = median(today.iter().map(p99_millis).collect());
    println!(
        "| {name} | {connections} | {p99:.1} | {} | {comparison} |",
        summary(today)
    );
}

/// The layer with the memory store and no HTTP, in rounds that take turns between two processes.
fn time_layer(subjects: &[PathBuf; 2]) -> f64 {
    let spawn = |subject: &PathBuf| {
        Command::new(subject)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
    };
    let mut children = subjects.each_ref().map(|subject| spawn(subject).unwrap());
    let ratio = |_: usize| {
        let [today, released] = children.each_mut().map(|child| {
            writeln!(child.stdin.as_ref().unwrap()).unwrap();
            let line = BufReader::new(child.stdout.as_mut().unwrap())
                .lines()
                .next();
            line.unwrap().unwrap().parse::<f64>().unwrap()
        });
        today / released
    };
    let ratios = (0..601).map(ratio).collect();
    children
        .iter_mut()
        .for_each(|child| assert!(child.wait().unwrap().success()));
    median(ratios)
}

async fn bytes_a_key(store: impl Store, size: impl Fn() -> String) -> f64 {
    let size = || size().parse::<f64>().unwrap();
    let start = size();
    for batch in 0..KEYS / 100 {
        let key = |index: usize| Key::new("size", None, &format!("{batch} {index}"));
        let completes =
            (0..100).map(|index| store.complete(key(index), Duration::from_secs(86_400)));
        join_all(completes)
            .await
            .into_iter()
            .for_each(Result::unwrap);
    }
    (size() - start) / KEYS as f64
}

async fn sizes() {
    let (redis, postgres) = (Redis::start(""), Postgres::start(&[]));
    let used = || {
        let info = redis.cli("info memory");
        info.lines()
            .find_map(|line| line.strip_prefix("used_memory:"))
            .unwrap()
            .to_owned()
    };
    let store = RedisStore::connect(&redis.url()).await.unwrap();
    println!(
        "bytes a key in Redis: {:.0}",
        bytes_a_key(store, used).await
    );
    let used = || postgres.sql("SELECT pg_total_relation_size('tower_webhook_done')");
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    println!(
        "bytes a key in Postgres: {:.0}",
        bytes_a_key(store, used).await
    );
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store.db");
    // All but the latest pages have been moved from the log into the file.
    let used = || path.metadata().unwrap().len().to_string();
    let store = SqliteStore::connect(&format!("sqlite://{}", path.display()))
        .await
        .unwrap();
    println!(
        "bytes a key in SQLite: {:.0}",
        bytes_a_key(store, used).await
    );
}

fn main() {
    allow_many_connections();
    let only = env::var("ONLY").unwrap_or_default();
    let subjects = [subjects::build("subject"), subjects::build_released_store()];
    println!(
        "| | connections | p99, ms | handled a second | refused | released: a second | refused | ratio |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for row in ROWS
        .into_iter()
        .filter(|row| format!("{} {}", row.0, row.2).starts_with(&only))
    {
        measure(&subjects, row);
    }
    if "memory store".starts_with(&only) {
        println!(
            "\ntime of the layer alone, today / released: {:.2}",
            time_layer(&subjects)
        );
    }
    if "bytes".starts_with(&only) {
        runtime().block_on(sizes());
    }
}
