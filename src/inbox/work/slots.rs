//! Counts what a worker is running, so that it takes no more than it has room for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::HashSet;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::worker::WorkerOptions;
use crate::inbox::repository::ReadyEvent;
use crate::mutex::Mutex;

const DEFAULT_CONCURRENCY: usize = 256;
const DEFAULT_BODY_BUDGET: usize = 64 << 20;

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
    concurrency: Option<usize>,
    body_budget: Option<usize>,
    resources: Arc<Resources>,
    /// It is notified when a slot becomes free, and when this process has stored an event.
    pub(super) wake: Arc<Notify>,
    taken: Mutex<InFlight>,
}

#[derive(Default)]
struct InFlight {
    /// The id of each event, and the number of its attempt.
    attempts: HashSet<(i64, u32)>,
    /// How many of those have yet to end. The others wait for their reports to be recorded.
    handlers: usize,
    bytes: usize,
}

impl Slots {
    pub(super) fn new(options: &WorkerOptions, resources: Arc<Resources>) -> Self {
        resources.workers.fetch_add(1, Ordering::Relaxed);
        Self {
            concurrency: options.concurrency,
            body_budget: options.body_budget,
            resources,
            wake: Arc::default(),
            taken: Mutex::default(),
        }
    }

    /// Returns how many more events the worker may take. It takes new events while the results of
    /// the previous ones are being recorded, but at most `concurrency` ahead.
    pub(super) fn free(&self) -> usize {
        let resources = &self.resources;
        let concurrency = self.concurrency.unwrap_or_else(|| resources.concurrency());
        let body_budget = self
            .body_budget
            .unwrap_or_else(|| resources.share(DEFAULT_BODY_BUDGET));
        let taken = self.taken.lock();
        let unrecorded = taken.attempts.len().saturating_sub(concurrency);
        if taken.bytes < body_budget {
            concurrency.saturating_sub(taken.handlers.max(unrecorded))
        } else {
            0
        }
    }

    pub(super) fn takes_suspects(&self) -> bool {
        self.resources.suspects.available_permits() > 0
    }

    pub(super) fn reserve(
        self: &Arc<Self>,
        due: &ReadyEvent,
        attempt: (i64, u32),
    ) -> Option<AttemptSlot> {
        if self.free() == 0 {
            return None;
        }
        let suspect = due
            .is_suspect
            .then(|| self.resources.suspects.clone().try_acquire_owned());
        let suspect = suspect.transpose().ok()?;
        let mut taken = self.taken.lock();
        taken.attempts.insert(attempt);
        taken.handlers += 1;
        taken.bytes += due.size;
        Some(AttemptSlot {
            slots: self.clone(),
            attempt,
            size: Some(due.size),
            suspect,
        })
    }

    pub(super) fn attempts(&self) -> Vec<(i64, u32)> {
        self.taken.lock().attempts.iter().copied().collect()
    }

    pub(super) fn is_running(&self, id: i64, attempt: u32) -> bool {
        self.taken.lock().attempts.contains(&(id, attempt))
    }

    pub(super) async fn wait_until_empty(&self) {
        while !self.taken.lock().attempts.is_empty() {
            self.wake.notified().await;
        }
    }
}

/// The slot of one attempt. The worker renews the attempt's lease until this is dropped.
pub(super) struct AttemptSlot {
    slots: Arc<Slots>,
    attempt: (i64, u32),
    /// The size of its request, until its handler has ended.
    size: Option<usize>,
    suspect: Option<OwnedSemaphorePermit>,
}

impl AttemptSlot {
    /// Makes room for another handler.
    pub(super) fn end_handler(&mut self) {
        if let Some(size) = self.size.take() {
            let mut taken = self.slots.taken.lock();
            taken.handlers -= 1;
            taken.bytes -= size;
            self.slots.wake.notify_one();
        }
    }
}

impl Drop for AttemptSlot {
    fn drop(&mut self) {
        self.end_handler();
        self.suspect = None;
        self.slots.taken.lock().attempts.remove(&self.attempt);
        self.slots.wake.notify_one();
    }
}
