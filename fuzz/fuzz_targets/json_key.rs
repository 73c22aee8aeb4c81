//! LinkHarbor's dedup key and event type are the same as serde_json reads, even for JSON that its
//! `Value` cannot represent.

#![no_main]

use std::collections::HashMap;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tower_webhook_fuzz::{Pair, expand};

const WORDS: [&[u8]; 10] = [
    br#""delivery_root":"#,
    br#""id":"#,
    br#""event":"#,
    br#""header""#,
    br#""delivery\u005froot":"#,
    br#""\u0069d":"#,
    br#"{"id":"header","#,
    br"\u00",
    b"\xEF\xBB\xBF",
    &[b'['; 130],
];

/// It is longer than any input, so that the fuzzer cannot write it.
static MARK: LazyLock<String> = LazyLock::new(|| "?".repeat(1100));

/// A member's name, if it is text.
#[derive(PartialEq, Eq, Hash)]
struct Name(Option<String>);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?;
        Ok(Self(serde_json::from_str(raw.get()).ok()))
    }
}

fuzz_target!(|input: &[u8]| {
    let body = expand(input, &WORDS);
    let Pair {
        signer, verifier, ..
    } = Pair::pick(1);
    let request = signer.with_id("header").sign(body.clone()).unwrap();
    let delivery = verifier.verify(&request).unwrap();

    // Raw values hold what `Value` cannot: great depth, a huge number, or half a surrogate pair. Each
    // byte that is not UTF-8 becomes a mark, and a string with that mark is no text.
    let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
    let marked: String = json
        .utf8_chunks()
        .flat_map(|chunk| {
            [
                chunk.valid(),
                if chunk.invalid().is_empty() {
                    ""
                } else {
                    MARK.as_str()
                },
            ]
        })
        .collect();
    let is_json = serde_json::from_slice::<IgnoredAny>(json).is_ok();
    let members = serde_json::from_str::<HashMap<Name, &RawValue>>(&marked)
        .ok()
        .filter(|_| is_json);
    let text = |name: &str| {
        let raw = members.as_ref()?.get(&Name(Some(name.into())))?;
        let text: String = serde_json::from_str(raw.get()).ok()?;
        Some(text).filter(|text| !text.is_empty() && !text.contains(MARK.as_str()))
    };
    let number = |name: &str| {
        let raw = members.as_ref()?.get(&Name(Some(name.into())))?.get();
        let is_number = raw.starts_with(|c: char| c == '-' || c.is_ascii_digit());
        is_number.then(|| raw.to_owned())
    };
    let key = ["delivery_root", "id"]
        .into_iter()
        .find_map(|name| text(name).or(number(name)))
        .unwrap_or("header".into());
    assert_eq!(delivery.dedup_key(), Some(&*key));
    assert_eq!(delivery.event_type(), text("event").as_deref());
});
