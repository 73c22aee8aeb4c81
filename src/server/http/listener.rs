//! An HTTP/1.1 server with limits on its connections and their request heads.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::pending;
use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum_core::body::Body;
use http::header::{CONNECTION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval, sleep, timeout_at};

use super::activity::{Activity, RequestWait, WatchedStream};
use super::refusal::ServerRefusal;

/// How many new connections can wait to be accepted. Linux lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 4096;
/// The time from the first byte of a request's head to its last.
const HEAD_TIMEOUT: Duration = Duration::from_secs(10);
/// Every connection may buffer this much outside the layer's budget. hyper also refuses a head with
/// over 100 headers.
const HEAD_LIMIT: usize = 64 << 10;
/// A connection that was used this recently may have a request on its way.
const IDLE_TIMEOUT_WHEN_STOPPING: Duration = Duration::from_secs(1);
/// A new connection may look idle only because its request has not been read yet.
const TIME_FOR_FIRST_REQUEST: Duration = Duration::from_millis(100);
/// The end of a stop is kept for the requests that were accepted last.
const TIME_FOR_LAST_REQUESTS: Duration = Duration::from_secs(2);
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 5\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

pub(in crate::server) trait Responder: Send + Sync + 'static {
    /// The listener's name in logs and metrics.
    const LISTENER: &'static str;

    fn answer(
        self: &Arc<Self>,
        request: Request<Body>,
    ) -> impl Future<Output = Response<Body>> + Send;
}

pub(in crate::server) struct Listener<R> {
    responder: Arc<R>,
    listener: Option<TcpListener>,
    max_connections: usize,
    idle_timeout: Duration,
    is_stopping: Arc<AtomicBool>,
    tasks: JoinSet<()>,
    connections: HashMap<Id, OpenConnection>,
    sweeps: Interval,
}

struct OpenConnection {
    task: AbortHandle,
    activity: Arc<Activity>,
}

impl<R: Responder> Listener<R> {
    pub(in crate::server) fn new(
        responder: Arc<R>,
        listener: TcpListener,
        max_connections: usize,
        idle_timeout: Duration,
    ) -> Self {
        for refusal in ServerRefusal::ALL {
            refusal.count(R::LISTENER, 0);
        }
        let mut sweeps = interval(SWEEP_INTERVAL);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            responder,
            listener: Some(listener),
            max_connections,
            idle_timeout,
            is_stopping: Arc::default(),
            tasks: JoinSet::new(),
            connections: HashMap::new(),
            sweeps,
        }
    }

    /// Accepts connections until `end` is ready.
    pub(in crate::server) async fn serve_until(&mut self, end: impl Future<Output = ()>) {
        let serve = async {
            loop {
                self.step().await;
            }
        };
        tokio::select! {
            () = end => {}
            () = serve => {}
        }
    }

    /// Goes on accepting until `work` and the requests of the connections that are open now have
    /// ended, since some senders never retry a connection that was refused. Then it stops listening,
    /// and answers the last requests.
    pub(in crate::server) async fn stop(
        mut self,
        work: impl Future<Output = ()>,
        deadline: Instant,
    ) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.idle_timeout = self.idle_timeout.min(IDLE_TIMEOUT_WHEN_STOPPING);
        let open = self.connections.values();
        let earlier: Vec<Weak<Activity>> = open.map(|it| Arc::downgrade(&it.activity)).collect();
        let kept = TIME_FOR_LAST_REQUESTS.min((deadline - Instant::now()) / 2);
        let _ = timeout_at(deadline - kept, async {
            self.serve_until(work).await;
            while earlier.iter().any(|activity| activity.strong_count() > 0) {
                self.step().await;
            }
        })
        .await;

        self.stop_listening();
        let _ = timeout_at(deadline, async {
            while !self.connections.is_empty() {
                self.step().await;
            }
        })
        .await;
        if !self.connections.is_empty() {
            let connections = self.connections.len();
            tracing::warn!(connections, "some connections did not close in time");
        }
    }

    async fn step(&mut self) {
        tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
            _ = self.sweeps.tick() => self.close_overdue(),
            stream = next_stream(self.listener.as_ref()) => self.admit(stream),
        }
        #[cfg(feature = "metrics")]
        metrics::gauge!("tower_webhook_connections", "listener" => R::LISTENER)
            .set(self.connections.len() as f64);
    }

    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.connections.remove(&id);
    }

    /// Closing a socket resets the connections in its queue, so this takes them first.
    fn stop_listening(&mut self) {
        let Some(Ok(listener)) = self.listener.take().map(TcpListener::into_std) else {
            return;
        };
        let queued = listener.incoming().take(BACKLOG as usize);
        for stream in queued.map_while(Result::ok) {
            let stream = stream
                .set_nonblocking(true)
                .and_then(|()| TcpStream::from_std(stream));
            stream.into_iter().for_each(|stream| self.admit(stream));
        }
    }

    fn admit(&mut self, stream: TcpStream) {
        if self.connections.len() >= self.max_connections && !self.close_longest_idle() {
            ServerRefusal::TooManyConnections.report(R::LISTENER, None);
            // Ignore errors: a new socket has buffer space for this, and a peer that has
            // disconnected needs no answer.
            let _ = stream
                .into_std()
                .and_then(|mut stream| stream.write(TOO_MANY));
            return;
        }
        let activity = Activity::new();
        let stream = WatchedStream {
            stream,
            activity: activity.clone(),
        };
        let task = converse(stream, self.responder.clone(), self.is_stopping.clone());
        let task = self.tasks.spawn(task);
        self.connections
            .insert(task.id(), OpenConnection { task, activity });
    }

    /// Returns `false` if every connection is in use.
    fn close_longest_idle(&mut self) -> bool {
        let now = Instant::now();
        let had_its_chance = |wait: &RequestWait| {
            !wait.is_for_first_request || now - wait.since >= TIME_FOR_FIRST_REQUEST
        };
        let idle = self.connections.iter().filter_map(|(id, connection)| {
            let wait = connection.activity.wait().filter(had_its_chance)?;
            Some((*id, wait.since))
        });
        let longest = idle.min_by_key(|(_, since)| *since);
        let Some(connection) = longest.and_then(|(id, _)| self.connections.remove(&id)) else {
            return false;
        };
        connection.task.abort();
        ServerRefusal::IdleConnectionClosed.report(R::LISTENER, None);
        true
    }

    fn close_overdue(&mut self) {
        let now = Instant::now();
        self.connections.retain(|_, connection| {
            match connection.activity.wait() {
                Some(wait) if wait.has_head_begun && now - wait.since >= HEAD_TIMEOUT => {
                    ServerRefusal::HeadTimeout.report(R::LISTENER, None);
                }
                Some(wait) if !wait.has_head_begun && now - wait.since >= self.idle_timeout => {}
                _ => return true,
            }
            connection.task.abort();
            false
        });
    }
}

/// Listens with a queue that holds a burst of new connections. The queue of `TcpListener::bind`
/// holds 128, and a sender that finds it full waits a second before it tries again.
pub(in crate::server) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // A restart needs this on Unix. On Windows it would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

async fn next_stream(listener: Option<&TcpListener>) -> TcpStream {
    let Some(listener) = listener else {
        return pending().await;
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
}

/// Answers the requests of one connection.
async fn converse<R: Responder>(
    stream: WatchedStream,
    responder: Arc<R>,
    is_stopping: Arc<AtomicBool>,
) {
    let activity = stream.activity.clone();
    let service = service_fn(|mut request: Request<Incoming>| {
        // Work can go on after the answer: the layer reads a rejected body away, and a handler runs
        // on when its sender hangs up. So the body and the head each keep the request in progress.
        let in_progress = activity.begin_request();
        let with_body = in_progress.clone();
        request.extensions_mut().insert(in_progress.clone());
        let request = request.map(|body| {
            Body::new(body.map_err(move |error| {
                let _held = &with_body;
                error
            }))
        });
        let (responder, is_stopping) = (&responder, &is_stopping);
        async move {
            let mut response = responder.answer(request).await;
            // A client that is told cannot send its next request into a connection that is closing.
            if is_stopping.load(Ordering::Relaxed) {
                let close = HeaderValue::from_static("close");
                response.headers_mut().insert(CONNECTION, close);
            }
            drop(in_progress);
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(HEAD_LIMIT)
        .max_buf_size(HEAD_LIMIT)
        .serve_connection(TokioIo::new(stream), service);
    // hyper has already answered these. Other errors mean that the peer has gone.
    match connection.await {
        Err(error) if error.is_parse_too_large() => {
            ServerRefusal::HeadTooLarge.report(R::LISTENER, None)
        }
        Err(error) if error.is_parse() => ServerRefusal::HeadMalformed.report(R::LISTENER, None),
        _ => {}
    }
}

pub(in crate::server) fn text(status: StatusCode, text: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(text.into());
    *response.status_mut() = status;
    // This is also the type of Prometheus's text format.
    let plain = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain);
    response
}
