use super::{ADYEN_ACCEPTED, MIB, body_only, secs, sender};
use crate::crypto::Algorithm::{HmacSha1, HmacSha256, HmacSha512};
use crate::crypto::Encoding::Base64;
use crate::scheme::SenderRetries::{Never, Sometimes, Unknown};
use crate::scheme::{Condition, DedupKey, Scheme, SecretFormat, SignatureVersion};

/// Presets for senders that sign only the body, with an HMAC. They sign no timestamp.
impl Scheme {
    /// Returns the scheme for Adyen's balance platform, management and token webhooks.
    ///
    /// For payment notifications, use [`adyen`](Self::adyen).
    pub fn adyenplatform() -> Self {
        body_only("adyenplatform", "hmacsignature")
            .encoding(Base64)
            .secret_format(SecretFormat::Hex)
            .event_type("/type")
            .direct_answers_when(Condition::ends_with("/type", ".relayed"))
            // A relayed authorisation need not have a type.
            .direct_answers_when(Condition::present("/authorisationDecision"))
            .direct_requests("relayed authorisations and authentications")
            .acknowledgement(ADYEN_ACCEPTED)
            .preset()
    }

    /// Returns the scheme for Bitbucket Cloud and Data Center. It has no dedup key.
    pub fn bitbucket() -> Self {
        body_only("bitbucket", "x-hub-signature")
            .signature_prefix("sha256=")
            .type_header("x-event-key", "diagnostics:ping")
            .sender_retries(Sometimes)
            .preset()
    }

    /// Returns the scheme for DocuSign Connect.
    ///
    /// DocuSign sends one signature header for each active key. The body limit is 100 MiB, because a
    /// body may contain documents.
    pub fn docusign() -> Self {
        body_only("docusign", "x-docusign-signature-{n}")
            .encoding(Base64)
            .event_type("/event")
            .body_limit(100 * MIB)
            .sender_retries(Sometimes)
            .deadline(secs(100))
            .signs_with_all_secrets()
            .test_event(r#"{"event":"webhook.test","generatedDateTime":"{time}","data":{"subject":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Gitea and Forgejo.
    ///
    /// The body may be JSON or a form. The dedup key is the delivery id, which is not signed.
    pub fn gitea() -> Self {
        body_only("gitea", "x-gitea-signature")
            .message("{payload}")
            .payload_field("payload")
            .keyed_by_header("x-gitea-delivery")
            .type_header("x-gitea-event", "push")
            .body_limit(25 * MIB)
            .deadline(secs(5))
            .sender_retries(Never)
            .test_event(r#"{"ref":"refs/heads/test","commits":[{"message":"Hello"}]}"#)
            .preset()
    }

    /// Returns the scheme for GitHub.
    ///
    /// The body may be JSON or a form, of up to 25 MiB. The dedup key is the delivery id within
    /// the hook's id, because two apps get an event under the same delivery id. Neither is signed.
    pub fn github() -> Self {
        body_only("github", "x-hub-signature-256")
            .signature_prefix("sha256=")
            .payload_field("payload")
            .unsigned_id_header("x-github-delivery")
            .dedup_key(DedupKey::id().within(DedupKey::header("x-github-hook-id")))
            .type_header("x-github-event", "ping")
            .body_limit(25 * MIB)
            .sender_retries(Never)
            .test_event(r#"{"zen":"Hello","hook_id":1}"#)
            .preset()
    }

    /// Returns the scheme for GoCardless. Events arrive in [batches](Self::split), and the dedup key
    /// of each is its `id`.
    pub fn gocardless() -> Self {
        body_only("gocardless", "webhook-signature")
            .batch("/events", DedupKey::json("/id"))
            .batch_event_type("{/resource_type}.{/action}")
            .test_event(r#"{"events":[{"id":"{id}","resource_type":"webhook","action":"test","details":{"description":"Hello"}}]}"#)
            .preset()
    }

    /// Returns the scheme for Jira Cloud.
    ///
    /// The dedup key is the webhook identifier, which is not signed. It is unique only within one
    /// Jira site, so the key also has the URL of the issue or other resource.
    pub fn jira() -> Self {
        const RESOURCES: [&str; 10] = [
            "issue",
            "comment",
            "worklog",
            "attachment",
            "project",
            "version",
            "sprint",
            "board",
            "filter",
            "user",
        ];
        let urls = RESOURCES.map(|resource| DedupKey::json(&format!("/{resource}/self")));
        let site = urls.into_iter().fold(DedupKey::danger_none(), DedupKey::or);
        body_only("jira", "x-hub-signature")
            .signature_prefix("sha256=")
            .unsigned_id_header("x-atlassian-webhook-identifier")
            .dedup_key(DedupKey::id().within(site))
            .body_limit(25 * MIB)
            .event_type("/webhookEvent")
            .test_event(r#"{"timestamp":{millis},"webhookEvent":"webhook.test","comment":{"body":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Lemon Squeezy. It has no dedup key, because the events have no id.
    pub fn lemonsqueezy() -> Self {
        body_only("lemonsqueezy", "x-signature")
            .event_type("/meta/event_name")
            .needs_status_200()
            .test_event(
                r#"{"meta":{"event_name":"webhook.test"},"data":{"attributes":{"name":"Hello"}}}"#,
            )
            .preset()
    }

    /// Returns the scheme for the LINE Messaging API. Events arrive in [batches](Self::split), and
    /// the dedup key of each is its `webhookEventId`.
    pub fn line() -> Self {
        body_only("line", "x-line-signature")
            .batch("/events", DedupKey::json("/webhookEventId"))
            .batch_event_type("/type")
            .encoding(Base64)
            .deadline(secs(2))
            .sender_retries(Never)
            .test_event(r#"{"destination":"U0","events":[{"type":"webhook.test","webhookEventId":"{id}","text":"Hello"}]}"#)
            .preset()
    }

    /// Returns the scheme for Mollie's signed webhooks.
    ///
    /// It rejects Mollie's classic webhooks, which have no signature.
    pub fn mollie() -> Self {
        body_only("mollie", "x-mollie-signature")
            .signature_prefix("sha256=")
            .version(SignatureVersion::new(HmacSha256, "{body}"))
            .dedup_key(DedupKey::json("/id"))
            .event_type("/type")
            .deadline(secs(15))
            .needs_status_200()
            .hint(
                Condition::is("header:content-type", "application/x-www-form-urlencoded"),
                "Mollie's classic webhooks are not signed, and cannot be verified",
            )
            .preset()
    }

    /// Returns the scheme for Netlify's deploy notifications.
    ///
    /// The signature is a JWT that contains the body's hash. The scheme has no dedup key.
    pub fn netlify() -> Self {
        sender("netlify")
            .signature_header("x-webhook-signature")
            .jwt()
            .body_hash_claim("sha256")
            .require(Condition::is("claim:iss", "netlify"))
            .danger_no_timestamp()
            .type_header("x-netlify-event", "deploy_created")
            .sender_retries(Unknown)
            .test_event(r#"{"id":"{id}","state":"ready","title":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for PagerDuty's version 3 webhooks. The dedup key is the event's `id`.
    pub fn pagerduty() -> Self {
        body_only("pagerduty", "x-pagerduty-signature")
            .signature_prefix("v1=")
            .dedup_key(DedupKey::json("/event/id"))
            .event_type("/event/event_type")
            .deadline(secs(5))
            .signs_with_all_secrets()
            .test_event(
                r#"{"event":{"id":"{id}","event_type":"webhook.test","data":{"message":"Hello"}}}"#,
            )
            .preset()
    }

    /// Returns the scheme for Paystack.
    ///
    /// The secret is your API key, which can also move money. The scheme has no dedup key, because
    /// the events have no id.
    pub fn paystack() -> Self {
        body_only("paystack", "x-paystack-signature")
            .algorithm(HmacSha512)
            .event_type("/event")
            // A 200 approves the transfer, so an inbox must not give it.
            .direct_answers_when(Condition::is("/event", "transferrequest.approval-required"))
            .direct_requests("requests to approve a transfer")
            .deadline(secs(30))
            .needs_status_200()
            .refuse_secret_prefixes(
                ["pk_test_", "pk_live_"],
                "is Paystack's public key; copy the secret key",
            )
            .test_event(r#"{"event":"webhook.test","data":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for QuickBooks Online.
    ///
    /// Events arrive in [batches](Self::split) of up to 25 MiB, and the dedup key of each is its `id`.
    pub fn quickbooks() -> Self {
        body_only("quickbooks", "intuit-signature")
            .batch("/", DedupKey::json("/id"))
            .batch_event_type("/type")
            .encoding(Base64)
            .body_limit(25 * MIB)
            .deadline(secs(3))
            .needs_status_200()
            .test_event(r#"[{"specversion":"1.0","id":"{id}","type":"webhook.test","time":"{time}","data":{"message":"Hello"}}]"#)
            .preset()
    }

    /// Returns the scheme for Razorpay. The dedup key is the event id, which is not signed.
    pub fn razorpay() -> Self {
        body_only("razorpay", "x-razorpay-signature")
            .keyed_by_header("x-razorpay-event-id")
            .event_type("/event")
            .deadline(secs(5))
            .test_event(r#"{"entity":"event","event":"webhook.test","created_at":{seconds},"payload":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Sentry's integration platform.
    ///
    /// Sentry waits only 1 s for a response. The scheme has no dedup key. The unsigned event type
    /// joins the resource and the action, as in `issue.created`.
    pub fn sentry() -> Self {
        body_only("sentry", "sentry-hook-signature")
            .unsigned_event_type("{header:sentry-hook-resource}.{/action}")
            .deadline(secs(1))
            .body_limit(10 * MIB)
            .sender_retries(Sometimes)
            .test_header("sentry-hook-resource", "webhook")
            .test_event(r#"{"action":"test","data":{"message":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Shopify.
    ///
    /// It accepts Shopify's headers with or without the `x-` prefix. The dedup key is the webhook
    /// id, which is not signed.
    ///
    /// `x-shopify-event-id` is the same for all subscriptions, so it is not the dedup key.
    pub fn shopify() -> Self {
        body_only("shopify", "x-shopify-hmac-sha256")
            .encoding(Base64)
            .keyed_by_header("x-shopify-webhook-id")
            .type_header("x-shopify-topic", "webhook/test")
            .header_alias("x-shopify-hmac-sha256", "shopify-hmac-sha256")
            .header_alias("x-shopify-webhook-id", "shopify-webhook-id")
            .header_alias("x-shopify-topic", "shopify-topic")
            .direct_answers_when(Condition::present("/action_run_id"))
            .direct_answers_when(Condition::present("/step_reference"))
            .direct_answers_when(Condition::present("/steps/0/step_reference"))
            .direct_answers_when(Condition::present("/rate/destination"))
            .direct_requests("Flow actions and requests for shipping rates")
            .body_limit(10 * MIB)
            .deadline(secs(5))
            .refuse_secret_prefixes(
                ["shpat_"],
                "is a Shopify access token; copy the app's client secret",
            )
            .test_event(r#"{"id":1,"note":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Microsoft Teams' outgoing webhooks.
    ///
    /// It has no dedup key, because Teams posts the handler's response as the reply.
    pub fn teams() -> Self {
        body_only("teams", "authorization")
            .signature_prefix("HMAC ")
            .encoding(Base64)
            .secret_format(SecretFormat::Base64)
            .event_type("/type")
            .direct_answers()
            .deadline(secs(5))
            .sender_retries(Unknown)
            .test_event(r#"{"type":"message","id":"{id}","text":"Hello"}"#)
            .preset()
    }

    /// Returns the scheme for Typeform. The dedup key is `event_id`.
    pub fn typeform() -> Self {
        body_only("typeform", "typeform-signature")
            .signature_prefix("sha256=")
            .encoding(Base64)
            .dedup_key(DedupKey::json("/event_id"))
            .event_type("/event_type")
            .deadline(secs(30))
            .test_event(r#"{"event_id":"{id}","event_type":"webhook.test","form_response":{"title":"Hello"}}"#)
            .preset()
    }

    /// Returns the scheme for Vercel. The dedup key is the event's `id`.
    pub fn vercel() -> Self {
        body_only("vercel", "x-vercel-signature")
            // A drain sends batches of log lines.
            .body_limit(10 * MIB)
            .algorithm(HmacSha1)
            .dedup_key(DedupKey::json("/id"))
            .event_type("/type")
            .deadline(secs(30))
            .preset()
    }
}
