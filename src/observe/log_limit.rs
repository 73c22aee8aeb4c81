//! Limits the lines that a lasting fault logs. One line for each request could fill the disk.

use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use crate::mutex::Mutex;

const LINES: u32 = 10;
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct LogLimit(Mutex<Period>);

#[derive(Default)]
struct Period {
    end: Option<Instant>,
    logged: u32,
    skipped: u64,
}

impl LogLimit {
    /// Returns `None` if this line is to be skipped, and otherwise how many were skipped before it.
    pub(crate) fn admit(&self) -> Option<u64> {
        let now = Instant::now();
        let mut period = self.0.lock();
        if period.end.is_none_or(|end| now >= end) {
            period.end = Some(now + PERIOD);
            period.logged = 0;
        }
        if period.logged == LINES {
            period.skipped += 1;
            return None;
        }
        period.logged += 1;
        Some(mem::take(&mut period.skipped))
    }
}
