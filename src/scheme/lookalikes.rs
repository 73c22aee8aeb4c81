//! Values from a sender's dashboard that people copy in place of the webhook's secret.
//!
//! Only senders that issue the secret have any. Where the user chooses it, any text can be one.

#[derive(Debug)]
pub(crate) struct Lookalike {
    prefixes: &'static [&'static str],
    /// The rest of a sentence that starts "secret 2".
    pub(crate) fault: &'static str,
}

impl Lookalike {
    pub(crate) fn matches(&self, text: &str) -> bool {
        self.prefixes.iter().any(|prefix| text.starts_with(prefix))
    }
}

pub(super) const STANDARD: &[Lookalike] = &[Lookalike {
    prefixes: &["sk_test_", "sk_live_", "pk_test_", "pk_live_", "sk-proj-"],
    fault: "is an API key; copy the endpoint's signing secret, which starts with whsec_",
}];

pub(super) const STRIPE: &[Lookalike] = &[
    Lookalike {
        prefixes: &[
            "sk_test_", "sk_live_", "rk_test_", "rk_live_", "pk_test_", "pk_live_",
        ],
        fault: "is a Stripe API key; copy the endpoint's signing secret, which starts with whsec_",
    },
    Lookalike {
        prefixes: &["we_"],
        fault: "is the id of a Stripe endpoint; copy its signing secret, which starts with whsec_",
    },
];

pub(super) const SHOPIFY: &[Lookalike] = &[Lookalike {
    prefixes: &["shpat_"],
    fault: "is a Shopify access token; copy the app's client secret",
}];

pub(super) const SLACK: &[Lookalike] = &[Lookalike {
    prefixes: &["xoxb-", "xoxp-", "xapp-"],
    fault: "is a Slack token; copy the app's signing secret",
}];

pub(super) const PADDLE: &[Lookalike] = &[Lookalike {
    prefixes: &["pdl_live_apikey_", "pdl_sdbx_apikey_", "ntfset_"],
    fault: "is a Paddle API key or id; copy the destination's secret key, which starts with pdl_ntfset_",
}];

pub(super) const WORKOS: &[Lookalike] = &[Lookalike {
    prefixes: &["sk_test_", "sk_live_"],
    fault: "is a WorkOS API key; copy the endpoint's secret",
}];

pub(super) const LINEAR: &[Lookalike] = &[Lookalike {
    prefixes: &["lin_api_"],
    fault: "is a Linear API key; copy the webhook's signing secret",
}];

pub(super) const SQUARE: &[Lookalike] = &[Lookalike {
    prefixes: &["sq0atp-", "sq0csp-"],
    fault: "is a Square access token or OAuth secret; copy the subscription's signature key",
}];

pub(super) const HUBSPOT: &[Lookalike] = &[Lookalike {
    prefixes: &["pat-na1-", "pat-eu1-"],
    fault: "is a HubSpot access token; copy the app's client secret",
}];

pub(super) const POLAR: &[Lookalike] = &[Lookalike {
    prefixes: &["polar_oat_"],
    fault: "is a Polar access token; copy the endpoint's secret",
}];
