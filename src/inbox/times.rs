//! Times and durations as people type them.

use std::time::{Duration, SystemTime};

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::error::ConfigError;

/// Reads a time for [`Filter::since`](super::Filter::since) or [`until`](super::Filter::until), as the
/// command line and the console do.
///
/// It takes an age such as `2h`, a day such as `2026-11-01` (in UTC), or a time with its zone such
/// as `2026-11-01T09:30:00+01:00` or `2026-11-01 09:30 UTC`.
///
/// # Errors
///
/// Fails for any other text, and for the unit `M`, which could mean minutes or months.
pub fn parse_time(text: &str) -> Result<SystemTime, ConfigError> {
    let wrong = || {
        ConfigError::new(
            "write an age such as 2h, a day such as 2026-11-01, or a time with its zone such as 2026-11-01T09:30:00Z",
        )
    };
    let text = text.trim();
    let upper = text.to_ascii_uppercase();
    let in_utc = upper.strip_suffix("UTC").or(upper.strip_suffix('Z'));
    let spellings = match in_utc.map(str::trim_end) {
        Some(time) => [format!("{time}Z"), format!("{time}:00Z")],
        None => [text.to_owned(), format!("{text}T00:00:00Z")],
    };
    if let Some(time) = spellings
        .iter()
        .find_map(|text| OffsetDateTime::parse(text, &Rfc3339).ok())
    {
        return Ok(time.into());
    }
    let age = parse_duration(text)?.ok_or_else(wrong)?;
    SystemTime::now().checked_sub(age).ok_or_else(wrong)
}

/// Every unit but `M` may be in any letter case. It is `None` if `text` is no duration, so that the
/// caller can say what it expects.
pub(crate) fn parse_duration(text: &str) -> Result<Option<Duration>, ConfigError> {
    match read_duration(text) {
        Err(DurationFault::UnitM) => Err(ConfigError::new(
            "the unit M could mean minutes or months; write m for minutes, or a number of days such as 30d",
        )),
        duration => Ok(duration.ok()),
    }
}

pub(super) enum DurationFault {
    Malformed,
    /// It could mean minutes or months.
    UnitM,
}

/// Reads a duration such as `1h 30m`, for a caller that has its own words for each fault.
pub(super) fn read_duration(text: &str) -> Result<Duration, DurationFault> {
    let (mut rest, mut sum, mut has_unit_m) = (text.trim(), Duration::ZERO, false);
    // `humantime` gets one number and its unit at a time, because its own sum can panic on overflow.
    loop {
        let from_unit = rest.trim_start_matches(|c: char| !c.is_alphabetic());
        let after = from_unit.trim_start_matches(char::is_alphabetic);
        has_unit_m |= from_unit.strip_prefix('M') == Some(after);
        let part = humantime::parse_duration(&rest[..rest.len() - after.len()].to_lowercase());
        let next = part.ok().and_then(|part| sum.checked_add(part));
        (rest, sum) = (after, next.ok_or(DurationFault::Malformed)?);
        match rest {
            "" if has_unit_m => return Err(DurationFault::UnitM),
            "" => return Ok(sum),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inbox::{Rate, RetrySchedule};

    #[test]
    fn the_parts_of_a_duration_add_up() {
        for text in ["90m", "1h30MIN", " 1 H 30 m ", "1.5h", "1h 1799s 1000ms"] {
            let duration = parse_duration(text).unwrap();
            assert_eq!(duration, Some(Duration::from_secs(5400)), "{text}");
        }
        for text in ["", "h", "1h30", "1h m", "1h,30m", "1M later"] {
            assert_eq!(parse_duration(text).unwrap(), None, "{text}");
        }
    }

    #[test]
    fn every_reader_refuses_the_unit_m_and_a_sum_that_overflows() {
        for (text, cause) in [
            ("5M", "minutes or months"),
            ("1h5M", "minutes or months"),
            ("5M1s", "minutes or months"),
            ("18446744073709551615s1000000000ns", "write|such as"),
            ("500ms18446744073709551615s500ms", "write|such as"),
        ] {
            for error in [
                parse_time(text).unwrap_err(),
                format!("1/{text}").parse::<Rate>().unwrap_err(),
                text.parse::<RetrySchedule>().unwrap_err(),
            ] {
                let error = error.to_string();
                let has_cause = cause.split('|').any(|words| error.contains(words));
                assert!(has_cause, "{text}: {error}");
            }
        }
    }
}
