//! The connections of a store or an inbox.
//!
//! They are not in a sqlx pool. That pings a connection before and after each use, which triples
//! the round trips, and it waits without limit for a ping whose reply is lost.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, PgConnection, PgPool};
use tokio::time::{Instant, timeout};

use super::errors::{is_disconnection, needs_reconnect, store_error};
use crate::backend::{Backoff, StoreError, within_connect_timeout};
use crate::mutex::Mutex;
use crate::sql::batcher::Destination;

/// How long a user's pool may try to connect before we look for the cause.
const POOL_CONNECT_WAIT: Duration = Duration::from_millis(500);

/// Where new connections come from.
#[derive(Clone)]
pub(crate) enum PostgresSource {
    Url(Box<PgConnectOptions>),
    /// The user's pool, whose present options and `after_connect` are copied.
    Pool(PgPool),
}

impl PostgresSource {
    /// Returns the source, and a description of the server for error messages.
    pub(crate) fn from_url(url: &str) -> Result<(Self, String), StoreError> {
        let options = super::url::parse(url)?;
        let server = format!("Postgres at {}:{}", options.get_host(), options.get_port());
        Ok((Self::Url(Box::new(options)), server))
    }

    pub(crate) async fn from_pool(pool: &PgPool) -> Result<Self, StoreError> {
        // The pool retries until its `acquire_timeout`, which gives a starting server time to come
        // up.
        drop(pool.acquire().await.map_err(store_error)?);
        Ok(Self::Pool(pool.clone()))
    }

    async fn connect(&self) -> Result<PgConnection, sqlx::Error> {
        let model = match self {
            Self::Url(options) => return options.connect().await,
            Self::Pool(model) => model,
        };
        // Only a pool can run `after_connect`.
        let options = PgConnectOptions::clone(&model.connect_options()).disable_statement_logging();
        let pool = model
            .options()
            .clone()
            .min_connections(0)
            .connect_lazy_with(options.clone());
        let mut acquire = Box::pin(pool.acquire());
        if let Ok(result) = timeout(POOL_CONNECT_WAIT, &mut acquire).await {
            return Ok(result?.detach());
        }
        // A pool tries again until its time is up, and then hides the cause.
        options.connect().await?.close().await?;
        Ok(acquire.await?.detach())
    }

    /// The age and the idle time at which a connection is replaced.
    fn lifetimes(&self) -> [Option<Duration>; 2] {
        let of = |options: &PgPoolOptions| [options.get_max_lifetime(), options.get_idle_timeout()];
        match self {
            Self::Url(_) => of(&PgPoolOptions::new()),
            Self::Pool(model) => of(model.options()),
        }
    }
}

/// Opens a connection whenever none is idle, so the callers must limit the number of connections.
pub(crate) struct Connections {
    source: PostgresSource,
    lifetimes: [Option<Duration>; 2],
    idle: Mutex<Vec<PostgresConnection>>,
    backoff: Backoff,
    /// It is `false` once the server has lost a prepared statement.
    pub(crate) may_prepare: AtomicBool,
}

pub(crate) struct PostgresConnection {
    pub(super) raw: PgConnection,
    /// Whether the store has prepared its statements on it.
    pub(crate) is_prepared: bool,
    opened: Instant,
    /// When it last answered, if it has.
    used: Option<Instant>,
}

impl PostgresConnection {
    /// Sends statements as plain text, in one round trip and one transaction.
    pub(crate) async fn send(&mut self, text: String) -> sqlx::Result<Vec<PgRow>> {
        sqlx::raw_sql(AssertSqlSafe(text))
            .fetch_all(&mut self.raw)
            .await
    }

    pub(super) fn is_new(&self) -> bool {
        self.used.is_none()
    }
}

/// Statements that are safe to repeat.
pub(crate) trait Script: Sync {
    fn run(
        &self,
        connection: &mut PostgresConnection,
    ) -> impl Future<Output = sqlx::Result<Vec<PgRow>>> + Send;
}

impl Script for String {
    async fn run(&self, connection: &mut PostgresConnection) -> sqlx::Result<Vec<PgRow>> {
        connection.send(self.clone()).await
    }
}

impl Connections {
    pub(crate) fn new(source: PostgresSource) -> Self {
        Self {
            lifetimes: source.lifetimes(),
            source,
            idle: Mutex::default(),
            backoff: Backoff::default(),
            may_prepare: AtomicBool::new(true),
        }
    }

    pub(super) async fn get(&self) -> Result<PostgresConnection, StoreError> {
        while let Some(connection) = self.pop_idle() {
            let ages = [
                connection.opened,
                connection.used.unwrap_or(connection.opened),
            ]
            .map(|time| time.elapsed());
            if ages
                .iter()
                .zip(self.lifetimes)
                .all(|(age, limit)| limit.is_none_or(|limit| *age < limit))
            {
                return Ok(connection);
            }
            close(connection);
        }
        self.connect()
            .await
            .map_err(|error| error.set_may_have_executed(false))
    }

    /// Runs `script`, and keeps the connection if it is still of use.
    /// If this future is dropped, so is the connection.
    pub(crate) async fn run(
        &self,
        mut connection: PostgresConnection,
        script: &impl Script,
    ) -> Result<Vec<PgRow>, StoreError> {
        let mut may_have_executed = false;
        loop {
            let error = match script.run(&mut connection).await {
                Ok(rows) => {
                    self.put_after_success(connection);
                    return Ok(rows);
                }
                Err(error) if needs_reconnect(&error) => error,
                Err(error) => {
                    self.put(connection);
                    return Err(store_error(error).set_may_have_executed(may_have_executed));
                }
            };
            may_have_executed |= is_disconnection(&error);
            self.backoff.note_failure();
            self.close_idle();
            let was_new = connection.is_new();
            close(connection);
            if was_new {
                return Err(store_error(error).set_may_have_executed(may_have_executed));
            }
            // A connection that was closed while it was idle fails only when it is used, so retry
            // on a new one.
            connection = self
                .connect()
                .await
                .map_err(|error| error.set_may_have_executed(may_have_executed))?;
        }
    }

    pub(crate) async fn get_and_run(&self, text: String) -> Result<Vec<PgRow>, StoreError> {
        self.run(self.get().await?, &text).await
    }

    /// Closes the idle connections. Whatever broke one connection has probably broken them too.
    pub(crate) fn close_idle(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        idle.into_iter().for_each(close);
    }

    async fn connect(&self) -> Result<PostgresConnection, StoreError> {
        self.backoff.wait().await;
        let connect = async { self.source.connect().await.map_err(store_error) };
        let raw = within_connect_timeout(connect)
            .await
            .inspect_err(|_| self.backoff.note_failure())?;
        Ok(PostgresConnection {
            raw,
            is_prepared: false,
            opened: Instant::now(),
            used: None,
        })
    }

    fn pop_idle(&self) -> Option<PostgresConnection> {
        self.idle.lock().pop()
    }

    pub(super) fn put(&self, mut connection: PostgresConnection) {
        connection.used = Some(Instant::now());
        self.idle.lock().push(connection);
    }

    pub(super) fn put_after_success(&self, connection: PostgresConnection) {
        self.backoff.note_success();
        self.put(connection);
    }

    /// Notes that a connection was dropped in mid-transaction. It needs no runtime.
    pub(super) fn note_lost(&self) {
        self.backoff.note_failure();
        self.idle.lock().clear();
    }
}

/// A batch is sent in one round trip, with no `BEGIN` before it.
impl Destination for Arc<Connections> {
    type Session = PostgresConnection;

    const GRACE: Duration = Duration::from_secs(2);
    /// A connection that is slow to open must not hold up the calls that an idle one could take.
    const OPENS_FIRST: bool = false;

    async fn open(&self) -> Result<PostgresConnection, StoreError> {
        self.get().await
    }

    async fn give_back(&self, connection: PostgresConnection) -> Result<(), StoreError> {
        self.put(connection);
        Ok(())
    }

    fn note_silence(&self) {
        self.close_idle();
    }
}

/// Closes the connection cleanly in the background, so that the server does not log a lost
/// connection.
fn close(connection: PostgresConnection) {
    tokio::spawn(within_connect_timeout(async {
        connection.raw.close().await.map_err(store_error)
    }));
}
