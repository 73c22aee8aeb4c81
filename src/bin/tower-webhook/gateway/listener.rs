//! The sockets that the gateway listens on, and how many connections the system allows it.

use std::io;
use std::net::SocketAddr;

use listenfd::ListenFd;
use tokio::net::{TcpListener, TcpSocket};

use super::config::file::BadSetting;
use crate::Error;

/// How many new connections can wait to be accepted. Linux lowers this to `net.core.somaxconn`.
pub const BACKLOG: u32 = 4096;
const MAX_CONNECTIONS: usize = 4096;
/// Open files for the databases, the metrics' address and the runtime.
const SPARE_FILES: usize = 192;

/// The socket that systemd has passed. systemd keeps it open during a restart, so that senders wait
/// in its queue and are not refused.
///
/// This changes the environment, so call it before any thread starts.
pub fn inherited() -> Result<Option<std::net::TcpListener>, Error> {
    let mut sockets = ListenFd::from_env();
    if sockets.len() > 1 {
        return Err("systemd has passed several sockets, and the gateway takes one".into());
    }
    let listener = sockets
        .take_tcp_listener(0)
        .map_err(|error| format!("cannot use the socket that systemd has passed: {error}"))?;
    if let Some(listener) = &listener {
        listener.set_nonblocking(true)?;
    }
    Ok(listener)
}

/// Listens with a queue that holds a burst of new connections. The queue of `TcpListener::bind`
/// holds 128, and a sender that finds it full waits a second before it tries again.
pub fn bind(field: &'static str, address: SocketAddr) -> Result<TcpListener, BadSetting> {
    let listen = || -> io::Result<TcpListener> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // A restart needs this on Unix. On Windows it would let another program take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| BadSetting::new(field, format!("cannot listen on {address}: {error}")))
}

/// Raises the limit on open files, and returns a number of connections that fits in it. If senders
/// could take every file, no event could be stored or forwarded.
pub fn max_connections(wanted: Option<usize>, for_workers: usize) -> Result<usize, BadSetting> {
    let bad = |cause| BadSetting::new("max_connections", cause);
    let files = rlimit::increase_nofile_limit(u64::MAX)
        .map_err(|error| bad(format!("cannot raise the limit on open files: {error}")))?;
    let files = usize::try_from(files).unwrap_or(usize::MAX);
    let reserved = SPARE_FILES.saturating_add(for_workers);
    // Each request may need a second connection, to the application.
    let possible = files.saturating_sub(reserved) / 2;
    let connections = wanted.unwrap_or(possible.clamp(1, MAX_CONNECTIONS));
    if connections > possible {
        return Err(bad(format!(
            "the limit of {files} open files allows only {possible} connections; raise it with \
             `ulimit -n` or LimitNOFILE, or lower max_connections or concurrency"
        )));
    }
    if wanted.is_none() && connections < MAX_CONNECTIONS {
        tracing::info!("the limit of {files} open files allows {connections} connections");
    }
    Ok(connections)
}
