//! Finds out at start-up whether a store outside this process works.

use std::time::Duration;

use super::contract::{Claim, Store};
use crate::backend::{Key, StoreError, StoreErrorKind, Token};

/// Runs every state change on a random key, and then removes it. A missing privilege or a read-only
/// server then shows at start-up, and not at the first delivery.
pub(super) async fn test_writes(store: &impl Store) -> Result<(), StoreError> {
    let key = Key::random();
    let token = Token::from_bytes([0; 16]);
    let lifetime = Duration::from_secs(60);
    let was_held = store.claim(key, token, lifetime).await? == Claim::Claimed
        && store.renew(key, token, lifetime).await?;
    store.complete(key, lifetime).await?;
    let was_done = store.claim(key, token, lifetime).await? == Claim::Done;
    store.forget(key).await?;
    if was_held && was_done {
        Ok(())
    } else {
        Err(StoreError::with_kind(
            StoreErrorKind::Config,
            "it did not keep a record that it accepted",
        ))
    }
}
