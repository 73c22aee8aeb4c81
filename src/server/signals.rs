//! The signals that ask the server to stop, or to reload its settings.

use std::io;
use std::time::Duration;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlC, CtrlClose, ctrl_c, ctrl_close};
use tokio::time::Instant;

/// A supervisor that signals every process also reaches a launcher, which passes the signal on. That
/// copy must not count as a second request to stop.
const ECHO_TIME: Duration = Duration::from_millis(500);

pub(super) struct StopSignals {
    #[cfg(unix)]
    streams: (Signal, Signal),
    #[cfg(windows)]
    streams: (CtrlC, CtrlClose),
    /// Which of the two came last, and when.
    last: Option<(usize, Instant)>,
}

impl StopSignals {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            streams: (
                signal(SignalKind::interrupt())?,
                signal(SignalKind::terminate())?,
            ),
            #[cfg(windows)]
            streams: (ctrl_c()?, ctrl_close()?),
            last: None,
        })
    }

    pub(super) async fn next(&mut self) {
        loop {
            let kind = tokio::select! {
                _ = self.streams.0.recv() => 0,
                _ = self.streams.1.recv() => 1,
            };
            let is_echo =
                |(last, time): (usize, Instant)| last == kind && time.elapsed() < ECHO_TIME;
            if !self.last.is_some_and(is_echo) {
                self.last = Some((kind, Instant::now()));
                return;
            }
        }
    }
}

/// Windows has no such signal.
pub(super) struct ReloadSignal(#[cfg(unix)] Signal);

impl ReloadSignal {
    pub(super) fn listen() -> io::Result<Self> {
        Ok(Self(
            #[cfg(unix)]
            signal(SignalKind::hangup())?,
        ))
    }

    pub(super) async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::{self, Command};

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_signal_counts_again_only_after_its_echo_could_have_come() {
        let mut signals = StopSignals::listen().unwrap();
        let mut witness = signal(SignalKind::terminate()).unwrap();
        let mut counts = async |signals: &mut StopSignals| {
            let kill = format!("kill {}", process::id());
            assert!(
                Command::new("sh")
                    .args(["-c", &kill])
                    .status()
                    .unwrap()
                    .success()
            );
            witness.recv().await;
            signals.next().now_or_never().is_some()
        };
        assert!(counts(&mut signals).await);
        // However slow the machine is, the next signal comes within the time of an echo.
        signals.last = Some((1, Instant::now() + Duration::from_secs(3600)));
        assert!(!counts(&mut signals).await);
        signals.last = Some((1, Instant::now() - ECHO_TIME));
        assert!(counts(&mut signals).await);
    }
}
