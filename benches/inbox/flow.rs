//! What flow control costs.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use benchmarks::backend::{Backend, database};
use benchmarks::workload::Workload;
use benchmarks::{median, subjects};
use http::{Request, Response};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tower::{ServiceExt, service_fn};
use tower_webhook::inbox::{Filter, Inbox, OrderKey, Worker};
use tower_webhook::{Body, Delivery, HandlerError, Tenant, WebhookLayer};

use crate::rig::*;

const STOP: Duration = Duration::from_secs(5);

fn request() -> Request<Body> {
    Workload::USUAL.requests(1).remove(0).map(Body::from)
}

/// Events stored and handled a second, beside the released inbox, and with order.
pub fn rates(backend: Backend) {
    let subject = subjects::build("inbox_subject");
    let mut senders = [
        start(&subjects::build_released_inbox(), backend, "work"),
        start(&subject, backend, "work"),
        start(&subject, backend, "order"),
    ];
    let mut rounds = [[0.0; 3]; ROUNDS * 3];
    for round in &mut rounds {
        // A database goes on writing after its round, which slows down the next.
        let mut order = [0, 1, 2];
        fastrand::shuffle(&mut order);
        order
            .into_iter()
            .for_each(|index| round[index] = senders[index]());
    }
    println!(
        "{backend:?}, released: {:.0} a second; today: ratio {:.2}; with order: ratio {:.2} to that",
        column(&rounds, |round| round[0]),
        column(&rounds, |round| round[1] / round[0]),
        column(&rounds, |round| round[2] / round[1]),
    );
}

/// The time to take an event of another key, with few and with many behind a key that is blocked.
pub async fn blocked_key(backend: Backend) {
    const BEHIND: [usize; 2] = [1000, 1_000_000];
    let databases = BEHIND.map(|_| database(backend));
    for ((url, _), events) in databases.iter().zip(BEHIND) {
        fill(
            url,
            layer(),
            events,
            Some(OrderKey::from_fn(|_| Some("blocked".into()))),
        )
        .await;
        let inbox = Inbox::connect(url).await.unwrap();
        let fail = service_fn(async |_| Err::<Response<Body>, _>(HandlerError::new("blocked")));
        inbox
            .work_only("default", Worker::new(fail).retries("1d".parse().unwrap()))
            .unwrap();
        while inbox.list(&Filter::all(), 1).await.unwrap()[0]
            .last_cause
            .is_none()
        {
            sleep(Duration::from_millis(10)).await;
        }
        inbox.shutdown(STOP).await;
        let own_key = OrderKey::from_fn(|delivery| delivery.id().map(String::from));
        fill(url, layer(), 10_000, Some(own_key)).await;
    }
    let times = compare_takes([&databases[0].0, &databases[1].0]).await;
    println!("{backend:?}, one event with {BEHIND:?} behind a blocked key: {times}");
}

/// How long one tenant's event waits behind another's backlog, in units of the handler's time.
pub async fn tenant(backend: Backend) {
    const HANDLER_TIME: Duration = Duration::from_millis(200);
    let of = |name: &'static str| {
        let tenant = move |_| async move { Ok(Some(Tenant::new(name, Workload::USUAL.secrets()))) };
        WebhookLayer::builder(Workload::USUAL.scheme())
            .tenants(tenant)
            .build()
            .unwrap()
    };
    let (url, _servers) = database(backend);
    fill(&url, of("big"), 100_000, None).await;
    let (sender, mut starts) = mpsc::unbounded_channel();
    let handler = service_fn(move |request: Request<Body>| {
        if request.extensions().get().and_then(Delivery::tenant) == Some("small") {
            let _ = sender.send(Instant::now());
        }
        async {
            sleep(HANDLER_TIME).await;
            Ok::<_, Infallible>(Response::new(Body::empty()))
        }
    });
    let inbox = Inbox::connect(&url).await.unwrap();
    let endpoint = inbox
        .endpoint(of("small"), Worker::new(handler).concurrency(64))
        .unwrap();
    let mut waits = Vec::new();
    for _ in 0..50 {
        sleep(HANDLER_TIME.mul_f64(1.0 + fastrand::f64())).await;
        endpoint.clone().oneshot(request()).await.unwrap();
        let answered = Instant::now();
        waits.push((starts.recv().await.unwrap() - answered).div_duration_f64(HANDLER_TIME));
    }
    inbox.shutdown(STOP).await;
    let longest = waits.iter().copied().fold(0.0, f64::max);
    println!(
        "{backend:?}, a tenant's wait in handler times: median {:.2}, longest {longest:.2}",
        median(waits)
    );
}

/// The time to an answer with Postgres 10 ms away, with few and with many idle endpoints.
pub async fn idle_queues() {
    const ENDPOINTS: [usize; 2] = [20, 200];
    let mut subjects = Vec::new();
    for count in ENDPOINTS {
        let (url, servers) = database(Backend::Distant(10));
        let inbox = Inbox::connect(&url).await.unwrap();
        let start = |number: usize| {
            inbox
                .endpoint(
                    layer().nested(&number.to_string()),
                    Worker::new(handler().0),
                )
                .unwrap()
        };
        subjects.push((Vec::from_iter((0..count).map(start)), servers));
    }
    let mut rounds = vec![[0.0; 2]; 100];
    for round in &mut rounds {
        for (time, (endpoints, ..)) in round.iter_mut().zip(&subjects) {
            sleep(Duration::from_millis(50)).await;
            let endpoint = fastrand::choice(endpoints).unwrap().clone();
            let start = Instant::now();
            assert_eq!(endpoint.oneshot(request()).await.unwrap().status(), 200);
            *time = start.elapsed().as_secs_f64() * 1e3;
        }
    }
    println!(
        "Postgres 10 ms away, an answer with {ENDPOINTS:?} endpoints: {:.0} ms, {:.0} ms, ratio {:.2}",
        column(&rounds, |round| round[0]),
        column(&rounds, |round| round[1]),
        column(&rounds, |round| round[1] / round[0]),
    );
}
