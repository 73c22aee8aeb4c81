//! The console, and the diagnosis that it shows.
//!
//! - No query, form, cookie or other header causes a 5xx, a redirect to another site, or markup in
//!   a page. A stranger sees no event, and only the operator changes anything.
//! - A sender's request comes out of the inbox as it went in, its page shows the body as text that
//!   says the same, and a search by type agrees with an independent matcher.
//! - The diagnosis agrees with the verifier, explains each usual mistake, and explains nothing
//!   about a request that was signed with another secret.

#![no_main]

use std::sync::{LazyLock, Mutex};

use arbitrary::Arbitrary;
use axum::Router;
use axum::routing::any;
use base64::prelude::*;
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Uri};
use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use tower::{Layer, ServiceExt};
use tower_webhook::inbox::{Filter, TestInbox};
use tower_webhook::{Body, DedupKey, Diagnoser, Scheme, Signer, WebhookLayer};
use tower_webhook_fuzz::inbox::{
    EXPORT, MARKUP, OPERATOR, READER, block_on, console, export, get, import, visit,
};
use tower_webhook_fuzz::{ORIGIN, Pair, SECRET, Splice, expand, fits, lossy, now, pick, spliced};

const PATHS: &str = "/ /pause /resume /events /events/1 /events/1/body /events/1/retry /events/retry /events/replay \
    /events/delete /dead /rejected /rejected/1 /rejected/1/delete /sign-in /sign-out /api/stats /api/pause /api/events \
    /api/events/1 /api/events/retry /api/events/delete /api/dead /api/rejected /api/rejected/1 /events/ /api/events/";
const PARAMETERS: &str = "endpoint scope state type tenant key since until contains text cause ignored from limit \
    done next token all dry_run count last_id time show_query";
const HEADERS: &str = "content-type cookie authorization host origin sec-fetch-site forwarded x-forwarded-host \
    x-forwarded-port x-forwarded-prefix x-forwarded-proto x-a";
const WORDS: [&[u8]; 11] = [
    MARKUP.as_bytes(),
    b"shop",
    b"dead",
    b"true",
    b"2026-11-01",
    b"9223372036854775807",
    b"application/x-www-form-urlencoded",
    b"http://localhost",
    br#"{"a":["/<","#,
    br#""\u00e9"]}"#,
    "\u{202e}".as_bytes(),
];

type Pairs<'a> = Vec<(u8, &'a [u8])>;

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    Visit(Visit<'a>),
    Event(Event<'a>),
    Rejected(u8, Damage, Pairs<'a>, &'a [u8]),
}

#[derive(Arbitrary, Debug)]
struct Visit<'a> {
    visitor: Visitor<'a>,
    is_post: bool,
    path: (u8, Option<&'a [u8]>),
    query: Pairs<'a>,
    headers: Pairs<'a>,
    form: Option<Vec<Splice<'a>>>,
}

#[derive(Arbitrary, Debug)]
enum Visitor<'a> {
    Operator,
    Reader,
    /// With edits to the cookie of a reader's session.
    Session(Vec<Splice<'a>>),
    Stranger,
}

#[derive(Arbitrary, Debug)]
struct Event<'a> {
    is_signed: bool,
    uri: &'a [u8],
    headers: Pairs<'a>,
    event_type: &'a str,
    pattern: &'a str,
    body: &'a [u8],
}

#[derive(Arbitrary, Debug, PartialEq)]
enum Damage {
    None,
    OtherSecret,
    NewlineAdded,
    Crlf,
    Bom,
    Base64,
    Indented,
    Compacted,
}

/// An inbox, and its console.
struct Site(TestInbox, Router);

fn headers(pairs: &Pairs<'_>) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    pairs.iter().filter_map(|(name, value)| {
        let value = HeaderValue::from_bytes(&expand(value, &WORDS)).ok()?;
        Some((HeaderName::from_static(pick(HEADERS, *name)), value))
    })
}

/// Returns whether the inbox is as it was.
async fn check_visit(Site(inbox, console): &Site, input: Visit<'_>) -> bool {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, value) in input.query {
        query.append_pair(pick(PARAMETERS, name), &lossy(value, &WORDS));
    }
    let rest = lossy(input.path.1.unwrap_or_default(), &WORDS);
    let uri = format!("{}{rest}?{}", pick(PATHS, input.path.0), query.finish());
    let form = input.form.map_or(Vec::new(), |edits| {
        spliced(format!("token={READER}").as_bytes(), &edits, &WORDS)
    });
    // The fuzzer may find a token in this binary.
    let has_token = |text: &[u8]| {
        let mut pairs = form_urlencoded::parse(text);
        pairs.any(|(_, value)| value.contains(READER) || value.contains(OPERATOR))
    };
    let may_sign_in = has_token(&form) || has_token(uri.as_bytes());

    let mut request = Request::builder().uri(uri);
    let mut is_known = true;
    match &input.visitor {
        Visitor::Operator => {
            request = request.header("authorization", format!("Bearer {OPERATOR}"))
        }
        Visitor::Reader => request = request.header("authorization", format!("Bearer {READER}")),
        Visitor::Session(edits) => {
            let response = get(console, &format!("/?token={READER}")).await;
            let cookie = response.headers()["set-cookie"].to_str().unwrap();
            let cookie = cookie.split(';').next().unwrap();
            let edited = spliced(cookie.as_bytes(), edits, &WORDS);
            is_known = lossy(&edited, &[]).contains(cookie.split_once('=').unwrap().1);
            request = request.header("cookie", edited);
        }
        Visitor::Stranger => is_known = false,
    }
    for (name, value) in headers(&input.headers) {
        if lossy(value.as_bytes(), &[]).contains("the-token-of") {
            return true;
        }
        request = request.header(name, value);
    }
    let method = if input.is_post { "POST" } else { "GET" };
    let request = request.header("host", "localhost").method(method);
    let Ok(request) = request.body(Body::from(form)) else {
        return true;
    };
    let is_public = ["/sign-in", "/console.css", "/console.js", "/icon.svg"];
    let is_public = is_public.contains(&request.uri().path());

    let before = match input.is_post {
        true => Some(export(inbox).await),
        false => None,
    };
    let response = visit(console, request).await;
    let status = response.status();
    assert!(!status.is_server_error(), "{response:?}");
    assert!(is_known || is_public || may_sign_in || matches!(status.as_u16(), 401 | 403));
    assert!(is_known || may_sign_in || !response.headers().contains_key("set-cookie"));
    if let Some(location) = response.headers().get("location") {
        let site = url::Url::parse("http://localhost/").unwrap();
        let next = site.join(location.to_str().unwrap()).unwrap();
        assert_eq!(next.origin(), site.origin());
    }
    let has_changed = before.is_some() && before != Some(export(inbox).await);
    assert!(
        !has_changed || matches!(input.visitor, Visitor::Operator) && !status.is_client_error()
    );
    !has_changed
}

async fn check_event(Site(inbox, console): &Site, endpoint: &Router, event: Event<'_>) {
    static SIGNERS: LazyLock<[Signer; 2]> = LazyLock::new(|| {
        ["another secret", SECRET].map(|secret| Signer::new(Scheme::github(), [secret]).unwrap())
    });
    let body = Bytes::from(expand(event.body, &WORDS));
    let (Ok(uri), Ok(event_type)) = (
        Uri::try_from([b"/", &expand(event.uri, &WORDS)[..]].concat()),
        HeaderValue::from_str(event.event_type),
    ) else {
        return;
    };
    let mut sent = SIGNERS[usize::from(event.is_signed)]
        .sign(body.clone())
        .unwrap();
    *sent.uri_mut() = uri;
    sent.headers_mut().remove("content-type");
    sent.headers_mut().insert("x-github-event", event_type);
    for (name, value) in headers(&event.headers) {
        sent.headers_mut().append(name, value);
    }
    let response = endpoint.clone().oneshot(sent.clone().map(Body::from)).await;
    let status = response.unwrap().status();
    assert_eq!(status, if event.is_signed { 200 } else { 401 });

    let (path, stored) = if event.is_signed {
        let stored = inbox.list(&Filter::all(), 1).await.unwrap().remove(0);
        let pattern = event.pattern.trim();
        if let Some(event_type) = &stored.event_type
            && !pattern.contains('\0')
        {
            let found = inbox.ids(&Filter::all().event_type_pattern(pattern)).await;
            assert_eq!(!found.unwrap().is_empty(), fits(pattern, event_type));
        }
        let request = inbox.request(stored.id).await.unwrap().unwrap();
        (format!("/events/{}", stored.id), request)
    } else {
        inbox.run_until_idle().await.unwrap();
        let stored = inbox.rejected(&Filter::all(), 1).await.unwrap().remove(0);
        (format!("/rejected/{}", stored.id), stored.request)
    };
    for credential in ["authorization", "cookie"] {
        sent.headers_mut().remove(credential);
    }
    assert_eq!(
        (stored.uri(), stored.headers(), stored.body()),
        (sent.uri(), sent.headers(), sent.body())
    );

    let page = get(console, &path).await;
    assert_eq!(page.status(), 200);
    check_page(str::from_utf8(page.body()).unwrap(), &body);
    match event.is_signed {
        true => assert_eq!(inbox.delete(&Filter::all()).await.unwrap(), 1),
        false => assert_eq!(inbox.delete_rejected(&Filter::all()).await.unwrap(), 1),
    }
}

fn check_page(page: &str, body: &[u8]) {
    let is_hidden = |c: char| c == '\u{202e}' || c.is_control() && !"\n\r\t".contains(c);
    assert!(!page.contains(is_hidden), "{page}");
    let Some((before, rest)) = page.split_once(r#"aria-label="The body">"#) else {
        return assert!(body.is_empty() || page.contains("with its fields decoded"));
    };
    let mut shown = rest.split_once("</pre>").unwrap().0.to_owned();
    assert!(!shown.contains(['<', '"']));
    for c in ['<', '>', '"', '\'', '&'] {
        shown = shown.replace(&format!("&#{};", u32::from(c)), &c.to_string());
    }
    let note = before.rsplit_once("The body is ").unwrap().1;
    if note.contains("binary data") {
        let pairs = shown
            .lines()
            .flat_map(|line| line[6..54].split_whitespace());
        let bytes = Vec::from_iter(pairs.map(|hex| u8::from_str_radix(hex, 16).unwrap()));
        assert_eq!(bytes, body[..body.len().min(512)]);
    } else if shown.contains(r"\u{") {
        // A character without a shape has been spelled out.
    } else if note.contains("JSON") {
        let value = |json| serde_json::from_slice::<Value>(json).ok();
        assert_eq!(value(shown.as_bytes()), value(body));
    } else if note.contains("of text") {
        assert_eq!(shown.as_bytes(), body);
    }
}

fn check_diagnosis(choice: u8, damage: Damage, more_headers: &Pairs<'_>, body: &[u8]) {
    let names = "github stripe standard slack shopify square twilio hubspot";
    let Pair {
        scheme,
        signer,
        verifier,
    } = Pair::named(pick(names, choice));
    let json = serde_json::from_slice::<Value>(body).ok();
    let layouts = json.map(|json| [format!("{json}"), format!("{json:#}")].map(Vec::from));
    let (signed, sent): (Vec<u8>, Vec<u8>) = match (&damage, layouts) {
        (Damage::NewlineAdded, _) => (body.into(), [body, b"\n"].concat()),
        (Damage::Bom, _) => (body.into(), [b"\xEF\xBB\xBF", body].concat()),
        (Damage::Base64, _) => (body.into(), BASE64_STANDARD.encode(body).into()),
        (Damage::Crlf, _) => {
            let text = lossy(body, &[]).replace('\r', "");
            (text.clone().into(), text.replace('\n', "\r\n").into())
        }
        (Damage::Indented, Some([compact, indented])) => (compact, indented),
        // The diagnosis gives up on a layout that is many times longer than the body.
        (Damage::Compacted, Some([compact, indented])) if indented.len() < 4096 => {
            (indented, compact)
        }
        _ => (body.into(), body.into()),
    };
    let Ok(request) = signer.sign(signed) else {
        return;
    };
    let mut request = request.map(|_| Bytes::from(sent));
    for (name, value) in headers(more_headers).filter(|(name, _)| name != "content-type") {
        request.headers_mut().append(name, value);
    }

    let is_foreign = damage == Damage::OtherSecret;
    let secret = SECRET.replace("dGhl", if is_foreign { "AAAA" } else { "dGhl" });
    let diagnoser = Diagnoser::new(scheme.clone(), [secret]).unwrap();
    let found = diagnoser.public_origin(ORIGIN).diagnose(&request, now());
    let found = found.unwrap();
    let verifies = !is_foreign && verifier.verify(&request).is_ok();
    assert_eq!(found.verdict.is_ok(), verifies);
    // UTF-16 is named by how the body looks, whatever the signature.
    let code = found.mistake.as_ref().map(|mistake| mistake.code);
    match is_foreign {
        true => assert!(matches!(code, None | Some("utf16")), "{found:?}"),
        false => assert_eq!(code.is_none(), verifies, "{found:?}"),
    }
}

async fn empty_site() -> Site {
    let inbox = TestInbox::new().await.unwrap();
    let console = console(&inbox);
    Site(inbox, console)
}

fuzz_target!(|input: Input<'_>| match input {
    Input::Visit(visit) => {
        static FILLED: Mutex<Option<Site>> = Mutex::new(None);
        let mut filled = FILLED.lock().unwrap();
        let site = filled.get_or_insert_with(|| {
            let site = block_on(empty_site());
            block_on(import(&site.0, EXPORT.as_bytes())).unwrap();
            site
        });
        if !block_on(check_visit(site, visit)) {
            *filled = None;
        }
    }
    Input::Event(event) => {
        static RECEIVING: LazyLock<(Site, Router)> = LazyLock::new(|| {
            block_on(async {
                let site = empty_site().await;
                let scheme = Scheme::github().with_dedup_key(DedupKey::danger_none());
                let layer = WebhookLayer::builder(scheme)
                    .secrets([SECRET])
                    .scope("shop");
                let layer = site.0.receive_only(layer.build().unwrap()).unwrap();
                let endpoint = layer.layer(any::<_, _, ()>(async || ()));
                (site, Router::new().fallback_service(endpoint))
            })
        });
        let (site, endpoint) = &*RECEIVING;
        block_on(check_event(site, endpoint, event));
    }
    Input::Rejected(choice, damage, headers, body) => {
        check_diagnosis(choice, damage, &headers, &expand(body, &WORDS));
    }
});
