//! The layer under any framing, with frames that are empty, late, broken or not the signed ones.
//! The handler runs exactly when the signed bytes arrive whole, in time and under the limit.

#![no_main]

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use arbitrary::Arbitrary;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Request, Response};
use http_body_util::BodyExt;
use libfuzzer_sys::fuzz_target;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::{Body, DedupKey, WebhookLayer};
use tower_webhook_fuzz::{Pair, SECRET, now};

const LIMIT: usize = 100;

#[derive(Arbitrary, Clone, Debug)]
enum Frame {
    Signed(Vec<u8>),
    Added(Vec<u8>),
    Lost(Vec<u8>),
    Pause,
    Error,
}

async fn check(frames: Vec<Frame>, is_linkharbor: bool) {
    let Pair { scheme, signer, .. } = Pair::pick(is_linkharbor.into());
    let (mut signed, mut sent, mut pauses, mut is_broken) = (Vec::new(), Vec::new(), 0, false);
    for frame in &frames {
        match frame {
            Frame::Signed(bytes) => [&mut signed, &mut sent]
                .into_iter()
                .for_each(|all| all.extend(bytes)),
            Frame::Added(bytes) => sent.extend(bytes),
            Frame::Lost(bytes) => signed.extend(bytes),
            Frame::Pause => pauses += 1,
            Frame::Error => is_broken = true,
        }
    }
    let is_due = signed == sent && sent.len() <= LIMIT && pauses < 4 && !is_broken;

    let body = Body::from_stream(stream::iter(frames).then(async |frame| match frame {
        Frame::Signed(bytes) | Frame::Added(bytes) => Ok(bytes),
        Frame::Lost(_) => Ok(Vec::new()),
        Frame::Pause => {
            tokio::time::sleep(Duration::from_secs(3)).await;
            Ok(Vec::new())
        }
        Frame::Error => Err(io::Error::other("broken")),
    }));
    let layer = WebhookLayer::builder(scheme.clone().with_dedup_key(DedupKey::danger_none()))
        .secrets([SECRET])
        .clock(now);
    let layer = layer
        .body_limit(LIMIT)
        .body_allowance(0)
        .body_budget(LIMIT)
        .build()
        .unwrap();
    let echo = layer.layer(service_fn(async |request: Request<Body>| {
        Ok::<_, Infallible>(Response::new(request.into_body()))
    }));
    let response = echo
        .clone()
        .oneshot(signer.sign(signed.clone()).unwrap().map(|_| body))
        .await
        .unwrap();
    assert_eq!(response.status().is_success(), is_due);
    assert!(!response.status().is_server_error());
    assert!(!is_due || response.into_body().collect().await.unwrap().to_bytes() == signed);

    // The whole budget is free again.
    let largest = signer
        .sign(Bytes::from_static(&[0; LIMIT]))
        .unwrap()
        .map(Body::from);
    assert!(echo.oneshot(largest).await.unwrap().status().is_success());
}

fuzz_target!(|input: (bool, Vec<Frame>)| {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(check(input.1, input.0));
});
