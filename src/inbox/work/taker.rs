//! A worker's main task, which takes the events that are ready to run and starts an attempt for
//! each.

use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::FutureExt;
use http::{Request, Response};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::attempt::Attempt;
use super::context::{Context, RESULTS};
use super::leases::keep_leases;
use super::slots::{Resources, Slots};
use super::worker::Options;
use crate::backend::{StoreError, within};
use crate::handler_error::HandlerError;
use crate::inbox::repository::report::Report;
use crate::inbox::repository::take::{self, TakeRequest};
use crate::inbox::repository::{TRANSACTION_LIMIT, in_time};
use crate::inbox::scopes::Standing;
use crate::inbox::stop::{Phase, Stop};
use crate::observe::{LogLimit, metrics};
use crate::sql::{Batcher, Database};

const TAKEN_AT_ONCE: usize = 512;
/// Large bodies get more time, so that a slow link cannot keep them from ever being taken.
const SLOWEST_BYTES_A_SECOND: u64 = 256 << 10;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

/// What the workers of one inbox share.
pub(in crate::inbox) struct Workers {
    database: Arc<dyn Database>,
    reports: Arc<Batcher<Report>>,
    resources: Arc<Resources>,
    /// Each worker holds a receiver until its last attempt is recorded.
    running: watch::Sender<()>,
}

impl Workers {
    pub(in crate::inbox) fn new(database: Arc<dyn Database>, pool_size: Option<u32>) -> Self {
        Self {
            reports: Batcher::new(database.clone()),
            resources: Arc::new(Resources::new(pool_size)),
            running: watch::Sender::new(()),
            database,
        }
    }

    pub(in crate::inbox) async fn stopped(&self) {
        self.running.closed().await;
    }

    /// Starts a worker, and returns the `Notify` that wakes it.
    pub(in crate::inbox) fn start<S, B>(
        &self,
        scope: Arc<str>,
        handler: S,
        options: Options,
        standing: watch::Receiver<Standing>,
        stop: Stop,
    ) -> Arc<Notify>
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>, Future: Send>
            + Clone
            + Send
            + 'static,
        B: http_body::Body<Data = Bytes> + Send + 'static,
    {
        metrics::start_worker(&scope, &RESULTS);
        let context = Arc::new(Context {
            standing,
            errors: LogLimit::default(),
            scope,
            slots: Arc::new(Slots::new(&options, self.resources.clone())),
            options,
            database: self.database.clone(),
            reports: self.reports.clone(),
            #[cfg(feature = "axum")]
            routes: super::routes::Routes::new(&handler),
            stop,
        });
        let wake = context.slots.wake.clone();
        let spawn = move |attempt: Attempt| drop(tokio::spawn(attempt.run(handler.clone())));
        let running = self.running.subscribe();
        tokio::spawn(async move {
            let work = async {
                context
                    .stop
                    .before(Phase::CutOff, keep_taking(&context, spawn))
                    .await;
                context.slots.wait_until_empty().await;
            };
            tokio::select! {
                () = work => {}
                () = keep_leases(&context) => {}
            }
            drop(running);
        });
        wake
    }
}

/// Ends when a shutdown begins, but not in the middle of a transaction.
async fn keep_taking(context: &Arc<Context>, mut spawn: impl FnMut(Attempt)) {
    let Context {
        stop,
        slots,
        options,
        ..
    } = &**context;
    let mut standing = context.standing.clone();
    while !stop.has_reached(Phase::OnlyReceiving) {
        if !context.has_scope() {
            let held = standing.wait_for(|standing| *standing == Standing::Held);
            stop.before(Phase::OnlyReceiving, held.map(drop)).await;
        }
        if slots.free() > 0 {
            match take(context).await {
                Ok((attempts, may_be_more)) => {
                    attempts.into_iter().for_each(&mut spawn);
                    if may_be_more {
                        continue;
                    }
                }
                Err(error) => {
                    context.log_error(&error, "cannot take events from the inbox");
                    stop.before(Phase::OnlyReceiving, sleep(PAUSE_AFTER_ERROR))
                        .await;
                    continue;
                }
            }
        }
        let woken = timeout(options.poll_interval, slots.wake.notified());
        stop.before(Phase::OnlyReceiving, woken).await;
    }
}

/// Takes as many events as the worker has room for, and returns whether more may be ready.
async fn take(context: &Arc<Context>) -> Result<(Vec<Attempt>, bool), StoreError> {
    let Context {
        database,
        slots,
        options,
        stop,
        ..
    } = &**context;
    let dialect = database.dialect();
    let mut transaction = in_time(database.write()).await?;
    // While the transaction waits for its lock, the worker may be told to stop, and slots become
    // free.
    if stop.has_reached(Phase::OnlyReceiving) || !context.has_scope() {
        in_time(transaction.commit()).await?;
        return Ok((Vec::new(), false));
    }
    let wanted = TakeRequest {
        scope: &context.scope,
        limit: slots.free().min(TAKEN_AT_ONCE),
        delays: options.retries.0.len(),
        takes_suspects: slots.takes_suspects(),
    };
    let due = in_time(take::find_ready(&mut *transaction, dialect, &wanted)).await?;

    let mut done = Vec::new();
    let mut reserved = HashMap::default();
    let mut bytes = 0;
    for event in &due {
        if event.is_done {
            done.push(event.id);
        } else if let Some(slot) = slots.reserve(event) {
            reserved.insert(event.id, slot);
            bytes += event.size as u64;
        }
    }
    let ids: Vec<i64> = reserved.keys().copied().collect();
    let start = async {
        take::skip(&mut *transaction, dialect, &done, options.keep_done).await?;
        let events = take::start(&mut *transaction, dialect, &ids, options.lease).await?;
        transaction.commit().await?;
        Ok(events)
    };
    let limit = TRANSACTION_LIMIT + Duration::from_secs(bytes / SLOWEST_BYTES_A_SECOND);
    let events = within(limit, start).await?;

    let attempts = events.into_iter().filter_map(|(event, content)| {
        Some(Attempt {
            context: context.clone(),
            slot: reserved.remove(&event.id)?,
            event,
            content,
        })
    });
    Ok((attempts.collect(), due.len() == wanted.limit))
}
