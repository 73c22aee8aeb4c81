//! The deliveries that `check` sends, and how to fix an endpoint that fails each check.

use bytes::Bytes;
use http::Request;
use tower_webhook::Verifier;

use super::signature::SignaturePlace;
use crate::cli::client::Destination;
use crate::cli::events::{self, edited, one_event};
use crate::cli::options::CommonOptions;
use crate::error::Error;

const COPIES: usize = 8;
/// Twice the usual window, in seconds.
const FAR: u64 = 600;

pub struct Case {
    pub name: &'static str,
    pub expect: Expect,
    pub requests: Vec<Request<Bytes>>,
    pub mend: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    /// The requests are sent one after another, and each must get 2xx.
    Accepted,
    /// The requests are sent at the same time. One must get 2xx, and the others 2xx or 503.
    AcceptedOrRetry,
    /// The request must get 4xx.
    Refused,
}

impl Expect {
    pub fn describe(self, needs_200: bool) -> &'static str {
        match self {
            Self::Accepted if needs_200 => "200",
            Self::AcceptedOrRetry if needs_200 => "200 or 503",
            Self::Accepted => "2xx",
            Self::AcceptedOrRetry => "2xx or 503",
            Self::Refused => "4xx",
        }
    }
}

pub fn all(
    target: &Destination,
    options: &CommonOptions,
    secret: &str,
    reference: &Verifier,
) -> Result<Vec<Case>, Error> {
    use Expect::{Accepted, AcceptedOrRetry, Refused};

    let (ours, theirs) = (secret.to_owned(), options.scheme.generate_secret()?);
    let signer_with = |secrets: &[&String]| {
        target.signer(
            options,
            &secrets.iter().copied().cloned().collect::<Vec<String>>(),
        )
    };
    let signer = signer_with(&[&ours])?;
    let fresh = |age: i32| one_event(&signer, None, age);
    let event = || fresh(0).sign_test_event();
    let stranger = signer_with(&[&theirs])?;
    let signature = SignaturePlace::find(&signer, &stranger)?;
    let far = i32::try_from(FAR.max(2 * options.scheme.window().as_secs()))?;

    let is_json = event()?.body().starts_with(b"{") || event()?.body().starts_with(b"[");
    let non_ascii = edited(&fresh(0), |text| {
        text.replace(
            "Hello",
            if is_json {
                "Grüße, 世界 🦀"
            } else {
                "Gr%C3%BC%C3%9Fe+%F0%9F%A6%80"
            },
        )
    })?;
    let odd_spacing = edited(&fresh(0), |text| match is_json {
        true => {
            text.replace("{\"", "{\n\t \"")
                .replace("\":", "\" :  ")
                .replace("Hello", r"a\/b \u00e9")
                + "\r\n"
        }
        false => text.replace("Hello", "a+b%20c"),
    })?;

    let root = uuid::Uuid::new_v4().to_string();
    let first = one_event(&signer, Some(&root), 2).sign_test_event()?;
    let again = match events::has_redelivery_root(&options.scheme) {
        true => events::redelivery(&fresh(0), &root)?,
        false => one_event(&signer, Some(&root), 0).sign(first.body().clone())?,
    };

    let tampered = event()?.map(|body| {
        String::from_utf8_lossy(&body)
            .replace("Hello", "Hellp")
            .into()
    });
    let unsigned = signature.edit(event()?, |_| None)?;
    // Twelve characters are whole bytes in both hex and base64, so the rest still decodes.
    let truncated = signature.edit(event()?, |text| text.get(..text.len().saturating_sub(12)))?;
    let rotating = vec![
        signer_with(&[&theirs, &ours])?.sign_test_event()?,
        signer_with(&[&ours, &theirs])?.sign_test_event()?,
    ];

    let case = |name: &'static str,
                expect: Expect,
                requests: Vec<Request<Bytes>>,
                mend: &'static str| Case {
        name,
        expect,
        requests,
        mend,
    };
    // If the body is not signed, a changed body cannot show that the endpoint checks the secret.
    let another_secret = reference.verify(&tampered).is_ok().then_some(case(
        "another secret",
        Refused,
        vec![stranger.sign_test_event()?],
        "check the signature against your own secret, and answer 401 when it does not match",
    ));
    let cases = [
        case(
            "valid",
            Accepted,
            vec![event()?],
            "check that the endpoint has this URL, this scheme and this secret, and acknowledge event types that you do not know",
        ),
        case(
            "non-ASCII",
            Accepted,
            vec![non_ascii],
            "verify the body's bytes, with no conversion between character sets",
        ),
        case(
            "odd spacing",
            Accepted,
            vec![odd_spacing],
            "verify the raw body, and not JSON that was parsed and written again",
        ),
        case(
            "duplicate",
            Accepted,
            vec![event()?; 2],
            "answer 2xx to an event that is already handled, or the sender keeps retrying",
        ),
        case(
            "redelivery",
            Accepted,
            vec![first, again],
            "answer 2xx when a handled event is signed and sent again",
        ),
        case(
            "concurrent copies",
            AcceptedOrRetry,
            vec![event()?; COPIES],
            "claim the event atomically, and answer the other copies with 503, or with 2xx once it is handled",
        ),
        case(
            "stale",
            Refused,
            vec![fresh(far).sign_test_event()?],
            "refuse a timestamp that is older than the window, or a captured request can be replayed",
        ),
        case(
            "future",
            Refused,
            vec![fresh(-far).sign_test_event()?],
            "check the window in both directions",
        ),
        case(
            "tampered",
            Refused,
            vec![tampered],
            "compare the signature with one computed from the body, and answer 401 when they differ",
        ),
        case(
            "unsigned",
            Refused,
            vec![unsigned],
            "answer 401 when the signature header is missing",
        ),
        case(
            "truncated signature",
            Refused,
            vec![truncated],
            "compare whole signatures, and answer 401 to a signature of the wrong length",
        ),
        case(
            "two signatures",
            Accepted,
            rotating,
            "accept a delivery if any of its signatures matches, or rotating the secret will fail",
        ),
    ];
    Ok(cases.into_iter().chain(another_secret).collect())
}
