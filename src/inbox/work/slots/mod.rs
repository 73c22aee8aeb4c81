//! Counts what a worker is running, so that it takes no more than it has room for.

#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until, timeout};

use super::gate::Gate;
use super::line::{LONGEST_WAIT, TurnCall, WaitingLine};
use super::worker::WorkerOptions;
use crate::inbox::alarm::WorkAlarm;
use crate::inbox::stop::{Phase, Stop};
use crate::inbox::transition::Ticket;
use crate::mutex::Mutex;

/// The id of an event, and the ticket of its run.
pub(super) type RunId = (i64, Ticket);

const DEFAULT_CONCURRENCY: usize = 256;
const DEFAULT_BODY_BUDGET: usize = 64 << 20;
/// While the line is long, the worker waits until it has room for this many events.
const WORTH_A_TRANSACTION: usize = 32;

/// What the workers of one inbox divide among them. Each has a fixed share, so that a backlog at
/// one does not delay another.
pub(super) struct Resources {
    workers: AtomicUsize,
    /// The most connections of the application's pool, if the inbox was opened from one.
    pool_size: Option<u32>,
    /// A suspect is an event that may have killed a worker's process. There is one permit. If
    /// suspects ran together, the one that kills the process would use up the attempts of the
    /// others.
    suspects: Arc<Semaphore>,
}

impl Resources {
    pub(super) fn new(pool_size: Option<u32>) -> Self {
        Self {
            workers: AtomicUsize::new(0),
            pool_size,
            suspects: Arc::new(Semaphore::new(1)),
        }
    }

    /// A pool serves its callers in order. With more handlers than connections, a tenant lookup
    /// would wait behind all of them, and its sender would get 503.
    fn concurrency(&self) -> usize {
        let of_pool = |size| self.share(size as usize / 2).min(DEFAULT_CONCURRENCY);
        self.pool_size.map_or(DEFAULT_CONCURRENCY, of_pool)
    }

    fn share(&self, whole: usize) -> usize {
        (whole / self.workers.load(Ordering::Relaxed)).max(1)
    }
}

pub(super) struct Slots {
    /// It is 0 for the default.
    concurrency: AtomicUsize,
    body_budget: Option<usize>,
    lease: Duration,
    resources: Arc<Resources>,
    alarm: Arc<WorkAlarm>,
    taken: Mutex<InFlight>,
}

struct InFlight {
    /// Each run, with the time until which its lease surely holds.
    runs: HashMap<RunId, Instant>,
    /// Each is in the line, has a handler, or waits for its report to be recorded.
    slots: usize,
    line: WaitingLine,
    handlers: usize,
    bytes: usize,
    /// It shares the lock, so that no slot is given out between a refusal and the fall of its limit.
    gate: Gate,
}

impl InFlight {
    fn is_gate_open(&self, concurrency: usize) -> bool {
        !self.gate.is_outage() && self.gate.limit() >= concurrency
    }

    /// How many events may wait in the line.
    fn line_room(&self, concurrency: usize, now: Instant) -> usize {
        match self.is_gate_open(concurrency) {
            true => self.line.room(now),
            false => 0,
        }
    }

    /// Gives the free handlers to the events in the line.
    fn call_waiting(&mut self, concurrency: usize) {
        let limit = self.gate.limit().min(concurrency);
        while self.handlers < limit && !self.gate.is_outage() && self.line.call_next() {
            self.handlers += 1;
        }
    }
}

/// An event that needs a slot.
pub(super) struct SlotRequest {
    pub(super) size: usize,
    pub(super) is_suspect: bool,
    /// Whether it may wait in the line.
    pub(super) may_wait: bool,
}

impl Slots {
    pub(super) fn new(
        options: &WorkerOptions,
        resources: Arc<Resources>,
        alarm: Arc<WorkAlarm>,
    ) -> Self {
        resources.workers.fetch_add(1, Ordering::Relaxed);
        Self {
            concurrency: options.concurrency.unwrap_or(0).into(),
            body_budget: options.body_budget,
            lease: options.lease,
            resources,
            alarm,
            taken: Mutex::new(InFlight {
                runs: HashMap::default(),
                slots: 0,
                line: WaitingLine::default(),
                handlers: 0,
                bytes: 0,
                gate: Gate::new(),
            }),
        }
    }

    pub(super) fn concurrency(&self) -> usize {
        match self.concurrency.load(Ordering::Relaxed) {
            0 => self.resources.concurrency(),
            events => events,
        }
    }

    pub(super) fn set_concurrency(&self, events: Option<usize>) {
        self.concurrency
            .store(events.unwrap_or(0), Ordering::Relaxed);
    }

    /// Returns how many more events the worker may take now.
    pub(super) fn free(&self) -> usize {
        self.free_at(&self.taken.lock(), self.alarm.clock.now(), true)
    }

    /// Returns when the worker may take an event, or `None` if a running one has to end first.
    pub(super) fn next_free(&self, now: Instant) -> Option<Instant> {
        let taken = self.taken.lock();
        let time = taken.gate.next_probe().unwrap_or(now);
        let least = match taken.line.events <= taken.line.room(now) / 2 {
            true => 1,
            false => self.concurrency().max(WORTH_A_TRANSACTION),
        };
        (self.free_at(&taken, time, true) >= least).then_some(time)
    }

    /// The worker takes new events while the results of the previous ones are being recorded, but
    /// at most as many again as it has room for.
    fn free_at(&self, taken: &InFlight, time: Instant, may_wait: bool) -> usize {
        let body_budget = self
            .body_budget
            .unwrap_or_else(|| self.resources.share(DEFAULT_BODY_BUDGET));
        let concurrency = self.concurrency();
        let room = match may_wait {
            true => concurrency.saturating_add(taken.line_room(concurrency, time)),
            false => concurrency,
        };
        let unended = taken.handlers + taken.line.events;
        let unrecorded = taken.slots.saturating_sub(room);
        let through_gate = match taken.gate.next_probe() {
            _ if taken.bytes >= body_budget => 0,
            _ if taken.is_gate_open(concurrency) => room,
            Some(next_probe) => usize::from(next_probe <= time),
            None => taken.gate.limit().saturating_sub(unended),
        };
        room.saturating_sub(unended.max(unrecorded))
            .min(through_gate)
    }

    /// Gives `look` the gate and the number of running handlers.
    pub(super) fn with_gate<T>(&self, look: impl FnOnce(&Gate, usize) -> T) -> T {
        let taken = self.taken.lock();
        look(&taken.gate, taken.handlers)
    }

    /// Ends the wait for the next probe of an outage.
    pub(super) fn probe_soon(&self) {
        self.taken.lock().gate.probe_at(self.alarm.clock.now());
        self.alarm.set(Duration::ZERO);
    }

    pub(super) fn takes_suspects(&self) -> bool {
        self.resources.suspects.available_permits() > 0
    }

    pub(super) fn reserve(self: &Arc<Self>, event: &SlotRequest) -> Option<AttemptSlot> {
        self.reserve_in(&mut self.taken.lock(), event, 0)
    }

    /// For an event that is not stored yet. It leaves `spare` slots free, and is never a probe.
    pub(super) fn reserve_new(
        self: &Arc<Self>,
        event: &SlotRequest,
        spare: usize,
    ) -> Option<AttemptSlot> {
        let mut taken = self.taken.lock();
        let is_open = taken.is_gate_open(self.concurrency());
        is_open.then(|| self.reserve_in(&mut taken, event, spare))?
    }

    fn reserve_in(
        self: &Arc<Self>,
        taken: &mut InFlight,
        event: &SlotRequest,
        spare: usize,
    ) -> Option<AttemptSlot> {
        let now = self.alarm.clock.now();
        if self.free_at(taken, now, event.may_wait) <= spare {
            // Those that may wait would otherwise pass it for ever.
            if !event.may_wait {
                taken.line.close();
            }
            return None;
        }
        let suspect = event
            .is_suspect
            .then(|| self.resources.suspects.clone().try_acquire_owned());
        let suspect = suspect.transpose().ok()?;
        let waits = event.may_wait && taken.line_room(self.concurrency(), now) > 0;
        let (count, stage) = match waits {
            true => (&mut taken.line.events, SlotStage::BeforeLine),
            false => (&mut taken.handlers, SlotStage::HasHandler),
        };
        *count += 1;
        taken.slots += 1;
        taken.bytes += event.size;
        Some(AttemptSlot {
            slots: self.clone(),
            run: None,
            size: event.size,
            may_wait: event.may_wait,
            stage,
            is_probe: taken.gate.start(now),
            suspect,
        })
    }

    pub(super) fn runs(&self) -> Vec<RunId> {
        self.taken.lock().runs.keys().copied().collect()
    }

    pub(super) fn is_running(&self, run: RunId) -> bool {
        self.taken.lock().runs.contains_key(&run)
    }

    /// Notes that the database has given `runs` a whole lease at some time after `since`.
    pub(super) fn note_leases(&self, runs: impl IntoIterator<Item = RunId>, since: Instant) {
        let until = self.lease_end(since);
        let mut taken = self.taken.lock();
        for run in runs {
            taken
                .runs
                .entry(run)
                .and_modify(|end| *end = until.max(*end));
        }
    }

    /// It is early, because a handler needs a moment to stop.
    fn lease_end(&self, since: Instant) -> Instant {
        since + self.lease * 9 / 10
    }

    pub(super) async fn wait_until_empty(&self) {
        while self.taken.lock().slots > 0 {
            self.alarm.changed.notified().await;
        }
    }
}

/// The slot of one attempt. The worker renews the attempt's lease until this is dropped.
pub(super) struct AttemptSlot {
    slots: Arc<Slots>,
    /// It is `None` while the worker has no lease for it.
    run: Option<RunId>,
    size: usize,
    may_wait: bool,
    stage: SlotStage,
    pub(super) is_probe: bool,
    suspect: Option<OwnedSemaphorePermit>,
}

enum SlotStage {
    BeforeLine,
    InLine(TurnCall),
    HasHandler,
    Ended,
}

impl SlotStage {
    /// Stops waiting or running.
    fn end(&mut self, taken: &mut InFlight) {
        match mem::replace(self, Self::Ended) {
            Self::InLine(mut call) => match call.try_recv() {
                Err(TryRecvError::Empty) => taken.line.events -= 1,
                _ => taken.handlers -= 1,
            },
            Self::BeforeLine => taken.line.events -= 1,
            Self::HasHandler => taken.handlers -= 1,
            Self::Ended => {}
        }
    }
}

impl AttemptSlot {
    /// Notes that the database has given `run` a whole lease at some time after `since`.
    pub(super) fn begin(&mut self, run: RunId, since: Instant) {
        let mut taken = self.slots.taken.lock();
        taken.runs.insert(run, self.slots.lease_end(since));
        self.run = Some(run);
        if matches!(self.stage, SlotStage::BeforeLine) {
            self.stage = SlotStage::InLine(taken.line.join());
            taken.call_waiting(self.slots.concurrency());
        }
    }

    /// Returns whether the event has got a handler, before its time was up or the shutdown began.
    pub(super) async fn wait_for_turn(&mut self, stop: &Stop) -> bool {
        let SlotStage::InLine(call) = &mut self.stage else {
            return true;
        };
        if call.try_recv() == Err(TryRecvError::Closed) {
            return true;
        }
        let called = stop.before(Phase::OnlyReceiving, timeout(LONGEST_WAIT, call));
        matches!(called.await, Some(Ok(_)))
    }

    /// Stops renewing the lease. The event's next run has the same ticket, and may begin before
    /// this is dropped.
    pub(super) fn give_up_turn(&mut self) {
        let mut taken = self.slots.taken.lock();
        taken.line.close();
        self.stage.end(&mut taken);
        if let Some(run) = self.run.take() {
            taken.runs.remove(&run);
        }
    }

    /// Ends just before the lease can have ended.
    pub(super) async fn lease_ending(&self) {
        let end = || self.slots.taken.lock().runs.get(&self.run?).copied();
        while let Some(end) = end().filter(|end| *end > Instant::now()) {
            sleep_until(end).await;
        }
    }

    /// Makes room for another handler, after this one has run for `time`. `tell` gets the gate, and
    /// the number of other handlers.
    pub(super) fn end_handler<T>(
        &mut self,
        time: Duration,
        tell: impl FnOnce(&mut Gate, usize) -> T,
    ) -> T {
        let concurrency = self.slots.concurrency();
        let mut taken = self.slots.taken.lock();
        self.stage.end(&mut taken);
        if self.may_wait {
            let now = self.slots.alarm.clock.now();
            taken.line.note_handler(time, concurrency, now);
        }
        let others = taken.handlers;
        let told = tell(&mut taken.gate, others);
        taken.call_waiting(concurrency);
        drop(taken);
        self.slots.alarm.changed.notify_one();
        told
    }
}

impl Drop for AttemptSlot {
    fn drop(&mut self) {
        let mut taken = self.slots.taken.lock();
        self.stage.end(&mut taken);
        taken.call_waiting(self.slots.concurrency());
        taken.slots -= 1;
        taken.bytes -= self.size;
        if let Some(run) = self.run {
            taken.runs.remove(&run);
        }
        drop(taken);
        match self.suspect.take().map(drop) {
            // Other suspects may have been passed over.
            Some(()) => self.slots.alarm.set(Duration::ZERO),
            None => self.slots.alarm.changed.notify_one(),
        }
    }
}
