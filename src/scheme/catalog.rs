//! The list of presets, with the facts about each sender that its scheme does not contain.

use self::Constructor::{Plain, WithSettings};
use super::Scheme;
use crate::error::ConfigError;

/// Each field is explained at the method of `Preset` that returns it.
pub(super) struct CatalogRow {
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) make: Constructor,
    pub(super) secret: &'static str,
    pub(super) retries: &'static str,
    pub(super) confirmed_by: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Constructor {
    Plain(fn() -> Scheme),
    /// Each setting has a name, and a required setting also has an example value. The function gets
    /// their values in that order, with an empty string for an omitted setting.
    WithSettings(
        &'static [(&'static str, Option<&'static str>)],
        fn(&[&str]) -> Result<Scheme, ConfigError>,
    ),
}

const LIBRARY: &str = "library";
const DOCS: &str = "docs";
const SECOND_HAND: &str = "second-hand";
const YOUR_OWN: &str = "the one that you set on the webhook";

const STANDARD_ALIASES: &[&str] = &[
    "usher",
    "svix",
    "clerk",
    "resend",
    "openai",
    "beehiiv",
    "brex",
    "browserbase",
    "dodo",
    "dodopayments",
    "gemini",
    "glean",
    "nash",
    "pleo",
    "psifi",
    "render",
    "safebase",
    "sardine",
    "vanta",
];

const PAYPAL: Constructor = WithSettings(&[("webhook_id", Some("WEBHOOK_ID"))], |values| {
    Scheme::paypal(values[0])
});
const SNS: Constructor = WithSettings(
    &[("topic", Some("arn:aws:sns:us-east-1:000000000000:test"))],
    |values| Scheme::sns(values[0]),
);
const PUBSUB: Constructor = WithSettings(
    &[
        ("audience", Some("test")),
        ("service_account", Some("test@example.com")),
    ],
    |values| Scheme::pubsub(values[0], values[1]),
);
const PLAID: Constructor = WithSettings(&[("key_url", None)], |values| match values[0] {
    "" => Ok(Scheme::plaid()),
    url => Scheme::plaid_with_key_url(url),
});

/// Each row has the name, the constructor, the secret, the retries, and the source that confirmed
/// how the sender signs.
#[rustfmt::skip]
pub(super) const PRESETS: &[CatalogRow] = &[
    row("standard", Plain(Scheme::standard), "the endpoint's whsec_ secret, or a whpk_ public key", "27 h at Usher; others differ", LIBRARY)
        .also(STANDARD_ALIASES),
    row("linkharbor", Plain(Scheme::linkharbor), "the endpoint's 32 hex characters", "never", LIBRARY),
    row("adyen", Plain(Scheme::adyen), "the webhook's HMAC key", "30 days", LIBRARY),
    row("adyenplatform", Plain(Scheme::adyenplatform), "the webhook's HMAC key", "30 days", LIBRARY),
    row("anthropic", Plain(Scheme::anthropic), "the endpoint's whsec_ secret", "3 tries, within 4 min", LIBRARY),
    row("bitbucket", Plain(Scheme::bitbucket), YOUR_OWN, "only on Bitbucket Cloud, 3 tries", SECOND_HAND),
    row("calendly", Plain(Scheme::calendly), "the subscription's signing key", "24 h", DOCS),
    row("chargebee", Plain(Scheme::chargebee), "user:password, as you set them", "3 days", LIBRARY),
    row("discord", Plain(Scheme::discord), "the application's public key", "only events, for 10 min", LIBRARY),
    row("docusign", Plain(Scheme::docusign), "the Connect HMAC key", "only with Require Acknowledgement, for 15 days", LIBRARY),
    row("dropbox", Plain(Scheme::dropbox), "the app secret", "10 min", LIBRARY),
    row("gitea", Plain(Scheme::gitea), YOUR_OWN, "never", LIBRARY).also(&["forgejo"]),
    row("github", Plain(Scheme::github), YOUR_OWN, "never", LIBRARY),
    row("gitlab", Plain(Scheme::gitlab), "the webhook's whsec_ signing token", "never", DOCS),
    row("gitlabtoken", Plain(Scheme::gitlabtoken), "the secret token that you set", "never", LIBRARY),
    row("gocardless", Plain(Scheme::gocardless), "the endpoint's secret", "8 times", LIBRARY),
    row("guesty", Plain(Scheme::guesty), "the endpoint's whsec_ secret", "yes, through Svix", SECOND_HAND),
    row("hubspot", Plain(Scheme::hubspot), "the app's client secret", "24 h", LIBRARY),
    row("incidentio", Plain(Scheme::incidentio), "the endpoint's whsec_ secret", "yes, through Svix", DOCS),
    row("intercom", Plain(Scheme::intercom), "the app's client secret", "once, after 1 min", DOCS),
    row("jira", Plain(Scheme::jira), YOUR_OWN, "5 times", SECOND_HAND),
    row("lemonsqueezy", Plain(Scheme::lemonsqueezy), YOUR_OWN, "3 min", LIBRARY),
    row("line", Plain(Scheme::line), "the channel secret", "never, unless you turn it on", LIBRARY),
    row("linear", Plain(Scheme::linear), "the webhook's signing secret", "7 h", LIBRARY),
    row("lithic", Plain(Scheme::lithic), "the subscription's whsec_ secret", "yes, through Svix", SECOND_HAND),
    row("mailgun", Plain(Scheme::mailgun), "the HTTP webhook signing key", "only some events, for 8 h", LIBRARY),
    row("meta", Plain(Scheme::meta), "the app secret", "36 h, or 7 days for WhatsApp", LIBRARY),
    row("mollie", Plain(Scheme::mollie), YOUR_OWN, "26 h", LIBRARY),
    row("mux", Plain(Scheme::mux), "the webhook's signing secret", "24 h", LIBRARY),
    row("netlify", Plain(Scheme::netlify), "the JWS secret token that you set", "unknown", DOCS),
    row("notion", Plain(Scheme::notion), "the verification token of its first request", "24 h", LIBRARY),
    row("paddle", Plain(Scheme::paddle), "the notification destination's secret key", "3 days", LIBRARY),
    row("pagerduty", Plain(Scheme::pagerduty), "the subscription's secret", "48 h", LIBRARY),
    row("paypal", PAYPAL, "none: the key is fetched", "3 days", LIBRARY),
    row("paystack", Plain(Scheme::paystack), "the API secret key", "3 days", LIBRARY),
    row("plaid", PLAID, "none: the key is fetched with your credentials", "24 h", DOCS),
    row("polar", Plain(Scheme::polar), "the endpoint's secret", "10 tries", LIBRARY),
    row("postmark", Plain(Scheme::postmark), "user:password, as in the webhook's URL", "1 to 10 h", DOCS),
    row("pubsub", PUBSUB, "none: the key is fetched", "7 days", LIBRARY),
    row("quickbooks", Plain(Scheme::quickbooks), "the verifier token", "several hours", LIBRARY),
    row("razorpay", Plain(Scheme::razorpay), YOUR_OWN, "24 h", LIBRARY),
    row("replicate", Plain(Scheme::replicate), "the account's whsec_ secret", "only the last event, for 1 min", DOCS),
    row("sendgrid", Plain(Scheme::sendgrid), "the webhook's verification key", "24 h", LIBRARY),
    row("sentry", Plain(Scheme::sentry), "the integration's client secret", "only for published apps", DOCS),
    row("shopify", Plain(Scheme::shopify), "the app's client secret", "4 h", LIBRARY),
    row("slack", Plain(Scheme::slack), "the app's signing secret", "6 min", LIBRARY),
    row("sns", SNS, "none: the key is fetched", "1 min, or up to 1 h", LIBRARY),
    row("square", Plain(Scheme::square), "the subscription's signature key", "24 h", LIBRARY),
    row("stripe", Plain(Scheme::stripe), "the endpoint's whsec_ signing secret", "3 days", LIBRARY),
    row("stytch", Plain(Scheme::stytch), "the endpoint's whsec_ secret", "yes, through Svix", DOCS),
    row("supabase", Plain(Scheme::supabase), "the hook's v1,whsec_ secret", "only after 429 or 503, within 5 s", LIBRARY),
    row("teams", Plain(Scheme::teams), "the outgoing webhook's security token", "unknown", DOCS),
    row("telegram", Plain(Scheme::telegram), "the secret_token that you set", "24 h", LIBRARY),
    row("telnyx", Plain(Scheme::telnyx), "the account's public key", "only JSON events, 3 tries", LIBRARY),
    row("twilio", Plain(Scheme::twilio), "the auth token, or a shared key's secret", "only Event Streams, unless you turn it on", LIBRARY),
    row("twitch", Plain(Scheme::twitch), "the one that you set on the subscription", "yes, for an unknown time", LIBRARY),
    row("typeform", Plain(Scheme::typeform), YOUR_OWN, "10 h", DOCS),
    row("vercel", Plain(Scheme::vercel), "the webhook's secret, or the client secret", "24 h", LIBRARY),
    row("woocommerce", Plain(Scheme::woocommerce), YOUR_OWN, "never", LIBRARY),
    row("workos", Plain(Scheme::workos), "the endpoint's secret", "3 days", LIBRARY),
    row("xero", Plain(Scheme::xero), "the webhook key", "24 h", DOCS),
    row("zendesk", Plain(Scheme::zendesk), "the webhook's signing secret", "only after a timeout, 409, 429 or 503", DOCS),
    row("zoom", Plain(Scheme::zoom), "the app's secret token", "85 min", LIBRARY),
];

const fn row(
    name: &'static str,
    make: Constructor,
    secret: &'static str,
    retries: &'static str,
    confirmed_by: &'static str,
) -> CatalogRow {
    CatalogRow {
        name,
        aliases: &[],
        make,
        secret,
        retries,
        confirmed_by,
    }
}

impl CatalogRow {
    const fn also(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}
