//! LinkHarbor's dedup key and event type, against `serde_json::Value`.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use tower_webhook_fuzz::Pair;

/// Bytes from 0xF5 up are in no UTF-8 text, so they can stand for words that are hard to guess.
const WORDS: [&[u8]; 9] = [
    br#""delivery_root":"#,
    br#""id":"#,
    br#""event":"#,
    br#""header""#,
    br#""delivery\u005froot":"#,
    br#""\u0069d":"#,
    br#"{"id":"header","#,
    br"\u00",
    b"\xEF\xBB\xBF",
];

fuzz_target!(|input: &[u8]| {
    let expand = |byte: &u8| {
        byte.checked_sub(0xF5)
            .and_then(|word| WORDS.get(usize::from(word)))
            .map_or(vec![*byte], |word| word.to_vec())
    };
    let body: Vec<u8> = input.iter().flat_map(expand).collect();
    let Pair {
        signer, verifier, ..
    } = Pair::pick(1);
    let delivery = verifier
        .verify(&signer.with_id("header").sign(body.clone()).unwrap())
        .unwrap();

    let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
    let value = match serde_json::from_slice::<Value>(json) {
        Ok(value) => value,
        // What `Value` cannot hold, such as great depth or a huge number, must not hide a key.
        Err(_) if serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok() => return,
        Err(_) => Value::Null,
    };
    let text = |name: &str| value[name].as_str().filter(|text| !text.is_empty());
    assert_eq!(
        delivery.dedup_key(),
        text("delivery_root").or(text("id")).or(Some("header"))
    );
    assert_eq!(delivery.event_type(), text("event"));
});
