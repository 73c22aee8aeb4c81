//! What the `loopback` benchmark measures. It is built twice, against today's library and against
//! the released one, so it may use only what both have.
//!
//! With a store (`none`, `memory` or a URL) it serves axum on one thread. With no argument it times
//! the layer alone: for each line of input it runs a batch, and prints the nanoseconds of one request.

use std::{env, io};

use axum::Router;
use axum::routing::post;
use benchmarks::workload::Workload;
use benchmarks::{contenders, runtime};
use bytes::Bytes;
use http::StatusCode;
use tokio::net::TcpListener;
use tower_webhook::store::{PostgresStore, RedisStore};
use tower_webhook::{WebhookLayer, WebhookLayerBuilder};

const WORKLOAD: Workload = Workload::USUAL;
const BATCH: usize = 256;

fn builder() -> WebhookLayerBuilder {
    WebhookLayer::builder(WORKLOAD.scheme()).secrets(WORKLOAD.secrets())
}

async fn serve(store: &str) {
    let builder = match store.split(':').next() {
        Some("redis") => Some(builder().store("s", RedisStore::connect(store).await.unwrap())),
        Some("postgres") => {
            Some(builder().store("s", PostgresStore::connect(store).await.unwrap()))
        }
        Some("memory") => Some(builder()),
        _ => None,
    };
    let mut route = post(async |_: Bytes| StatusCode::NO_CONTENT);
    if let Some(builder) = builder {
        route = route.route_layer(builder.build().unwrap());
    }
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!(
        "listening on port {}",
        listener.local_addr().unwrap().port()
    );
    axum::serve(listener, Router::new().route("/webhooks", route))
        .await
        .unwrap();
}

fn main() {
    if let Some(store) = env::args().nth(1) {
        return runtime().block_on(serve(&store));
    }
    let mut layer = contenders::layer(&builder().build().unwrap());
    for _ in io::stdin().lines() {
        println!(
            "{}",
            layer(&WORKLOAD.requests(BATCH)).as_nanos() / BATCH as u128
        );
    }
}
