use std::str::FromStr;
use std::time::Duration;

use super::times::{DurationFault, read_duration};
use crate::error::ConfigError;

const LONGEST_PERIOD: Duration = Duration::from_secs(86_400);
/// How far a queue may fall behind its rate and still catch up, in microseconds. Without this, the
/// time of each transaction would slow it down.
const SLACK: i64 = 100_000;

/// How many events may start in a period, for [`Worker::rate`](crate::inbox::Worker::rate).
///
/// The starts are spread evenly. After a quiet time, the share of a tenth of a second can start
/// together.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::inbox::Rate;
///
/// assert_eq!("50/s".parse::<Rate>()?, Rate::new(50, Duration::from_secs(1))?);
/// assert_eq!("3000/min".parse::<Rate>()?, "500/10s".parse()?);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The microseconds from one start to the next.
    interval: i64,
}

/// What a rate allows at one moment.
pub(super) struct Allowance {
    interval: i64,
    now: i64,
    used_until: i64,
}

impl Rate {
    /// Creates a rate of `events` in each `period`.
    ///
    /// # Errors
    ///
    /// Fails if `events` is 0, or `period` is 0 or longer than a day.
    pub fn new(events: u32, period: Duration) -> Result<Self, ConfigError> {
        ConfigError::ensure(
            events > 0,
            "a rate must allow at least 1 event; to stop a queue, pause it",
        )?;
        ConfigError::ensure(
            !period.is_zero() && period <= LONGEST_PERIOD,
            "the period of a rate must be above 0, and at most a day",
        )?;
        let interval = period.as_nanos().div_ceil(u128::from(events) * 1000) as i64;
        Ok(Self { interval })
    }

    /// Both times are in microseconds. `used_until` is when the next event may start.
    pub(super) fn allowance(self, now: i64, used_until: i64) -> Allowance {
        Allowance {
            interval: self.interval,
            now,
            // It is further ahead if the rate has been raised, or the clock has been set back.
            used_until: used_until.clamp(now - SLACK, now + self.interval),
        }
    }
}

impl Allowance {
    pub(super) fn events(&self) -> usize {
        usize::try_from((self.now - self.used_until).div_euclid(self.interval) + 1).unwrap_or(0)
    }

    /// Returns when the next event may start after `events` have, and the time until then.
    pub(super) fn after(&self, events: usize) -> (i64, Duration) {
        let until = self.used_until + self.interval * events as i64;
        (
            until,
            Duration::from_micros((until - self.now).try_into().unwrap_or(0)),
        )
    }
}

/// Parses a rate such as `50/s`, `100/min`, `1000/h` or `5/10s`.
///
/// Letter case does not matter, except that the unit `M` is refused, since it could mean months.
impl FromStr for Rate {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        // The error does not quote the text, which could be a secret if two settings were swapped.
        let wrong = || {
            ConfigError::new(
                "a rate must be a whole number, a slash and a period, such as 50/s, 100/min or 5/10s",
            )
        };
        let (events, period) = text
            .trim_start_matches('\u{feff}')
            .split_once('/')
            .ok_or_else(wrong)?;
        let period = period.trim();
        let count = if period.starts_with(char::is_alphabetic) {
            "1"
        } else {
            ""
        };
        let period = read_duration(&format!("{count}{period}")).map_err(|fault| match fault {
            DurationFault::Malformed => wrong(),
            DurationFault::UnitM => {
                ConfigError::new("the unit M could mean minutes or months; write min for minutes")
            }
        })?;
        Self::new(events.trim().parse().map_err(|_| wrong())?, period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_as_people_write_them() {
        for text in [
            "50/s",
            " 50 / S ",
            "\u{feff}50/sec\r\n",
            "50/Second",
            "3000/m",
            "3000/min",
            "5/100ms",
            "180000/hour",
        ] {
            assert_eq!(text.parse::<Rate>().unwrap().interval, 20_000, "{text}");
        }
        for (text, cause) in [
            ("50", "such as 50/s"),
            ("50/", "such as 50/s"),
            ("50/1", "such as 50/s"),
            ("0.5/s", "whole number"),
            ("-1/s", "whole number"),
            ("fast/s", "whole number"),
            ("5/fortnight", "such as 50/s"),
            ("0/s", "pause it"),
            ("1/0s", "above 0"),
            ("1/week", "at most a day"),
            ("5/M", "minutes or months"),
        ] {
            let error = text.parse::<Rate>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }

    #[test]
    fn a_quiet_time_saves_up_little_and_an_old_rate_is_soon_forgotten() {
        let rate: Rate = "50/s".parse().unwrap();
        let now = 9_000_000;
        for (used_until, events) in [
            (0, 6),
            (now - 20_000, 2),
            (now, 1),
            (now + 1, 0),
            (i64::MAX, 0),
        ] {
            assert_eq!(rate.allowance(now, used_until).events(), events);
        }
        let next = (now + 20_000, Duration::from_millis(20));
        assert_eq!(rate.allowance(now, 0).after(6), next);
        assert_eq!(rate.allowance(now, i64::MAX).after(0), next);
    }
}
