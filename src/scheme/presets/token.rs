use super::{MIB, secs, sender};
use crate::crypto::Algorithm::{BasicAuth, Token};
use crate::scheme::SenderRetries::Never;
use crate::scheme::{DedupKey, Scheme, SchemeBuilder};

/// Presets for senders that put the secret itself in each request. **Nothing is signed**, and only
/// TLS protects the secret.
impl Scheme {
    /// Returns the scheme for Chargebee.
    ///
    /// The secret is `user:password`. The dedup key is the event's `id`.
    pub fn chargebee() -> Self {
        basic_auth("chargebee")
            .dedup_key(DedupKey::json("/id"))
            .event_type("/event_type")
            .deadline(secs(20))
            .test_event(r#"{"id":"{id}","event_type":"webhook.test","occurred_at":{seconds},"content":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for a GitLab webhook that has a secret token.
    ///
    /// Prefer [`gitlab`](Self::gitlab), whose requests are signed. The dedup key is the
    /// `Idempotency-Key` header.
    pub fn gitlabtoken() -> Self {
        token("gitlabtoken", "x-gitlab-token")
            .keyed_by_header("idempotency-key")
            .event_type("/object_kind")
            .type_header("x-gitlab-event", "Test Hook")
            .body_limit(25 * MIB)
            .sender_retries(Never)
            .test_event(r#"{"object_kind":"webhook.test","message":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Postmark.
    ///
    /// The secret is `user:password`. The dedup key is the `X-PM-Webhook-Trace-Id` header. The body
    /// limit is 64 MiB, because inbound mail contains its attachments.
    pub fn postmark() -> Self {
        basic_auth("postmark")
            .keyed_by_header("x-pm-webhook-trace-id")
            .body_limit(64 * MIB)
            .event_type("/RecordType")
            .needs_status_200()
            .test_event(r#"{"RecordType":"WebhookTest","MessageID":"{id}","Details":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for a Telegram bot.
    ///
    /// The dedup key is `update_id`. The event type is the kind of update, such as `message`.
    ///
    /// An inbox stores no updates, because a bot may reply in the response to any of them. If yours
    /// does not, call [`never_direct`](Self::never_direct).
    pub fn telegram() -> Self {
        token("telegram", "x-telegram-bot-api-secret-token")
            .dedup_key(DedupKey::json("/update_id"))
            .event_type("first_key_except:update_id")
            .direct_answers()
            .deadline(secs(60))
            .test_event(r#"{"update_id":{number},"message":{"date":{seconds},"text":"Hello"}}"#)
            .preset()
    }
}

fn token(name: &str, header: &str) -> SchemeBuilder {
    sender(name)
        .signature_header(header)
        .algorithm(Token)
        .danger_unsigned_body()
        .danger_no_timestamp()
}

fn basic_auth(name: &str) -> SchemeBuilder {
    token(name, "authorization")
        .algorithm(BasicAuth)
        .signature_prefix("Basic ")
}
