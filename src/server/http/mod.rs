//! Serves HTTP/1.1 on one address. It knows nothing of webhooks.

mod activity;
mod listener;
mod refusal;

pub(super) use self::listener::{Listener, Responder, bind, text};
pub(super) use self::refusal::ServerRefusal;
