use super::{MIB, body_only, hours, secs, sender};
use crate::crypto::Algorithm::HmacSha1;
use crate::crypto::Encoding::Base64;
use crate::scheme::SenderRetries::Never;
use crate::scheme::TimeFormat::{Rfc3339, Seconds};
use crate::scheme::{Condition, DedupKey, Handshake, Scheme, SchemeBuilder, SecretFormat};

/// Presets for senders that sign with an HMAC, and test an endpoint with a handshake.
impl Scheme {
    /// Returns the scheme for Dropbox. It has no dedup key, because different changes have
    /// identical bodies.
    pub fn dropbox() -> Self {
        let get = [
            Condition::is("method", "GET"),
            Condition::present("query:challenge"),
        ];
        body_only("dropbox", "x-dropbox-signature")
            .handshake(Handshake::unsigned(get).echo("query:challenge"))
            .needs_status_200()
            .test_event(r#"{"list_folder":{"accounts":["Hello"]}}"#)
            .preset()
    }

    /// Returns the scheme for Intercom.
    ///
    /// The dedup key is the notification's `id`. The layer answers Intercom's `HEAD` request.
    pub fn intercom() -> Self {
        body_only("intercom", "x-hub-signature")
            .signature_prefix("sha1=")
            .algorithm(HmacSha1)
            .dedup_key(DedupKey::json("/id").unless(Condition::is("/topic", "ping")))
            .event_type("/topic")
            .handshake(Handshake::unsigned([Condition::is("method", "HEAD")]))
            .deadline(secs(5))
            .test_event(r#"{"type":"notification_event","id":"{id}","topic":"webhook.test","data":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Meta's WhatsApp, Messenger and Instagram.
    ///
    /// It has no dedup key, because events arrive in batches. To answer Meta's handshake, call
    /// [`with_verify_token`](Self::with_verify_token).
    pub fn meta() -> Self {
        let get = [
            Condition::is("method", "GET"),
            Condition::is("query:hub.mode", "subscribe"),
        ];
        let handshake = Handshake::unsigned(get)
            .verify_token("query:hub.verify_token")
            .echo("query:hub.challenge");
        body_only("meta", "x-hub-signature-256")
            .signature_prefix("sha256=")
            .event_type("/object")
            .handshake(handshake)
            .direct_answers_when(Condition::present("/encrypted_flow_data"))
            .direct_requests("the data requests of WhatsApp Flows")
            .body_limit(4 * MIB)
            .needs_status_200()
            .test_event(r#"{"object":"webhook.test","entry":[{"id":"0","changes":[{"field":"test","value":"Hello"}]}]}"#)
            .preset()
    }

    /// Returns the scheme for Notion.
    ///
    /// The dedup key is the event's `id`. Notion's first request delivers the secret, which you can
    /// read from [`Outcome::offered_secret`](crate::Outcome::offered_secret).
    pub fn notion() -> Self {
        let first = [
            Condition::present("/verification_token"),
            Condition::absent("/type"),
        ];
        body_only("notion", "x-notion-signature")
            .signature_prefix("sha256=")
            .dedup_key(DedupKey::json("/id"))
            .event_type("/type")
            .handshake(Handshake::unsigned(first).offers_secret("/verification_token"))
            .secret_prefix("secret_")
            .preset()
    }

    /// Returns the scheme for Slack.
    ///
    /// The dedup key is `event_id` within `api_app_id`, because two apps get an event under the same
    /// id. Commands and interactions have no key.
    pub fn slack() -> Self {
        let ssl_check = [
            Condition::is("form:ssl_check", "1"),
            Condition::absent("form:command"),
        ];
        let verification = Handshake::signed([Condition::is("/type", "url_verification")]);
        v0("slack", "x-slack-signature", "x-slack-request-timestamp")
            .dedup_key(DedupKey::json("/event_id").within(DedupKey::json("/api_app_id")))
            .event_type("/event/type")
            .or_event_type("/type")
            .direct_answers_when(Condition::absent("/event_id"))
            .direct_requests("commands and interactions")
            .needs_status_200()
            .handshake(Handshake::unsigned(ssl_check))
            .handshake(verification.echo("/challenge"))
            .refuse_secret_prefixes(["xoxb-", "xoxp-", "xapp-"], "is a Slack token; copy the app's signing secret")
            .test_event(r#"{"type":"event_callback","event_id":"{id}","event_time":{seconds},"event":{"type":"webhook.test","text":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Twitch EventSub.
    ///
    /// The window is 10 minutes. The dedup key is the message id.
    pub fn twitch() -> Self {
        let verification = [
            Condition::is(
                "header:twitch-eventsub-message-type",
                "webhook_callback_verification",
            ),
            // The header is not signed, so the body must also show that this is a handshake.
            Condition::present("/challenge"),
        ];
        sender("twitch")
            .signature_header("twitch-eventsub-message-signature")
            .signature_prefix("sha256=")
            .message("{id}{timestamp}{body}")
            .danger_ambiguous_message()
            .id_header("twitch-eventsub-message-id")
            .timestamp_header("twitch-eventsub-message-timestamp", Rfc3339)
            .window(secs(600))
            .dedup_key(DedupKey::id())
            .event_type("/subscription/type")
            .type_header("twitch-eventsub-message-type", "notification")
            .handshake(Handshake::signed(verification).echo("/challenge"))
            .deadline(secs(3))
            .test_event(r#"{"subscription":{"type":"webhook.test"},"event":{"title":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for WooCommerce. It has no dedup key, because different events can have
    /// the same delivery id.
    pub fn woocommerce() -> Self {
        let ping = [
            Condition::present("form:webhook_id"),
            Condition::absent("header:x-wc-webhook-topic"),
        ];
        body_only("woocommerce", "x-wc-webhook-signature")
            .encoding(Base64)
            .secret_format(SecretFormat::HtmlText)
            .type_header("x-wc-webhook-topic", "webhook.test")
            .handshake(Handshake::unsigned(ping))
            .body_limit(10 * MIB)
            .deadline(secs(60))
            .sender_retries(Never)
            .test_event(r#"{"id":1,"customer_note":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Xero.
    ///
    /// It has no dedup key, because events arrive in batches. Xero treats a body or a cookie as a
    /// failure, so it gets only the status of the handler's response.
    pub fn xero() -> Self {
        let no_events = [
            Condition::present("/events"),
            Condition::absent("/events/0"),
        ];
        body_only("xero", "x-xero-signature")
            .encoding(Base64)
            .handshake(Handshake::signed(no_events))
            .needs_status_200()
            .empty_rejections()
            .empty_answers()
            .deadline(secs(5))
            .test_event(r#"{"events":[{"eventCategory":"WEBHOOK","eventType":"TEST","eventDateUtc":"{time}"}],"entropy":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Zoom.
    ///
    /// The window is 2 hours, because a retry may keep the timestamp of the first attempt. The
    /// scheme has no dedup key.
    pub fn zoom() -> Self {
        let validation = Handshake::signed([Condition::is("/event", "endpoint.url_validation")])
            .echo("/payload/plainToken")
            .json(r#"{"plainToken":"{echo}","encryptedToken":"{signature}"}"#);
        v0("zoom", "x-zm-signature", "x-zm-request-timestamp")
            .window(hours(2))
            .event_type("/event")
            .handshake(validation)
            .test_event(
                r#"{"event":"webhook.test","event_ts":{millis},"payload":{"topic":"Hello"}}"#,
            )
            .preset()
    }
}

fn v0(name: &str, signature: &str, timestamp: &str) -> SchemeBuilder {
    sender(name)
        .signature_header(signature)
        .signature_prefix("v0=")
        .message("v0:{timestamp}:{body}")
        .timestamp_header(timestamp, Seconds)
        .deadline(secs(3))
}
