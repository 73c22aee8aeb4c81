//! Keeps the events of two axum routes apart when one scope serves both.
//!
//! A sender gives an event the same id at every endpoint, so the second route would take it for a
//! duplicate. That cannot be refused when the router is built, because axum also applies a layer
//! many times to one route. Nor can every key contain its route, because a route that is renamed
//! must keep its keys. So the first route uses the scope's keys, and each further route uses those
//! of `nested(route)`. A mark beside the keys tells replicas and later processes which route is
//! which.

use std::pin::pin;
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;

use super::sink::{Sink, inbox_unavailable};
use crate::mutex::Mutex;
use crate::process::{Processor, nested_scope, store_unavailable};
use crate::rejection::Rejection;
use crate::store::{Claim, Key, MAX_DURATION, StoreClient, StoreError};
use crate::timer::within;

/// Two calls of `nested` with one name make one scope, and so must know each other's routes.
#[derive(Default)]
pub(super) struct RoutesByScope(Mutex<HashMap<Arc<str>, Arc<Routes>>>);

impl RoutesByScope {
    pub(super) fn of(&self, scope: &Arc<str>) -> Arc<Routes> {
        let mut scopes = self.0.lock();
        scopes.entry(scope.clone()).or_default().clone()
    }
}

/// The routes on which this process has had an authentic request for one scope.
#[derive(Default)]
pub(super) struct Routes {
    known: ArcSwap<Vec<Route>>,
    adding: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Route {
    path: Arc<str>,
    /// `None` for the one route that uses the scope's own keys.
    own_scope: Option<Arc<str>>,
}

impl Routes {
    /// Returns the scope of this route's keys, if that is not the layer's.
    pub(super) async fn own_scope(
        &self,
        path: &str,
        processor: &Processor,
        sink: Option<&dyn Sink>,
    ) -> Result<Option<Arc<str>>, Rejection> {
        // Two spellings of one URL are one endpoint.
        let path = path.trim_end_matches('/');
        if let Some(scope) = self.find(path) {
            return Ok(scope);
        }
        Box::pin(async {
            let settings = &processor.settings;
            let marks = Marks {
                store: &processor.store,
                sink,
            };
            let add = pin!(self.add(path, &marks));
            match within(settings.store_timeout + settings.inbox_timeout, add).await {
                Some(Ok(())) => Ok(self.find(path).flatten()),
                _ if sink.is_some() => Err(inbox_unavailable()),
                _ if settings.run_without_store => Ok(None),
                _ => Err(store_unavailable()),
            }
        })
        .await
    }

    pub(super) fn own_scopes(&self) -> Vec<Arc<str>> {
        let known = self.known.load();
        known
            .iter()
            .filter_map(|route| route.own_scope.clone())
            .collect()
    }

    fn find(&self, path: &str) -> Option<Option<Arc<str>>> {
        let known = self.known.load();
        let route = known.iter().find(|route| &*route.path == path)?;
        Some(route.own_scope.clone())
    }

    async fn add(&self, path: &str, marks: &Marks<'_>) -> Result<(), StoreError> {
        let _alone = self.adding.lock().await;
        if self.find(path).is_some() {
            return Ok(());
        }
        let mut known = Vec::clone(&self.known.load());
        let mut new = Route {
            path: path.into(),
            own_scope: None,
        };
        new.read_mark(marks).await?;
        if new.own_scope.is_none()
            && let Some(first) = known.iter_mut().find(|route| route.own_scope.is_none())
        {
            // A replica may have met the same two routes in the other order.
            first.read_mark(marks).await?;
            if first.own_scope.is_none() {
                marks.write(path).await?;
                new.set_apart(marks.store);
                // If it did so just now, at least one of us sees the other's mark.
                first.read_mark(marks).await?;
            }
        }
        known.push(new);
        self.known.store(Arc::new(known));
        Ok(())
    }
}

/// The marks must last as long as the keys. An endpoint with an inbox has its keys there, and its
/// store is usually in memory.
struct Marks<'a> {
    store: &'a StoreClient,
    sink: Option<&'a dyn Sink>,
}

impl Marks<'_> {
    /// This is a stored format. No layer has an empty scope, so it is no event's key.
    fn key(&self, path: &str) -> Key {
        Key::new("", Some(self.store.scope()), path)
    }

    async fn exists(&self, path: &str) -> Result<bool, StoreError> {
        match self.sink {
            Some(sink) => sink.is_marked(self.key(path)).await,
            None => Ok(self.store.look_up(self.key(path)).await? == Claim::Done),
        }
    }

    async fn write(&self, path: &str) -> Result<(), StoreError> {
        match self.sink {
            Some(sink) => sink.mark(self.key(path)).await,
            None => self.store.complete(self.key(path), MAX_DURATION).await,
        }
    }
}

impl Route {
    async fn read_mark(&mut self, marks: &Marks<'_>) -> Result<(), StoreError> {
        if marks.exists(&self.path).await? {
            self.set_apart(marks.store);
        }
        Ok(())
    }

    fn set_apart(&mut self, store: &StoreClient) {
        let own_scope = nested_scope(store.scope(), &self.path);
        tracing::info!(
            scope = &**store.scope(),
            route = &*self.path,
            own_scope,
            "this scope also serves another route, so this route keeps its keys apart"
        );
        self.own_scope = Some(own_scope.into());
    }
}
