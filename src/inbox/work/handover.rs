//! Gives new events to a worker in the transaction that stores them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::attempt::AttemptTask;
use super::backlog::ReadyBacklog;
use super::context::WorkerContext;
use super::slots::{AttemptSlot, SlotRequest};
use crate::inbox::repository::{NewEvent, Placement};
use crate::inbox::stop::Phase;
use crate::inbox::transition::Progress;

/// A larger batch hands nothing over. Its leases would run while its bodies cross a slow link.
const MOST_BYTES: usize = 1 << 20;

/// A worker of this process. It does not keep a shutdown from ending.
#[derive(Clone)]
pub(in crate::inbox) struct LocalWorker(pub(super) Weak<WorkerContext>);

/// A new event, and the worker of its queue.
type Offer<'a> = (&'a NewEvent, &'a Option<LocalWorker>);

/// The slots that the workers keep for the events of one transaction.
pub(in crate::inbox) struct Handover {
    slots: Vec<Option<KeptSlot>>,
    /// The leases begin after this.
    since: Instant,
}

struct KeptSlot {
    context: Arc<WorkerContext>,
    slot: AttemptSlot,
}

impl LocalWorker {
    pub(in crate::inbox) fn wake(&self) {
        if let Some(context) = self.0.upgrade() {
            context.alarm.set(Duration::ZERO);
        }
    }
}

impl Handover {
    /// `bytes` is the size of the batch.
    pub(in crate::inbox) fn new(offers: &[Offer<'_>], bytes: usize) -> Self {
        // Once a worker has passed over an event, no later one may overtake that. Each worker is
        // here with the number of events that it has accepted, or `None` after it has refused one.
        let mut counts = HashMap::default();
        let slot = |(event, worker): &Offer<'_>| {
            let worker = worker.as_ref().filter(|_| bytes <= MOST_BYTES)?;
            let context = worker.0.upgrade()?;
            let count = counts.entry(context.scope.clone()).or_insert(Some(0));
            let earlier = count.take()?;
            let slot = reserve(&context, event, earlier)?;
            *count = Some(earlier + 1);
            Some(KeptSlot { context, slot })
        };
        Self {
            slots: offers.iter().map(slot).collect(),
            since: Instant::now(),
        }
    }

    pub(in crate::inbox) fn leases(&self) -> Vec<Option<Duration>> {
        let lease = |kept: &KeptSlot| kept.context.options().lease;
        Vec::from_iter(self.slots.iter().map(|slot| slot.as_ref().map(lease)))
    }

    /// Starts the events that have been stored as running, and wakes the workers of the others.
    pub(in crate::inbox) fn finish<'a>(
        self,
        offers: &[Offer<'_>],
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let mut started = HashMap::default();
        for ((kept, (event, worker)), placement) in
            self.slots.into_iter().zip(offers).zip(placements)
        {
            let (Some(id), Some(worker)) = (placement.id, worker) else {
                continue;
            };
            let Some((KeptSlot { context, slot }, time)) = kept.zip(placement.started_at) else {
                worker.wake();
                continue;
            };
            let (_, events) = started.entry(&event.scope).or_insert((context, Vec::new()));
            events.push((slot, event.content.clone(), id, event.key, time));
        }
        for (context, events) in started.into_values() {
            let now = context.alarm.clock.now();
            context.flow.lock().note_batch(events.len(), now);
            // The senders' answers and the next batch do not wait while the bodies are copied.
            context.runtime.clone().spawn(async move {
                for (slot, content, id, key, time) in events {
                    let event = content.to_taken(id, key, time);
                    AttemptTask::spawn(context.clone(), slot, event, self.since);
                }
            });
        }
    }
}

/// A slot for `event`, if it could be taken now. The worker has accepted `earlier` others.
fn reserve(context: &WorkerContext, event: &NewEvent, earlier: usize) -> Option<AttemptSlot> {
    let options = context.options();
    // An order or a rate is decided in the database.
    let is_plain = event.order_key.is_none() && options.rate.is_none();
    if !is_plain || context.alarm.clock.stands_still() || !context.has_scope() {
        return None;
    }
    let now = context.alarm.clock.now();
    let flow = context.flow.lock();
    if !flow.backlog.may_be_passed(now) || flow.is_paused || earlier >= flow.batch_limit(now) {
        return None;
    }
    let is_taking = flow.is_taking
        || flow.backlog != ReadyBacklog::Empty
        || context.alarm.due().is_some_and(|time| time <= now);
    drop(flow);
    let request = SlotRequest {
        size: event.content.size(),
        is_suspect: false,
        may_wait: options.may_wait(Progress::FIRST_RUN, event.content.tenant.is_some()),
    };
    // The events that are ready in the database must find room.
    let spare = if is_taking {
        context.slots.concurrency()
    } else {
        0
    };
    let slot = context.slots.reserve_new(&request, spare);
    // This comes last, since a shutdown waits only for the slots that it can see.
    slot.filter(|_| !context.stop.has_reached(Phase::OnlyReceiving))
}
