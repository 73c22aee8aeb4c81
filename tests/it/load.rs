//! Floods of copies, of one tenant's deliveries, and of new events on a store that cannot keep up.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until};
use tower_webhook::store::{Claim, Key, MemoryStore, Store, StoreError, Token};
use tower_webhook::{Outcome, Scheme, Tenant, WebhookLayer};

use crate::support::faulty::{Fault, FaultyStore};
use crate::support::*;

fn flood(
    rig: &Rig,
    count: usize,
    request: impl Fn(usize) -> Request<Bytes>,
) -> Vec<JoinHandle<Answer>> {
    (0..count)
        .map(|number| rig.spawn(request(number)))
        .collect()
}

async fn answers(senders: Vec<JoinHandle<Answer>>) -> Vec<Answer> {
    join_all(senders)
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn count(answers: &[Answer], expected: &str) -> usize {
    answers.iter().filter(|answer| **answer == expected).count()
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_slow_event_take_one_place_and_make_one_claim() {
    let store = FaultyStore::default();
    let rig = Rig::new(
        standard_layer()
            .store("s", store.clone())
            .max_in_progress(2),
    );
    rig.plan(secs(5), End::Status(204))
        .plan(secs(1), End::Status(204));
    let copies = flood(&rig, 5000, |_| standard("slow", "{}"));
    sleep(secs(1)).await;
    assert_eq!(store.calls(), ["claim"]);

    let others = answers(flood(&rig, 3, |_| standard("new", "{}"))).await;
    assert_eq!(
        [count(&others, "204"), count(&others, "200 duplicate")],
        [1, 2]
    );
    let copies = answers(copies).await;
    assert_eq!(
        ["204", "200 duplicate", "503 in_progress"].map(|answer| count(&copies, answer)),
        [1, 2048, 2951]
    );
    assert_eq!((rig.runs(), store.count("claim")), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_few_copies_may_wait_whatever_else_does_and_those_that_leave_make_room() {
    let rig = Rig::standard();
    for round in ["first", "second"] {
        let mut senders = Vec::new();
        for event in 0..14 {
            rig.plan(secs(10), End::Status(204));
            senders.push(flood(&rig, 2100 >> event.min(8), |_| {
                standard(&format!("{round} {event}"), "{}")
            }));
            sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(
            count(&answers(senders.pop().unwrap()).await, "200 duplicate"),
            4
        );
        assert_eq!(
            count(&answers(senders.remove(0)).await, "200 duplicate"),
            2048
        );

        // Copies that hang up or reach their deadline leave the line too.
        rig.plan(secs(20), End::Status(204));
        let leavers = flood(&rig, 2000, |_| standard(round, "{}"));
        sleep(secs(1)).await;
        leavers.iter().step_by(2).for_each(JoinHandle::abort);
        sleep(secs(20)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn copies_take_over_one_at_a_time_until_one_succeeds() {
    let rig = Rig::standard();
    rig.plan(secs(1), End::Status(500))
        .plan(secs(1), End::Panic)
        .plan(secs(1), End::Status(204));
    let answers = answers(flood(&rig, 10, |_| standard("a", "{}"))).await;
    let statuses: Vec<u16> = answers.iter().map(|answer| answer.status).collect();
    assert_eq!(statuses, [500, 500, 204, 200, 200, 200, 200, 200, 200, 200]);
}

#[tokio::test(start_paused = true)]
async fn one_copy_asks_for_all_while_another_process_holds_the_event() {
    let (store, key) = (FaultyStore::default(), Key::new("s", None, "a"));
    store
        .inner
        .claim(key, Token::from_bytes([1; 16]), secs(30))
        .await
        .unwrap();
    let rig = Rig::new(standard_layer().store("s", store.clone()));
    let copies = flood(&rig, 1000, |_| standard("a", "{}"));
    sleep(secs(1)).await;
    // The one that asks hangs up, and the next goes on.
    copies[0].abort();
    sleep(secs(1)).await;
    store.inner.complete(key, secs(600)).await.unwrap();
    assert_eq!(
        count(
            &answers(copies.into_iter().skip(1).collect()).await,
            "200 duplicate"
        ),
        999
    );
    assert!(store.count("claim") < 30, "{}", store.count("claim"));
}

#[tokio::test(start_paused = true)]
async fn copies_share_a_failure_of_the_store() {
    let (store, start) = (FaultyStore::default(), Instant::now());
    store.fail("claim", Fault::Hang, usize::MAX);
    let rig = Rig::new(standard_layer().store("s", store.clone()));
    let answers = answers(flood(&rig, 100, |_| standard("a", "{}"))).await;
    assert_eq!(
        (
            count(&answers, "503 store_unavailable"),
            store.count("claim"),
            start.elapsed()
        ),
        (100, 1, secs(2))
    );
}

#[tokio::test(start_paused = true)]
async fn copies_that_may_not_wait_still_hear_the_first_answer_of_the_store() {
    let rig = Rig::new(
        standard_layer()
            .store("s", SlowStore::new(50))
            .duplicate_wait(Duration::ZERO),
    );
    let first = rig
        .plan(secs(5), End::Status(204))
        .spawn(standard("a", "{}"));
    let (copy, start) = (rig.spawn(standard("a", "{}")), Instant::now());
    assert_eq!(copy.await.unwrap(), "503 in_progress");
    assert!(start.elapsed() < secs(1));
    assert_eq!(first.await.unwrap(), "204");
    assert_eq!(
        count(
            &answers(flood(&rig, 100, |_| standard("a", "{}"))).await,
            "200 duplicate"
        ),
        100
    );
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_large_event_leave_half_of_the_body_budget() {
    let rig = Rig::new(
        standard_layer()
            .body_limit(1000)
            .body_allowance(0)
            .body_budget(10_000),
    );
    rig.plan(secs(5), End::Status(204));
    let copies = flood(&rig, 20, |_| standard("slow", vec![b'x'; 1000]));
    sleep(secs(1)).await;
    assert_eq!(rig.send(standard("new", vec![b'x'; 1000])).await, "204");
    assert_eq!(count(&answers(copies).await, "200 duplicate"), 4);
}

#[tokio::test(start_paused = true)]
async fn one_tenant_cannot_take_all_places() {
    let tenants = WebhookLayer::builder(Scheme::standard())
        .clock(|| at(NOW))
        .tenants(async |head| {
            Ok(Some(Tenant::new(
                head.headers["tenant"].to_str()?,
                [SECRET],
            )))
        });
    let rig = Rig::new(tenants);
    let of = |tenant, id: usize| with_header(standard(&id.to_string(), "{}"), "tenant", &[tenant]);
    for round in 0..2 {
        (0..2048).for_each(|_| _ = rig.plan(secs(5), End::Status(204)));
        let noisy = flood(&rig, 4200, |id| of("noisy", round * 4200 + id));
        sleep(secs(1)).await;
        assert_eq!(rig.send(of("quiet", round)).await, "204");
        let noisy = answers(noisy).await;
        assert_eq!(
            [count(&noisy, "204"), count(&noisy, "503 overloaded")],
            [2048, 2152]
        );
    }
}

/// Executes one call at a time in the order of arrival, also calls that have been given up.
#[derive(Clone)]
struct SlowStore {
    inner: MemoryStore,
    time_for_a_call: Duration,
    busy_until: Arc<Mutex<Instant>>,
}

impl SlowStore {
    fn new(millis: u64) -> Self {
        let busy_until = Arc::new(Mutex::new(Instant::now()));
        Self {
            inner: MemoryStore::new(),
            time_for_a_call: Duration::from_millis(millis),
            busy_until,
        }
    }

    async fn answer<T>(&self, result: T) -> T {
        let end = {
            let mut busy_until = self.busy_until.lock().unwrap();
            *busy_until = Instant::now().max(*busy_until) + self.time_for_a_call;
            *busy_until
        };
        sleep_until(end).await;
        result
    }
}

impl Store for SlowStore {
    async fn claim(&self, key: Key, token: Token, lease: Duration) -> Result<Claim, StoreError> {
        self.answer(self.inner.claim(key, token, lease).await).await
    }

    async fn renew(&self, key: Key, token: Token, lease: Duration) -> Result<bool, StoreError> {
        self.answer(self.inner.renew(key, token, lease).await).await
    }

    async fn complete(&self, key: Key, retention: Duration) -> Result<(), StoreError> {
        self.answer(self.inner.complete(key, retention).await).await
    }

    async fn release(&self, key: Key, token: Token) -> Result<(), StoreError> {
        self.answer(self.inner.release(key, token).await).await
    }

    async fn forget(&self, key: Key) -> Result<(), StoreError> {
        self.answer(self.inner.forget(key).await).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_the_store_cannot_take_is_refused_in_part_and_steady_traffic_recovers() {
    // It can handle 500 events a second, and the steady traffic has 200.
    let rig = Rig::new(standard_layer().store("s", SlowStore::new(1)));
    let burst = flood(&rig, 5000, |id| standard(&format!("burst {id}"), "{}"));
    let mut steady = Vec::new();
    for id in 0..2000 {
        steady.push(rig.spawn(standard(&format!("steady {id}"), "{}")));
        sleep(Duration::from_millis(5)).await;
    }
    let (burst, steady) = (answers(burst).await, answers(steady).await);
    assert!(count(&burst, "204") >= 1000, "{}", count(&burst, "204"));
    assert_eq!(
        count(&steady[400..], "204"),
        1600,
        "all pass from 2 s after the burst"
    );
    assert_eq!(rig.runs(), count(&burst, "204") + count(&steady, "204"));
    assert!(!rig.outcomes().iter().any(Outcome::record_failed));
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_never_got_its_turn_is_not_sent_and_not_released() {
    let store = FaultyStore::default();
    store.fail("claim", Fault::Hang, usize::MAX);
    let rig = Rig::new(standard_layer().store("s", store.clone()));
    let answers = answers(flood(&rig, 2000, |id| standard(&id.to_string(), "{}"))).await;
    rig.layer.drain().await;
    assert_eq!(count(&answers, "503 store_unavailable"), 2000);
    assert!(store.count("claim") <= 1024, "{}", store.count("claim"));
    assert_eq!(store.count("release"), store.count("claim"));
}
