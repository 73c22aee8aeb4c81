//! Looks for trouble in the database, and calls the hook. Trouble is derived from the tables, and
//! not from what one process has seen, so a crash misses none and replicas agree.
//!
//! An alert is stored before it is sent, and is marked only after the hook has succeeded. So neither a
//! failure nor a crash loses it, and of several replicas only one sends it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum_core::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::alert::{Alert, AlertKind};
use super::rules::{Notice, Symptom};
use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::head::{from_json, to_json};
use crate::inbox::records::GateState;
use crate::inbox::repository::{AlertRow, Deaths, Repository};
use crate::inbox::stop::{Phase, Stop};
use crate::mutex::Mutex;
use crate::observe::LogLimit;
use crate::sql::in_time;

const INTERVAL: Duration = Duration::from_secs(2);
const HOOK_LIMIT: Duration = Duration::from_secs(15);
/// The pause after a failure is as long as the alert has waited, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// Events that become dead within this time get one message.
const GATHERING: Duration = Duration::from_secs(3);
const OUTAGE: Duration = Duration::from_secs(60);
const RUN_OF_REJECTIONS: usize = 5;
const RUN_TIME: Duration = Duration::from_secs(10 * 60);
/// An older run may only look like one because the events that came between have been purged.
const NEWS: Duration = Duration::from_secs(24 * 3600);

type AlertHook = Arc<dyn Fn(Alert) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;
type Subject = (String, AlertKind);

pub(in crate::inbox) struct AlertWatcher {
    repository: Repository,
    hook: Mutex<Option<AlertHook>>,
    errors: LogLimit,
}

impl AlertWatcher {
    pub(in crate::inbox) fn new(repository: Repository) -> Arc<Self> {
        Arc::new(Self {
            repository,
            hook: Mutex::default(),
            errors: LogLimit::default(),
        })
    }

    /// Starts its task with the first hook.
    pub(in crate::inbox) fn set_hook(self: &Arc<Self>, hook: AlertHook, stop: Stop) {
        if self.hook.lock().replace(hook).is_none() {
            let watcher = self.clone();
            tokio::spawn(
                async move { stop.before(Phase::Stopping, watcher.keep_watching()).await },
            );
        }
    }

    async fn keep_watching(&self) {
        loop {
            let raised = in_time(self.raise()).await;
            if let Err(error) = self.send().await.and(raised)
                && let Some(skipped) = self.errors.admit()
            {
                tracing::warn!(%error, skipped, "cannot check for alerts yet");
            }
            sleep(INTERVAL).await;
        }
    }

    async fn raise(&self) -> Result<(), StoreError> {
        // These are read first. If another process then raises an alert from later facts, ours is refused.
        let mut earlier = BTreeMap::new();
        for row in self.repository.alerts().await? {
            if let Ok(notice) = from_json::<Notice>(&row.details) {
                earlier.insert((row.scope.clone(), notice.kind), (row, notice));
            }
        }
        let now = self.repository.now().await?;
        let symptoms = self.symptoms(now).await?;
        for subject @ (scope, kind) in BTreeSet::from_iter(earlier.keys().chain(symptoms.keys())) {
            let (row, notice) = earlier
                .get(subject)
                .map(|(row, notice)| (row, notice))
                .unzip();
            let next = Notice::next(*kind, notice, symptoms.get(subject).copied(), now);
            if let Some(next) = next.filter(|_| row.is_none_or(|row| row.due_at.is_none())) {
                let replaced = row.map_or("", |row| &row.details);
                self.repository
                    .raise_alert(scope, kind.as_str(), replaced, &to_json(&next)?)
                    .await?;
            }
        }
        Ok(())
    }

    async fn symptoms(&self, now: SystemTime) -> Result<BTreeMap<Subject, Symptom>, StoreError> {
        let mut symptoms = BTreeMap::new();
        let all = self.repository.stats(&Filter::new()).await?;
        let busy = all.iter().filter(|stats| stats.pending + stats.running > 0);
        // A gate is open after a restart, whether or not its application is back.
        let held_back = self
            .repository
            .held_back(&Vec::from_iter(busy.clone().map(|stats| &*stats.scope)))
            .await?;
        for stats in
            busy.filter(|stats| stats.gate == GateState::Closed || held_back.contains(&stats.scope))
        {
            let since = stats.gate_since.unwrap_or(now);
            let symptom = Symptom {
                count: stats.pending + stats.running,
                since,
                latest: SystemTime::UNIX_EPOCH,
                is_ripe: stats.gate == GateState::Closed
                    && since + OUTAGE <= now
                    && stats.paused_at.is_none(),
            };
            symptoms.insert(
                (stats.scope.clone(), AlertKind::ApplicationUnavailable),
                symptom,
            );
        }

        let dead = BTreeMap::from_iter(
            all.iter()
                .filter(|it| it.dead > 0)
                .map(|it| (&*it.scope, it.dead)),
        );
        for Deaths { scope, first, last } in self
            .repository
            .deaths(&Vec::from_iter(dead.keys().copied()))
            .await?
        {
            if let (Some(since), Some(latest), Some(&count)) = (first, last, dead.get(&*scope)) {
                let is_ripe = since + GATHERING <= now;
                symptoms.insert(
                    (scope, AlertKind::DeadEvents),
                    Symptom {
                        count,
                        since,
                        latest,
                        is_ripe,
                    },
                );
            }
        }

        for rejected in self.repository.count_rejected(&Filter::new()).await? {
            let Some(refusals) = self
                .repository
                .refusals(&rejected.scope, RUN_OF_REJECTIONS)
                .await?
            else {
                continue;
            };
            // A quiet sender takes longer than `RUN_TIME` for a run, but has no event accepted meanwhile.
            let is_recent = |time| {
                time + RUN_TIME > now
                    || refusals
                        .last_accepted
                        .is_none_or(|accepted| accepted < time)
            };
            if is_recent(rejected.last_received_at) {
                let since = refusals.run_start.unwrap_or(rejected.last_received_at);
                let symptom = Symptom {
                    count: rejected.requests,
                    since,
                    latest: rejected.last_received_at,
                    is_ripe: refusals.run_start.is_some_and(is_recent)
                        && rejected.last_received_at + NEWS > now,
                };
                symptoms.insert((rejected.scope, AlertKind::RejectedRequests), symptom);
            }
        }
        Ok(symptoms)
    }

    async fn send(&self) -> Result<(), StoreError> {
        let now = in_time(self.repository.now()).await?;
        for row in in_time(self.repository.alerts()).await? {
            let notice = from_json::<Notice>(&row.details).ok();
            if let Some(notice) = notice.filter(|_| row.due_at.is_some_and(|time| time <= now)) {
                self.send_one(&row, &notice, now).await?;
            }
        }
        Ok(())
    }

    async fn send_one(
        &self,
        row: &AlertRow,
        notice: &Notice,
        now: SystemTime,
    ) -> Result<(), StoreError> {
        let claim = self.repository.schedule_alert(row, Some(HOOK_LIMIT * 2));
        let (Some(row), Some(hook)) = (in_time(claim).await?, self.hook.lock().clone()) else {
            return Ok(());
        };
        let call =
            AssertUnwindSafe(async { hook(notice.to_alert(&row.scope)).await }).catch_unwind();
        let result = match timeout(HOOK_LIMIT, call).await {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err("the hook panicked".into()),
            Err(_) => Err(format!("there was no answer in {HOOK_LIMIT:?}").into()),
        };
        let pause = result.err().map(|error| {
            tracing::warn!(scope = row.scope, kind = row.kind, %error, "cannot send an alert yet");
            now.duration_since(notice.raised_at)
                .unwrap_or_default()
                .min(LONGEST_PAUSE)
        });
        in_time(self.repository.schedule_alert(&row, pause))
            .await
            .map(drop)
    }
}
