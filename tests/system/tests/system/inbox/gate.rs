//! The gate, through the test kit, in which a day passes in seconds.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, post, post_service};
use http::StatusCode;
use tower_webhook::inbox::{Event, Filter, GateState, State, TestInbox, WaitReason, Worker};
use tower_webhook::{Delivery, HandlerError};

use super::rig::{HOUR, call, counts, layer};
use crate::support::{SECRET, assert_has, event, signer};

const SECOND: Duration = Duration::from_secs(1);

type Behaviour = Box<dyn Fn(&str) -> Response + Send>;

/// An application that answers by the id of the event.
struct Kit {
    inbox: TestInbox,
    state: Arc<Mutex<(Behaviour, Vec<String>)>>,
}

impl Kit {
    async fn new(retries: &str) -> Self {
        Self::with(|worker| worker.retries(retries.parse().unwrap())).await
    }

    async fn with(options: impl FnOnce(Worker<MethodRouter>) -> Worker<MethodRouter>) -> Self {
        let accept: Behaviour = Box::new(|_| ().into_response());
        let state = Arc::new(Mutex::new((accept, Vec::new())));
        let shared = state.clone();
        let handler = post(async move |delivery: Delivery| {
            let mut state = shared.lock().unwrap();
            state.1.push(delivery.id().unwrap().to_owned());
            state.0(delivery.id().unwrap())
        });
        let inbox = TestInbox::new().await.unwrap();
        inbox
            .work_only("shop", options(Worker::new(handler)))
            .unwrap();
        Self { inbox, state }
    }

    fn answer<R: IntoResponse>(&self, behaviour: impl Fn(&str) -> R + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(move |id| behaviour(id).into_response());
    }

    async fn store(&self, id: impl ToString) -> i64 {
        let delivery = signer("standard", SECRET)
            .with_id(id.to_string())
            .delivery("{}");
        self.inbox.store("shop", &delivery.unwrap()).await.unwrap()
    }

    /// Returns the ids of the events that ran meanwhile.
    async fn advance(&self, time: Duration) -> Vec<String> {
        self.inbox.advance(time).await.unwrap();
        std::mem::take(&mut self.state.lock().unwrap().1)
    }

    async fn event(&self, id: i64) -> Event {
        self.inbox.event(id).await.unwrap().unwrap()
    }

    async fn gate(&self) -> GateState {
        self.inbox.stats(&Filter::new()).await.unwrap()[0].gate
    }
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap()
}

#[tokio::test]
async fn a_handler_fails_twice_and_then_succeeds() {
    let kit = Kit::with(|worker| worker).await;
    kit.answer(|_| status(500));
    let id = kit.store("a").await;
    assert_eq!(kit.event(id).await.waits_for, Some(WaitReason::Worker));
    assert_eq!(kit.advance(SECOND * 4).await, ["a"]);
    assert_eq!(kit.advance(SECOND * 3).await, ["a"]);
    kit.answer(|_| "thanks");
    assert_eq!(kit.advance(HOUR).await, ["a"]);
    let attempts = kit.inbox.attempts(id).await.unwrap();
    let answers = attempts
        .iter()
        .map(|it| (it.status.unwrap().as_u16(), it.answer.clone()));
    assert_eq!(
        Vec::from_iter(answers),
        [(500, None), (500, None), (200, Some("thanks".into()))]
    );

    kit.advance(HOUR * 72).await;
    assert_eq!(kit.inbox.event(id).await.unwrap(), None, "it is purged");
}

#[tokio::test]
async fn the_kit_takes_signed_requests_and_names_mistakes() {
    let inbox = TestInbox::new().await.unwrap();
    let delivery = signer("standard", SECRET)
        .with_id("a")
        .delivery("{}")
        .unwrap();
    assert_has(
        inbox.store("default", &delivery).await.unwrap_err(),
        "has no worker",
    );
    let endpoint = inbox.endpoint(layer().build().unwrap(), Worker::new(post(async || ())));
    let router = axum::Router::new().route("/", post_service(endpoint.unwrap()));
    assert_eq!(call(&router, event("a", "{}")).await, "stored");
    assert_has(
        inbox.store("default", &delivery).await.unwrap_err(),
        "a duplicate",
    );
    assert_eq!(counts(&inbox).await, [1, 0, 0, 0]);
    inbox.run_until_idle().await.unwrap();
    assert_eq!(counts(&inbox).await, [0, 0, 1, 0]);
    inbox.shutdown(HOUR).await;
}

#[tokio::test]
async fn what_each_answer_costs_an_event_when_nothing_succeeds() {
    type Answer = fn(&str) -> Response;
    let answers: [(&str, Answer, bool); 10] = [
        (
            "unavailable",
            |_| HandlerError::unavailable("down").into_response(),
            false,
        ),
        ("429", |_| status(429).into_response(), false),
        ("502", |_| status(502).into_response(), false),
        ("503", |_| status(503).into_response(), false),
        ("504", |_| status(504).into_response(), true),
        (
            "no answer",
            |_| HandlerError::no_answer("cut").into_response(),
            true,
        ),
        ("500", |_| status(500).into_response(), true),
        ("404", |_| status(404).into_response(), true),
        (
            "retry_after",
            |_| {
                HandlerError::new("later")
                    .retry_after(SECOND)
                    .into_response()
            },
            true,
        ),
        (
            "permanent",
            |_| {
                HandlerError::unavailable("gone")
                    .permanent()
                    .into_response()
            },
            true,
        ),
    ];
    for (name, answer, dies) in answers {
        let kit = Kit::new("1s,1s,1s,1s,1s,1s,1s").await;
        kit.answer(answer);
        let id = kit.store("a").await;
        kit.advance(SECOND * 600).await;
        let event = kit.event(id).await;
        assert_eq!(
            (event.state == State::Dead, event.attempts > 0),
            (dies, dies),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_day_of_outage_kills_no_event_and_writes_few_rows() {
    let kit = Kit::with(|worker| worker.retries("none".parse().unwrap()).concurrency(8)).await;
    kit.store("before").await;
    kit.advance(SECOND).await;
    kit.answer(|_| status(503));
    for number in 0..20 {
        kit.store(number).await;
        kit.advance(Duration::from_millis(1)).await;
    }
    kit.advance(HOUR).await;
    assert_eq!(kit.gate().await, GateState::Closed);
    let probes = kit.advance(HOUR * 24).await;
    assert_eq!(probes.len() / (24 * 60), 2, "requests a minute");
    for number in 0..20 {
        let turns = probes
            .iter()
            .filter(|id| **id == number.to_string())
            .count();
        assert!(
            turns.abs_diff(probes.len() / 20) <= 2,
            "{number} had {turns} turns"
        );
    }
    assert_eq!(counts(&kit.inbox).await, [20, 0, 1, 0]);
    assert_eq!(kit.event(2).await.waits_for, Some(WaitReason::Application));
    let attempts = kit.inbox.attempts(2).await.unwrap();
    assert!(
        attempts.len() == 1 && attempts[0].free_tries > 100,
        "{attempts:?}"
    );

    kit.answer(|_| ());
    let mut backlog = kit.advance(SECOND * 29).await;
    let probe = backlog.remove(0);
    let oldest_first = (0..20).map(|number| number.to_string());
    assert_eq!(
        backlog,
        Vec::from_iter(oldest_first.filter(|id| *id != probe))
    );
    assert_eq!(kit.gate().await, GateState::Open);
}

#[tokio::test]
async fn an_application_that_hangs_is_probed_too_and_its_events_use_one_attempt_at_most() {
    let kit = Kit::new("10h").await;
    kit.answer(|_| status(504));
    for number in 0..10 {
        kit.store(number).await;
    }
    kit.advance(HOUR * 2).await;
    assert_eq!(kit.event(1).await.attempts, 1);
    kit.advance(HOUR * 24).await;
    assert_eq!(counts(&kit.inbox).await, [10, 0, 0, 0]);
    kit.answer(|_| ());
    assert_eq!(kit.advance(SECOND * 29).await.len(), 10);

    // The first four have their long delay, and the application's return ends it.
    kit.answer(|_| status(504));
    for number in 10..20 {
        kit.store(number).await;
    }
    kit.advance(HOUR).await;
    kit.answer(|_| ());
    assert_eq!(kit.advance(SECOND * 29).await.len(), 10);
}

#[tokio::test]
async fn several_events_that_always_fail_soon_delay_no_other_and_keep_their_schedule() {
    for code in [429, 503, 504] {
        let kit = Kit::new("1m,1h,1h").await;
        kit.answer(move |id| status(if id.starts_with("bad") { code } else { 200 }));
        for number in 0..15 {
            kit.store(format!("bad {number}")).await;
        }
        kit.advance(SECOND * 600).await;
        for number in 0..30 {
            let good = kit.store(number).await;
            kit.advance(SECOND * if number < 10 { 29 } else { 0 }).await;
            assert_eq!(kit.event(good).await.state, State::Done, "{code}: {number}");
            kit.advance(SECOND * 60).await;
        }
        assert_eq!(counts(&kit.inbox).await, [15, 0, 30, 0], "{code}");
    }
}

#[tokio::test]
async fn good_events_get_past_a_long_run_of_events_that_are_refused() {
    let kit = Kit::new("none").await;
    kit.answer(|id| status(if id == "good" { 200 } else { 429 }));
    for number in 0..600 {
        kit.store(number).await;
    }
    kit.advance(Duration::from_millis(1)).await;
    let good = kit.store("good").await;
    kit.advance(SECOND * 3).await;
    assert_eq!(kit.event(good).await.state, State::Done);
}

#[tokio::test]
async fn an_event_that_always_gets_503_dies_and_delays_no_other_however_few_they_are() {
    for gap in [SECOND / 10, SECOND * 600] {
        let kit = Kit::new("1s,1s").await;
        kit.answer(|id| status(if id == "bad" { 503 } else { 200 }));
        let bad = kit.store("bad").await;
        for number in 0..if gap < SECOND { 40 } else { 4 } {
            kit.advance(gap).await;
            let good = kit.store(number).await;
            kit.advance(Duration::ZERO).await;
            assert_eq!(kit.event(good).await.state, State::Done);
        }
        let bad = kit.event(bad).await;
        assert_eq!((bad.state, bad.attempts), (State::Dead, 3), "{gap:?}");
    }
}

#[tokio::test]
async fn retry_after_holds_for_the_event_and_for_the_probes() {
    let kit = Kit::new("none").await;
    kit.answer(|_| (status(429), [("retry-after", "120")]));
    for number in 0..5 {
        kit.store(number).await;
    }
    assert_eq!(kit.advance(Duration::ZERO).await.len(), 5);
    kit.answer(|_| ());
    kit.store("new").await;
    assert_eq!(kit.advance(SECOND * 119).await.len(), 0);
    assert_eq!(kit.advance(SECOND).await.len(), 6);
}

#[tokio::test]
async fn a_probe_that_fails_by_itself_does_not_keep_the_gate_closed() {
    let kit = Kit::with(|worker| worker.concurrency(1)).await;
    kit.answer(|_| status(429));
    for number in 0..20 {
        kit.store(number).await;
    }
    kit.advance(HOUR).await;
    kit.answer(|id| status(if id == "7" { 200 } else { 500 }));
    kit.advance(SECOND * 29).await;
    assert_eq!(kit.event(8).await.state, State::Done);
    assert_eq!(kit.gate().await, GateState::Open);
}

#[tokio::test]
async fn a_rate_spreads_the_starts_evenly() {
    let kit = Kit::with(|worker| worker.rate("6/min".parse().unwrap())).await;
    for number in 0..20 {
        kit.store(number).await;
    }
    assert_eq!(kit.advance(Duration::ZERO).await.len(), 1);
    assert_eq!(kit.event(2).await.waits_for, Some(WaitReason::Rate));
    for _ in 0..10 {
        assert_eq!(kit.advance(SECOND * 10).await.len(), 1);
    }
}
