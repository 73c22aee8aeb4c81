use std::str::FromStr;
use std::time::Duration;

use crate::error::ConfigError;
use crate::inbox::times::{DurationFault, read_duration};

const DEFAULT_SECONDS: [u64; 8] = [5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000];
/// The largest fraction that is added to a delay at random, so that events which failed together
/// are not retried together.
const JITTER: f64 = 0.2;

/// The delays between the attempts to handle an event, for
/// [`Worker::retries`](crate::inbox::Worker::retries).
///
/// An event gets one first attempt, and one retry for each delay. The default delays are 5 s, 30 s,
/// 5 min, 30 min, 2 h, 5 h, 10 h and 10 h. The worker adds a random amount of up to 20% to each
/// delay.
///
/// ```
/// use std::time::Duration;
/// use tower_webhook::inbox::RetrySchedule;
///
/// let retries: RetrySchedule = "30s, 5m".parse()?;
/// assert_eq!(retries, RetrySchedule::new([30, 300].map(Duration::from_secs)));
/// assert_eq!(RetrySchedule::new([]), "none".parse()?);
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RetrySchedule(pub(super) Vec<Duration>);

impl RetrySchedule {
    /// Creates a schedule with these delays, in order. With no delays, an event is never retried.
    pub fn new(delays: impl IntoIterator<Item = Duration>) -> Self {
        Self(delays.into_iter().collect())
    }

    /// Returns the delay before the next attempt, given the number of failures before the current
    /// attempt. Returns `None` if no retries are left.
    pub(super) fn delay(&self, failures: usize) -> Option<Duration> {
        let fraction = f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX);
        Some(self.0.get(failures)?.mul_f64(1.0 + JITTER * fraction))
    }
}

impl Default for RetrySchedule {
    fn default() -> Self {
        Self::new(DEFAULT_SECONDS.map(Duration::from_secs))
    }
}

/// Parses delays such as `500ms, 30s, 5m, 2h, 1d`, or `none`.
///
/// Letter case does not matter, except that the unit `M` is refused, since it could mean months.
impl FromStr for RetrySchedule {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.eq_ignore_ascii_case("none") {
            return Ok(Self::new([]));
        }
        let delays = text.trim_end_matches(',').split([',', '\n']).enumerate();
        let parse = |(index, delay): (usize, &str)| {
            // The error does not quote the text, which could be a secret if two settings were
            // swapped.
            let problem = match read_duration(delay) {
                Err(DurationFault::UnitM) => "has the unit M, which could mean minutes or months",
                // It would read `5s 30s` as one delay of 35 s.
                Ok(_) if delay.split_whitespace().filter(has_digit).count() > 1 => {
                    "has a space where a comma is expected"
                }
                Ok(delay) => return Ok(delay),
                Err(_) if delay.trim().is_empty() => "is empty",
                Err(_) => "is not a number with a unit",
            };
            Err(ConfigError::new(format!(
                "retry delay {} {problem}; write the delays as in 5s,30s,5m,2h, or write none",
                index + 1
            )))
        };
        delays.map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn has_digit(word: &&str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}
