//! A signer and a verifier for every preset, on a clock that stands still, and ways to edit bytes.

pub mod inbox;

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Body, Preset, Scheme, Signer, Verifier, WebhookLayer};

pub const SECRET: &str = "whsec_dGhlIGtleSBvZiB0aGUgZnV6emVy";
const SEED: &str = "whsk_AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";
pub const ORIGIN: &str = "https://example.com";

pub struct Pair {
    pub scheme: Scheme,
    pub signer: Signer,
    pub verifier: Verifier,
}

pub fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

impl Pair {
    /// Nothing, if the secret cannot sign under this scheme.
    pub fn new(scheme: Scheme, secret: &str) -> Option<Self> {
        let signer = Signer::new(scheme.clone(), [secret]).ok()?;
        let signer = signer
            .with_id("id")
            .with_timestamp(now())
            .with_url(format!("{ORIGIN}/hook"));
        let verifier = Verifier::builder(scheme.clone())
            .secrets([signer.public_key().unwrap_or(secret.into())]);
        Some(Self {
            verifier: verifier.clock(now).public_origin(ORIGIN).build().unwrap(),
            scheme,
            signer,
        })
    }

    /// Any byte picks one. 0 is Standard Webhooks, and 1 is LinkHarbor.
    pub fn pick(choice: u8) -> &'static Self {
        static ALL: LazyLock<Vec<Pair>> = LazyLock::new(|| {
            let with_own_secret = |scheme: Scheme| {
                let usual =
                    Pair::new(scheme.clone(), SECRET).or_else(|| Pair::new(scheme.clone(), SEED));
                usual.unwrap_or_else(|| {
                    Pair::new(scheme.clone(), &scheme.generate_secret().unwrap()).unwrap()
                })
            };
            let presets = Preset::all().map(|preset| with_own_secret(preset.test_scheme()));
            presets.chain(Pair::new(Scheme::standard(), SEED)).collect()
        });
        &ALL[usize::from(choice) % ALL.len()]
    }

    pub fn named(name: &str) -> &'static Self {
        let mut all = (0..=u8::MAX).map(Self::pick);
        all.find(|pair| pair.scheme.name() == name).unwrap()
    }
}

/// Bytes from 0xF5 up are in no UTF-8 text, so they can stand for words that are hard to guess.
pub fn expand(input: &[u8], words: &[&[u8]]) -> Vec<u8> {
    let expand = |byte: &u8| {
        let word = byte
            .checked_sub(0xF5)
            .and_then(|index| words.get(usize::from(index)));
        word.map_or(vec![*byte], |word| word.to_vec())
    };
    input.iter().flat_map(expand).collect()
}

/// Puts `text` in the place of `len` bytes.
#[derive(arbitrary::Arbitrary, Debug)]
pub struct Splice<'a> {
    start: u16,
    len: u8,
    text: &'a [u8],
}

pub fn spliced(original: &[u8], splices: &[Splice<'_>], words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for splice in splices {
        let start = usize::from(splice.start) % (bytes.len() + 1);
        let end = bytes.len().min(start + usize::from(splice.len));
        bytes.splice(start..end, expand(splice.text, words));
    }
    bytes
}

pub fn lossy(input: &[u8], words: &[&[u8]]) -> String {
    String::from_utf8_lossy(&expand(input, words)).into_owned()
}

/// One word of `list`.
pub fn pick(list: &str, index: u8) -> &str {
    let list: Vec<&str> = list.split_whitespace().collect();
    list[usize::from(index) % list.len()]
}

/// Whether `text` fits a pattern in which `*` stands for any text. It tries every way.
pub fn fits(pattern: &str, text: &str) -> bool {
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for wanted in pattern.bytes() {
        let before = std::mem::replace(&mut reached, vec![false; text.len() + 1]);
        reached[0] = before[0] && wanted == b'*';
        for (index, byte) in text.bytes().enumerate() {
            reached[index + 1] = match wanted {
                b'*' => before[index + 1] || reached[index],
                _ => before[index] && byte == wanted,
            };
        }
    }
    reached[text.len()]
}

/// Sends `request` through `layer`, to a handler that answers 299.
pub fn through(layer: &WebhookLayer, request: Request<Bytes>) -> Response<Bytes> {
    let handler = service_fn(async |_| Response::builder().status(299).body(Body::empty()));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(async {
        let response = layer
            .layer(handler)
            .oneshot(request.map(Body::from))
            .await
            .unwrap();
        let (head, body) = response.into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    })
}
