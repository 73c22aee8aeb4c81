//! What the system gives the gateway: a socket from systemd, and a limit on open files.

use std::net::TcpListener;

use listenfd::ListenFd;

use crate::error::Error;

const MAX_CONNECTIONS: usize = 4096;
/// Open files for the databases, the metrics' address and the runtime.
const SPARE_FILES: usize = 192;

/// The socket that systemd has passed. systemd keeps it open during a restart, so that senders wait
/// in its queue and are not refused.
///
/// This changes the environment, so call it before any thread starts.
pub fn inherited_socket() -> Result<Option<TcpListener>, Error> {
    let mut sockets = ListenFd::from_env();
    if sockets.len() > 1 {
        return Err("systemd has passed several sockets, and the gateway takes one".into());
    }
    let socket = sockets.take_tcp_listener(0);
    socket.map_err(|error| format!("cannot use the socket that systemd has passed: {error}").into())
}

/// Raises the limit on open files, and returns a number of connections that fits in it. If senders
/// could take every file, no event could be stored or forwarded.
pub fn max_connections(wanted: Option<usize>, for_workers: usize) -> Result<usize, String> {
    let files = rlimit::increase_nofile_limit(u64::MAX)
        .map_err(|error| format!("cannot raise the limit on open files: {error}"))?;
    let files = usize::try_from(files).unwrap_or(usize::MAX);
    let reserved = SPARE_FILES.saturating_add(for_workers);
    // Each request may need a second connection, to the application.
    let possible = files.saturating_sub(reserved) / 2;
    let connections = wanted.unwrap_or(possible.clamp(1, MAX_CONNECTIONS));
    if connections > possible {
        return Err(format!(
            "the limit of {files} open files allows only {possible} connections; raise it with \
             `ulimit -n` or LimitNOFILE, or lower max_connections or concurrency"
        ));
    }
    if wanted.is_none() && connections < MAX_CONNECTIONS {
        tracing::info!("the limit of {files} open files allows {connections} connections");
    }
    Ok(connections)
}
