//! The life of one attempt's claim on an event: taking it, keeping it, and ending it.

use std::time::Duration;
use std::{future, iter};

use tokio::time::{Instant, sleep, sleep_until};

use super::endpoint::Endpoint;
use crate::store::{Claim, Key, StoreError, Token};

/// How often a release is tried in the background. After that the lease ends by itself.
const RELEASE_RETRIES: usize = 3;

pub(super) struct Lease<'a> {
    endpoint: &'a Endpoint,
    key: Key,
    token: Token,
    /// When we last sent a claim or renewal that the store granted. The lease runs from no earlier.
    granted: Option<Instant>,
    was_lost: bool,
}

/// How asking for a lease ended.
pub(super) enum Taken {
    Claimed,
    Done,
    StillHeld,
    SenderGone,
    /// The claim may have been executed all the same.
    StoreFailed {
        saw_twin: bool,
    },
}

/// What the store is to be told at the end.
#[derive(Clone, Copy)]
pub(super) enum Ending {
    Complete,
    Release,
}

impl<'a> Lease<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, key: Key) -> Self {
        Self {
            endpoint,
            key,
            token: endpoint.shared.tokens.mint(),
            granted: None,
            was_lost: false,
        }
    }

    /// Claims the key. While a twin holds it, waits for the twin to end or for `sender_gone`.
    pub(super) async fn take(&mut self, sender_gone: impl Future<Output = ()>) -> Taken {
        match self.claim().await {
            Ok(Claim::Claimed) => Taken::Claimed,
            Ok(Claim::Done) => Taken::Done,
            Ok(Claim::Held) => Box::pin(self.wait_for_twin(sender_gone)).await,
            Err(_) => Taken::StoreFailed { saw_twin: false },
        }
    }

    /// Asks again and again: the twin may be in another process.
    async fn wait_for_twin(&mut self, sender_gone: impl Future<Output = ()>) -> Taken {
        let mut sender_gone = std::pin::pin!(sender_gone);
        let deadline = Instant::now() + self.endpoint.settings().duplicate_wait();
        for pause in pauses(Duration::from_millis(5), Duration::from_millis(200)) {
            let now = Instant::now();
            if now >= deadline {
                break;
            }
            // Only the pause can be cut short. A claim dropped half way would have nobody to release it.
            tokio::select! {
                biased;
                () = &mut sender_gone => return Taken::SenderGone,
                () = sleep_until(deadline.min(now + pause)) => {}
            }
            match self.claim().await {
                Ok(Claim::Claimed) => return Taken::Claimed,
                Ok(Claim::Done) => return Taken::Done,
                Ok(Claim::Held) => {}
                Err(_) => return Taken::StoreFailed { saw_twin: true },
            }
        }
        Taken::StillHeld
    }

    /// Renews the lease for as long as it is polled, and takes it back if it is lost.
    pub(super) async fn keep(&mut self) {
        // A third, so that one renewal can fail, or take up to that long.
        let period = self.endpoint.settings().lease / 3;
        let mut due = self.granted.unwrap_or_else(Instant::now) + period;
        loop {
            sleep_until(due).await;
            due = Instant::now() + period;
            if let Ok(false) = self.renew().await {
                self.was_lost = true;
                if let Ok(Claim::Done) = self.claim().await {
                    return future::pending().await;
                }
            }
        }
    }

    /// Whether another attempt could have claimed the key at some time up to `now`.
    pub(super) fn was_lost(&self, now: Instant) -> bool {
        self.was_lost
            || self
                .granted
                .is_none_or(|granted| now.duration_since(granted) >= self.endpoint.settings().lease)
    }

    /// Tells the store once.
    pub(super) async fn end(&self, ending: Ending) -> Result<(), StoreError> {
        let retention = self.endpoint.settings().retention;
        match ending {
            Ending::Complete => {
                self.endpoint
                    .ask("complete", |store| store.complete(self.key, retention))
                    .await
            }
            Ending::Release => {
                self.endpoint
                    .ask("release", |store| store.release(self.key, self.token))
                    .await
            }
        }
    }

    /// Goes on telling the store, for a bounded time. A handled event is never released.
    pub(super) async fn end_late(&mut self, ending: Ending) {
        let pauses = pauses(Duration::from_millis(50), Duration::from_secs(2));
        match ending {
            Ending::Release => {
                for pause in iter::once(Duration::ZERO)
                    .chain(pauses)
                    .take(RELEASE_RETRIES)
                {
                    sleep(pause).await;
                    if self.end(ending).await.is_ok() {
                        return;
                    }
                }
            }
            Ending::Complete => {
                let (endpoint, key) = (self.endpoint, self.key);
                let settings = endpoint.settings();
                let retry = async {
                    for pause in pauses {
                        sleep(pause).await;
                        if endpoint
                            .ask("complete", |store| store.complete(key, settings.retention))
                            .await
                            .is_ok()
                        {
                            return;
                        }
                    }
                };
                // Until it is recorded, only the lease keeps a retry from running the event again.
                tokio::select! {
                    () = retry => {}
                    () = self.keep() => {}
                    () = sleep(settings.record_retry) => {
                        tracing::error!(scope = &*endpoint.scope, %key, "gave up recording a handled event; a retry of it will run again");
                    }
                }
            }
        }
    }

    async fn claim(&mut self) -> Result<Claim, StoreError> {
        let (sent, lease) = (Instant::now(), self.endpoint.settings().lease);
        let claim = self
            .endpoint
            .ask("claim", |store| store.claim(self.key, self.token, lease))
            .await?;
        if claim == Claim::Claimed {
            self.granted = Some(sent);
        }
        Ok(claim)
    }

    async fn renew(&mut self) -> Result<bool, StoreError> {
        let (sent, lease) = (Instant::now(), self.endpoint.settings().lease);
        let is_ours = self
            .endpoint
            .ask("renew", |store| store.renew(self.key, self.token, lease))
            .await?;
        if is_ours {
            self.granted = Some(sent);
        }
        Ok(is_ours)
    }
}

/// Doubles from `first` up to `longest`, without end.
fn pauses(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    iter::successors(Some(first), move |pause| Some((*pause * 2).min(longest)))
}
