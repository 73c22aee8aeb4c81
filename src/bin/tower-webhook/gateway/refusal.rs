//! Counts and logs what the gateway refuses before any endpoint's layer sees it.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::metrics;

/// Anyone can cause a refusal, so each kind logs only this many lines in each period.
const LINES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Refusal {
    TooManyConnections,
    IdleConnectionClosed,
    HeadTooLarge,
    HeadMalformed,
    HeadTimeout,
    UnknownPath,
    WrongMethod,
    EndpointBusy,
}

impl Refusal {
    pub const ALL: [Self; 8] = [
        Self::TooManyConnections,
        Self::IdleConnectionClosed,
        Self::HeadTooLarge,
        Self::HeadMalformed,
        Self::HeadTimeout,
        Self::UnknownPath,
        Self::WrongMethod,
        Self::EndpointBusy,
    ];

    pub fn code(self) -> &'static str {
        match self {
            Self::TooManyConnections => "too_many_connections",
            Self::IdleConnectionClosed => "idle_connection_closed",
            Self::HeadTooLarge => "head_too_large",
            Self::HeadMalformed => "head_malformed",
            Self::HeadTimeout => "head_timeout",
            Self::UnknownPath => "unknown_path",
            Self::WrongMethod => "wrong_method",
            Self::EndpointBusy => "endpoint_busy",
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::TooManyConnections => "max_connections is reached, and no connection is idle",
            Self::IdleConnectionClosed => {
                "max_connections is reached, so an idle connection has made room for a new one"
            }
            Self::HeadTooLarge => "the request's head has over 64 KiB or over 100 headers",
            Self::HeadMalformed => "the request is not plain HTTP/1.1",
            Self::HeadTimeout => "the request's head did not arrive in time",
            Self::UnknownPath => "no endpoint has this path",
            Self::WrongMethod => "the sender does not use this method",
            Self::EndpointBusy => "this endpoint has its whole share of the connections",
        }
    }

    /// `request` is the method and the path, if they are known.
    pub fn report(self, listener: &'static str, request: Option<&str>) {
        static ALLOWANCES: Mutex<[Allowance; Refusal::ALL.len()]> =
            Mutex::new([Allowance::NEW; Refusal::ALL.len()]);

        metrics::refused(listener, self);
        let skipped = ALLOWANCES.lock().unwrap_or_else(PoisonError::into_inner)[self as usize]
            .take_line(Instant::now());
        if let Some(skipped) = skipped {
            tracing::warn!(
                target: "tower_webhook::serve",
                listener,
                code = self.code(),
                request,
                not_logged = (skipped > 0).then_some(skipped),
                "refused: {}",
                self.cause()
            );
        }
    }
}

struct Allowance {
    period_start: Option<Instant>,
    lines: u32,
    skipped: u64,
}

impl Allowance {
    const NEW: Self = Self {
        period_start: None,
        lines: 0,
        skipped: 0,
    };

    /// If a line may be logged, returns how many were skipped since the last one.
    fn take_line(&mut self, now: Instant) -> Option<u64> {
        if self.period_start.is_none_or(|start| now >= start + PERIOD) {
            self.period_start = Some(now);
            self.lines = 0;
        }
        if self.lines == LINES {
            self.skipped += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_period_logs_again_and_says_how_many_were_skipped() {
        let (mut allowance, start) = (Allowance::NEW, Instant::now());
        let logged = (0..LINES + 3).filter_map(|_| allowance.take_line(start));
        assert_eq!(logged.count(), LINES as usize);
        assert_eq!(allowance.take_line(start + PERIOD), Some(3));
        assert_eq!(allowance.take_line(start + PERIOD), Some(0));
    }
}
