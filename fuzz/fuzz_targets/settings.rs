//! What an operator types.
//!
//! - A settings file that is taken has only known fields, with the values that the `toml` crate
//!   reads. An error names the file.
//! - A duration is the sum of its parts and means the same in a timeout, a rate and a retry delay,
//!   and each of them refuses the unit `M`. A time can be written and read again.
//! - An order key is taken exactly if it is a JSON Pointer or names a header, and a type pattern
//!   agrees with an independent matcher.
//! - A database's URL is known to have a password if the `url` crate finds one, and neither its
//!   display nor an error shows that password.

#![no_main]
#![allow(
    unexpected_cfgs,
    reason = "the included files test the library's features"
)]

#[path = "../../src/backend"]
mod backend {
    #[allow(dead_code)]
    mod error;
    mod key {
        pub const MAX_DURATION: std::time::Duration = std::time::Duration::MAX;
    }
    mod remote;

    pub(crate) use self::{error::StoreError, remote::*};
}
#[path = "../../src/sql/postgres/url.rs"]
mod postgres_url;
#[path = "../../src/delivery/type_pattern.rs"]
mod type_pattern;

use std::borrow::Cow;
use std::io::{Seek, Write};
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use arbitrary::Arbitrary;
use http::HeaderName;
use libfuzzer_sys::fuzz_target;
use tempfile::NamedTempFile;
use toml::Table;
use tower_webhook::inbox::{OrderKey, Rate, RetrySchedule, parse_time};
use tower_webhook::server::{Config, Setting, SettingValue};
use tower_webhook::store::{DatabaseKind, DatabaseUrl};
use tower_webhook_fuzz::{Splice, fits, lossy, pick, spliced};

const FILE: &str = r#"inbox = "sqlite://a.db"
idle_timeout = "5s"
[[endpoint]]
path = ["/a", "/b"]
scheme = "github"
secrets = { env = "A" }
retries = ["5s", "1m"]
headers = { A = "b", C = { file = 'c' } }
[[endpoint.target]]
name = "a"
url = "http://a"
rate = "5/s"
[[endpoint]]
path = "/c"
url = "http://c"
order_by = "/a"
[endpoint.scheme]
preset = "stripe"
"#;
/// As the gateway declares them.
const OWN: &[Setting] = &[
    Setting::endpoint("url", "").required_in_file().in_target(),
    Setting::endpoint("headers", "").in_target(),
];
const IN_FILE: [&[u8]; 8] = [
    b"\n[[endpoint]]\n",
    b"\n[[endpoint.target]]\n",
    b"\n[endpoint]\n",
    b"\nlisten = 1\n",
    b"\nscope = 'a'\n",
    "“".as_bytes(),
    "\u{a0}".as_bytes(),
    "\u{feff}".as_bytes(),
];
const IN_VALUE: [&[u8]; 9] = [
    b"18446744073709551615s",
    b"1000000000ns",
    b"500ms",
    b"2026-11-01",
    b"T09:30:00",
    b"+01:00",
    b" UTC",
    b"header:",
    "\u{feff}".as_bytes(),
];
const IN_URL: [&[u8]; 7] = [
    b"password=",
    b"sslmode=",
    b"sslrootcert=system",
    b"host=",
    b"options[a]=",
    b"%77",
    b"://",
];
const UNITS: [(&str, u64); 8] = [
    ("ms", 1),
    ("s", 1000),
    ("Sec", 1000),
    ("m", 60_000),
    ("M", 60_000),
    ("MIN", 60_000),
    ("H", 3_600_000),
    ("day", 86_400_000),
];
/// The fuzzer cannot write this part of a password, since it is taken out of every input.
const MARK: char = 'Ж';

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    File(Vec<Splice<'a>>),
    Duration(Vec<(u16, u8)>),
    Value(&'a [u8]),
    Pattern(&'a str, &'a str),
    /// The scheme, the start and the end of the password, and what follows the host.
    Url(u8, [&'a [u8]; 3]),
}

fn check_file(text: &[u8]) {
    static TEMPORARY: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());
    let mut file = TEMPORARY.as_file();
    file.rewind().and_then(|()| file.write_all(text)).unwrap();
    file.set_len(text.len() as u64).unwrap();

    let mut config = Config::with_options(OWN, |_| None);
    if let Err(error) = config.read_file(TEMPORARY.path()) {
        let name = TEMPORARY.path().to_str().unwrap();
        assert!(error.to_string().starts_with(name), "{error}");
        return assert_ne!(text, FILE.as_bytes(), "{error}");
    }
    check_table(&config, &toml::from_slice(text).unwrap());
}

fn check_table(config: &Config, table: &Table) {
    for (name, value) in table {
        let inner = match &**name {
            "endpoint" => config.endpoints(),
            "target" => config.targets(),
            _ => {
                // It panics for a field that is no setting.
                assert!(config.is_given(name));
                if let Some(text) = value.as_str() {
                    assert_eq!(config.require::<String>(name).unwrap(), text.trim());
                    // With a table, it would read the file that the table names.
                    let url = config.database(name);
                    assert!(!url.is_ok_and(|url| url.unwrap().has_password()));
                }
                let _ = (config.source(name), config.entries(name));
                let _ = config.get::<RetrySchedule>(name);
                continue;
            }
        };
        let tables = value.as_array().unwrap();
        assert_eq!(inner.len(), tables.len());
        for (config, table) in inner.iter().zip(tables) {
            let mut paths = config.paths().into_iter().flatten();
            assert!(paths.all(|path| path.starts_with('/') && !path.contains(['?', '#'])));
            check_table(config, table.as_table().unwrap());
        }
    }
}

fn check_duration(parts: &[(u16, u8)]) {
    let (mut text, mut sum, mut has_unit_m) = (String::new(), Duration::ZERO, false);
    for (count, unit) in parts {
        let (unit, millis) = UNITS[usize::from(*unit) % UNITS.len()];
        text += &format!("{count}{unit}");
        sum += Duration::from_millis(u64::from(*count) * millis);
        has_unit_m |= unit == "M";
    }
    let sum = Some(sum).filter(|_| !has_unit_m && !parts.is_empty());
    let timeout = sum.filter(|sum| !sum.is_zero() && *sum <= Duration::from_secs(86_400));
    assert_eq!(<Duration as SettingValue>::parse(&text).ok(), timeout);
    let rate = timeout.map(|period| Rate::new(1, period).unwrap());
    assert_eq!(format!("1/{text}").parse().ok(), rate, "{text}");
    assert_eq!(text.parse().ok(), sum.map(|it| RetrySchedule::new([it])));
    assert_eq!(parse_time(&text).is_ok(), sum.is_some());
}

fn check_value(text: &str) {
    let (rate, retries) = (format!("1/{text}").parse(), text.parse::<RetrySchedule>());
    let _ = text.parse::<Rate>();
    if let Ok(time) = <Duration as SettingValue>::parse(text.trim()) {
        assert_eq!(rate.ok(), Rate::new(1, time).ok());
        let is_one = |retries| retries == RetrySchedule::new([time]);
        assert!(text.contains('\n') || retries.ok().is_none_or(is_one));
    }
    // These are the years that `humantime` can write.
    let years = UNIX_EPOCH..UNIX_EPOCH + Duration::from_secs(253_402_300_800);
    if let Some(time) = parse_time(text).ok().filter(|time| years.contains(time)) {
        let written = humantime::format_rfc3339_nanos(time).to_string();
        assert_eq!(parse_time(&written).unwrap(), time);
    }

    let key = text.trim_start_matches('\u{feff}').trim();
    let tildes = key.matches("~0").count() + key.matches("~1").count();
    let is_pointer = key.starts_with('/') && tildes == key.matches('~').count();
    let is_header = key.split_once(':').is_some_and(|(kind, name)| {
        kind.trim().eq_ignore_ascii_case("header") && name.trim().parse::<HeaderName>().is_ok()
    });
    assert_eq!(text.parse::<OrderKey>().is_ok(), is_pointer || is_header);
}

fn check_url(scheme: &str, [start, end, rest]: [String; 3]) {
    // After a `?` or a `&`, a `=` would make a part of it a parameter like any other.
    let password = format!("{start}{MARK}{end}").replace('=', "");
    for text in [
        format!("{scheme}://me:{password}@db{rest}"),
        format!("{scheme}://db/app?password={password}&{rest}"),
        format!("{scheme}://db{rest}"),
    ] {
        let url: DatabaseUrl = text.parse().unwrap();
        let mut shown = format!("{url} {url:?}");
        if url.kind() == DatabaseKind::Postgres {
            shown += &match postgres_url::parse(url.as_str()) {
                Ok(it) => format!("{} {:?}", it.get_host(), it.get_database()),
                Err(error) => error.to_string(),
            };
        }
        assert!(!shown.contains(MARK), "{text}: {shown}");
        let has_password = url::Url::parse(text.trim()).is_ok_and(|url| {
            let is_password =
                |(name, value): (_, Cow<'_, str>)| name == "password" && !value.is_empty();
            url.password().is_some() || url.query_pairs().any(is_password)
        });
        assert!(url.has_password() || !has_password, "{text}");
    }
}

fuzz_target!(|input: Input<'_>| match input {
    Input::File(edits) => check_file(&spliced(FILE.as_bytes(), &edits, &IN_FILE)),
    Input::Duration(parts) => check_duration(&parts),
    Input::Value(text) => check_value(&lossy(text, &IN_VALUE)),
    Input::Pattern(pattern, text) => assert_eq!(
        type_pattern::TypePattern::new(pattern).matches(Some(text)),
        fits(pattern.trim(), text)
    ),
    Input::Url(scheme, parts) => check_url(
        pick("postgres PostgreSQL rediss", scheme),
        parts.map(|part| lossy(part, &IN_URL)
            .replace(MARK, "")
            .replace("%D0", "")
            .replace("%d0", "")),
    ),
});
