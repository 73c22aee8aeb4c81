//! The state that the tasks of one worker share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::Instant;

use super::backlog::ReadyBacklog;
use super::call::ErasedHandler;
use super::expiring::ExpiringCount;
use super::slots::Slots;
use super::worker::WorkerOptions;
use crate::backend::StoreError;
use crate::inbox::alarm::WorkAlarm;
use crate::inbox::origins::Origins;
use crate::inbox::repository::{
    AnswerRecord, AttemptReport, Renewals, Reports, Repository, RunningEvent,
};
use crate::inbox::scopes::Standing;
use crate::inbox::stop::Stop;
use crate::inbox::transition::AttemptEnd;
use crate::mutex::Mutex;
use crate::observe::LogLimit;

/// A worker that has been idle takes this many events, and then twice as many with each transaction.
/// An application that cannot take a backlog has then said so before it gets most of it.
const FIRST_BATCH: usize = 4;
const LARGEST_BATCH: usize = 512;
const IDLE_AFTER: Duration = Duration::from_secs(10);

/// How the workers of one inbox reach its database.
pub(super) struct WorkerAccess {
    pub(super) repository: Repository,
    pub(super) reports: Reports,
    pub(super) renewals: Renewals,
    /// A worker holds a permit for each transaction of its own. However many workers are busy, new
    /// events then find a free connection, or a short line for SQLite's lock.
    pub(super) transactions: Semaphore,
    pub(super) origins: Arc<Origins>,
}

pub(super) struct WorkerContext {
    pub(super) scope: Arc<str>,
    /// These two change when a server reads its settings again.
    pub(super) options: ArcSwap<WorkerOptions>,
    pub(super) handler: ArcSwap<ErasedHandler>,
    pub(super) access: Arc<WorkerAccess>,
    pub(super) slots: Arc<Slots>,
    pub(super) alarm: Arc<WorkAlarm>,
    pub(super) flow: Mutex<Flow>,
    /// It is notified when a lease has ended, and when the database is back.
    pub(super) may_recover: Notify,
    pub(super) was_unreachable: AtomicBool,
    pub(super) standing: watch::Receiver<Standing>,
    pub(super) stop: Stop,
    /// Where the handlers run. A batch that hands an event over may run elsewhere.
    pub(super) runtime: Handle,
    pub(super) errors: LogLimit,
}

/// What a worker remembers from one transaction to the next.
#[derive(Default)]
pub(super) struct Flow {
    /// This only saves a transaction. Each one checks the pause again.
    pub(super) is_paused: bool,
    /// The rate, or an error of the database, keeps the worker from taking events until then.
    pub(super) not_before: Option<Instant>,
    /// How many events the next transaction may take.
    batch: ExpiringCount,
    pub(super) backlog: ReadyBacklog,
    pub(super) is_taking: bool,
    /// The tenant that has had the last turn.
    pub(super) last_tenant: String,
    /// The gate has opened, and the events that waited for it have yet to be made ready.
    pub(super) has_reopened: bool,
    /// The gate has been told something since the database last got its state.
    pub(super) has_news: bool,
}

impl Flow {
    /// How many events one transaction may give the worker.
    pub(super) fn batch_limit(&self, now: Instant) -> usize {
        self.batch.at(now).max(FIRST_BATCH)
    }

    pub(super) fn note_batch(&mut self, events: usize, now: Instant) {
        let next = (events * 2).clamp(self.batch_limit(now), LARGEST_BATCH);
        self.batch = ExpiringCount::new(next, now + IDLE_AFTER);
    }

    pub(super) fn start_slowly(&mut self) {
        self.batch = ExpiringCount::default();
        self.backlog = ReadyBacklog::Unknown;
    }
}

impl WorkerContext {
    pub(super) fn options(&self) -> Arc<WorkerOptions> {
        self.options.load_full()
    }

    pub(super) fn has_scope(&self) -> bool {
        *self.standing.borrow() == Standing::Held
    }

    /// Logs an error of the database, which repeats for as long as an outage lasts.
    pub(super) fn log_error(&self, error: &StoreError, message: &str) {
        if let Some(skipped) = self.errors.admit() {
            tracing::error!(scope = &*self.scope, %error, skipped, "{message}");
        }
    }

    /// When the worker should next look for events, or `None` if it has to be woken first.
    pub(super) fn next_take(&self, now: Instant) -> Option<Instant> {
        let flow = self.flow.lock();
        let not_before = (!flow.is_paused).then_some(flow.not_before.unwrap_or(now))?;
        drop(flow);
        Some(
            self.alarm
                .due()?
                .max(self.slots.next_free(now)?)
                .max(not_before),
        )
    }

    pub(super) fn hold_off(&self, time: Duration) {
        self.flow.lock().not_before = Some(self.alarm.clock.now() + time);
    }

    pub(super) fn report(
        &self,
        event: &RunningEvent,
        ending: AttemptEnd,
        answer: AnswerRecord,
    ) -> AttemptReport {
        AttemptReport {
            id: event.id,
            ticket: event.progress.latest_ticket(),
            ending,
            answer,
            keep_done: self.options().keep_done,
        }
    }
}
