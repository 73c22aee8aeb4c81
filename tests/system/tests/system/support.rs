use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::Request;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use system_tests::{Certificate, Process, cargo, output, until};
use tower_webhook::{Scheme, Signer};

pub const SECRET: &str = "whsec_dGhlIGtleSBvZiB0aGUgdGVzdHM=";

/// A binary or an example of the workspace, with none of its settings inherited.
pub fn program(name: &str) -> Command {
    static BUILT: LazyLock<HashMap<String, PathBuf>> = LazyLock::new(|| {
        let mut cargo = cargo();
        cargo.args([
            "build",
            "--workspace",
            "--bins",
            "--examples",
            "--message-format=json",
        ]);
        let test = std::env::current_exe().unwrap();
        let is_release = test.ancestors().nth(2).unwrap().ends_with("release");
        cargo.args(is_release.then_some("--release"));
        let artifact = |line: &str| {
            let message: Value = serde_json::from_str(line).ok()?;
            Some((
                message["target"]["name"].as_str()?.to_owned(),
                message["executable"].as_str()?.into(),
            ))
        };
        output(&mut cargo).lines().filter_map(artifact).collect()
    });
    let mut command = Command::new(&BUILT[name]);
    command.env_clear();
    command
}

/// A receiver that is listening.
pub struct Receiver {
    pub process: Process,
    pub url: String,
}

impl Receiver {
    pub fn start(name: &str, settings: &[(&str, &str)]) -> Self {
        Self::with_defaults(program(name), settings)
    }

    pub fn with_defaults(mut command: Command, settings: &[(&str, &str)]) -> Self {
        let defaults = [
            ("LISTEN", "127.0.0.1:0"),
            ("WEBHOOK_SECRETS", SECRET),
            ("NO_COLOR", "1"),
        ];
        Self::of(command.envs(defaults).envs(settings.iter().copied()))
    }

    pub fn template(settings: &[(&str, &str)]) -> Self {
        let mut command = program("axum-receiver");
        command.envs([("WEBHOOK_INBOX", "off"), ("WEBHOOK_SCOPE", "default")]);
        Self::with_defaults(command, settings)
    }

    pub fn of(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        Self {
            url: process.wait_for("listening on "),
            process,
        }
    }

    pub fn address(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    pub fn port(&self) -> u16 {
        self.address().rsplit(':').next().unwrap().parse().unwrap()
    }

    pub fn readiness(&self) -> u16 {
        get(&format!("http://{}/readyz", self.address())).0
    }

    /// Sends an event until it is acknowledged, as a sender that retries does.
    pub fn send_until_acknowledged(&self, id: &str) -> u16 {
        until("it is acknowledged", || {
            Some(self.send(id, "{}")).filter(|status| *status != 503)
        })
    }

    /// Sends a Standard Webhooks event.
    pub fn send(&self, id: &str, body: &str) -> u16 {
        post(&self.url, &event(id, body))
    }
}

pub fn signer(scheme: &str, secret: &str) -> Signer {
    Signer::new(scheme.parse::<Scheme>().unwrap(), [secret]).unwrap()
}

pub fn event(id: &str, body: &str) -> Request<Bytes> {
    signer("standard", SECRET)
        .with_id(id)
        .sign(body.to_owned())
        .unwrap()
}

/// A LinkHarbor event, signed with another HMAC implementation than the crate's.
pub fn linkharbor(secret: &str, id: &str, time: SystemTime) -> Request<Bytes> {
    let time = time.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let body =
        format!(r#"{{"id":"{id}","event":"page.published","data":{{"page_id":7,"version":1}}}}"#);
    let mac = hmac_sha256::HMAC::mac(format!("{time}.{id}.{body}"), secret);
    let hex = String::from_iter(mac.map(|byte| format!("{byte:02x}")));
    let request = Request::post("/")
        .header("x-linkharbor-delivery-id", id)
        .header("x-linkharbor-timestamp", time)
        .header("x-linkharbor-signature", format!("sha256={hex}"));
    request.body(body.into()).unwrap()
}

/// Events whose ids are `name` and a number.
pub fn events(name: &str, count: usize, body: &str) -> Vec<Request<Bytes>> {
    (0..count)
        .map(|number| event(&format!("{name}-{number}"), body))
        .collect()
}

fn agent() -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .proxy(None)
        // Without optimisation, clearing the default buffers takes longer than a request.
        .input_buffer_size(8 << 10)
        .output_buffer_size(8 << 10)
        .http_status_as_error(false);
    config
        .timeout_global(Some(Duration::from_secs(20)))
        .build()
        .into()
}

/// The status, or 0 for no answer.
pub fn post(url: &str, request: &Request<Bytes>) -> u16 {
    answer(url, request).0
}

/// The status and the body.
pub fn answer(url: &str, request: &Request<Bytes>) -> (u16, String) {
    let mut outgoing = request.clone().map(|_| &request.body()[..]);
    *outgoing.uri_mut() = url.parse().unwrap();
    let Ok(mut response) = agent().run(outgoing) else {
        return (0, String::new());
    };
    let body = response.body_mut().read_to_string().unwrap_or_default();
    (response.status().as_u16(), body)
}

pub fn get(url: &str) -> (u16, String) {
    let mut response = agent().get(url).call().unwrap();
    (
        response.status().as_u16(),
        response.body_mut().read_to_string().unwrap(),
    )
}

/// A request as it is on the wire.
pub fn capture(request: &Request<Bytes>) -> Vec<u8> {
    let mut head = format!(
        "POST {} HTTP/1.1\r\nHost: example.com\r\n",
        request.uri().path_and_query().unwrap()
    );
    for (name, value) in request.headers() {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    [
        format!("{head}Content-Length: {}\r\n\r\n", request.body().len()).as_bytes(),
        request.body(),
    ]
    .concat()
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A program that fails early does not read it.
        let _ = child.stdin.take().unwrap().write_all(input);
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code().unwrap(),
            out,
            err,
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(self.out.lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{self:?}"))
    }
}

/// The command line, with arguments that are parted by spaces.
pub fn cli_command(arguments: &str, secrets: &str) -> Command {
    let mut command = program("tower-webhook");
    command
        .args(arguments.split_whitespace())
        .env("WEBHOOK_SECRETS", secrets);
    command
}

pub fn cli(arguments: &str) -> Run {
    Run::of(&mut cli_command(arguments, SECRET), b"")
}

/// Serves `app` on a thread, and gives its origin.
pub fn serve(app: axum::Router) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(async { axum::serve(listener, app).await }));
    origin
}

/// Answers 204 to every request without a body, over TLS, and gives its URL.
pub fn serve_https(tls: &Certificate) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "https://localhost:{}/",
        listener.local_addr().unwrap().port()
    );
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let certificate = CertificateDer::from_pem_file(&tls.certificate).unwrap();
    let key = PrivateKeyDer::from_pem_file(&tls.key).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    let config = Arc::new(config.unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let connection = rustls::ServerConnection::new(config.clone()).unwrap();
            let mut stream = rustls::StreamOwned::new(connection, stream.unwrap());
            let mut lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            if lines.any(|line| line.is_empty()) {
                stream
                    .write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
                    .unwrap();
            }
        }
    });
    url
}

/// A terminal's two ends: the user's, and the program's.
pub fn terminal() -> (File, File) {
    let user = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&user).and_then(|()| unlockpt(&user)).unwrap();
    let path = ptsname(&user, Vec::new()).unwrap().into_string().unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY;
    (
        user.into(),
        rustix::fs::open(path, flags, rustix::fs::Mode::empty())
            .unwrap()
            .into(),
    )
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Gives a program that runs cargo the environment of [`cargo`], so that it shares our builds.
pub fn like_cargo(command: &mut Command) {
    for (name, value) in cargo().get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
