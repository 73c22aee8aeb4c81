//! The deliveries that `check` sends, and how to mend an endpoint that fails each.

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};
use tower_webhook::Signer;

use crate::Error;
use crate::client::Target;
use crate::events::{self, edited, one_event};
use crate::options::Options;

const COPIES: usize = 8;
/// Twice the usual window.
const FAR: i32 = 600;

pub struct Case {
    pub name: &'static str,
    pub expect: Expect,
    pub requests: Vec<Request<Bytes>>,
    pub mend: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    /// Sent one after another, each gets 2xx.
    Accepted,
    /// Sent at once, one gets 2xx, and the others 2xx or 503.
    AcceptedOrRetry,
    /// It gets 4xx.
    Refused,
}

impl Expect {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Accepted => "2xx",
            Self::AcceptedOrRetry => "2xx or 503",
            Self::Refused => "4xx",
        }
    }
}

pub fn all(target: &Target, options: &Options, secret: &str) -> Result<Vec<Case>, Error> {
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
    let signature = signature_header(&signer, &signer_with(&[&theirs])?)?;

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
    let mut unsigned = event()?;
    unsigned.headers_mut().remove(&signature);
    let mut truncated = event()?;
    if let Some(value) = truncated.headers_mut().get_mut(&signature) {
        // Twelve characters are whole bytes in both hex and base64, so the rest still decodes.
        *value = HeaderValue::from_bytes(&value.as_bytes()[..value.len() - 12])?;
    }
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
    Ok(vec![
        case(
            "valid",
            Accepted,
            vec![event()?],
            "check the URL, the scheme and the secret, and acknowledge event types that you do not know",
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
            "answer 2xx to an event that is already handled, or the sender goes on retrying",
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
            "claim the event atomically, and give the other copies 2xx once it is handled, or 503",
        ),
        case(
            "stale",
            Refused,
            vec![fresh(FAR).sign_test_event()?],
            "refuse a timestamp from before the window, or a captured request can be replayed",
        ),
        case(
            "future",
            Refused,
            vec![fresh(-FAR).sign_test_event()?],
            "check the window in both directions",
        ),
        case(
            "tampered",
            Refused,
            vec![tampered],
            "compare the signature with one made over the body, and answer 401 when they differ",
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
            "compare whole signatures, and answer 401 to one of another length",
        ),
        case(
            "two signatures",
            Accepted,
            rotating,
            "accept a delivery if any of its signatures matches, or rotating the secret will fail",
        ),
    ])
}

/// The header that changes with the secret and with nothing else.
fn signature_header(signer: &Signer, other: &Signer) -> Result<HeaderName, Error> {
    let sign = |signer: &Signer| {
        signer
            .with_id("id")
            .with_timestamp(std::time::UNIX_EPOCH)
            .sign_test_event()
    };
    let (ours, theirs) = (sign(signer)?, sign(other)?);
    let differs = |name: &&HeaderName| ours.headers().get(*name) != theirs.headers().get(*name);
    Ok(ours
        .headers()
        .keys()
        .find(differs)
        .ok_or("the scheme has no signature header")?
        .clone())
}
