//! Variations on a sender's test event.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tower_webhook::{Scheme, Signer};

use crate::error::Error;

/// A signer for one event: every request has the same id, and was signed `age` seconds ago.
pub fn one_event(signer: &Signer, id: Option<&str>, age: i32) -> Signer {
    let (now, shift) = (
        SystemTime::now(),
        Duration::from_secs(age.unsigned_abs().into()),
    );
    let id = id.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
    signer
        .with_id(id)
        .with_timestamp(if age < 0 { now + shift } else { now - shift })
}

/// The test event with its text changed by `edit`. Give it a signer for [`one_event`].
pub fn edited(signer: &Signer, edit: impl FnOnce(&str) -> String) -> Result<Request<Bytes>, Error> {
    Ok(signer.sign(edit(str::from_utf8(signer.sign_test_event()?.body())?))?)
}

/// Whether the sender resends an event under a new id, with a pointer to the first.
pub fn has_redelivery_root(scheme: &Scheme) -> bool {
    scheme.name() == Scheme::linkharbor().name()
}

pub fn redelivery(signer: &Signer, root: &str) -> Result<Request<Bytes>, Error> {
    let root = Value::from(root);
    edited(signer, |event| {
        format!(
            r#"{},"redelivery_of":{root},"delivery_root":{root}}}"#,
            event.strip_suffix('}').unwrap_or(event)
        )
    })
}
