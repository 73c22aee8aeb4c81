use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::retries::RetrySchedule;
use crate::error::{Blame, ConfigError};
use crate::inbox::order_key::OrderKey;
use crate::inbox::rate::Rate;
use crate::inbox::records::Event;
use crate::layer::WebhookLayer;
use crate::observe::{Outcome, OutcomeHook};
use crate::process::{DEFAULT_HANDLER_TIMEOUT, DEFAULT_LEASE, check_duration};

type DeadHook = Arc<dyn Fn(&Event) + Send + Sync>;

/// A handler, and the settings with which an inbox runs it. Pass it to [`Inbox::endpoint`] or
/// [`Inbox::work_only`].
///
/// The handler is any tower service, such as axum's `post(handle).with_state(state)`. It receives
/// the method, URI, headers and body of the stored request, and the [`Delivery`](crate::Delivery).
/// It does not receive credentials such as `Authorization`, or extensions that other layers added
/// to the request.
///
/// A 2xx response marks the event as done. The attempt fails if the handler returns any other
/// status or an error, panics, or times out. Return a [`HandlerError`](crate::HandlerError) to
/// record why it failed. If the answers show that [your application is
/// down](crate::manual::outages), the worker slows down, and the events keep their attempts.
///
/// ```
/// # #[cfg(feature = "axum")] {
/// use axum::routing::{MethodRouter, post};
/// use tower_webhook::inbox::Worker;
///
/// let handler: MethodRouter = post(async || "handled");
/// let worker = Worker::new(handler).retries("10s,1m,1h".parse()?).concurrency(8);
/// # }
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
///
/// [`Inbox::endpoint`]: crate::inbox::Inbox::endpoint
/// [`Inbox::work_only`]: crate::inbox::Inbox::work_only
#[derive(Clone)]
#[must_use = "a worker does nothing until an inbox starts it"]
pub struct Worker<S> {
    handler: S,
    options: WorkerOptions,
    lease: Option<Duration>,
    handler_timeout: Option<Duration>,
}

#[derive(Clone)]
pub(in crate::inbox) struct WorkerOptions {
    pub(super) retries: RetrySchedule,
    pub(super) concurrency: Option<usize>,
    pub(super) body_budget: Option<usize>,
    pub(super) keep_done: Duration,
    pub(super) poll_interval: Duration,
    pub(super) lease: Duration,
    pub(super) handler_timeout: Duration,
    pub(super) rate: Option<Rate>,
    pub(in crate::inbox) order_by: Option<OrderKey>,
    pub(super) on_outcome: Option<OutcomeHook>,
    pub(super) on_dead: Option<DeadHook>,
}

// Only the inbox calls the closures, and it goes on after their panics anyway.
impl UnwindSafe for WorkerOptions {}
impl RefUnwindSafe for WorkerOptions {}

impl<S> Worker<S> {
    /// Creates a worker with the default settings.
    pub fn new(handler: S) -> Self {
        let options = WorkerOptions {
            retries: RetrySchedule::default(),
            concurrency: None,
            body_budget: None,
            keep_done: Duration::from_secs(3 * 86_400),
            poll_interval: Duration::from_millis(500),
            lease: DEFAULT_LEASE,
            handler_timeout: DEFAULT_HANDLER_TIMEOUT,
            rate: None,
            order_by: None,
            on_outcome: None,
            on_dead: None,
        };
        Self {
            handler,
            options,
            lease: None,
            handler_timeout: None,
        }
    }

    /// Sets the delays between the attempts to handle an event. If the last attempt fails, the
    /// event is dead. [`RetrySchedule`] lists the default delays.
    pub fn retries(mut self, retries: RetrySchedule) -> Self {
        self.options.retries = retries;
        self
    }

    /// Sets the maximum number of events that this worker handles at the same time. The default is
    /// 256.
    ///
    /// When there is a backlog, the worker really does run this many handlers, unless they report
    /// that [a service is unavailable](crate::HandlerError::unavailable). Lower it if the services
    /// that your handler calls cannot take that load.
    ///
    /// If the inbox was opened from a pool, the default is half of the pool's connections, divided
    /// among the inbox's workers, and at least 1. A backlog then leaves connections for a tenant
    /// lookup and for the rest of your application. Raise it if your handlers spend most of their
    /// time without a connection.
    pub fn concurrency(mut self, events: usize) -> Self {
        self.options.concurrency = Some(events);
        self
    }

    /// Limits how many events of the scope start in a period, in all replicas together. Retries
    /// count too. By default there is no limit. Give every replica the same rate.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.options.rate = Some(rate);
        self
    }

    /// Runs events with the same key one at a time, in the order in which they were acknowledged.
    ///
    /// An event that fails holds back its own key, until it is done, dead or deleted. If the worker
    /// cannot renew an ordered event's lease, it drops the handler's future, and the event runs
    /// again.
    ///
    /// An event gets its place when it is stored. If another process does that, call
    /// [`ReceiveOnlyLayer::order_by`](crate::inbox::ReceiveOnlyLayer::order_by) there instead.
    ///
    /// ```
    /// # #[cfg(feature = "axum")] {
    /// use axum::routing::{MethodRouter, post};
    /// use tower_webhook::inbox::Worker;
    ///
    /// let handler: MethodRouter = post(async || "handled");
    /// let worker = Worker::new(handler).order_by("/data/customer".parse()?).rate("50/s".parse()?);
    /// # }
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn order_by(mut self, key: OrderKey) -> Self {
        self.options.order_by = Some(key);
        self
    }

    /// Sets a function that gets the [`Outcome`] of each attempt, once that is recorded. It must not
    /// block. The default is the layer's [hook](crate::WebhookLayerBuilder::on_outcome).
    pub fn on_outcome(mut self, hook: impl Fn(&Outcome) + Send + Sync + 'static) -> Self {
        self.options.on_outcome = Some(Arc::new(hook));
        self
    }

    /// Sets a function that gets each event which becomes dead in this process. It must not block.
    ///
    /// The event's `last_cause` has only the text that is logged, and nothing of the answer. A
    /// process that is killed just then does not call the function, so also watch the metrics.
    pub fn on_dead(mut self, hook: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.options.on_dead = Some(Arc::new(hook));
        self
    }

    /// Limits the memory that the bodies of running events use. The default is 64 MiB, divided
    /// among the inbox's workers.
    ///
    /// The worker takes no more events while the running ones add up to this many bytes. It
    /// therefore holds at most this many bytes plus one body.
    pub fn body_budget(mut self, bytes: usize) -> Self {
        self.options.body_budget = Some(bytes);
        self
    }

    /// Sets how long the inbox keeps a done event and its body, so that you can replay it. The
    /// default is 3 days.
    ///
    /// The inbox keeps the event's key separately, for the layer's
    /// [`retention`](crate::WebhookLayerBuilder::retention).
    pub fn keep_done(mut self, duration: Duration) -> Self {
        self.options.keep_done = duration;
        self
    }

    /// Sets how often an idle worker checks for retries whose delay has passed, and for events that
    /// other processes have stored. The default is 500 ms.
    ///
    /// The workers of an inbox share one query, at the shortest of their intervals. A worker starts
    /// an event that its own process has stored at once.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval;
        self
    }

    /// Sets the length of the lease, which is how long an event stays in the running state after
    /// its worker has crashed.
    ///
    /// The worker renews the lease each time a third of it has passed. The default is the layer's
    /// [`lease`](crate::WebhookLayerBuilder::lease), or 30 s if there is no layer.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }

    /// Sets how long the handler may run. After that time, the worker drops the handler's future
    /// and the attempt fails.
    ///
    /// The default is the layer's [`handler_timeout`](crate::WebhookLayerBuilder::handler_timeout),
    /// or 5 minutes if there is no layer.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.handler_timeout = Some(timeout);
        self
    }

    pub(in crate::inbox) fn into_parts(
        self,
        layer: Option<&WebhookLayer>,
    ) -> Result<(S, WorkerOptions), ConfigError> {
        let mut options = self.options;
        if let Some(layer) = layer {
            options.lease = layer.settings().lease;
            options.handler_timeout = layer.settings().handler_timeout;
            options.on_outcome = options.on_outcome.or_else(|| layer.outcome_hook().cloned());
        }
        ConfigError::ensure(
            layer.is_some() || options.order_by.is_none(),
            "an event gets its place when it is stored, so call order_by on the layer that \
             Inbox::receive_only returns, and not on the worker",
        )
        .about("order_by")?;
        options.lease = self.lease.unwrap_or(options.lease);
        options.handler_timeout = self.handler_timeout.unwrap_or(options.handler_timeout);

        check_duration("lease", options.lease, 10)?;
        check_duration("handler_timeout", options.handler_timeout, 1)?;
        check_duration("keep_done", options.keep_done, 0)?;
        check_duration("poll_interval", options.poll_interval, 1)?;
        for delay in &options.retries.0 {
            check_duration("a retry delay", *delay, 0).about("retries")?;
        }
        ConfigError::refuse_zero("concurrency", options.concurrency == Some(0))?;
        ConfigError::refuse_zero("body_budget", options.body_budget == Some(0))?;
        Ok((self.handler, options))
    }
}

impl<S> fmt::Debug for Worker<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker")
            .field("retries", &self.options.retries)
            .field("concurrency", &self.options.concurrency)
            .finish_non_exhaustive()
    }
}
