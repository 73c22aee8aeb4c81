//! Which headers pass through the gateway.

use http::header::CONNECTION;
use http::{HeaderMap, HeaderName};
use tower_webhook::Scheme;

/// These describe one connection, and not the message.
pub const HOP_BY_HOP: &[&str] = &[
    "connection",
    "content-length",
    "keep-alive",
    "proxy-authenticate",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Frameworks and proxies choose a host, a route or a method by these, and trust them from a proxy.
/// No sender signs them. `accept-encoding` would make the text of a failure unreadable.
const NOT_FORWARDED: &[&str] = &[
    "accept-encoding",
    "expect",
    "forwarded",
    "host",
    "proxy",
    "x-host",
    "x-real-ip",
];
const NOT_FORWARDED_PREFIXES: &[&str] = &[
    // Our signature has these two spellings, and Svix's libraries read the first one first.
    "svix-",
    "webhook-",
    "x-envoy-",
    "x-forwarded-",
    "x-http-method",
    "x-method-",
    "x-middleware-",
    "x-original-",
    "x-rewrite-",
];

/// The sender's headers that the application gets.
pub fn of_request(headers: &HeaderMap, scheme: &Scheme) -> HeaderMap {
    end_to_end(headers, |name| {
        let text = name.as_str();
        // PHP and WSGI read `webhook_id` and `webhook.id` as `webhook-id`.
        let is_plain = text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let respelt = (!is_plain).then(|| text.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        let text = respelt.as_deref().unwrap_or(text);
        !scheme.is_credential(name)
            && !HOP_BY_HOP.contains(&text)
            && !NOT_FORWARDED.contains(&text)
            && !NOT_FORWARDED_PREFIXES
                .iter()
                .any(|prefix| text.starts_with(prefix))
    })
}

/// The application's headers that a sender gets.
pub fn of_response(headers: &HeaderMap) -> HeaderMap {
    end_to_end(headers, |name| !HOP_BY_HOP.contains(&name.as_str()))
}

fn end_to_end(headers: &HeaderMap, passes: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let mut kept = HeaderMap::with_capacity(headers.len() + 6);
    for (name, value) in headers.iter().filter(|(name, _)| passes(name)) {
        kept.append(name, value.clone());
    }
    let lists = headers.get_all(CONNECTION).iter();
    for name in lists.flat_map(|list| list.to_str().unwrap_or_default().split(',')) {
        kept.remove(name.trim());
    }
    kept
}
