//! A signer and a verifier for every preset, on a clock that stands still.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tower_webhook::{Scheme, Signer, Verifier};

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
            let with = |secret: &'static str| {
                Scheme::presets().filter_map(move |scheme| Pair::new(scheme, secret))
            };
            with(SECRET).chain(with(SEED)).collect()
        });
        &ALL[usize::from(choice) % ALL.len()]
    }
}
