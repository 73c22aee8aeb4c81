//! For work that takes longer than a sender waits: store the event, answer 202, and let a worker
//! take it from there.
//!
//! ```sh
//! DATABASE_URL=postgres://... WEBHOOK_SECRETS=whsec_... cargo run --example postgres-inbox --features postgres
//! ```
//!
//! It also reads `WEBHOOK_SCHEME` (default `standard`) and `LISTEN` (default `127.0.0.1:3000`).
//! Run as many as you like: each event enters the inbox once, and one worker has it at a time.

use std::env;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{BoxError, Router};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tower_webhook::store::PostgresStore;
use tower_webhook::{Delivery, Scheme, Secrets, WebhookLayer};

/// A row stays after its last attempt, for a person to look at.
const MAX_ATTEMPTS: i32 = 12;

/// In a real service this is a migration. The lock lets replicas start together.
const INBOX: &str = "
    SELECT pg_advisory_xact_lock(hashtext('inbox'));
    CREATE TABLE IF NOT EXISTS inbox (
        id         bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        body       bytea       NOT NULL,
        attempts   integer     NOT NULL DEFAULT 0,
        due_at     timestamptz NOT NULL DEFAULT now(),
        last_error text
    );
    CREATE INDEX IF NOT EXISTS inbox_due_at ON inbox (due_at);";

async fn receive(State(pool): State<PgPool>, delivery: Delivery) -> StatusCode {
    match enqueue(&pool, &delivery).await {
        Ok(()) => StatusCode::ACCEPTED,
        Err(error) => {
            tracing::error!(%error, "cannot store an event");
            StatusCode::SERVICE_UNAVAILABLE
        }
    }
}

async fn enqueue(pool: &PgPool, delivery: &Delivery) -> Result<(), BoxError> {
    let mut transaction = pool.begin().await?;
    sqlx::query("INSERT INTO inbox (body) VALUES ($1)")
        .bind(&delivery.body()[..])
        .execute(&mut *transaction)
        .await?;
    // The row and the record that the event is done commit together, or neither does.
    delivery.commit(transaction).await?;
    Ok(())
}

/// The slow work. A crash after it and before its row is deleted runs it again, so what it does
/// outside this database should be safe to repeat.
async fn process(body: &[u8]) -> Result<(), BoxError> {
    let event: serde_json::Value = serde_json::from_slice(body)?;
    tracing::info!(event_type = event["type"].as_str(), "processed an event");
    Ok(())
}

/// Takes one due event, and tells whether there was one.
async fn work_once(pool: &PgPool) -> Result<bool, sqlx::Error> {
    // The row stays locked while it is worked on. Other workers skip it, and a crash frees it.
    let mut transaction = pool.begin().await?;
    let due: Option<(i64, Vec<u8>)> = sqlx::query_as(
        "SELECT id, body FROM inbox WHERE due_at <= now() AND attempts < $1 ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED",
    )
    .bind(MAX_ATTEMPTS)
    .fetch_optional(&mut *transaction)
    .await?;
    let Some((id, body)) = due else {
        return Ok(false);
    };

    // In a task, so that a panic counts as a failure and does not end the worker.
    let result = tokio::spawn(async move { process(&body).await })
        .await
        .unwrap_or_else(|panic| Err(panic.into()));
    let next = match result {
        Ok(()) => sqlx::query("DELETE FROM inbox WHERE id = $1").bind(id),
        Err(error) => sqlx::query(
            "UPDATE inbox SET attempts = attempts + 1, last_error = $2,
                due_at = clock_timestamp() + 3 ^ attempts * interval '1 second' WHERE id = $1",
        )
        .bind(id)
        .bind(error.to_string()),
    };
    next.execute(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(true)
}

async fn work(pool: PgPool) {
    loop {
        let worked = work_once(&pool)
            .await
            .inspect_err(|error| tracing::error!(%error, "cannot read the inbox"));
        if !matches!(worked, Ok(true)) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let pool = PgPool::connect(&env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL")?).await?;
    sqlx::raw_sql(INBOX).execute(&pool).await?;
    tokio::spawn(work(pool.clone()));

    let scheme: Scheme = env::var("WEBHOOK_SCHEME")
        .as_deref()
        .unwrap_or("standard")
        .parse()?;
    let secrets = Secrets::from_env(&scheme, "WEBHOOK_SECRETS")?;
    let layer = WebhookLayer::builder(scheme)
        .secrets(secrets)
        .store("inbox", PostgresStore::from_pool(&pool).await?)
        .build()?;
    let app = Router::new()
        .route("/webhooks", post(receive).route_layer(layer))
        .with_state(pool);

    let listener =
        TcpListener::bind(env::var("LISTEN").as_deref().unwrap_or("127.0.0.1:3000")).await?;
    tracing::info!("listening on http://{}/webhooks", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
