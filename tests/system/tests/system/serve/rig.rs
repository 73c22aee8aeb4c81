//! A gateway, and an application that does what the test tells it to.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{Request, StatusCode};
use serde_json::Value;
use system_tests::{Process, Signal, free_port, until};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::*;

pub const FORWARD_SECRET: &str = "whsec_dGhlIGtleSBvZiB0aGUgYXBwbGljYXRpb24=";

/// `None` is no answer at all.
type Behaviour = Arc<dyn Fn(&Request<Bytes>) -> Option<Response> + Send + Sync>;

pub struct App {
    port: u16,
    behaviour: Behaviour,
    seen: Arc<Mutex<Vec<Request<Bytes>>>>,
    runtime: Option<Runtime>,
}

impl App {
    pub fn accepting() -> Self {
        Self::start(|_| Some(StatusCode::NO_CONTENT.into_response()))
    }

    pub fn start(
        behaviour: impl Fn(&Request<Bytes>) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let mut app = Self {
            port: free_port(),
            behaviour: Arc::new(behaviour),
            seen: Arc::default(),
            runtime: None,
        };
        app.restart();
        app
    }

    /// Drops every connection.
    pub fn stop(&mut self) {
        self.runtime = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let (behaviour, seen) = (self.behaviour.clone(), self.seen.clone());
        let handle = move |head: Parts, body: Bytes| async move {
            let request = Request::from_parts(head, body);
            let response = behaviour(&request);
            seen.lock().unwrap().push(request);
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        // A child that another test is starting can hold the old socket for a moment.
        let listener = until("the port is free", || {
            runtime
                .block_on(tokio::net::TcpListener::bind(("127.0.0.1", self.port)))
                .ok()
        });
        runtime.spawn(async { axum::serve(listener, Router::new().fallback(handle)).await });
        self.runtime = Some(runtime);
    }

    pub fn url(&self) -> String {
        format!("http://localhost:{}/hook", self.port)
    }

    pub fn seen(&self) -> Vec<Request<Bytes>> {
        self.seen.lock().unwrap().clone()
    }

    pub fn wait_for(&self, count: usize) -> Vec<Request<Bytes>> {
        until("the application is called", || {
            Some(self.seen()).filter(|seen| seen.len() >= count)
        })
    }
}

/// The folder in which gateways run, and so keep their inbox.
pub struct Site(pub TempDir);

impl Site {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = cli_command(arguments, SECRET);
        command.current_dir(&self.0);
        command
    }

    pub fn serve(&self, arguments: &str, settings: &[(&str, &str)]) -> Receiver {
        let mut command = self.command(&format!("serve {arguments}"));
        command.env("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET);
        Receiver::with_defaults(command, settings)
    }

    /// The error of a gateway that must refuse to start.
    #[track_caller]
    pub fn refusal(&self, arguments: &str, settings: &[(&str, &str)]) -> String {
        let mut command = self.command(&format!("serve {arguments}"));
        command.env("LISTEN", "127.0.0.1:0");
        let mut process = Process::spawn(command.envs(settings.iter().copied()));
        let status = until("it ends", || {
            assert!(!process.log().contains("listening on"), "it has started");
            process.status()
        });
        assert_eq!(status.code(), Some(2), "{}", process.log());
        process.log()
    }

    pub fn forward(&self, app: &App, options: &str) -> Receiver {
        self.serve(&format!("--forward {} {options}", app.url()), &[])
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn inbox(&self, arguments: &str) -> Value {
        let arguments = format!("inbox {arguments} --json --inbox sqlite://webhooks.db");
        Run::of(&mut self.command(&arguments), b"").json()
    }

    pub fn wait_until(&self, state: &str, count: u64) {
        until(state, || {
            (self.inbox("stats")[state] == count).then_some(())
        });
    }
}

/// The pages that describe the gateway and its settings.
pub const MANUAL: &str = concat!(
    include_str!("../../../../../docs/gateway.md"),
    include_str!("../../../../../docs/deploying.md"),
    include_str!("../../../../../docs/console.md"),
);
pub const MONITORED: &str = "--metrics-listen 127.0.0.1:0";

/// The manual's examples in one language.
pub fn examples(language: &str) -> Vec<&'static str> {
    let start = format!("```{language}\n");
    let blocks = MANUAL.split(&start).skip(1);
    blocks
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}

/// Gets a path from the address of a gateway that is [`MONITORED`].
pub fn monitor(gateway: &mut Receiver) -> impl Fn(&str) -> (u16, String) + use<> {
    let origin = gateway.process.wait_for("metrics are at ");
    move |path| get(&format!("{origin}{path}"))
}

pub fn refusals(reason: &str, count: usize) -> String {
    format!("refusals_total{{listener=\"webhooks\",reason=\"{reason}\"}} {count}\n")
}

pub fn stop(mut gateway: Receiver) {
    gateway.process.signal(Signal::TERM);
    assert!(gateway.process.wait().success());
}

/// An endpoint of a file, for Standard Webhooks.
pub fn endpoint(path: &str, app: &App, more: &str) -> String {
    format!(
        "[[endpoint]]\npath = '{path}'\nscheme = 'standard'\n\
         secrets = {{ env = 'WEBHOOK_SECRETS' }}\nforward = '{}'\n{more}\n",
        app.url()
    )
}

pub fn header<'a>(request: &'a Request<Bytes>, name: &str) -> &'a str {
    request
        .headers()
        .get(name)
        .map_or("(none)", |value| value.to_str().unwrap())
}

/// Sends bytes that a client library would not, and gives the whole answer.
pub fn exchange(gateway: &Receiver, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(gateway.address()).unwrap();
    // The gateway may close before it has read everything.
    let _ = stream.write_all(request);
    let mut answer = Vec::new();
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}
