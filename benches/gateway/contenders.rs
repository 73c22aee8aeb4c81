//! How each gateway is started. All of them have an event on disk before they answer its sender.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use benchmarks::backend::{Backend, database};
use system_tests::output;

pub const PATH: &str = "/webhooks/sender";
const QUEUES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/gateway/queues");

#[derive(Clone)]
pub enum Gateway {
    Ours(PathBuf),
    BullMq(Adding),
    GraphileWorker(Adding),
    Qhook(PathBuf),
}

/// How a Node receiver gives its events to the job queue.
#[derive(Clone, Copy, PartialEq)]
pub enum Adding {
    OneByOne,
    /// With code of its own, it gathers the requests that arrive together into one call.
    Gathered,
}

pub struct Setting<'a> {
    pub folder: &'a Path,
    pub port: u16,
    pub application: String,
    pub secret: String,
}

pub fn install_queues() {
    let arguments = ["install", "--no-package-lock", "--engine-strict"];
    output(Command::new("npm").args(arguments).current_dir(QUEUES));
}

impl Gateway {
    pub fn name(&self) -> String {
        match self {
            Self::Ours(binary) => binary.file_name().unwrap().display().to_string(),
            Self::BullMq(Adding::OneByOne) => "BullMQ".to_owned(),
            Self::BullMq(Adding::Gathered) => "BullMQ with addBulk".to_owned(),
            Self::GraphileWorker(Adding::OneByOne) => "Graphile Worker".to_owned(),
            Self::GraphileWorker(Adding::Gathered) => "Graphile Worker with addJobs".to_owned(),
            Self::Qhook(_) => "qhook".to_owned(),
        }
    }

    /// Its command, and the new database that must live for as long as that runs.
    pub fn command(&self, backend: Backend, setting: &Setting<'_>) -> (Command, Box<dyn Send>) {
        let (url, database) = database(match self {
            Self::BullMq(_) => Backend::DurableRedis,
            _ => backend,
        });
        let command = match self {
            Self::Ours(binary) => ours(binary, &url, setting),
            Self::BullMq(adding) => node("bullmq.mjs", *adding, &url, setting),
            Self::GraphileWorker(adding) => node("graphile.mjs", *adding, &url, setting),
            Self::Qhook(binary) => qhook(binary, &url, setting),
        };
        (command, database)
    }
}

/// With its defaults, and a signature on what it forwards.
fn ours(binary: &Path, database: &str, setting: &Setting<'_>) -> Command {
    let mut command = Command::new(binary);
    command
        .args(["serve", "--path", PATH, "--forward", &setting.application])
        .env("LISTEN", format!("127.0.0.1:{}", setting.port))
        .env("WEBHOOK_SECRETS", &setting.secret)
        .env("WEBHOOK_FORWARD_SECRET", &setting.secret)
        .env("WEBHOOK_INBOX", database);
    command
}

fn node(script: &str, adding: Adding, database: &str, setting: &Setting<'_>) -> Command {
    let mut command = Command::new("node");
    command
        .arg(Path::new(QUEUES).join(script))
        .args((adding == Adding::Gathered).then_some("--gather"))
        .env("PORT", setting.port.to_string())
        .env("APPLICATION", &setting.application)
        .env("SECRET", &setting.secret)
        .env("QUEUE_URL", database);
    command
}

/// With the limits raised that would otherwise decide its rates.
fn qhook(binary: &Path, database: &str, setting: &Setting<'_>) -> Command {
    let Setting {
        folder,
        port,
        application,
        secret,
    } = setting;
    let database = match database.starts_with("postgres") {
        true => format!("driver: postgres, url: '{database}'"),
        false => "driver: sqlite".to_owned(),
    };
    let file = format!(
        "database: {{ {database} }}\n\
         server: {{ port: {port}, max_inbound: 1024, allow_private_urls: true }}\n\
         worker: {{ batch_size: 256, max_concurrency: 256 }}\n\
         sources: {{ sender: {{ type: webhook, verify: standard-webhooks, secret: '{secret}' }} }}\n\
         handlers: {{ application: {{ source: sender, url: '{application}' }} }}\n"
    );
    fs::write(folder.join("qhook.yaml"), file).unwrap();
    let mut command = Command::new(binary);
    command.arg("start").env("no_proxy", "*");
    command
}
