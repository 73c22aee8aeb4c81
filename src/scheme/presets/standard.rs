use super::{MIB, days, secs, sender};
use crate::crypto::Algorithm::{Ed25519, Ed25519OfSha256};
use crate::crypto::Encoding::Base64;
use crate::scheme::SenderRetries::{Never, Sometimes};
use crate::scheme::TimeFormat::Seconds;
use crate::scheme::{Condition, DedupKey, Scheme, SchemeBuilder, SecretFormat, SignatureVersion};

/// Presets for Standard Webhooks, and for LinkHarbor.
impl Scheme {
    /// Returns the scheme for Standard Webhooks, which Usher, Svix, Clerk, Resend, OpenAI and many
    /// others use.
    ///
    /// It accepts both `webhook-*` and `svix-*` headers. The dedup key is the id.
    ///
    /// A `whsec_` secret verifies `v1` signatures. With the `ed25519` feature, a `whpk_` key
    /// verifies `v1a` signatures. If you set an endpoint id, that key verifies only `v2a`
    /// signatures.
    pub fn standard() -> Self {
        shared_standard().or_event_type("/event_type").preset()
    }

    /// Returns the scheme for Anthropic, which uses Standard Webhooks with the event type inside
    /// `data`.
    pub fn anthropic() -> Self {
        with_type_at(standard("anthropic"), "/data/type")
            .refuse_secret_prefixes(
                ["sk-ant-"],
                "is an API key; copy the endpoint's signing secret",
            )
            .direct_answers_when(Condition::present("/request_id"))
            .direct_requests("inference hooks")
            .body_limit(64 * MIB)
            .needs_status_200()
            .preset()
    }

    /// Returns the scheme for a GitLab webhook that has a signing token.
    ///
    /// It uses Standard Webhooks, with bodies of up to 25 MiB. For GitLab's older secret token, use
    /// [`gitlabtoken`](Self::gitlabtoken).
    pub fn gitlab() -> Self {
        with_type_at(standard("gitlab"), "/object_kind")
            .unsigned_event_type("header:x-gitlab-event")
            .body_limit(25 * MIB)
            .deadline(secs(10))
            .sender_retries(Never)
            .hint(
                Condition::present("header:x-gitlab-token"),
                "the request has x-gitlab-token, so give the webhook a signing token, or use the scheme gitlabtoken",
            )
            .test_event(r#"{"object_kind":"webhook.test","message":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Guesty, which uses Standard Webhooks with the event type in `event`.
    pub fn guesty() -> Self {
        with_type_at(standard("guesty"), "/event").preset()
    }

    /// Returns the scheme for incident.io, which uses Standard Webhooks with the event type in
    /// `event_type`.
    pub fn incidentio() -> Self {
        with_type_at(standard("incidentio"), "/event_type").preset()
    }

    /// Returns the scheme for Lithic, which uses Standard Webhooks with the event type in
    /// `event_type`.
    ///
    /// An inbox does not store requests for approval, because the handler's response decides them.
    /// The scheme's [`name`](Self::name) is `standard`.
    pub fn lithic() -> Self {
        with_type_at(shared_standard(), "/event_type")
            .direct_answers_when(Condition::ends_with("/event_type", "approval_request"))
            .direct_requests("requests whose type ends in `approval_request`")
            .test_event(r#"{"event_type":"webhook.test","created":"{time}","memo":"Hello"}"#)
            .preset()
            .for_sender("lithic")
    }

    /// Returns the scheme for Replicate, which uses Standard Webhooks but retries only the last
    /// event of a prediction. The scheme's [`name`](Self::name) is `standard`.
    pub fn replicate() -> Self {
        shared_standard()
            .body_limit(10 * MIB)
            .sender_retries(Sometimes)
            .preset()
            .for_sender("replicate")
    }

    /// Returns the scheme for Polar, which uses Standard Webhooks.
    ///
    /// Polar uses its older secrets as text, so the verifier tries each secret both as base64 and
    /// as text.
    pub fn polar() -> Self {
        standard("polar")
            .secret_format(SecretFormat::Base64OrText)
            .refuse_secret_prefixes(
                ["polar_oat_"],
                "is a Polar access token; copy the endpoint's secret",
            )
            .deadline(secs(10))
            .preset()
    }

    /// Returns the scheme for Stytch, which uses Standard Webhooks.
    ///
    /// The event type is the body's `source`, `object_type` and `action`, joined by dots.
    pub fn stytch() -> Self {
        with_type_at(standard("stytch"), "{/source}.{/object_type}.{/action}").preset()
    }

    /// Returns the scheme for Supabase Auth hooks, which use Standard Webhooks.
    ///
    /// An inbox stores none of these deliveries, because the handler's response controls the
    /// sign-in. Each attempt has a new id, so the dedup key stops replays but not retries.
    pub fn supabase() -> Self {
        standard("supabase")
            .direct_answers()
            .deadline(secs(5))
            .sender_retries(Sometimes)
            .entry_separator(", ")
            .preset()
    }

    /// Returns the scheme for LinkHarbor.
    ///
    /// The dedup key is the first of these that a delivery has: `delivery_root`, the body's `id`,
    /// and the signed id header. The retention is 30 days, because events are resent by a person,
    /// not automatically.
    pub fn linkharbor() -> Self {
        sender("linkharbor")
            .signature_header("x-linkharbor-signature")
            .signature_prefix("sha256=")
            .message("{timestamp}.{id}.{body}")
            .id_header("x-linkharbor-delivery-id")
            .timestamp_header("x-linkharbor-timestamp", Seconds)
            .dedup_key(DedupKey::json("/delivery_root").or(DedupKey::json("/id")).or(DedupKey::id()))
            .event_type("/event")
            .retention(days(30))
            .sender_retries(Never)
            .test_header("x-linkharbor-event", "{type}")
            .test_header("x-linkharbor-signature-version", "v1")
            .test_event(r#"{"id":"{id}","event":"webhook.test","created_at":"{time}","data":{"message":"Hello"}}"#)
            .preset()
    }
}

/// The name `standard` is part of stored keys, because it is a gateway's default scope. So a sender
/// that has this name keeps it, even if it needs settings of its own.
fn shared_standard() -> SchemeBuilder {
    standard("standard").refuse_secret_prefixes(
        ["sk_test_", "sk_live_", "pk_test_", "pk_live_", "sk-proj-"],
        "is an API key; copy the endpoint's signing secret, which starts with whsec_",
    )
}

/// The sender has its own place for the event type, and the standard one is the fallback.
fn with_type_at(standard: SchemeBuilder, place: &str) -> SchemeBuilder {
    standard.event_type(place).or_event_type("/type")
}

fn standard(name: &str) -> SchemeBuilder {
    const MESSAGE: &str = "{id}.{timestamp}.{body}";
    const WITH_ENDPOINT: &str = "{endpoint_id}.{id}.{timestamp}.{body}";
    sender(name)
        .signature_header("webhook-signature")
        .id_header("webhook-id")
        .timestamp_header("webhook-timestamp", Seconds)
        .header_alias("webhook-signature", "svix-signature")
        .header_alias("webhook-id", "svix-id")
        .header_alias("webhook-timestamp", "svix-timestamp")
        .signature_prefix("v1,")
        .message(MESSAGE)
        .version(SignatureVersion::new(Ed25519, MESSAGE).prefix("v1a,"))
        .version(SignatureVersion::new(Ed25519OfSha256, WITH_ENDPOINT).prefix("v2a,"))
        .encoding(Base64)
        .secret_format(SecretFormat::Base64)
        .dedup_key(DedupKey::id())
        .event_type("/type")
        .standard_challenge()
        .deadline(secs(15))
        .entry_separator(" ")
        .signs_with_all_secrets()
        .test_event(r#"{"type":"webhook.test","timestamp":"{time}","data":{"message":"Hello"}}"#)
}
