//! A key at a path through objects and arrays is the same as `serde_json::Value` has at that path.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde::de::IgnoredAny;
use serde_json::Value;
use tower_webhook::{DedupKey, Scheme, Signer};
use tower_webhook_fuzz::{SECRET, expand};

const POINTERS: [&str; 5] = ["/a", "/0", "/a/0/a", "/1/a/1", "/a/a/a"];
const WORDS: [&[u8]; 5] = [
    br#"{"a":"#,
    br#""\u0061":"#,
    br#"[0,"#,
    br#""key""#,
    br#"{"0":"#,
];

fuzz_target!(|input: (u8, &[u8])| {
    let pointer = POINTERS[usize::from(input.0) % POINTERS.len()];
    let body = expand(input.1, &WORDS);
    let key_of = |key: DedupKey| {
        static SCHEME: std::sync::LazyLock<Scheme> = std::sync::LazyLock::new(Scheme::razorpay);
        let signer = Signer::new(SCHEME.clone().with_dedup_key(key), [SECRET]).unwrap();
        signer
            .delivery(body.clone())
            .unwrap()
            .dedup_key()
            .map(str::to_owned)
    };
    let text = key_of(DedupKey::json(pointer));
    let integer = key_of(DedupKey::json_integer(pointer));

    let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body);
    match serde_json::from_slice::<Value>(json) {
        Ok(value) => {
            let found = value.pointer(pointer).unwrap_or(&Value::Null);
            if found.is_number() {
                assert_eq!(text.unwrap().parse::<Value>().unwrap(), *found);
            } else {
                assert_eq!(
                    text.as_deref(),
                    found.as_str().filter(|text| !text.is_empty())
                );
            }
            match integer {
                Some(digits) => assert_eq!(serde_json::from_str::<Value>(&digits).unwrap(), *found),
                None => assert!(!found.is_i64() && !found.is_u64()),
            }
        }
        Err(_) => assert!(
            serde_json::from_slice::<IgnoredAny>(json).is_ok() || (text, integer) == (None, None)
        ),
    }
});
