//! Whether a signed time is near enough to the clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::engine::Engine;
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::TimeFormat;

impl Engine {
    /// The time that `text` gives, or `None` under a scheme that signs no time.
    #[inline]
    pub(super) fn check_time(
        &self,
        text: Option<&[u8]>,
        now: SystemTime,
    ) -> Result<Option<SystemTime>, Rejection> {
        let Some((place, format)) = &self.scheme.spec().timestamp else {
            return Ok(None);
        };
        let text =
            text.ok_or_else(|| Kind::TimestampMissing.because(format!("{place} is missing")))?;
        let malformed =
            || Kind::TimestampMalformed.because(format!("{place} is not {}", format.name()));
        let signed = format.parse(text).ok_or_else(malformed)?;
        let time = UNIX_EPOCH.checked_add(signed).ok_or_else(malformed)?;

        let now = format.truncate(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let signed = format.truncate(signed);
        if now.abs_diff(signed) > self.window {
            return Err(outside(signed, now, self.window, *format, text.len()));
        }
        Ok(Some(time))
    }
}

#[cold]
fn outside(
    signed: Duration,
    now: Duration,
    window: Duration,
    format: TimeFormat,
    digits: usize,
) -> Rejection {
    let (kind, way) = if signed < now {
        (Kind::TimestampTooOld, "old")
    } else {
        (Kind::TimestampInFuture, "in the future")
    };
    let hint = match (format, digits) {
        (TimeFormat::Seconds, 13) => "; it looks like milliseconds, and seconds are due",
        (TimeFormat::Milliseconds, 10) => "; it looks like seconds, and milliseconds are due",
        _ => "",
    };
    let (distance, window) = (now.abs_diff(signed).as_secs_f64(), window.as_secs_f64());
    kind.because(format!(
        "the timestamp is {} s {way}, and the window is {window} s{hint}",
        (distance * 1e3).round() / 1e3
    ))
}
