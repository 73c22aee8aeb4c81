//! The inbox on each backend: its rate beside the released commit's Postgres store, its delay when
//! idle, what taking an event costs under a backlog, its memory, and the cost of flow control. It
//! needs Linux, Postgres, PgBouncer, the repository's history, and 5 GB in the temporary folder.
//!
//! `ONLY` picks a part: `rate`, `delay`, `backlog`, `memory`, `order`, `blocked`, `tenant`, `idle`,
//! `flood` or `batch`, and perhaps a backend, as in "rate Sqlite".

mod flow;
mod intake;
mod rig;

use std::env;
use std::time::{Duration, Instant};

use benchmarks::backend::{Backend, database};
use benchmarks::workload::Workload;
use benchmarks::{median, memory_kib, runtime, subjects};
use system_tests::{allow_many_connections, send_all};
use tower::ServiceExt;
use tower_webhook::Body;
use tower_webhook::inbox::{Inbox, Worker};

use self::rig::*;

const BACKLOGS: [usize; 2] = [100_000, 1_000_000];

fn rates(backends: impl Iterator<Item = Backend>) {
    let subject = subjects::build("inbox_subject");
    let released = subjects::build_released_store();
    println!(
        "| inbox | stored a second | ratio | stored and handled a second | ratio | released store |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for backend in backends {
        let mut senders = [
            start(&subject, backend, "store"),
            start(&subject, backend, "work"),
            start(&released, Backend::Postgres, ""),
        ];
        let rounds: Vec<[f64; 3]> = (0..ROUNDS)
            .map(|_| senders.each_mut().map(|send| send()))
            .collect();
        let rate = |column: usize| median(rounds.iter().map(|round| round[column]).collect());
        let ratio = |column: usize| {
            median(
                rounds
                    .iter()
                    .map(|round| round[column] / round[2])
                    .collect(),
            )
        };
        println!(
            "| {backend:?} | {:.0} | {:.1} | {:.0} | {:.1} | {:.0} |",
            rate(0),
            ratio(0),
            rate(1),
            ratio(1),
            rate(2)
        );
    }
}

/// Milliseconds from the request to the handler's start, for events that come one at a time.
async fn delay(backend: Backend) {
    let (url, _servers) = database(backend);
    let (handler, mut starts) = handler();
    let inbox = Inbox::connect(&url).await.unwrap();
    let endpoint = inbox.endpoint(layer(), Worker::new(handler)).unwrap();
    let mut delays = Vec::new();
    for request in Workload::USUAL.requests(500) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        let sent = Instant::now();
        endpoint
            .clone()
            .oneshot(request.map(Body::from))
            .await
            .unwrap();
        delays.push((starts.recv().await.unwrap() - sent).as_secs_f64() * 1e3);
    }
    inbox.shutdown(Duration::from_secs(5)).await;
    delays.sort_by(f64::total_cmp);
    let [median, p99] = [50, 99].map(|percent| delays[delays.len() * percent / 100]);
    println!(
        "{backend:?}, from the request to the handler: median {median:.2} ms, p99 {p99:.2} ms"
    );
}

async fn backlog(backend: Backend) {
    let databases = BACKLOGS.map(|_| database(backend));
    for ((url, _), events) in databases.iter().zip(BACKLOGS) {
        fill(url, layer(), events, None).await;
    }
    let times = compare_takes([&databases[0].0, &databases[1].0]).await;
    println!("{backend:?}, one event with a backlog of {BACKLOGS:?}: {times}");
}

/// The most resident memory of a worker that goes through a backlog of 25 MiB bodies.
fn memory(backend: Backend) {
    let subject = subjects::build("inbox_subject");
    let [small, large] = [10, 80].map(|events| {
        let (url, _servers) = database(backend);
        let (_receiver, port) = spawn(&subject, &url, "store");
        for _ in 0..events {
            let workload = Workload {
                bytes: 25 << 20,
                ..Workload::USUAL
            };
            assert_eq!(send_all(port, &workload.requests(1), 1).statuses, [200]);
        }
        let (worker, port) = spawn(&subject, &url, "work");
        settle(port, events);
        memory_kib(&worker, "VmHWM") >> 10
    });
    println!(
        "{backend:?}, a worker's peak with 10 and 80 bodies of 25 MiB waiting: {small} MiB, {large} MiB"
    );
}

fn main() {
    allow_many_connections();
    let only = env::var("ONLY").unwrap_or_default();
    let is_wanted = |part: &str, backend: Backend| format!("{part} {backend:?}").starts_with(&only);
    if only.is_empty() || only.starts_with("rate") {
        let backends = [Backend::Sqlite, Backend::Postgres, Backend::PgBouncer];
        rates(
            backends
                .into_iter()
                .filter(|backend| is_wanted("rate", *backend)),
        );
    }
    for backend in [Backend::Sqlite, Backend::Postgres] {
        if is_wanted("delay", backend) {
            runtime().block_on(delay(backend));
        }
        if is_wanted("backlog", backend) {
            runtime().block_on(backlog(backend));
        }
        if is_wanted("memory", backend) {
            memory(backend);
        }
        if is_wanted("order", backend) {
            flow::rates(backend);
        }
        if is_wanted("flood", backend) {
            intake::flood(backend);
        }
        if is_wanted("batch", backend) {
            intake::batch(backend);
        }
        if is_wanted("blocked", backend) {
            runtime().block_on(flow::blocked_key(backend));
        }
        if is_wanted("tenant", backend) {
            runtime().block_on(flow::tenant(backend));
        }
    }
    if is_wanted("idle", Backend::Postgres) {
        runtime().block_on(flow::idle_queues());
    }
}
