//! What a connection is doing, so that the server knows when it may close it.
//!
//! hyper has one timer for an idle connection and for a request's head. A proxy needs the first to
//! be long, and a stranger who sends a head slowly must find the second short.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::mutex::Mutex;

pub(super) struct Activity(Mutex<ConnectionProgress>);

struct ConnectionProgress {
    requests: usize,
    wait: RequestWait,
}

/// A connection's wait for its next request.
#[derive(Clone, Copy)]
pub(super) struct RequestWait {
    pub(super) since: Instant,
    pub(super) is_for_first_request: bool,
    /// Whether a part of the request's head has arrived, which `since` then counts from.
    pub(super) has_head_begun: bool,
}

impl Activity {
    pub(super) fn new() -> Arc<Self> {
        let wait = RequestWait {
            since: Instant::now(),
            is_for_first_request: true,
            has_head_begun: false,
        };
        Arc::new(Self(Mutex::new(ConnectionProgress { requests: 0, wait })))
    }

    /// Returns `None` while a request is in progress.
    pub(super) fn wait(&self) -> Option<RequestWait> {
        let progress = self.0.lock();
        (progress.requests == 0).then_some(progress.wait)
    }

    pub(super) fn begin_request(self: &Arc<Self>) -> Arc<InProgress> {
        self.0.lock().requests += 1;
        Arc::new(InProgress(self.clone()))
    }

    fn note_read(&self) {
        let wait = &mut self.0.lock().wait;
        if !wait.has_head_begun {
            wait.has_head_begun = true;
            wait.since = Instant::now();
        }
    }

    /// What was read before an answer belongs to the request that it answers.
    fn note_answer(&self, time: Instant) {
        self.0.lock().wait = RequestWait {
            since: time,
            is_for_first_request: false,
            has_head_begun: false,
        };
    }
}

/// A request is in progress until this is dropped.
pub(super) struct InProgress(Arc<Activity>);

impl Drop for InProgress {
    fn drop(&mut self) {
        self.0.note_answer(Instant::now());
        self.0.0.lock().requests -= 1;
    }
}

/// A stream that reports its reads and writes.
pub(super) struct WatchedStream {
    pub(super) stream: TcpStream,
    pub(super) activity: Arc<Activity>,
}

impl AsyncRead for WatchedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        self.activity.note_read();
        Poll::Ready(result)
    }
}

impl AsyncWrite for WatchedStream {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // After the write, the peer may use another connection before this thread runs again. The
        // older of the two would then look like the newer.
        let time = Instant::now();
        let result = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, slices));
        self.activity.note_answer(time);
        Poll::Ready(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
