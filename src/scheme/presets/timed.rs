use http::Method;

use super::{days, hours, secs, sender};
use crate::crypto::Encoding::Base64;
use crate::scheme::SenderRetries::Sometimes;
use crate::scheme::TimeFormat::{Milliseconds, Rfc3339, Seconds};
use crate::scheme::{Condition, DedupKey, Scheme, SchemeBuilder};

/// Presets for senders that sign a timestamp and the body with an HMAC.
impl Scheme {
    /// Returns the scheme for Calendly. It has no dedup key, because the events have no id.
    pub fn calendly() -> Self {
        time_and_v1("calendly", "calendly-webhook-signature")
            .event_type("/event")
            .deadline(secs(15))
            .test_event(
                r#"{"event":"webhook.test","created_at":"{time}","payload":{"name":"Hello"}}"#,
            )
            .preset()
    }

    /// Returns the scheme for Linear.
    ///
    /// The timestamp is in the body. The window is 8 hours, because a retry may keep the timestamp
    /// of the first attempt. The dedup key is the delivery id, which is not signed.
    pub fn linear() -> Self {
        sender("linear")
            .signature_header("linear-signature")
            .message("{body}")
            .timestamp_json("/webhookTimestamp", Milliseconds)
            .window(hours(8))
            .keyed_by_header("linear-delivery")
            .event_type("/type")
            .deadline(secs(5))
            .needs_status_200()
            .refuse_secret_prefixes(["lin_api_"], "is a Linear API key; copy the webhook's signing secret")
            .test_header("linear-event", "{type}")
            .test_event(r#"{"action":"create","type":"webhook.test","data":{"title":"Hello"},"webhookTimestamp":{millis}}"#)
            .preset()
    }

    /// Returns the scheme for Mux. The dedup key is the event's `id`.
    pub fn mux() -> Self {
        time_and_v1("mux", "mux-signature")
            .dedup_key(DedupKey::json("/id"))
            .event_type("/type")
            .deadline(secs(5))
            .signs_with_all_secrets()
            .preset()
    }

    /// Returns the scheme for Paddle Billing. The dedup key is `event_id`.
    ///
    /// Paddle's own library has a shorter window. The id is signed, so the store stops a replay in
    /// the extra time.
    pub fn paddle() -> Self {
        sender("paddle")
            .signature_header("paddle-signature")
            .signature_prefix("h1=")
            .message("{timestamp}:{body}")
            .timestamp_field("ts", Seconds)
            .dedup_key(DedupKey::json("/event_id"))
            .event_type("/event_type")
            .deadline(secs(5))
            .needs_status_200()
            .refuse_secret_prefixes(
                ["pdl_live_apikey_", "pdl_sdbx_apikey_", "ntfset_"],
                "is a Paddle API key or id; copy the destination's secret key, which starts with pdl_ntfset_",
            )
            .entry_separator(";")
            .signs_with_all_secrets()
            .test_event(r#"{"event_id":"{id}","event_type":"webhook.test","occurred_at":"{time}","data":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Stripe.
    ///
    /// The dedup key is the event's `id`. The retention is 30 days, because a person can resend an
    /// event for that long.
    pub fn stripe() -> Self {
        // A repeat of one of these needs the handler's decision again.
        let checkout_hook = || {
            let types = [
                "v1.delegated_checkout.finalize_checkout",
                "v1.delegated_checkout.customize_checkout",
                "delegated_commerce.product_price_availability",
            ];
            Condition::one_of("/type", types)
        };
        time_and_v1("stripe", "stripe-signature")
            .dedup_key(DedupKey::json("/id").unless(checkout_hook()))
            .event_type("/type")
            .retention(days(30))
            .direct_answers_when(Condition::is("/type", "issuing_authorization.request"))
            .direct_answers_when(checkout_hook())
            .direct_requests("`issuing_authorization.request` and the checkout hooks of agentic commerce")
            .refuse_secret_prefixes(
                ["sk_test_", "sk_live_", "rk_test_", "rk_live_", "pk_test_", "pk_live_"],
                "is a Stripe API key; copy the endpoint's signing secret, which starts with whsec_",
            )
            .refuse_secret_prefixes(
                ["we_"],
                "is the id of a Stripe endpoint; copy its signing secret, which starts with whsec_",
            )
            .signs_with_all_secrets()
            .secret_prefix("whsec_")
            .test_event(r#"{"id":"{id}","object":"event","type":"webhook.test","created":{seconds},"livemode":false,"data":{"object":{"message":"Hello"}}}"#)
            .preset()
    }

    /// Returns the scheme for WorkOS. The dedup key is the event's `id`.
    ///
    /// WorkOS's own library has a shorter window. The id is signed, so the store stops a replay in
    /// the extra time.
    pub fn workos() -> Self {
        time_and_v1("workos", "workos-signature")
            .timestamp_field("t", Milliseconds)
            .dedup_key(DedupKey::json("/id"))
            .event_type("/event")
            .direct_answers_when(Condition::ends_with("/object", "_action_context"))
            .direct_requests("Actions")
            .refuse_secret_prefixes(["sk_test_", "sk_live_"], "is a WorkOS API key; copy the endpoint's secret")
            .entry_separator(", ")
            .test_event(r#"{"id":"{id}","event":"webhook.test","created_at":"{time}","data":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Zendesk.
    ///
    /// The window is 24 hours, because a retry may keep the timestamp of the first attempt. The
    /// scheme has no dedup key.
    pub fn zendesk() -> Self {
        sender("zendesk")
            .signature_header("x-zendesk-webhook-signature")
            .encoding(Base64)
            .message("{timestamp}{body}")
            .timestamp_header("x-zendesk-webhook-signature-timestamp", Rfc3339)
            .window(hours(24))
            .event_type("/type")
            .methods([
                Method::POST,
                Method::GET,
                Method::PUT,
                Method::PATCH,
                Method::DELETE,
            ])
            .deadline(secs(12))
            .sender_retries(Sometimes)
            .preset()
    }
}

/// A header of the form `t=1790000000,v1=<hex>`.
fn time_and_v1(name: &str, header: &str) -> SchemeBuilder {
    sender(name)
        .signature_header(header)
        .signature_prefix("v1=")
        .message("{timestamp}.{body}")
        .timestamp_field("t", Seconds)
}
