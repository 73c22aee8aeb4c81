//! What a commit means for its delivery, whichever database it is on.

use std::time::Duration;

use crate::backend::{Key, StoreError, StoreErrorKind};
use crate::delivery::{CommitState, Delivery};

/// The result of `Delivery::commit` or `Delivery::commit_sqlite`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commit {
    /// The transaction was committed, and the event is done.
    Committed,
    /// Another attempt committed first, so this transaction was rolled back. The handler should
    /// still answer 2xx.
    Duplicate,
}

/// Calls `commit` with the event's key, earlier key and retention, if this delivery may still
/// commit, and leaves the result where the layer or the worker will find it.
pub(super) async fn commit_delivery<F: Future<Output = Result<Commit, StoreError>>>(
    delivery: &Delivery,
    commit: impl FnOnce(Option<Key>, Option<Key>, Duration) -> F,
) -> Result<Commit, StoreError> {
    let receipt = delivery.receipt().ok_or_else(|| {
        misuse(
            "this delivery did not come through a WebhookLayer; in a test, use Signer::with_scope",
        )
    })?;
    let may_start =
        |state: CommitState| matches!(state, CommitState::Untried | CommitState::Failed);
    match receipt.advance(may_start, CommitState::Started) {
        CommitState::Untried | CommitState::Failed => {}
        CommitState::Closed => {
            // The caller is most likely a detached task, whose error nobody sees.
            tracing::error!(
                "a webhook's transaction is rolled back, since its handler answered before the commit"
            );
            return Err(misuse(
                "the handler has already answered; commit before answering",
            ));
        }
        _ => return Err(misuse("commit has already been called for this delivery")),
    }

    let result = commit(
        receipt.key.map(Key),
        receipt.earlier_key.map(Key),
        receipt.retention,
    )
    .await;
    let state = match &result {
        Ok(Commit::Committed) => CommitState::Committed,
        Ok(Commit::Duplicate) => CommitState::Duplicate,
        Err(error) => {
            tracing::error!(%error, "cannot commit a webhook's transaction");
            CommitState::Failed
        }
    };
    receipt.advance(|state| state == CommitState::Started, state);
    result
}

fn misuse(cause: &'static str) -> StoreError {
    StoreError::with_kind(StoreErrorKind::Misuse, cause)
}
