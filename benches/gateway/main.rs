//! `tower-webhook serve` beside BullMQ and Graphile Worker: their rates, and their resident memory. It
//! needs Linux, Postgres, Redis and Node.js 22.18.
//!
//! - `ONLY=Postgres` or `ONLY=SQLite` picks a database.
//! - `QHOOK`, the path of `qhook` 0.6.1, adds that gateway. It listens on every address while it runs.
//! - `BUILDS`, a list like `PATH`, has builds of `tower-webhook` to run in place of today's.

mod contenders;

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use axum::Router;
use benchmarks::backend::Backend;
use benchmarks::workload::Workload;
use benchmarks::{median, memory_kib, runtime, subjects};
use bytes::Bytes;
use system_tests::{Process, allow_many_connections, free_port, send_all, until};
use tempfile::TempDir;

use self::contenders::{Adding, Gateway, PATH, Setting, install_queues};

const CONNECTIONS: usize = 256;
const REQUESTS: usize = 7680;
/// One more goes before them, in which Node compiles its code.
const ROUNDS: usize = 5;
/// A round is timed until this share of its events has been forwarded. On Postgres, qhook keeps a few
/// events as running, and forwards them only minutes later.
const TIMED_PERCENT: usize = 99;
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// How long the other events may take.
const GRACE: Duration = Duration::from_secs(5);

/// A gateway with a database and an application of its own.
struct Subject {
    process: Process,
    port: u16,
    forwarded: Arc<AtomicUsize>,
    idle_kib: u64,
    _database: Box<dyn Send>,
    _folder: TempDir,
}

struct Round {
    stored_a_second: f64,
    forwarded_a_second: f64,
    refused: usize,
    left_behind: usize,
}

impl Subject {
    fn start(gateway: &Gateway, backend: Backend) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let forwarded = Arc::default();
        let port = free_port();
        let setting = Setting {
            folder: folder.path(),
            port,
            application: application(Arc::clone(&forwarded)),
            secret: Workload::USUAL.secrets().concat(),
        };
        let (mut command, database) = gateway.command(backend, &setting);
        let mut process = Process::spawn(command.current_dir(&folder));
        until("it listens", || {
            assert!(process.status().is_none(), "{}", process.log());
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        thread::sleep(Duration::from_secs(2));
        Self {
            idle_kib: memory_kib(&process, "VmRSS"),
            process,
            port,
            forwarded,
            _database: database,
            _folder: folder,
        }
    }

    fn round(&self) -> Round {
        let mut requests = Workload::USUAL.requests(REQUESTS);
        for request in &mut requests {
            *request.uri_mut() = PATH.parse().unwrap();
        }
        self.forwarded.store(0, Ordering::Relaxed);
        let answers = send_all(self.port, &requests, CONNECTIONS);
        let answered = Instant::now();
        let stored = answers.count(200);
        let timed = stored * TIMED_PERCENT / 100;
        let forwarded = self.wait_for(timed, TIME_LIMIT);
        assert!(forwarded >= timed, "{forwarded} of {stored} were forwarded");
        let forwarding = answers.elapsed + answered.elapsed();
        Round {
            stored_a_second: stored as f64 / answers.elapsed.as_secs_f64(),
            forwarded_a_second: forwarded as f64 / forwarding.as_secs_f64(),
            refused: REQUESTS - stored,
            left_behind: stored.saturating_sub(self.wait_for(stored, GRACE)),
        }
    }

    /// Waits until the application has `count` events, and returns how many it has.
    fn wait_for(&self, count: usize, limit: Duration) -> usize {
        let start = Instant::now();
        while self.forwarded.load(Ordering::Relaxed) < count && start.elapsed() < limit {
            thread::sleep(Duration::from_millis(1));
        }
        self.forwarded.load(Ordering::Relaxed)
    }
}

/// It reads each request, counts it, and answers 200.
fn application(count: Arc<AtomicUsize>) -> String {
    let runtime = runtime();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let app = Router::new().fallback(async move |_: Bytes| {
        count.fetch_add(1, Ordering::Relaxed);
    });
    thread::spawn(move || runtime.block_on(async { axum::serve(listener, app).await }));
    url
}

fn main() {
    allow_many_connections();
    install_queues();
    let builds = env::var_os("BUILDS").map_or_else(
        || vec![subjects::build_command_line()],
        |builds| env::split_paths(&builds).collect(),
    );
    println!(
        "| gateway | stored a second | ratio | forwarded a second | ratio | refused | left | idle, MiB | peak, MiB |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (database, backend, queue) in [
        (
            "SQLite",
            Backend::Sqlite,
            Gateway::BullMq as fn(Adding) -> Gateway,
        ),
        ("Postgres", Backend::Postgres, Gateway::GraphileWorker),
    ] {
        if database.starts_with(&env::var("ONLY").unwrap_or_default()) {
            let mut gateways = vec![queue(Adding::OneByOne), queue(Adding::Gathered)];
            gateways.extend(builds.iter().cloned().map(Gateway::Ours));
            gateways.extend(env::var_os("QHOOK").map(|binary| Gateway::Qhook(binary.into())));
            compare(&gateways, database, backend);
        }
    }
}

/// Each ratio is to the first of the gateways, in the same round.
fn compare(gateways: &[Gateway], database: &str, backend: Backend) {
    let subjects = Vec::from_iter(gateways.iter().map(|it| Subject::start(it, backend)));
    let round = |_| Vec::from_iter(subjects.iter().map(Subject::round));
    let rounds = &Vec::from_iter((0..=ROUNDS).map(round))[1..];
    for (index, (gateway, subject)) in gateways.iter().zip(&subjects).enumerate() {
        let own = || rounds.iter().map(|round| &round[index]);
        let rate_and_ratio = |rate: fn(&Round) -> f64| {
            let ratio = |round: &Vec<Round>| rate(&round[index]) / rate(&round[0]);
            format!(
                "{:.0} | {:.2}",
                median(own().map(rate).collect()),
                median(rounds.iter().map(ratio).collect())
            )
        };
        let database = match gateway {
            Gateway::BullMq(_) => "Redis",
            _ => database,
        };
        println!(
            "| {} on {database} | {} | {} | {} | {} | {} | {} |",
            gateway.name(),
            rate_and_ratio(|round| round.stored_a_second),
            rate_and_ratio(|round| round.forwarded_a_second),
            own().map(|round| round.refused).sum::<usize>(),
            own().map(|round| round.left_behind).sum::<usize>(),
            subject.idle_kib >> 10,
            memory_kib(&subject.process, "VmHWM") >> 10,
        );
    }
}
