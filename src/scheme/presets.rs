//! The senders that we ship, as data.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;

use super::TimeFormat::{Milliseconds, Seconds};
use super::spec::SigningStyle;
use super::{
    Algorithm, BodyStyle, DedupKey, Encoding, FORM, Header, Message, Place, Primitive, Scheme,
    SecretFormat, Spec, TimePlace, UrlStyle, Version, lookalikes,
};
use crate::delivery::json::Path;

pub(super) const ALL: &[fn() -> Scheme] = &[
    Scheme::standard,
    Scheme::linkharbor,
    Scheme::stripe,
    Scheme::github,
    Scheme::shopify,
    Scheme::slack,
    Scheme::paddle,
    Scheme::workos,
    Scheme::razorpay,
    Scheme::linear,
    Scheme::square,
    Scheme::hubspot,
    Scheme::twilio,
    Scheme::discord,
    Scheme::polar,
];

pub(super) const STANDARD_ALIASES: &[&str] =
    &["usher", "svix", "clerk", "resend", "openai", "gitlab"];

/// The presets.
impl Scheme {
    /// Standard Webhooks, as Usher, Svix, Clerk, Resend, OpenAI and GitLab send it, under
    /// `webhook-*` or `svix-*` headers. Deduplicates on the id.
    ///
    /// A `whsec_` secret checks `v1`. With the `ed25519` feature a `whpk_` key checks `v1a` or,
    /// where an endpoint id is set, `v2a` alone.
    pub fn standard() -> Self {
        Self::new(standard("standard"))
    }

    /// LinkHarbor. Deduplicates on `delivery_root`, else the body's `id`, else the signed id
    /// header, and remembers for 30 days, since it is a person who resends.
    pub fn linkharbor() -> Self {
        Self::new(Spec {
            id: Some(Place::Header(header("x-linkharbor-delivery-id"))),
            timestamp: Some((time_header("x-linkharbor-timestamp"), Seconds)),
            dedup_key: DedupKey::json("/delivery_root")
                .or(DedupKey::json("/id"))
                .or(DedupKey::id()),
            event_type: paths(&["/event"]),
            retention: Duration::from_secs(30 * 86_400),
            signing_style: SigningStyle {
                headers: &[
                    ("x-linkharbor-event", "{type}"),
                    ("x-linkharbor-signature-version", "v1"),
                ],
                ..SigningStyle::sending(
                    r#"{"id":"{id}","event":"webhook.test","created_at":"{time}","data":{"message":"Hello"}}"#,
                )
            },
            ..sender(
                "linkharbor",
                "x-linkharbor-signature",
                "sha256=",
                "{timestamp}.{id}.{body}",
            )
        })
    }

    /// Stripe. Deduplicates on the event's `id`.
    pub fn stripe() -> Self {
        Self::new(Spec {
            timestamp: Some((time_field("t"), Seconds)),
            dedup_key: DedupKey::json("/id"),
            event_type: paths(&["/type"]),
            signing_style: SigningStyle {
                signs_with_all: true,
                secret_prefix: "whsec_",
                ..SigningStyle::sending(
                    r#"{"id":"{id}","object":"event","type":"webhook.test","created":{seconds},"livemode":false,"data":{"object":{"message":"Hello"}}}"#,
                )
            },
            lookalikes: lookalikes::STRIPE,
            ..sender("stripe", "stripe-signature", "v1=", "{timestamp}.{body}")
        })
    }

    /// GitHub, with bodies of up to 25 MiB. It signs neither a time nor its delivery id.
    pub fn github() -> Self {
        Self::new(Spec {
            id: Some(Place::Header(header("x-github-delivery"))),
            body_limit: 25 << 20,
            signing_style: SigningStyle {
                headers: &[("x-github-event", "ping")],
                ..SigningStyle::sending(r#"{"zen":"Hello","hook_id":1}"#)
            },
            ..sender("github", "x-hub-signature-256", "sha256=", "{body}")
        })
    }

    /// Shopify, with or without `x-` before its headers. It signs neither a time nor its webhook id.
    pub fn shopify() -> Self {
        Self::new(Spec {
            signature: either("x-shopify-hmac-sha256", "shopify-hmac-sha256"),
            encoding: Encoding::Base64,
            id: Some(Place::Header(either(
                "x-shopify-webhook-id",
                "shopify-webhook-id",
            ))),
            deadline: Duration::from_secs(5),
            signing_style: SigningStyle {
                headers: &[("x-shopify-topic", "webhook/test")],
                ..SigningStyle::sending(r#"{"id":1,"note":"Hello"}"#)
            },
            lookalikes: lookalikes::SHOPIFY,
            ..sender("shopify", "x-shopify-hmac-sha256", "", "{body}")
        })
    }

    /// Slack. Deduplicates on `event_id`; slash commands and `url_verification` have none.
    pub fn slack() -> Self {
        Self::new(Spec {
            timestamp: Some((time_header("x-slack-request-timestamp"), Seconds)),
            dedup_key: DedupKey::json("/event_id"),
            event_type: paths(&["/event/type", "/type"]),
            deadline: Duration::from_secs(3),
            signing_style: SigningStyle::sending(
                r#"{"type":"event_callback","event_id":"{id}","event_time":{seconds},"event":{"type":"webhook.test","text":"Hello"}}"#,
            ),
            lookalikes: lookalikes::SLACK,
            ..sender("slack", "x-slack-signature", "v0=", "v0:{timestamp}:{body}")
        })
    }

    /// Paddle Billing. Deduplicates on `event_id`.
    pub fn paddle() -> Self {
        Self::new(Spec {
            timestamp: Some((time_field("ts"), Seconds)),
            dedup_key: DedupKey::json("/event_id"),
            event_type: paths(&["/event_type"]),
            deadline: Duration::from_secs(5),
            signing_style: SigningStyle {
                separator: ";",
                signs_with_all: true,
                ..SigningStyle::sending(
                    r#"{"event_id":"{id}","event_type":"webhook.test","occurred_at":"{time}","data":{"message":"Hello"}}"#,
                )
            },
            lookalikes: lookalikes::PADDLE,
            ..sender("paddle", "paddle-signature", "h1=", "{timestamp}:{body}")
        })
    }

    /// WorkOS. Deduplicates on the event's `id`.
    pub fn workos() -> Self {
        Self::new(Spec {
            timestamp: Some((time_field("t"), Milliseconds)),
            dedup_key: DedupKey::json("/id"),
            event_type: paths(&["/event"]),
            signing_style: SigningStyle {
                separator: ", ",
                ..SigningStyle::sending(
                    r#"{"id":"{id}","event":"webhook.test","created_at":"{time}","data":{"message":"Hello"}}"#,
                )
            },
            lookalikes: lookalikes::WORKOS,
            ..sender("workos", "workos-signature", "v1=", "{timestamp}.{body}")
        })
    }

    /// Razorpay. It signs neither a time nor its event id.
    pub fn razorpay() -> Self {
        Self::new(Spec {
            id: Some(Place::Header(header("x-razorpay-event-id"))),
            event_type: paths(&["/event"]),
            deadline: Duration::from_secs(5),
            signing_style: SigningStyle::sending(
                r#"{"entity":"event","event":"webhook.test","created_at":{seconds},"payload":{"message":"Hello"}}"#,
            ),
            ..sender("razorpay", "x-razorpay-signature", "", "{body}")
        })
    }

    /// Linear. Its time is in the body, with a window of 60 s. It does not sign its delivery id.
    pub fn linear() -> Self {
        Self::new(Spec {
            id: Some(Place::Header(header("linear-delivery"))),
            timestamp: Some((
                TimePlace::Json(Path::new("/webhookTimestamp")),
                Milliseconds,
            )),
            event_type: paths(&["/type"]),
            window: Duration::from_secs(60),
            deadline: Duration::from_secs(5),
            signing_style: SigningStyle {
                headers: &[("linear-event", "{type}")],
                ..SigningStyle::sending(
                    r#"{"action":"create","type":"webhook.test","data":{"title":"Hello"},"webhookTimestamp":{millis}}"#,
                )
            },
            lookalikes: lookalikes::LINEAR,
            ..sender("linear", "linear-signature", "", "{body}")
        })
    }

    /// Square. It signs the URL, so it needs `public_origin`, and no time. Deduplicates on `event_id`.
    ///
    /// Nothing parts the URL from the body in its message, so give Square a URL that has no query.
    pub fn square() -> Self {
        Self::new(Spec {
            encoding: Encoding::Base64,
            dedup_key: DedupKey::json("/event_id"),
            event_type: paths(&["/type"]),
            signing_style: SigningStyle::sending(
                r#"{"type":"webhook.test","event_id":"{id}","created_at":"{time}","data":{"message":"Hello"}}"#,
            ),
            lookalikes: lookalikes::SQUARE,
            ..sender("square", "x-square-hmacsha256-signature", "", "{url}{body}")
        })
    }

    /// HubSpot, signature v3. It signs the URL, so it needs `public_origin`. Its batches have no dedup key.
    pub fn hubspot() -> Self {
        Self::new(Spec {
            encoding: Encoding::Base64,
            timestamp: Some((time_header("x-hubspot-request-timestamp"), Milliseconds)),
            url_style: UrlStyle::Decoding(":/?@!$'()*,;"),
            dedup_key: DedupKey::danger_none(),
            deadline: Duration::from_secs(5),
            signing_style: SigningStyle::sending(
                r#"[{"eventId":1,"subscriptionType":"webhook.test","occurredAt":{millis},"propertyValue":"Hello"}]"#,
            ),
            lookalikes: lookalikes::HUBSPOT,
            ..sender(
                "hubspot",
                "x-hubspot-signature-v3",
                "",
                "{method}{url}{body}{timestamp}",
            )
        })
    }

    /// Twilio. It signs the URL, so it needs `public_origin`, and no time. It acts on the
    /// handler's response body, so it is not deduplicated.
    ///
    /// Its message has no separators, so whoever captures a request can move bytes between
    /// neighbouring fields, or into a query. Give Twilio a URL that has no query.
    pub fn twilio() -> Self {
        let spec = Spec {
            encoding: Encoding::Base64,
            url_style: UrlStyle::EitherPort,
            body_style: BodyStyle::SortedForm {
                hash_parameter: "bodySHA256",
            },
            dedup_key: DedupKey::danger_none(),
            deadline: Duration::from_secs(15),
            signing_style: SigningStyle {
                content_type: FORM,
                ..SigningStyle::sending("MessageSid=SM{seconds}&Body=Hello")
            },
            ..sender("twilio", "x-twilio-signature", "", "{url}{body}")
        };
        Self::new(signed_with(Primitive::Hmac(Algorithm::HmacSha1), spec))
    }

    /// Discord. The secret is the application's hex public key, which needs the `ed25519` feature.
    /// Deduplicates on `id`, but never a ping, whose answer matters.
    pub fn discord() -> Self {
        let spec = Spec {
            secret_format: SecretFormat::Hex,
            timestamp: Some((time_header("x-signature-timestamp"), Seconds)),
            dedup_key: DedupKey::json("/id").none_if("/type", "1"),
            event_type: paths(&["/event/type"]),
            deadline: Duration::from_secs(3),
            signing_style: SigningStyle::sending(
                r#"{"id":"{id}","type":2,"version":1,"data":{"name":"Hello"}}"#,
            ),
            ..sender("discord", "x-signature-ed25519", "", "{timestamp}{body}")
        };
        Self::new(signed_with(Primitive::Ed25519, spec))
    }

    /// Polar: Standard Webhooks, with older secrets that are used as text. Both readings are tried.
    pub fn polar() -> Self {
        Self::new(Spec {
            secret_format: SecretFormat::Base64OrText,
            lookalikes: lookalikes::POLAR,
            deadline: Duration::from_secs(20),
            ..standard("polar")
        })
    }
}

fn standard(name: &str) -> Spec {
    const MESSAGE: &str = "{id}.{timestamp}.{body}";
    let mut spec = Spec {
        encoding: Encoding::Base64,
        secret_format: SecretFormat::Base64,
        lookalikes: lookalikes::STANDARD,
        id: Some(Place::Header(either("webhook-id", "svix-id"))),
        timestamp: Some((
            TimePlace::Head(Place::Header(either("webhook-timestamp", "svix-timestamp"))),
            Seconds,
        )),
        challenge: Some(HeaderName::from_static("webhook-challenge")),
        event_type: paths(&["/type"]),
        deadline: Duration::from_secs(15),
        signing_style: SigningStyle {
            separator: " ",
            signs_with_all: true,
            ..SigningStyle::sending(
                r#"{"type":"webhook.test","timestamp":"{time}","data":{"message":"Hello"}}"#,
            )
        },
        ..Spec::new(
            name,
            either("webhook-signature", "svix-signature"),
            "v1,",
            Message::new(MESSAGE),
        )
    };
    spec.versions.extend([
        Version::new("v1a,", Primitive::Ed25519, Message::new(MESSAGE)),
        Version::new(
            "v2a,",
            Primitive::Ed25519OfSha256,
            Message::new("{endpoint_id}.{id}.{timestamp}.{body}"),
        ),
    ]);
    spec
}

fn sender(name: &str, signature: &'static str, prefix: &str, message: &str) -> Spec {
    Spec::new(name, header(signature), prefix, Message::new(message))
}

fn signed_with(primitive: Primitive, mut spec: Spec) -> Spec {
    spec.versions
        .iter_mut()
        .for_each(|version| version.primitive = primitive);
    spec
}

fn header(name: &'static str) -> Header {
    Header {
        name: HeaderName::from_static(name),
        alias: None,
    }
}

fn either(name: &'static str, alias: &'static str) -> Header {
    Header {
        alias: Some(HeaderName::from_static(alias)),
        ..header(name)
    }
}

fn time_header(name: &'static str) -> TimePlace {
    TimePlace::Head(Place::Header(header(name)))
}

fn time_field(name: &str) -> TimePlace {
    TimePlace::Head(Place::Field(name.to_owned()))
}

fn paths(pointers: &[&str]) -> Arc<[Path]> {
    pointers.iter().map(|pointer| Path::new(pointer)).collect()
}
