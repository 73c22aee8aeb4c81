//! An inbox in memory, an export to fill it with, and a visitor of its console.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use tokio::runtime::{Builder, Runtime};
use tokio::task::spawn_blocking;
use tokio::time::advance;
use tower::ServiceExt;
use tower_webhook::console::Console;
use tower_webhook::inbox::Inbox;
use tower_webhook::store::StoreError;
use tower_webhook::{Body, Diagnoser, Scheme};

use crate::SECRET;

pub const OPERATOR: &str = "the-token-of-the-operator";
pub const READER: &str = "the-token-of-a-reader";
/// No page has this text unless it has failed to escape someone else's.
pub const MARKUP: &str = "z<z\"z";

/// It has a record of every kind, and every field. Its times are the present.
pub static EXPORT: LazyLock<String> = LazyLock::new(|| {
    let now = UNIX_EPOCH.elapsed().unwrap().as_millis();
    include_str!("export.jsonl").replace("1000000000000", &now.to_string())
});

/// A new inbox takes milliseconds, so inboxes and their runtime outlive an input.
pub fn block_on<F: Future>(work: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_time().start_paused(true).build().unwrap();
        // The clock moves only while the process runs, so a busy machine causes no timeout. A
        // blocking task keeps tokio from moving it any further.
        runtime.spawn(async {
            const TICK: Duration = Duration::from_millis(20);
            loop {
                spawn_blocking(|| thread::sleep(TICK)).await.unwrap();
                advance(TICK).await;
            }
        });
        runtime
    });
    RUNTIME.block_on(work)
}

pub async fn import(inbox: &Inbox, file: &[u8]) -> Result<(), StoreError> {
    let mut import = inbox.import().await.unwrap();
    for line in file.split(|byte| *byte == b'\n') {
        import.push(line).await?;
    }
    import.finish().await.map(drop)
}

pub async fn export(inbox: &Inbox) -> Vec<String> {
    let (mut export, mut all) = (inbox.export().await.unwrap(), Vec::new());
    while let Some(lines) = export.next_lines().await.unwrap() {
        all.extend(lines);
    }
    all
}

pub fn console(inbox: &Inbox) -> Router {
    let console = Console::new(inbox.clone(), OPERATOR).unwrap();
    let console = console.read_only_token(READER).unwrap();
    let diagnoser = Diagnoser::new(Scheme::github(), [SECRET]).unwrap();
    console.diagnoser("shop", diagnoser).into_router()
}

/// Checks what holds for every answer: a page has no foreign markup, and JSON is valid.
pub async fn visit(console: &Router, request: Request<Body>) -> Response<Bytes> {
    let response = console.clone().oneshot(request).await.unwrap();
    let (head, body) = response.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    assert_eq!(head.headers["x-content-type-options"], "nosniff");
    match head.headers.get("content-type").map(|it| it.as_bytes()) {
        Some(b"text/html; charset=utf-8") => {
            let page = str::from_utf8(&body).unwrap();
            assert!(!page.contains("z<z") && !page.contains("z\"z"), "{page}");
        }
        Some(b"application/json") => {
            serde_json::from_slice::<serde_json::Value>(&body).unwrap();
        }
        _ => {}
    }
    Response::from_parts(head, body)
}

/// What the operator gets at `path`.
pub async fn get(console: &Router, path: &str) -> Response<Bytes> {
    let request = Request::get(path)
        .header("host", "localhost")
        .header("authorization", format!("Bearer {OPERATOR}"));
    visit(console, request.body(Body::empty()).unwrap()).await
}
