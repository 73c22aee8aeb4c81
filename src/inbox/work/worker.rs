use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use axum_core::body::Body;
use bytes::Bytes;
use http::{Request, Response};
use tower_service::Service;

use super::call::ErasedHandler;
use super::retries::RetrySchedule;
use crate::delivery::TypePattern;
use crate::handler_error::HandlerError;
use crate::inbox::order_key::OrderKey;
use crate::inbox::rate::Rate;
use crate::inbox::records::Event;
use crate::inbox::transition::{DEFAULT_KEEP_DONE, Progress};
use crate::observe::{Outcome, OutcomeHook};
use crate::process::{DEFAULT_HANDLER_TIMEOUT, DEFAULT_LEASE};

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
    pub(super) handler: S,
    pub(super) options: WorkerOptions,
    pub(super) lease: Option<Duration>,
    pub(super) handler_timeout: Option<Duration>,
    pub(super) targets: Vec<(String, Worker<ErasedHandler>)>,
}

#[derive(Clone)]
pub(in crate::inbox) struct WorkerOptions {
    pub(super) retries: RetrySchedule,
    pub(super) concurrency: Option<usize>,
    pub(super) body_budget: Option<usize>,
    pub(in crate::inbox) keep_done: Duration,
    pub(super) poll_interval: Duration,
    pub(super) lease: Duration,
    pub(super) handler_timeout: Duration,
    pub(super) rate: Option<Rate>,
    pub(in crate::inbox) order_by: Option<OrderKey>,
    pub(in crate::inbox) types: Option<Vec<TypePattern>>,
    pub(super) on_outcome: Option<OutcomeHook>,
    pub(super) on_dead: Option<DeadHook>,
}

impl WorkerOptions {
    /// Whether the event may be taken before a handler is free. If the process is killed, its
    /// attempt is lost although it never began, so the event must have a retry left and no trouble
    /// of its own. A line would also undo a rate, and the turns of tenants.
    pub(super) fn may_wait(&self, run: Progress, has_tenant: bool) -> bool {
        let is_untroubled = run.lost_attempts == 0 && run.free_tries == 0;
        is_untroubled && run.failures() < self.retries.0.len() && self.rate.is_none() && !has_tenant
    }
}

// Only the inbox calls the closures, and it goes on after their panics anyway.
impl UnwindSafe for WorkerOptions {}
impl RefUnwindSafe for WorkerOptions {}
impl UnwindSafe for ErasedHandler {}
impl RefUnwindSafe for ErasedHandler {}

impl<S> Worker<S> {
    /// Creates a worker with the default settings.
    pub fn new(handler: S) -> Self {
        let options = WorkerOptions {
            retries: RetrySchedule::default(),
            concurrency: None,
            body_budget: None,
            keep_done: DEFAULT_KEEP_DONE,
            poll_interval: Duration::from_millis(500),
            lease: DEFAULT_LEASE,
            handler_timeout: DEFAULT_HANDLER_TIMEOUT,
            rate: None,
            order_by: None,
            types: None,
            on_outcome: None,
            on_dead: None,
        };
        Self {
            handler,
            options,
            lease: None,
            handler_timeout: None,
            targets: Vec::new(),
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
    ///
    /// While its handlers are quick, the worker also [takes events ahead](crate::manual::inbox#the-worker).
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

    /// Gives this worker only the events of these types. In a pattern such as `invoice.*`, `*` stands
    /// for any text. By default it gets every event, and with an empty list it gets none.
    ///
    /// An event that no worker of the endpoint wants is stored as done and
    /// [ignored](Event::is_ignored). A batch that cannot be [split](crate::Scheme::split) may have any
    /// type, so it is not ignored.
    pub fn types(mut self, patterns: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let patterns = patterns.into_iter();
        self.options.types = Some(patterns.map(|it| TypePattern::new(it.as_ref())).collect());
        self
    }

    /// Gives the endpoint's events to another worker as well. [The
    /// manual](crate::manual::routing#targets) has the details.
    ///
    /// A target has its own queue, whose scope is the endpoint's, a colon and `name`. So one that
    /// fails never delays or repeats another. It takes no setting from this worker.
    ///
    /// ```
    /// # #[cfg(feature = "axum")] {
    /// use axum::routing::{MethodRouter, post};
    /// use tower_webhook::inbox::Worker;
    ///
    /// let (audit, bill): (MethodRouter, MethodRouter) = (post(async || ()), post(async || ()));
    /// let worker = Worker::new(audit).target("billing", Worker::new(bill).types(["invoice.*"]));
    /// # }
    /// ```
    pub fn target<T, B>(mut self, name: impl Into<String>, worker: Worker<T>) -> Self
    where
        T: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>, Future: Send>
            + Clone
            + Send
            + 'static,
        B: http_body::Body<Data = Bytes> + Send + 'static,
    {
        self.targets.push((name.into(), worker.erase().1));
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

    /// Also returns the handler as it is.
    pub(in crate::inbox) fn erase<B>(self) -> (S, Worker<ErasedHandler>)
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<HandlerError>, Future: Send>
            + Clone
            + Send
            + 'static,
        B: http_body::Body<Data = Bytes> + Send + 'static,
    {
        let erased = Worker {
            handler: ErasedHandler::new(self.handler.clone()),
            options: self.options,
            lease: self.lease,
            handler_timeout: self.handler_timeout,
            targets: self.targets,
        };
        (self.handler, erased)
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
