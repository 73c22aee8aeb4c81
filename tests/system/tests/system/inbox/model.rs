//! Random orders of deliveries, outages, pauses, failures and an operator's changes. After each step,
//! the runs of the handler are checked against a model of the queue.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::routing::post;
use fastrand::Rng;
use http::StatusCode;
use tower_webhook::Delivery;
use tower_webhook::inbox::{Filter, GateState, State, TestInbox, Worker};

use super::rig::{HOUR, counts, layer};
use crate::support::{SECRET, signer};

const SEEDS: u64 = 16;
const STEPS: usize = 150;
const ATTEMPTS: u32 = 3;

#[derive(Default)]
struct Model {
    events: BTreeMap<i64, Event>,
    is_paused: bool,
    is_down: bool,
    seen: HashSet<&'static str>,
    violations: Vec<String>,
}

struct Event {
    /// The tenant and the order key.
    key: Option<(u8, u8)>,
    state: State,
    has_turn: bool,
    failures: u32,
    /// How often the application will still answer 500 to it.
    faults: u32,
}

impl Model {
    /// Gives each key's turn to its oldest pending event, if none has it.
    fn pass_turns(&mut self) {
        let pending = self
            .events
            .values_mut()
            .filter(|it| it.state == State::Pending);
        let pending = Vec::from_iter(pending);
        let mut taken =
            BTreeSet::from_iter(pending.iter().filter(|it| it.has_turn).map(|it| it.key));
        for event in pending {
            event.has_turn |= event.key.is_none() || taken.insert(event.key);
        }
    }

    fn run(&mut self, id: i64) -> StatusCode {
        let event = self.events.get_mut(&id).unwrap();
        for (is_broken, promise) in [
            (self.is_paused, "it ran during a pause"),
            (event.state != State::Pending, "it ran after its end"),
            (!event.has_turn, "it ran out of turn"),
        ] {
            self.violations
                .extend(is_broken.then(|| format!("event {id}: {promise}")));
        }
        if self.is_down {
            return StatusCode::TOO_MANY_REQUESTS;
        }
        let has_failed = event.faults > 0;
        event.faults -= u32::from(has_failed);
        event.failures += u32::from(has_failed);
        event.state = match has_failed {
            false => State::Done,
            true if event.failures == ATTEMPTS => State::Dead,
            true => State::Pending,
        };
        self.pass_turns();
        match has_failed {
            true => StatusCode::INTERNAL_SERVER_ERROR,
            false => StatusCode::OK,
        }
    }
}

async fn step(inbox: &TestInbox, model: &Mutex<Model>, rng: &mut Rng) {
    let some_event = rng
        .choice(model.lock().unwrap().events.iter())
        .map(|(id, event)| (*id, event.state));
    match (rng.u8(..20), some_event) {
        (0..8, _) => {
            let (tenant, key) = (rng.u8(..2), Some(rng.u8(..3)).filter(|_| rng.u8(..4) > 0));
            let signer = signer("standard", SECRET).with_tenant(tenant.to_string());
            let delivery = signer.delivery(serde_json::json!({ "key": key }).to_string());
            let id = inbox.store("default", &delivery.unwrap()).await.unwrap();
            let event = Event {
                key: key.map(|key| (tenant, key)),
                state: State::Pending,
                has_turn: false,
                failures: 0,
                faults: [0, 0, 0, 1, 2, 4][rng.usize(..6)],
            };
            model.lock().unwrap().events.insert(id, event);
        }
        (8, _) => {
            let pauses = rng.u8(..3) == 0;
            let has_changed = match pauses {
                true => inbox.pause("default").await,
                false => inbox.resume("default").await,
            };
            let was_paused = std::mem::replace(&mut model.lock().unwrap().is_paused, pauses);
            assert_eq!(has_changed.unwrap(), was_paused != pauses);
        }
        (9, _) => model.lock().unwrap().is_down = rng.bool(),
        (10..12, Some((id, state))) => {
            let filter = Filter::new().ids([id]);
            let changed = match state {
                State::Done => inbox.replay(&filter).await,
                _ => inbox.retry(&filter).await,
            };
            assert_eq!(changed.unwrap(), 1);
            let mut model = model.lock().unwrap();
            let event = model.events.get_mut(&id).unwrap();
            (event.state, event.has_turn, event.failures) = (State::Pending, false, 0);
        }
        (12, Some((id, _))) => {
            assert_eq!(inbox.delete(&Filter::new().ids([id])).await.unwrap(), 1);
            model.lock().unwrap().events.remove(&id);
        }
        _ => {
            let seconds = [0, 0, 1, 10, 100][rng.usize(..5)];
            inbox.advance(Duration::from_secs(seconds)).await.unwrap();
        }
    }
    model.lock().unwrap().pass_turns();
}

async fn check(inbox: &TestInbox, model: &Mutex<Model>, place: &str) {
    let events = inbox.list(&Filter::all(), 1000).await.unwrap();
    let stats = inbox.stats(&Filter::new()).await.unwrap();
    let mut model = model.lock().unwrap();
    assert_eq!(model.violations, [""; 0], "{place}");
    let expected = model.events.iter().map(|(id, event)| {
        let has_its_turn = |(_, other): &(&i64, &Event)| {
            other.key == event.key && other.state == State::Pending && other.has_turn
        };
        let is_behind = event.state == State::Pending && !event.has_turn;
        let ahead = model.events.iter().find(has_its_turn).filter(|_| is_behind);
        (*id, event.state, ahead.map(|(id, _)| *id))
    });
    let actual = events
        .iter()
        .map(|event| (event.id, event.state, event.behind));
    assert_eq!(Vec::from_iter(actual), Vec::from_iter(expected), "{place}");
    for (is_seen, name) in [
        (
            events.iter().any(|event| event.behind > Some(event.id)),
            "behind a later event",
        ),
        (
            events.iter().any(|event| event.state == State::Dead),
            "dead",
        ),
        (
            stats.iter().any(|stats| stats.gate == GateState::Closed),
            "closed",
        ),
        (
            stats.iter().any(|stats| stats.paused_at.is_some()),
            "paused",
        ),
    ] {
        model.seen.extend(is_seen.then_some(name));
    }
}

#[tokio::test]
async fn order_pause_and_the_gate_keep_their_promises() {
    let mut seen = HashSet::new();
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let model = Arc::new(Mutex::new(Model::default()));
        let shared = model.clone();
        let handler = post(async move |delivery: Delivery| {
            shared.lock().unwrap().run(delivery.inbox_id().unwrap())
        });
        // Delays of zero have no jitter, so a seed always gives the same run.
        let worker = Worker::new(handler)
            .retries("0s,0s".parse().unwrap())
            .concurrency(rng.usize(1..6));
        let inbox = TestInbox::new().await.unwrap();
        let worker = worker.order_by("/key".parse().unwrap());
        inbox.endpoint(layer().build().unwrap(), worker).unwrap();
        for number in 0..STEPS {
            step(&inbox, &model, rng).await;
            check(&inbox, &model, &format!("seed {seed}, step {number}")).await;
        }

        inbox.resume("default").await.unwrap();
        model.lock().unwrap().is_paused = false;
        model.lock().unwrap().is_down = false;
        inbox.advance(Duration::from_secs(30)).await.unwrap();
        check(&inbox, &model, &format!("seed {seed}, at the end")).await;
        assert_eq!(
            counts(&inbox).await[..2],
            [0, 0],
            "seed {seed}: events are left"
        );
        seen.extend(model.lock().unwrap().seen.clone());
        inbox.shutdown(HOUR).await;
    }
    assert_eq!(seen.len(), 4, "the steps reach only {seen:?}");
}
