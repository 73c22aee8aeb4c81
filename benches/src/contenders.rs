//! The things that are compared. Each takes a batch of deliveries, and fails unless it accepts all.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{Request, Response, StatusCode};
use sha2::Sha256;
use tower::{Layer, Service, service_fn};
use tower_webhook::{Body, Verifier, WebhookLayer};
use webhook_verify::{CustomScheme, Encoding, HashAlg, Provider, Secret, VerifyOptions};

use crate::workload::{Sender, Workload};

pub type Contender = Box<dyn FnMut(&[Request<Bytes>]) -> Duration>;

pub const NAMES: [&str; 5] = [
    "bare HMAC",
    "standardwebhooks",
    "webhook-verify",
    "Verifier",
    "whole layer",
];

/// In the order of `NAMES`. The official crate knows its own scheme alone.
pub fn all(workload: Workload) -> [Option<Contender>; 5] {
    [
        Some(bare_hmac(workload)),
        (workload.sender == Sender::Standard).then(|| official(workload)),
        Some(webhook_verify(workload)),
        Some(verifier(workload)),
        Some(layer(
            &WebhookLayer::new(workload.scheme(), workload.secrets()).unwrap(),
        )),
    ]
}

/// The limit: for each secret, a keyed state cloned and fed a message of the same length.
pub fn bare_hmac(workload: Workload) -> Contender {
    let keyed: Vec<Hmac<Sha256>> = workload
        .keys()
        .iter()
        .map(|key| Hmac::new_from_slice(key.as_bytes()).unwrap())
        .collect();
    each(move |request| {
        for mac in &keyed {
            black_box(
                mac.clone()
                    .chain_update([b'.'; 36 + 10 + 2])
                    .chain_update(request.body())
                    .finalize(),
            );
        }
    })
}

fn official(workload: Workload) -> Contender {
    let webhooks: Vec<_> = workload
        .secrets()
        .iter()
        .map(|text| standardwebhooks::Webhook::new(text).unwrap())
        .collect();
    each(move |request| {
        assert!(
            webhooks
                .iter()
                .any(|webhook| webhook.verify(request.body(), request.headers()).is_ok())
        )
    })
}

fn webhook_verify(workload: Workload) -> Contender {
    let linkharbor = CustomScheme {
        hash: HashAlg::Sha256,
        signature_header: "x-linkharbor-signature",
        timestamp_header: Some("x-linkharbor-timestamp"),
        encoding: Encoding::Hex,
        prefix: Some("sha256="),
        signed_string: |headers, body| {
            let text = |name: &str| headers.get(name).unwrap_or_default().as_bytes();
            [
                text("x-linkharbor-timestamp"),
                b".",
                text("x-linkharbor-delivery-id"),
                b".",
                body,
            ]
            .concat()
        },
    };
    let provider = if workload.sender == Sender::Standard {
        Provider::StandardWebhooks
    } else {
        Provider::Custom(linkharbor)
    };
    let secrets: Vec<Secret> = workload.secrets().into_iter().map(Secret::new).collect();
    each(move |request| {
        webhook_verify::verify_any(
            provider,
            request.headers(),
            request.body(),
            &secrets,
            VerifyOptions::default(),
        )
        .unwrap();
    })
}

fn verifier(workload: Workload) -> Contender {
    let verifier = Verifier::new(workload.scheme(), workload.secrets()).unwrap();
    each(move |request| assert!(verifier.verify(request).unwrap().dedup_key().is_some()))
}

/// One request at a time from a task, as from a connection, to a handler that answers at once.
pub fn layer(layer: &WebhookLayer) -> Contender {
    let runtime = crate::runtime();
    let service = layer.layer(service_fn(async |_: Request<Body>| {
        let mut response = Response::new(Body::empty());
        *response.status_mut() = StatusCode::NO_CONTENT;
        Ok::<_, Infallible>(response)
    }));
    Box::new(move |requests| {
        let mut service = service.clone();
        let mut requests: Vec<Request<Body>> = requests
            .iter()
            .map(|request| request.clone().map(Body::from))
            .collect();
        let connection = runtime.spawn(async move {
            let start = Instant::now();
            for request in requests.drain(..) {
                assert_eq!(
                    service.call(request).await.unwrap().status(),
                    StatusCode::NO_CONTENT
                );
            }
            start.elapsed()
        });
        runtime.block_on(connection).unwrap()
    })
}

fn each(verify: impl Fn(&Request<Bytes>) + 'static) -> Contender {
    Box::new(move |requests| {
        let start = Instant::now();
        requests
            .iter()
            .for_each(|request| verify(black_box(request)));
        start.elapsed()
    })
}
