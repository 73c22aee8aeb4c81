use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::advance;

use super::*;
use crate::inbox::alarm::WorkClock;
use crate::inbox::transition::Progress;
use crate::inbox::{RetrySchedule, Worker};

const SLOW: Duration = Duration::from_millis(50);

/// A worker with two handlers.
struct Rig {
    slots: Arc<Slots>,
    phase: watch::Sender<Phase>,
}

fn event(may_wait: bool) -> SlotRequest {
    SlotRequest {
        size: 1,
        is_suspect: false,
        may_wait,
    }
}

impl Rig {
    fn after_quick_handlers(count: usize) -> Self {
        let options = Worker::new(()).concurrency(2).options;
        let alarm = Arc::new(WorkAlarm::new(WorkClock::default()));
        let rig = Self {
            slots: Arc::new(Slots::new(&options, Arc::new(Resources::new(None)), alarm)),
            phase: watch::Sender::new(Phase::Working),
        };
        (0..count).for_each(|_| rig.run_one(Duration::ZERO));
        rig
    }

    fn run_one(&self, time: Duration) {
        self.take(1)[0].end_handler(time, |_, _| ());
    }

    fn take(&self, count: i64) -> Vec<AttemptSlot> {
        let take = |id| {
            let mut slot = self.slots.reserve(&event(true)).unwrap();
            slot.begin((id, Progress::FIRST_RUN.latest_ticket()), Instant::now());
            slot
        };
        (0..count).map(take).collect()
    }

    fn stop(&self) -> Stop {
        Stop(self.phase.subscribe())
    }

    fn have_turn(&self, slots: &mut [AttemptSlot]) -> Vec<bool> {
        let has_turn = |slot: &mut AttemptSlot| slot.wait_for_turn(&self.stop()).now_or_never();
        Vec::from_iter(slots.iter_mut().map(|slot| has_turn(slot) == Some(true)))
    }
}

#[tokio::test(start_paused = true)]
async fn the_line_grows_with_quick_handlers_and_shrinks_with_slow_ones_or_a_rest() {
    let rooms = [16, 17, 21, 100].map(|count| Rig::after_quick_handlers(count).slots.free());
    assert_eq!(rooms, [2, 3, 7, 16]);
    let rig = Rig::after_quick_handlers(100);
    rig.run_one(SLOW);
    assert_eq!(rig.slots.free(), 2);
    (0..5).for_each(|_| rig.run_one(Duration::ZERO));
    assert_eq!(rig.slots.free(), 6);
    advance(LONGEST_WAIT).await;
    assert_eq!(rig.slots.free(), 2);
}

#[tokio::test(start_paused = true)]
async fn events_start_in_their_order_and_within_the_concurrency() {
    let rig = Rig::after_quick_handlers(100);
    let mut slots = rig.take(6);
    assert_eq!(
        rig.have_turn(&mut slots),
        [true, true, false, false, false, false]
    );
    drop(slots.remove(2));
    slots
        .remove(0)
        .end_handler(Duration::ZERO, |_, others| assert_eq!(others, 1));
    assert_eq!(rig.have_turn(&mut slots), [true, true, false, false]);
    drop(slots);
    assert_eq!(rig.slots.free(), 16);
    assert!(rig.slots.wait_until_empty().now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn the_line_obeys_the_gate() {
    let rig = Rig::after_quick_handlers(100);
    let mut slots = rig.take(4);
    slots
        .remove(0)
        .end_handler(Duration::ZERO, |gate, others| gate.lower([others, 2]));
    assert_eq!(rig.have_turn(&mut slots), [true, false, false]);
    drop(slots);
    assert_eq!(rig.slots.free(), 1);
    assert!(rig.slots.reserve_new(&event(true), 0).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_its_limit_or_at_a_shutdown() {
    let rig = Rig::after_quick_handlers(100);
    let (mut slots, start) = (rig.take(4), Instant::now());
    assert!(!slots[2].wait_for_turn(&rig.stop()).await);
    assert_eq!(start.elapsed(), LONGEST_WAIT);
    slots[2].give_up_turn();
    assert_eq!(rig.slots.runs().len(), 3);
    rig.phase.send_replace(Phase::OnlyReceiving);
    assert!(!slots[3].wait_for_turn(&rig.stop()).await);
    assert_eq!(start.elapsed(), LONGEST_WAIT);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_may_not_wait_is_not_passed_by_those_that_may() {
    let rig = Rig::after_quick_handlers(100);
    let _running = rig.take(2);
    assert!(rig.slots.reserve(&event(false)).is_none());
    assert!(rig.slots.reserve(&event(true)).is_none());
}

#[test]
fn no_event_waits_that_a_kill_could_make_dead_or_that_has_a_rate_or_a_tenant() {
    let worker = |retries| Worker::new(()).retries(RetrySchedule::new(vec![SLOW; retries]));
    let first = Progress::FIRST_RUN;
    let second = Progress {
        attempts: 2,
        ..first
    };
    assert!(worker(1).options.may_wait(first, false));
    assert!(worker(2).options.may_wait(second, false));
    for (worker, run, has_tenant) in [
        (worker(0), first, false),
        (worker(1), second, false),
        (
            worker(2),
            Progress {
                lost_attempts: 1,
                ..second
            },
            false,
        ),
        (
            worker(2),
            Progress {
                free_tries: 1,
                ..first
            },
            false,
        ),
        (worker(2), first, true),
        (worker(2).rate("9/s".parse().unwrap()), first, false),
    ] {
        assert!(!worker.options.may_wait(run, has_tenant), "{run:?}");
    }
}
