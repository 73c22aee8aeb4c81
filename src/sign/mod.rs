//! Signs requests as a sender would.

mod convert;
mod draft;
mod json_edit;
mod signer;
mod test_event;
mod test_handshake;

pub use self::signer::Signer;
pub use self::test_handshake::TestHandshake;
