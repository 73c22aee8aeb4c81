//! The thread that runs the batches of one file.
//!
//! A batch holds the file's only write lock, and waits for the driver several times. On the
//! application's runtime it would then queue behind hundreds of requests each time.

use std::convert::Infallible;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

pub(super) struct BatchThread {
    pub(super) runtime: Handle,
    /// Dropping it ends the thread.
    _alive: oneshot::Sender<Infallible>,
}

impl BatchThread {
    pub(super) async fn start() -> io::Result<Self> {
        let (started, runtime) = oneshot::channel();
        let (_alive, ended) = oneshot::channel();
        // A runtime must not be dropped in a task, so the thread makes its own.
        let run = move || match Builder::new_current_thread().enable_time().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(ended);
            }
            Err(error) => drop(started.send(Err(error))),
        };
        thread::Builder::new()
            .name("webhook-batches".to_owned())
            .spawn(run)?;
        let runtime = runtime.await.map_err(io::Error::other)??;
        Ok(Self { runtime, _alive })
    }
}
