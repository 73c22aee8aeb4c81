//! Decides which deliveries may be in progress.
//!
//! There are `max_in_progress` slots, and each event takes one. The first request for
//! an event gets the slot and talks to the store. Further requests for that event, called copies,
//! wait in a queue. They share the first request's result, or take over its slot. Refusing a copy at
//! once would waste a delivery, and LinkHarbor allows only three for an event, resent ones included.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::mem;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout_at};

use super::settings::Settings;
use super::tenant_counts::TenantCounts;
use super::unfinished::UnfinishedDelivery;
use crate::delivery::Delivery;
use crate::mutex::Mutex;
use crate::observe::metrics;
use crate::rejection::{Rejection, RejectionKind as Kind};

/// The maximum number of waiting copies, for all events together. An event's queue may grow while
/// it is shorter than the unused part of this limit, so one event can use at most half.
const MAX_COPIES: usize = 4096;
/// The number of copies that may always wait for an event, even if `MAX_COPIES` is reached. Real
/// senders do not send more at once.
const COPIES_FOR_EVERY_EVENT: usize = 4;

pub(super) struct Admission {
    limit: usize,
    state: Mutex<AdmissionState>,
    idle: Notify,
}

#[derive(Default)]
struct AdmissionState {
    events: HashMap<EventId, EventInProgress>,
    tenants: TenantCounts,
    copies: usize,
    /// Numbers the copies, and the deliveries that have no key.
    serial: u64,
    is_draining: bool,
}

/// An event's stored key, or a serial number if it has none. A key is a 128-bit hash, so in
/// practice it never equals a serial number.
type EventId = u128;

struct EventInProgress {
    scope: Arc<str>,
    delivery: Delivery,
    stage: Stage,
    copies: BTreeMap<u64, CopyInLine>,
}

/// What the holder of a slot is doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// The holder is making its first claim, or already has its result. Copies wait for this stage
    /// to end even after their deadlines, so that none is told that an attempt is running when it
    /// is not.
    AwaitingStore,
    /// The handler runs, here or in another process.
    Running,
    /// The handler has succeeded, and the store has not yet recorded that.
    Recording,
}

struct CopyInLine {
    delivery: Delivery,
    turn: oneshot::Sender<Turn>,
    is_overdue: bool,
}

pub(super) enum Admitted {
    Slot(Slot),
    Copy(WaitingCopy),
}

/// How a copy's wait ended.
pub(crate) enum Turn {
    Slot(Slot),
    Duplicate,
    Refused(Rejection),
}

impl Admission {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            state: Mutex::default(),
            idle: Notify::new(),
        }
    }

    pub(super) fn enter(
        self: &Arc<Self>,
        scope: &Arc<str>,
        delivery: &Delivery,
    ) -> Result<Admitted, Rejection> {
        let state = &mut *self.state.lock();
        if state.is_draining {
            return Err(shutting_down());
        }
        state.serial += 1;
        let key = delivery.receipt().and_then(|receipt| receipt.key);
        let id = key.map_or(state.serial.into(), u128::from_be_bytes);
        let free_slots = self.limit - state.events.len();
        match state.events.entry(id) {
            Entry::Vacant(_) if free_slots == 0 => {
                Err(Kind::Overloaded.because("too many deliveries are in progress"))
            }
            Entry::Vacant(entry) => {
                state.tenants.add(delivery.tenant(), free_slots)?;
                entry.insert(EventInProgress {
                    scope: scope.clone(),
                    delivery: delivery.clone(),
                    stage: Stage::AwaitingStore,
                    copies: BTreeMap::new(),
                });
                metrics::in_progress(scope, 1);
                Ok(Admitted::Slot(Slot {
                    admission: self.clone(),
                    id,
                    deadline: None,
                    is_held_elsewhere: false,
                }))
            }
            Entry::Occupied(mut entry) => {
                let line = &mut entry.get_mut().copies;
                let unused = MAX_COPIES.saturating_sub(state.copies);
                if line.len() >= unused.max(COPIES_FOR_EVERY_EVENT) {
                    return Err(
                        Kind::InProgress.because("too many copies of this event are waiting")
                    );
                }
                let (turn, receiver) = oneshot::channel();
                line.insert(
                    state.serial,
                    CopyInLine {
                        delivery: delivery.clone(),
                        turn,
                        is_overdue: false,
                    },
                );
                state.copies += 1;
                Ok(Admitted::Copy(WaitingCopy {
                    admission: self.clone(),
                    id,
                    serial: state.serial,
                    turn: receiver,
                }))
            }
        }
    }

    pub(super) fn is_draining(&self) -> bool {
        self.state.lock().is_draining
    }

    pub(super) async fn drain(&self) {
        self.state.lock().is_draining = true;
        loop {
            let idle = self.idle.notified();
            if self.state.lock().events.is_empty() {
                return;
            }
            idle.await;
        }
    }

    pub(super) fn unfinished(&self) -> Vec<UnfinishedDelivery> {
        let describe = |event: &EventInProgress| UnfinishedDelivery {
            scope: event.scope.clone(),
            delivery: event.delivery.clone(),
            is_handled: event.stage == Stage::Recording,
        };
        self.state.lock().events.values().map(describe).collect()
    }
}

/// The right to work on one event. Dropping it passes it to the next copy, or gives it back.
pub(crate) struct Slot {
    admission: Arc<Admission>,
    id: EventId,
    /// The deadline for waiting for another process, if the holder has already waited as a copy.
    pub(super) deadline: Option<Instant>,
    /// Whether the store last said that another process holds the event.
    pub(super) is_held_elsewhere: bool,
}

impl Slot {
    pub(super) fn set_stage(&self, stage: Stage) {
        let state = &mut *self.admission.state.lock();
        let Some(event) = state.events.get_mut(&self.id) else {
            return;
        };
        event.stage = stage;
        if stage != Stage::AwaitingStore && !event.copies.is_empty() {
            let before = event.copies.len();
            event.copies.retain(|_, copy| !copy.is_overdue);
            state.copies -= before - event.copies.len();
        }
    }

    /// Gives the copies that wait now the same answer as the holder's. Those that come later ask
    /// the store again, since `forget` may have been called by then.
    pub(super) fn answer_copies(&self, turn: impl Fn() -> Turn) {
        let mut state = self.admission.state.lock();
        let Some(event) = state.events.get_mut(&self.id) else {
            return;
        };
        event.stage = Stage::AwaitingStore;
        if event.copies.is_empty() {
            return;
        }
        let copies = mem::take(&mut event.copies);
        state.copies -= copies.len();
        drop(state);
        for copy in copies.into_values() {
            let _ = copy.turn.send(turn());
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut state = self.admission.state.lock();
        let Entry::Occupied(mut entry) = state.events.entry(self.id) else {
            return;
        };
        if let Some((_, next)) = entry.get_mut().copies.pop_first() {
            entry.get_mut().delivery = next.delivery;
            state.copies -= 1;
            drop(state);
            // If that copy has just gone, the new slot is dropped and goes to the one after it.
            let _ = next.turn.send(Turn::Slot(Self {
                admission: self.admission.clone(),
                ..*self
            }));
            return;
        }
        let event = entry.remove();
        state.tenants.remove(event.delivery.tenant());
        let is_drained = state.is_draining && state.events.is_empty();
        drop(state);
        metrics::in_progress(&event.scope, -1);
        if is_drained {
            self.admission.idle.notify_waiters();
        }
    }
}

/// A copy of an event that is in progress. Dropping it leaves the line.
pub(super) struct WaitingCopy {
    admission: Arc<Admission>,
    id: EventId,
    serial: u64,
    turn: oneshot::Receiver<Turn>,
}

impl WaitingCopy {
    /// Waits for its turn for the `duplicate_wait`. While no attempt is running, it waits at least
    /// until its own call to the store would have timed out.
    pub(super) async fn wait(mut self, settings: &Settings) -> Turn {
        let now = Instant::now();
        let deadline = now + settings.duplicate_wait();
        let store_deadline = now + settings.store_timeout;
        let turn = match timeout_at(deadline, &mut self.turn).await {
            Ok(turn) => turn.ok(),
            Err(_) if self.mark_overdue() => timeout_at(store_deadline, &mut self.turn)
                .await
                .ok()
                .and_then(Result::ok),
            Err(_) => None,
        };
        let mut turn = turn.unwrap_or_else(|| Turn::Refused(still_running()));
        if let Turn::Slot(slot) = &mut turn {
            slot.deadline = Some(deadline);
        }
        turn
    }

    /// Records that this copy's deadline has passed, and returns whether its turn is about to come
    /// anyway.
    fn mark_overdue(&self) -> bool {
        let mut state = self.admission.state.lock();
        // If the copy is no longer in the queue, its turn is already being sent to it.
        let Some(event) = state.events.get_mut(&self.id) else {
            return true;
        };
        let Some(copy) = event.copies.get_mut(&self.serial) else {
            return true;
        };
        copy.is_overdue = true;
        event.stage == Stage::AwaitingStore
    }
}

impl Drop for WaitingCopy {
    fn drop(&mut self) {
        let state = &mut *self.admission.state.lock();
        if let Some(event) = state.events.get_mut(&self.id)
            && event.copies.remove(&self.serial).is_some()
        {
            state.copies -= 1;
        }
    }
}

pub(super) fn still_running() -> Rejection {
    Kind::InProgress.because("another attempt to handle this event is still running")
}

pub(crate) fn shutting_down() -> Rejection {
    Kind::ShuttingDown.because("the service is shutting down")
}
