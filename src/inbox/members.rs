//! Adds endpoints and workers to an inbox.

use std::sync::Arc;

use super::handle::Inbox;
use super::routing::{RoutedQueue, Routing};
use super::scopes::Claimant;
use super::sink::EndpointSink;
use super::unrouted::route_first;
use super::work::CheckedWorker;
use crate::error::{Blame, ConfigError};
use crate::layer::WebhookLayer;

/// A scope, what this process says about it if it receives it, and whether it works on it.
type Membership<'a> = (&'a Arc<str>, Option<Claimant>, bool);

fn places<'a>(
    layer: Option<&'a WebhookLayer>,
    worker: Option<&'a CheckedWorker>,
    targets: &'a [CheckedWorker],
) -> impl Iterator<Item = Membership<'a>> {
    let scope = layer
        .map(WebhookLayer::scope)
        .or(worker.map(|it| &it.scope));
    let own = scope.map(|scope| (scope, layer.map(Claimant::of), worker.is_some()));
    let targets = targets
        .iter()
        .map(move |it| (&it.scope, layer.map(Claimant::of_target), true));
    own.into_iter().chain(targets)
}

impl Inbox {
    /// Takes the scopes of a layer, of a worker or of both, and those of its targets. If it fails, it
    /// has taken none.
    pub(super) fn join(
        &self,
        layer: Option<&WebhookLayer>,
        worker: Option<&CheckedWorker>,
        targets: &[CheckedWorker],
    ) -> Result<(), ConfigError> {
        let mut members = self.0.members.lock();
        for (scope, claimant, works) in places(layer, worker, targets) {
            self.check_joinable(scope)?;
            ConfigError::ensure(
                !(claimant.is_some() && members.received.contains(scope) || works && members.worked.contains(scope)),
                format_args!(
                    "the inbox already has the scope {scope:?}, and two endpoints in one scope would \
                     run each other's events; give each layer its own scope with \
                     WebhookLayerBuilder::scope"
                ),
            )
            .and_then(|()| self.own_scopes().check(scope, claimant.as_ref()))
            .about("scope")?;
        }
        for (scope, claimant, works) in places(layer, worker, targets) {
            members
                .received
                .extend(claimant.is_some().then(|| scope.clone()));
            members.worked.extend(works.then(|| scope.clone()));
            self.take_scope(scope, claimant, works);
        }
        Ok(())
    }

    pub(super) fn take_scope(&self, scope: &Arc<str>, claimant: Option<Claimant>, works: bool) {
        self.own_scopes().join(scope, claimant, works, self.stop());
        if let Some(upkeep) = &self.0.upkeep {
            upkeep.watch(scope, self.stop());
        }
    }

    /// Starts the workers, and returns a layer that stores events for them. It replaces an endpoint
    /// and workers that have the same scopes.
    pub(super) fn open_endpoint(
        &self,
        layer: &WebhookLayer,
        own: Option<CheckedWorker>,
        targets: Vec<CheckedWorker>,
    ) -> WebhookLayer {
        let sink = self.sink(layer, own.as_ref(), &targets);
        let own = own.map(|mut worker| {
            if sink.routing.has_choice() {
                worker.handler = route_first(worker.handler, sink.clone());
            }
            worker
        });
        for worker in targets.into_iter().chain(own) {
            self.0
                .intake
                .order_by(worker.scope.clone(), worker.options.order_by.clone());
            self.start_worker(worker);
        }
        let (scope, layer) = (layer.scope().clone(), layer.with_sink(sink.clone()));
        self.0.keeper.watch(&scope, self.stop());
        self.0
            .recovery
            .watch(&layer, sink.routing.clone(), self.stop());
        self.0
            .members
            .lock()
            .endpoints
            .insert(scope, (layer.clone(), sink));
        layer
    }

    pub(super) fn start_worker(&self, worker: CheckedWorker) {
        let CheckedWorker {
            scope,
            handler,
            options,
        } = worker;
        let standing = self.own_scopes().standing(&scope);
        let worker = self
            .workers()
            .start(scope.clone(), handler, options, standing, self.stop());
        self.0.intake.add_worker(scope, worker);
    }

    fn sink(
        &self,
        layer: &WebhookLayer,
        own: Option<&CheckedWorker>,
        targets: &[CheckedWorker],
    ) -> Arc<EndpointSink> {
        let queue = |worker: &CheckedWorker| RoutedQueue {
            scope: worker.scope.clone(),
            types: worker.options.types.clone(),
        };
        let mut routing = Routing::new(
            layer.scope().clone(),
            layer.scheme().clone(),
            layer.settings().retention,
        );
        routing.targets = targets.iter().map(queue).collect();
        if let Some(own) = own {
            (routing.own, routing.keep_ignored) = (queue(own), own.options.keep_done);
        }
        Arc::new(EndpointSink {
            routing: Arc::new(routing),
            time_limit: layer.settings().inbox_timeout,
            intake: self.0.intake.clone(),
            keeper: self.0.keeper.clone(),
            repository: self.repository().clone(),
        })
    }
}
