use super::*;

const CONCURRENCY: usize = 64;

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn after_failures(events: impl IntoIterator<Item = i64>, now: Instant) -> Gate {
    let mut gate = Gate::new();
    for event in events {
        gate.fail(event, [0, CONCURRENCY], None, now);
    }
    gate
}

#[test]
fn five_failures_in_a_row_close_it_and_probes_slow_down() {
    let mut now = Instant::now();
    let mut gate = after_failures(1..=4, now);
    assert_eq!((gate.is_closed(), gate.limit()), (false, 4));
    gate.fail(5, [0, CONCURRENCY], None, now);
    assert_eq!((gate.is_closed(), gate.limit()), (true, 1));

    let waits = [(); 7].map(|()| {
        let wait = gate.next_probe().unwrap() - now;
        now += wait;
        assert!(gate.start(now));
        gate.fail(6, [0, CONCURRENCY], None, now);
        wait.as_secs()
    });
    assert_eq!(waits, [1, 2, 4, 8, 16, 29, 29]);
}

#[test]
fn a_success_starts_the_count_again() {
    let now = Instant::now();
    let mut gate = after_failures(1..=4, now);
    gate.succeed(0, now);
    (1..=4).for_each(|event| gate.fail(event, [0, CONCURRENCY], None, now));
    assert!(!gate.is_closed());
}

#[test]
fn retry_after_only_lengthens_the_wait_for_a_probe() {
    let now = Instant::now();
    for (wish, expected) in [(0, 2), (120, 120), (u64::MAX, 3600)] {
        let mut gate = after_failures(1..=5, now);
        gate.start(now);
        gate.fail(6, [0, CONCURRENCY], Some(seconds(wish)), now);
        assert_eq!(gate.next_probe(), Some(now + seconds(expected)));
    }
}

#[test]
fn one_event_alone_holds_up_no_other() {
    let gate = after_failures([1; 20], Instant::now());
    assert!(gate.is_closed());
    assert_eq!((gate.next_probe(), gate.limit()), (None, CONCURRENCY / 2));
}

#[test]
fn after_an_outage_the_limit_doubles_with_each_round() {
    let now = Instant::now();
    let mut gate = after_failures(1..=5, now);
    let limits = [(); 7].map(|()| {
        let limit = gate.limit();
        (0..limit).for_each(|_| gate.succeed(0, now));
        limit
    });
    assert_eq!(limits, [1, 2, 4, 8, 16, 32, 64]);
}

#[test]
fn probes_that_hang_leave_room_for_the_backlog() {
    let now = Instant::now();
    let mut gate = after_failures(1..=5, now);
    gate.succeed(3, now);
    assert_eq!(gate.limit(), 4);
}

#[test]
fn an_application_at_its_limit_refuses_few_requests() {
    let now = Instant::now();
    for capacity in [1, 2, 4, 10, 50] {
        let mut gate = Gate::new();
        let mut refused = 0;
        for event in 0..2000 {
            let mut running = gate.limit().min(CONCURRENCY);
            while running > capacity {
                running -= 1;
                refused += 1;
                gate.fail(event + refused, [running, CONCURRENCY], None, now);
            }
            assert_eq!(running, capacity, "it uses all that there is");
            gate.succeed(running - 1, now);
        }
        assert!(refused <= 2000 / 8 + 64, "{capacity}: {refused}");
    }
}

#[test]
fn after_an_outage_bad_events_do_not_have_to_pass_one_at_a_time() {
    let now = Instant::now();
    let mut gate = after_failures(1..=5, now);
    gate.note_bad_event(false, 0);
    assert!(gate.is_outage());
    gate.note_bad_event(true, 0);
    (0..62).for_each(|_| gate.note_bad_event(false, 0));
    assert_eq!(
        (gate.is_closed(), gate.limit(), gate.has_succeeded()),
        (false, 64, false)
    );
}
