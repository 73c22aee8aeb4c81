//! Keeps one working connection, and replaces it when it is useless.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use redis::{Cmd, RedisResult, Value};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::connector::Connector;
use super::errors::{needs_reconnect, store_error};
use crate::backend::{Backoff, StoreError, within_connect_timeout};
use crate::mutex::Mutex;

/// How long a connection has to show that it still answers, after a call to it was given up.
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

const SENTINEL_INTERVAL: Duration = Duration::from_secs(1);

/// One try to connect, which all calls that need it wait for.
type Reconnection = Shared<BoxFuture<'static, Result<(), StoreError>>>;

pub(super) struct Link {
    /// There is none for a connection that the user gave us, which must look after itself.
    connector: Option<Connector>,
    /// The current connection stays until a new one works, because a Cluster connection may still
    /// reach most of its nodes.
    current: ArcSwap<Session>,
    reconnection: Mutex<Option<Reconnection>>,
    backoff: Backoff,
}

struct Session {
    connection: Box<dyn Connection>,
    is_being_checked: AtomicBool,
}

impl Session {
    fn new(connection: Box<dyn Connection>) -> Arc<Self> {
        Arc::new(Self {
            connection,
            is_being_checked: AtomicBool::new(false),
        })
    }
}

impl Link {
    pub(super) fn new(connection: Box<dyn Connection>, connector: Option<Connector>) -> Self {
        Self {
            connector,
            current: ArcSwap::new(Session::new(connection)),
            reconnection: Mutex::default(),
            backoff: Backoff::default(),
        }
    }

    /// Asks the Sentinels for the primary for as long as the link lives. After a failover the old
    /// one goes on taking writes for several seconds, and those are lost.
    pub(super) async fn follow_sentinels(link: Weak<Self>) {
        loop {
            sleep(SENTINEL_INTERVAL).await;
            let Some(link) = link.upgrade() else { return };
            let Some(connector) = &link.connector else {
                return;
            };
            let session = link.current.load_full();
            if connector.has_primary_moved().await {
                link.replace_or_log(&session).await;
            }
        }
    }

    /// Sends a command on the key `name`. The command must be safe to repeat.
    pub(super) async fn send(
        self: &Arc<Self>,
        name: &str,
        command: &Cmd,
    ) -> Result<Value, StoreError> {
        let session = self.current.load_full();
        let result = match self.query(&session, name, command).await {
            // A connection that was closed while it was idle fails only when it is used, so retry
            // once.
            Err(error) if needs_reconnect(&error) => {
                self.replace(&session).await?;
                self.query(&self.current.load_full(), name, command).await
            }
            result => result,
        };
        result
            .inspect(|_| self.backoff.note_success())
            .map_err(store_error)
    }

    async fn query(
        self: &Arc<Self>,
        session: &Arc<Session>,
        name: &str,
        command: &Cmd,
    ) -> RedisResult<Value> {
        let mut call = PendingCall {
            link: self,
            session,
            name,
            is_answered: false,
        };
        let result = session.connection.query(command).await;
        call.is_answered = true;
        result
    }

    /// Replaces `useless`, unless another call has done so.
    async fn replace(self: &Arc<Self>, useless: &Arc<Session>) -> Result<(), StoreError> {
        let reconnection = {
            let mut slot = self.reconnection.lock();
            if !Arc::ptr_eq(&self.current.load(), useless) {
                return Ok(());
            }
            // A finished reconnection is still here only if its runtime shut down.
            slot.take_if(|reconnection| reconnection.peek().is_some());
            slot.get_or_insert_with(|| self.spawn_reconnection())
                .clone()
        };
        reconnection.await
    }

    async fn replace_or_log(self: &Arc<Self>, useless: &Arc<Session>) {
        if let Err(error) = self.replace(useless).await {
            tracing::error!(%error, "cannot connect to Redis");
        }
    }

    /// In a task, so that it goes on when its callers give up.
    fn spawn_reconnection(self: &Arc<Self>) -> Reconnection {
        let link = self.clone();
        let task = tokio::spawn(async move {
            let result = link.reconnect().await;
            *link.reconnection.lock() = None;
            result
        });
        let result =
            task.map(|joined| joined.unwrap_or_else(|error| Err(StoreError::unavailable(error))));
        result.boxed().shared()
    }

    async fn reconnect(&self) -> Result<(), StoreError> {
        let Some(connector) = &self.connector else {
            return Ok(());
        };
        self.backoff.note_failure();
        self.backoff.wait().await;
        let connection =
            within_connect_timeout(async { connector.connect().await.map_err(store_error) })
                .await?;
        self.current.store(Session::new(connection));
        Ok(())
    }

    /// A proxy can keep a connection open and lose its replies. Reading the same key reaches the
    /// same node of a Cluster.
    async fn check(self: Arc<Self>, session: Arc<Session>, name: String) {
        let answer = timeout(
            CHECK_TIMEOUT,
            session.connection.query(redis::cmd("GET").arg(name)),
        )
        .await;
        if answer.is_err() {
            self.replace_or_log(&session).await;
        }
        session.is_being_checked.store(false, Ordering::Relaxed);
    }
}

/// Starts a check of the connection if it is dropped before the reply arrives, which happens when
/// the caller times out.
struct PendingCall<'a> {
    link: &'a Arc<Link>,
    session: &'a Arc<Session>,
    name: &'a str,
    is_answered: bool,
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        if !self.is_answered
            && self.link.connector.is_some()
            && let Ok(runtime) = Handle::try_current()
            && !self.session.is_being_checked.swap(true, Ordering::Relaxed)
        {
            runtime.spawn(
                self.link
                    .clone()
                    .check(self.session.clone(), self.name.to_owned()),
            );
        }
    }
}
