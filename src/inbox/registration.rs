use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::filter::Filter;
use super::handle::Inbox;
use super::identity::Identity;
use super::label::label;
use super::repository::ScopeRow;
use super::scopes::{Claimant, LEASE, RENEWAL_PERIOD};
use crate::backend::{StoreError, StoreErrorKind};
use crate::layer::WebhookLayer;
use crate::sql::in_time;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a service says about itself to [`Inbox::register`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Registration {
    sender: Option<String>,
    pub(super) target: String,
    takes_over: bool,
}

impl Registration {
    /// Creates a registration that says no more than the layer does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the sender, in any letter case. It tells apart senders that use one scheme, such as
    /// `clerk` and `openai`.
    pub fn sender(mut self, name: impl AsRef<str>) -> Self {
        self.sender = Some(label(&name.as_ref().trim().to_lowercase()));
        self
    }

    /// Names where the events go, such as a URL or the name of your service. All replicas must
    /// give the same. A URL's user, password and query are dropped.
    pub fn target(mut self, target: impl AsRef<str>) -> Self {
        let target = target.as_ref().trim();
        let target = target.split(['?', '#']).next().unwrap_or(target);
        self.target = label(&match target.split_once("://") {
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let host = authority.rsplit('@').next().unwrap_or(authority);
                format!("{scheme}://{host}").to_lowercase() + path
            }
            None => target.to_owned(),
        });
        self
    }

    /// Takes the scope and its events, even if they belong to another service.
    ///
    /// Within 2 s, the other service's processes stop taking events. If only the target or only the
    /// secrets differ, they go on storing events, so a rolling deploy loses none.
    pub fn take_over(mut self, takes_over: bool) -> Self {
        self.takes_over = takes_over;
        self
    }

    pub(super) fn describe(&self, mut claimant: Claimant, layer: &WebhookLayer) -> Claimant {
        claimant.secrets = layer.fixed_secrets().cloned();
        claimant.identity.target.clone_from(&self.target);
        if let Some(sender) = &self.sender {
            claimant.identity.sender.clone_from(sender);
        }
        claimant
    }
}

/// What the database knows about a scope, as returned by [`Inbox::scopes`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ScopeRecord {
    /// The scope.
    pub scope: String,
    /// For the scope of a [target](super::Worker::target), the scope of its endpoint.
    pub endpoint: Option<String>,
    /// The name of the layer's scheme.
    pub scheme: String,
    /// The [sender](Registration::sender), or else the name of the scheme.
    pub sender: String,
    /// The [target](Registration::target), if the service has named one.
    pub target: Option<String>,
    /// Whether a process receives the scope's events. It stays `true` for up to 6 s after the last
    /// one is killed.
    pub is_served: bool,
    /// A random name of the process that served the scope last. Scopes with the same name were
    /// served together.
    pub process: String,
}

/// Which service each scope belongs to.
impl Inbox {
    /// Records that the scope of `layer` belongs to this service, or fails if it belongs to
    /// another. Call it before [`endpoint`](Self::endpoint) or
    /// [`receive_only`](Self::receive_only).
    ///
    /// Without it, the inbox tells services apart only by their schemes. With it, it also compares
    /// their senders, targets and secrets, by these rules:
    ///
    /// | The new process differs in | While the owner runs | After the owner has stopped |
    /// |---|---|---|
    /// | nothing | It is a replica. | It starts. |
    /// | its secrets, of which it shares none | It is a replica, unless it has the scope `default` and no target. | It starts. |
    /// | its target | It is refused. | It starts, so you can correct a URL. |
    /// | its scheme or sender, or both its target and its secrets | It is refused. | It is refused if pending, running or dead events are left. |
    ///
    /// Give a refused service its own scope, or start it once with [`Registration::take_over`]. Two
    /// services of one sender that name neither a scope nor a target can look like replicas.
    ///
    /// Before it replaces another service, it waits 2.5 s to see that no replica of it runs, and up
    /// to 6 s if that service was killed.
    ///
    /// ```no_run
    /// use tower_webhook::WebhookLayer;
    /// use tower_webhook::inbox::{Inbox, Registration};
    ///
    /// # async fn run(inbox: Inbox, layer: WebhookLayer) -> Result<(), axum::BoxError> {
    /// inbox.register(&layer, Registration::new().sender("clerk").target("accounts")).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails with the kind [`Config`](crate::store::StoreErrorKind::Config) if the scope belongs to
    /// another service or is [invalid](Self::endpoint). Also fails if the database cannot be
    /// written.
    pub async fn register(
        &self,
        layer: &WebhookLayer,
        registration: Registration,
    ) -> Result<(), StoreError> {
        let claimant = registration.describe(Claimant::of(layer), layer);
        self.register_as(
            layer.scope(),
            claimant,
            layer.has_default_scope(),
            &registration,
        )
        .await
    }

    pub(super) async fn register_as(
        &self,
        scope: &Arc<str>,
        claimant: Claimant,
        has_default_scope: bool,
        registration: &Registration,
    ) -> Result<(), StoreError> {
        self.check_joinable(scope).map_err(StoreError::config)?;
        let identity = claimant.identity();
        // Two such services differ in nothing else. Any other service may replace all of its
        // secrets in a rolling deploy.
        let is_unnamed = has_default_scope && identity.target.is_empty();
        let is_free = |record: &ScopeRow| {
            let is_twin =
                is_unnamed && record.is_served && record.owner.has_other_secrets(&identity);
            registration.takes_over || !(is_twin || record.excludes(&identity))
        };
        self.claim(scope, &identity, is_free).await?;
        self.own_scopes().hold(scope, claimant, self.stop());
        Ok(())
    }

    /// Returns the record of each scope that an endpoint or a target has had, ordered by scope.
    ///
    /// A scope can have events and no record, so see [`scope_names`](Self::scope_names) too.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read.
    pub async fn scopes(&self) -> Result<Vec<ScopeRecord>, StoreError> {
        let records = self.repository().scopes().await?.unwrap_or_default();
        let public = records.into_iter().map(|record| ScopeRecord {
            scope: record.scope,
            endpoint: Some(record.owner.endpoint).filter(|scope| !scope.is_empty()),
            scheme: record.owner.scheme,
            sender: record.owner.sender,
            target: Some(record.owner.target).filter(|target| !target.is_empty()),
            is_served: record.is_served,
            process: record.process,
        });
        Ok(public.collect())
    }

    /// Returns the name of each scope that has a record or an event, in alphabetical order.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read.
    pub async fn scope_names(&self) -> Result<Vec<String>, StoreError> {
        let recorded = self.scopes().await?.into_iter().map(|record| record.scope);
        let mut names = BTreeSet::from_iter(recorded);
        let counted = self.stats(&Filter::new()).await?;
        names.extend(counted.into_iter().map(|stats| stats.scope));
        Ok(Vec::from_iter(names))
    }

    /// Removes the record of a scope that you have given up. It deletes no event, and a process
    /// that still serves the scope writes the record again.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be written.
    pub async fn unregister(&self, scope: &str) -> Result<(), StoreError> {
        in_time(self.repository().remove_scope(scope)).await
    }

    /// If the scope is not free, waits until its lease is renewed or ends. Only that tells a
    /// running owner from one that has just been killed. If the lease has ended, it still waits for
    /// one renewal before it replaces another service.
    async fn claim(
        &self,
        scope: &str,
        identity: &Identity,
        is_free: impl Fn(&ScopeRow) -> bool,
    ) -> Result<(), StoreError> {
        let process = &self.own_scopes().process;
        let deadline = Instant::now() + LEASE * 2;
        let mut first_seen: Option<(i64, Instant)> = None;
        loop {
            let may_replace = |record: &ScopeRow| {
                let has_missed_a_renewal = first_seen.is_some_and(|(expiry, time)| {
                    expiry >= record.expires_at && time.elapsed() > RENEWAL_PERIOD * 5 / 4
                });
                record.may_be_replaced(has_missed_a_renewal, &is_free)
            };
            let claim = in_time(async {
                let mut transaction = self.repository().begin().await?;
                let mut records = transaction
                    .claim_scopes(&[(scope, identity)], process, LEASE, may_replace)
                    .await?;
                transaction.commit().await.map(|()| records.remove(0))
            });
            let result = claim.await;
            let is_late = Instant::now() > deadline;
            match result {
                Ok((_, true)) => return Ok(()),
                Ok((record, false)) => {
                    let (first_expiry, _) =
                        *first_seen.get_or_insert((record.expires_at, Instant::now()));
                    let is_renewed = first_expiry < record.expires_at;
                    if is_renewed || !(record.is_served || is_free(&record)) || is_late {
                        return Err(StoreError::config(record.refusal(identity)));
                    }
                }
                // A replica may be renewing the row.
                Err(error) if error.kind() == StoreErrorKind::Unavailable && !is_late => {}
                Err(error) => return Err(error),
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}
