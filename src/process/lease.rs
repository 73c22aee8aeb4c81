//! The life of one attempt's claim on an event: taking it, keeping it, and ending it.

use std::pin::pin;
use std::time::Duration;
use std::{future, iter};

use futures_util::future::select;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::settings::Settings;
use crate::store::{Claim, Key, StoreClient, StoreError, Token};

/// How often a release is tried in the background. After that the lease ends by itself.
const RELEASE_RETRIES: usize = 3;

#[derive(Clone)]
pub(super) struct Lease<'a> {
    store: &'a StoreClient,
    settings: &'a Settings,
    key: Key,
    token: Token,
    /// When we sent the last claim or renewal that the store granted. The lease started no earlier
    /// than this.
    granted: Option<Instant>,
    was_lost: bool,
}

/// What the store is to be told at the end.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Complete,
    Release,
}

impl<'a> Lease<'a> {
    pub(super) fn new(store: &'a StoreClient, settings: &'a Settings, key: Key) -> Self {
        Self {
            store,
            settings,
            key,
            token: store.new_token(),
            granted: None,
            was_lost: false,
        }
    }

    /// Asks for the lease once.
    pub(super) async fn take(&mut self) -> Result<Claim, StoreError> {
        let sent = Instant::now();
        let claim = self
            .store
            .claim_new(self.key, self.token, self.settings.lease, sent)
            .await?;
        Ok(self.note(claim, sent))
    }

    /// Asks again and again while another process holds the key, up to `deadline`. It gives `None`
    /// if `cancelled` ends first.
    pub(super) async fn wait_for_holder(
        &mut self,
        deadline: Instant,
        cancelled: impl Future<Output = ()>,
    ) -> Option<Result<Claim, StoreError>> {
        let mut cancelled = pin!(cancelled);
        for pause in pauses_for_a_holder() {
            let now = Instant::now();
            if now >= deadline {
                break;
            }
            // Only the pause may be cancelled. If a claim were cancelled halfway, nobody would
            // release it.
            if timeout_at(deadline.min(now + pause), &mut cancelled)
                .await
                .is_ok()
            {
                return None;
            }
            match self.take().await {
                Ok(Claim::Held) => {}
                result => return Some(result),
            }
        }
        Some(Ok(Claim::Held))
    }

    /// Renews the lease for as long as it is polled, and takes it back if it is lost.
    pub(super) async fn keep(&mut self) {
        // A third, so that one renewal can fail, or take up to that long.
        let period = self.settings.lease / 3;
        let mut next_renewal = self.granted.unwrap_or_else(Instant::now) + period;
        loop {
            sleep_until(next_renewal).await;
            next_renewal = Instant::now() + period;
            if let Ok(false) = self.renew().await {
                self.was_lost = true;
                if let Ok(Claim::Done) = self.take_back().await {
                    return future::pending().await;
                }
            }
        }
    }

    /// Whether another attempt could have claimed the key at some time up to `now`.
    pub(super) fn was_lost(&self, now: Instant) -> bool {
        let has_lapsed = |granted: Instant| now - granted >= self.settings.lease;
        self.was_lost || self.granted.is_none_or(has_lapsed)
    }

    /// Tells the store once.
    pub(super) async fn end(&self, ending: Ending) -> Result<(), StoreError> {
        match ending {
            Ending::Complete => self.store.complete(self.key, self.settings.retention).await,
            Ending::Release => self.store.release(self.key, self.token).await,
        }
    }

    /// Retries sending `ending` to the store, for a limited time. A handled event is never
    /// released.
    pub(super) async fn retry_ending(&mut self, ending: Ending) {
        let pauses = pauses(Duration::from_millis(50), Duration::from_secs(2));
        if let Ending::Release = ending {
            let pauses = iter::once(Duration::ZERO).chain(pauses);
            return self.retry(ending, pauses.take(RELEASE_RETRIES)).await;
        }
        let lease = self.clone();
        // Until it is recorded, only the lease keeps a retry from running the event again.
        let (retry, keep) = (pin!(lease.retry(ending, pauses)), pin!(self.keep()));
        let recorded = timeout(lease.settings.record_retry, select(retry, keep));
        if recorded.await.is_err() {
            tracing::error!(
                scope = &**lease.store.scope(),
                key = %lease.key,
                "gave up recording a handled event; a retry will run the handler again"
            );
        }
    }

    async fn retry(&self, ending: Ending, pauses: impl Iterator<Item = Duration>) {
        for pause in pauses {
            sleep(pause).await;
            if self.end(ending).await.is_ok() {
                return;
            }
        }
    }

    async fn take_back(&mut self) -> Result<Claim, StoreError> {
        let sent = Instant::now();
        let claim = self
            .store
            .claim(self.key, self.token, self.settings.lease)
            .await?;
        Ok(self.note(claim, sent))
    }

    fn note(&mut self, claim: Claim, sent: Instant) -> Claim {
        if claim == Claim::Claimed {
            self.granted = Some(sent);
        }
        claim
    }

    async fn renew(&mut self) -> Result<bool, StoreError> {
        let sent = Instant::now();
        let is_ours = self
            .store
            .renew(self.key, self.token, self.settings.lease)
            .await?;
        if is_ours {
            self.granted = Some(sent);
        }
        Ok(is_ours)
    }
}

/// Finds out whether a key is done, without keeping it. While another attempt holds the key, it asks
/// again up to `deadline`.
pub(super) async fn look_up(
    store: &StoreClient,
    key: Key,
    deadline: Instant,
) -> Result<Claim, StoreError> {
    for pause in pauses_for_a_holder() {
        match store.look_up(key).await? {
            Claim::Held if Instant::now() + pause < deadline => sleep(pause).await,
            Claim::Held => break,
            claim => return Ok(claim),
        }
    }
    Ok(Claim::Held)
}

fn pauses_for_a_holder() -> impl Iterator<Item = Duration> {
    pauses(Duration::from_millis(5), Duration::from_millis(200))
}

/// Doubles from `first` up to `longest`, without end.
fn pauses(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    iter::successors(Some(first), move |pause| Some((*pause * 2).min(longest)))
}
