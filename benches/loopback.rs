//! axum over loopback HTTP, with and without the layer and on each store, and the bytes that a key
//! takes in Redis and Postgres. It needs both servers installed.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post;
use benchmarks::workload::Workload;
use benchmarks::{median, runtime};
use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, StatusCode};
use system_tests::{Postgres, Redis};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower_webhook::store::{Key, PostgresStore, RedisStore, Store};
use tower_webhook::{WebhookLayer, WebhookLayerBuilder};

const WORKLOAD: Workload = Workload::USUAL;
const CONNECTIONS: usize = 32;
const ROUNDS: usize = 9;
const KEYS: usize = 100_000;

fn builder() -> WebhookLayerBuilder {
    WebhookLayer::builder(WORKLOAD.scheme()).secrets(WORKLOAD.secrets())
}

/// Serves on a thread of its own.
fn serve(layer: impl AsyncFnOnce() -> Option<WebhookLayerBuilder> + Send + 'static) -> SocketAddr {
    let runtime = runtime();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        runtime.block_on(async {
            let mut route = post(async |_: Bytes| StatusCode::NO_CONTENT);
            if let Some(builder) = layer().await {
                route = route.route_layer(builder.build().unwrap());
            }
            axum::serve(listener, Router::new().route("/webhooks", route)).await
        })
    });
    address
}

fn wire(request: &Request<Bytes>) -> Vec<u8> {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
    [
        format!(
            "POST /webhooks HTTP/1.1\r\n{}\r\n",
            headers.collect::<String>()
        )
        .as_bytes(),
        request.body(),
    ]
    .concat()
}

/// Sends one request after another, and gives the time of each.
async fn connection(address: SocketAddr, requests: &[Vec<u8>]) -> Vec<Duration> {
    let (mut stream, mut answer, mut times) = (
        TcpStream::connect(address).await.unwrap(),
        Vec::new(),
        Vec::new(),
    );
    stream.set_nodelay(true).unwrap();
    for request in requests {
        let start = Instant::now();
        stream.write_all(request).await.unwrap();
        answer.clear();
        while !answer.ends_with(b"\r\n\r\n") {
            assert!(
                stream.read_buf(&mut answer).await.unwrap() > 0
                    && answer.starts_with(b"HTTP/1.1 204")
            );
        }
        times.push(start.elapsed());
    }
    times
}

/// Requests a second, and the 99th percentile in milliseconds.
async fn load(address: SocketAddr, each: usize) -> (f64, f64) {
    let requests: Vec<Vec<u8>> = WORKLOAD
        .requests(CONNECTIONS * each)
        .iter()
        .map(wire)
        .collect();
    let start = Instant::now();
    let mut times = join_all(
        requests
            .chunks(each)
            .map(|requests| connection(address, requests)),
    )
    .await
    .concat();
    let rate = times.len() as f64 / start.elapsed().as_secs_f64();
    times.sort();
    (rate, times[times.len() * 99 / 100].as_secs_f64() * 1e3)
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

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let (redis, postgres) = (Redis::start(""), Postgres::start(&[]));
    let used = || {
        redis
            .cli("info memory")
            .lines()
            .find_map(|line| line.strip_prefix("used_memory:"))
            .unwrap()
            .to_owned()
    };
    println!(
        "bytes a key in Redis: {:.0}",
        bytes_a_key(RedisStore::connect(&redis.url()).await.unwrap(), used).await
    );
    let used = || postgres.sql("SELECT pg_total_relation_size('tower_webhook_done')");
    let store = PostgresStore::connect(&postgres.url()).await.unwrap();
    println!(
        "bytes a key in Postgres: {:.0}\n",
        bytes_a_key(store, used).await
    );

    let (redis_url, postgres_url) = (redis.url(), postgres.url());
    let servers = thread::spawn(|| {
        [
            ("axum alone", 1000, serve(async || None)),
            ("memory store", 1000, serve(async || Some(builder()))),
            (
                "Redis",
                500,
                serve(async move || {
                    Some(builder().store("s", RedisStore::connect(&redis_url).await.unwrap()))
                }),
            ),
            (
                "Postgres",
                100,
                serve(async move || {
                    Some(builder().store("s", PostgresStore::connect(&postgres_url).await.unwrap()))
                }),
            ),
        ]
    });
    let (servers, mut results) = (servers.join().unwrap(), <[Vec<(f64, f64)>; 4]>::default());
    for _ in 0..ROUNDS {
        for ((_, each, address), results) in servers.iter().zip(&mut results) {
            results.push(load(*address, *each).await);
        }
    }
    println!("| | requests a second | of axum alone | p99, ms |\n|---|--:|--:|--:|");
    for ((name, ..), own) in servers.iter().zip(&results) {
        let (rates, tails) = own.iter().copied().unzip();
        let share = median(
            own.iter()
                .zip(&results[0])
                .map(|(own, alone)| own.0 / alone.0)
                .collect(),
        );
        println!(
            "| {name} | {:.0} | {share:.2} | {:.2} |",
            median(rates),
            median(tails)
        );
    }
}
