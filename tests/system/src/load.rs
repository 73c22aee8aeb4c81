//! Many requests over many connections to a server on loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::Request;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The answers to a load, in the order of its requests.
pub struct Answers {
    pub statuses: Vec<u16>,
    pub times: Vec<Duration>,
    /// From the first request to the last answer.
    pub elapsed: Duration,
}

impl Answers {
    pub fn count(&self, status: u16) -> usize {
        self.statuses
            .iter()
            .filter(|found| **found == status)
            .count()
    }
}

/// Lets this process, and those that it starts from now on, hold thousands of connections.
pub fn allow_many_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
}

/// Opens the connections, and then each sends the next request as soon as it has its answer.
pub fn send_all(port: u16, requests: &[Request<Bytes>], connections: usize) -> Answers {
    let requests: Arc<[Vec<u8>]> = requests.iter().map(wire).collect();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let answers = runtime.block_on(async {
        tokio::time::timeout(TIME_LIMIT, run(port, requests, connections)).await
    });
    answers.expect("the load did not end in time")
}

async fn run(port: u16, requests: Arc<[Vec<u8>]>, connections: usize) -> Answers {
    let mut streams = Vec::new();
    for _ in 0..connections {
        let stream = TcpStream::connect(SocketAddr::from(([127, 0, 0, 1], port)))
            .await
            .unwrap();
        stream.set_nodelay(true).unwrap();
        streams.push(stream);
    }
    let (next, start, mut senders) = (
        Arc::new(AtomicUsize::new(0)),
        Instant::now(),
        JoinSet::new(),
    );
    for mut stream in streams {
        let (requests, next) = (requests.clone(), next.clone());
        senders.spawn(async move {
            let (mut answers, mut buffer) = (Vec::new(), Vec::with_capacity(512));
            loop {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(request) = requests.get(index) else {
                    return answers;
                };
                let sent = Instant::now();
                stream.write_all(request).await.unwrap();
                answers.push((
                    index,
                    read_status(&mut stream, &mut buffer).await,
                    sent.elapsed(),
                ));
            }
        });
    }
    let mut answers = senders.join_all().await.concat();
    let elapsed = start.elapsed();
    answers.sort();
    let (statuses, times) = answers
        .into_iter()
        .map(|(_, status, time)| (status, time))
        .unzip();
    Answers {
        statuses,
        times,
        elapsed,
    }
}

/// Reads one whole response, whose length must be declared if it has a body.
async fn read_status(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> u16 {
    buffer.clear();
    loop {
        assert!(
            stream.read_buf(buffer).await.unwrap() > 0,
            "the connection closed with no answer"
        );
        let Some((head, body)) = str::from_utf8(buffer).unwrap().split_once("\r\n\r\n") else {
            continue;
        };
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        if body.len() == length.map_or(0, |length| length.parse().unwrap()) {
            return head["HTTP/1.1 ".len()..][..3].parse().unwrap();
        }
    }
}

fn wire(request: &Request<Bytes>) -> Vec<u8> {
    let mut head = format!(
        "POST /webhooks HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n",
        request.body().len()
    );
    for (name, value) in request
        .headers()
        .iter()
        .filter(|(name, _)| *name != "host" && *name != "content-length")
    {
        head += &format!("{name}: {}\r\n", value.to_str().unwrap());
    }
    [head.as_bytes(), b"\r\n", request.body()].concat()
}
