//! The items of a split batch are the same as `serde_json::Value` has, each inside the unchanged
//! envelope.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde::de::IgnoredAny;
use serde_json::Value;
use tower_webhook::Scheme;
use tower_webhook_fuzz::{Pair, expand};

const WORDS: [&[u8]; 5] = [
    br#"{"events":["#,
    br#""\u0065vents":"#,
    br#"{"id":"#,
    br#"{"id":"a"},"#,
    br#"{}]}"#,
];

fuzz_target!(|input: (bool, &[u8])| {
    static SCHEMES: LazyLock<[(Scheme, &str); 2]> = LazyLock::new(|| {
        [
            (Scheme::quickbooks(), ""),
            (Scheme::gocardless(), "/events"),
        ]
    });
    let (scheme, pointer) = &SCHEMES[usize::from(input.0)];
    let body = expand(input.1, &WORDS);
    let batch = Pair::named("gocardless")
        .signer
        .delivery(body.clone())
        .unwrap();
    let items = scheme.split(&batch);

    let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
    let Ok(parsed) = serde_json::from_slice::<Value>(json) else {
        // A `Value` also fails on deep nesting, on a large number and on text that is not UTF-8.
        assert!(items.is_none() || serde_json::from_slice::<IgnoredAny>(json).is_ok());
        return;
    };
    let expected = parsed.pointer(pointer).and_then(Value::as_array);
    let expected = expected.filter(|items| items.iter().all(Value::is_object));
    assert_eq!(items.as_ref().map(Vec::len), expected.map(Vec::len));
    for (item, expected) in items.iter().flatten().zip(expected.into_iter().flatten()) {
        let mut envelope = parsed.clone();
        *envelope.pointer_mut(pointer).unwrap() = [expected.clone()].into();
        assert_eq!(item.json::<Value>().unwrap(), envelope);
        if let Some(id) = expected["id"].as_str().filter(|id| !id.is_empty()) {
            assert_eq!(item.dedup_key(), Some(id));
        }
    }
});
