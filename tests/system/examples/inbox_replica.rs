//! A process with an inbox, for the tests to kill. Its handler inserts the event's id into the table
//! `effects`, in a transaction that commits once.
//!
//! It reads `WEBHOOK_SECRETS`, `WEBHOOK_INBOX`, `LISTEN`, and `ROLE`: `receive`, `work` or `both`.
//! An event's body is `poison` to kill the process, or `hopeless` to fail always. Any other event
//! fails at random, before or after its commit. While the file `OUTAGE_FILE` exists, it is unavailable.
//! An event's order key is its id modulo `ORDER_KEYS`, if that is odd.

use std::env;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{post, post_service};
use axum::{BoxError, Router};
use rustix::process::{Signal, getpid, kill_process};
use sqlx::postgres::PgPoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{PgPool, SqlitePool};
use tokio::net::TcpListener;
use tower_webhook::inbox::{Inbox, OrderKey, RetrySchedule, Worker};
use tower_webhook::{Delivery, HandlerError, Scheme, WebhookLayer};

const INSERT: &str = "INSERT INTO effects VALUES ($1)";

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    fn new(url: &str) -> Result<Self, BoxError> {
        if url.starts_with("postgres") {
            return Ok(Self::Postgres(
                PgPoolOptions::new()
                    .test_before_acquire(false)
                    .connect_lazy(url)?,
            ));
        }
        // Only processes are killed here, so the handler's own commits need no flush.
        let options = url
            .parse::<SqliteConnectOptions>()?
            .synchronous(SqliteSynchronous::Normal);
        Ok(Self::Sqlite(
            SqlitePoolOptions::new()
                .max_connections(1)
                .connect_lazy_with(options),
        ))
    }

    async fn commit(&self, delivery: &Delivery) -> Result<(), BoxError> {
        match self {
            Self::Sqlite(pool) => {
                let mut transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
                sqlx::query(INSERT)
                    .bind(delivery.id())
                    .execute(&mut *transaction)
                    .await?;
                delivery.commit_sqlite(transaction).await?;
            }
            Self::Postgres(pool) => {
                let mut transaction = pool.begin().await?;
                let insert = sqlx::query(INSERT).bind(delivery.id()).persistent(false);
                insert.execute(&mut *transaction).await?;
                delivery.commit(transaction).await?;
            }
        }
        Ok(())
    }
}

async fn handle(State(pool): State<Pool>, delivery: Delivery) -> Result<(), HandlerError> {
    if std::fs::exists(env::var("OUTAGE_FILE")?)? {
        return Err(HandlerError::unavailable("a planned outage"));
    }
    match &delivery.body()[..] {
        b"poison" => kill_process(getpid(), Signal::KILL)?,
        b"hopeless" => return Err("a planned failure".into()),
        _ => {}
    }
    fail_at_random()?;
    pool.commit(&delivery).await?;
    fail_at_random()
}

fn fail_at_random() -> Result<(), HandlerError> {
    match fastrand::u8(..100) {
        0 => std::panic::resume_unwind(Box::new("a planned panic")),
        1..10 => Err("a planned failure".into()),
        _ => Ok(()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let url = env::var("WEBHOOK_INBOX")?;
    let inbox = Inbox::connect(&url).await?;
    let layer = WebhookLayer::new(Scheme::standard(), [env::var("WEBHOOK_SECRETS")?])?;
    let handler = post(handle).with_state(Pool::new(&url)?);
    let worker = Worker::new(handler.clone())
        .retries(RetrySchedule::new([Duration::from_millis(20); 7]))
        .concurrency(64)
        .lease(Duration::from_millis(1500))
        .poll_interval(Duration::from_millis(50));
    let keys: u64 = env::var("ORDER_KEYS")?.parse()?;
    let order = OrderKey::from_fn(move |delivery| {
        let key = delivery.id()?.parse::<u64>().ok()? % keys;
        (key % 2 == 1).then(|| key.to_string())
    });
    let route = match env::var("ROLE")?.as_str() {
        "receive" => handler.route_layer(inbox.receive_only(layer)?.order_by(order)),
        "both" => post_service(inbox.endpoint(layer, worker.order_by(order))?),
        _ => {
            inbox.work_only("default", worker)?;
            std::future::pending().await
        }
    };
    let listener = TcpListener::bind(env::var("LISTEN")?).await?;
    Ok(axum::serve(listener, Router::new().route("/webhooks", route)).await?)
}
