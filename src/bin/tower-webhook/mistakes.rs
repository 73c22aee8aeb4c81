//! The usual causes of a mismatch. Each is named only if undoing it makes the signature match.
//!
//! These are guesses, so they stay out of the library: a receiver that tried them would accept
//! bytes that nobody signed.

use std::io::Read;

use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use base64::prelude::Engine as _;
use bytes::Bytes;
use flate2::read::GzDecoder;
use http::Request;
use serde::de::IgnoredAny;
use tower_webhook::{Scheme, Secrets};

use crate::capture::Capture;
use crate::options::MAX_BODY_BYTES;

pub struct Mistake {
    pub code: &'static str,
    pub explanation: String,
}

/// `matches` tells whether a request's signature is good under a scheme and secrets.
pub fn find(
    capture: &Capture,
    scheme: &Scheme,
    texts: &[String],
    matches: impl Fn(&Scheme, Secrets, &Request<Bytes>) -> bool,
) -> Option<Mistake> {
    let named = |(code, explanation): (&'static str, &str)| Mistake {
        code,
        explanation: explanation.to_owned(),
    };
    let secrets = Secrets::new(scheme, texts).ok()?;

    let body_matches = |body: Vec<u8>| {
        matches(
            scheme,
            secrets.clone(),
            &capture.request.clone().map(|_| body.into()),
        )
    };
    let in_body = BODY_FAULTS.iter().find(|(_, undo)| {
        [capture.request.body(), &capture.rest]
            .into_iter()
            .any(|body| undo(body).into_iter().any(body_matches))
    });
    let in_secret = || {
        SECRET_FAULTS.iter().find(|(_, read)| {
            let mut keys = texts
                .iter()
                .filter_map(|text| Secrets::from_bytes(scheme, read(text)).ok());
            keys.any(|keys| matches(scheme, keys, &capture.request))
        })
    };
    let in_scheme = || {
        let fits = |other: &Scheme| {
            texts
                .iter()
                .filter_map(|text| Secrets::new(other, [text]).ok())
                .any(|secret| matches(other, secret, &capture.request))
        };
        let name = Scheme::presets().find(fits)?.name().to_owned();
        Some(Mistake {
            code: "other_scheme",
            explanation: format!(
                "this is how {name} signs; use --scheme {name}, in the receiver too"
            ),
        })
    };
    in_body
        .map(|(fault, _)| named(*fault))
        .or_else(|| in_secret().map(|(fault, _)| named(*fault)))
        .or_else(in_scheme)
}

/// A code and an explanation, and the candidates for what was really signed, or really the key.
type Fault<T> = ((&'static str, &'static str), fn(&T) -> Vec<Vec<u8>>);

const BODY_FAULTS: &[Fault<[u8]>] = &[
    (
        (
            "content_length",
            "Content-Length is too small, and cuts off the end of the signed body",
        ),
        |body| vec![body.to_vec()],
    ),
    (
        (
            "newline_added",
            "a newline was added to the end of the body after it was signed",
        ),
        |body| {
            [&b"\n"[..], b"\r\n", b"\n\n", b"\r\n\r\n"]
                .iter()
                .filter_map(|end| body.strip_suffix(*end))
                .map(Vec::from)
                .collect()
        },
    ),
    (
        (
            "newline_lost",
            "the signed body ended in a newline, which has been lost",
        ),
        |body| vec![[body, b"\n"].concat(), [body, b"\r\n"].concat()],
    ),
    (
        (
            "crlf_to_lf",
            "the signed body had CRLF line ends, which have been turned into LF",
        ),
        |body| with_line_ends(body, b"\r\n"),
    ),
    (
        (
            "lf_to_crlf",
            "the signed body had LF line ends, which have been turned into CRLF",
        ),
        |body| with_line_ends(body, b"\n"),
    ),
    (
        (
            "json_reformatted",
            "the JSON was pretty-printed or rewritten after it was signed; verify the raw bytes, before any parser",
        ),
        json_layouts,
    ),
    (
        (
            "gzip",
            "the body was signed before it was compressed; decompress it before verifying",
        ),
        |body| {
            let mut plain = Vec::new();
            GzDecoder::new(body)
                .take(MAX_BODY_BYTES)
                .read_to_end(&mut plain)
                .map_or_else(|_| Vec::new(), |_| vec![plain])
        },
    ),
];

const SECRET_FAULTS: &[Fault<str>] = &[
    (
        (
            "secret_not_decoded",
            "the signer used the secret as text, and this scheme decodes it",
        ),
        |text| vec![text.into(), bare(text).into()],
    ),
    (
        (
            "secret_hex_decoded",
            "the signer decoded the secret from hex, and this scheme does not",
        ),
        |text| const_hex::decode(bare(text)).into_iter().collect(),
    ),
    (
        (
            "secret_base64_decoded",
            "the signer decoded the secret from base64, and this scheme does not",
        ),
        |text| {
            [STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT]
                .iter()
                .filter_map(|engine| engine.decode(bare(text)).ok())
                .collect()
        },
    ),
    (
        (
            "secret_newline",
            "the signer's secret has a newline at its end",
        ),
        |text| vec![format!("{text}\n").into(), format!("{text}\r\n").into()],
    ),
];

fn bare(secret: &str) -> &str {
    secret.strip_prefix("whsec_").unwrap_or(secret)
}

/// `body` with every line ended by `end`. An editor may have changed the last one too.
fn with_line_ends(body: &[u8], end: &[u8]) -> Vec<Vec<u8>> {
    let lines: Vec<&[u8]> = body
        .split(|byte| *byte == b'\n')
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .collect();
    let whole = lines.join(end);
    let without_last = whole.strip_suffix(end).map(Vec::from);
    [Some(whole), without_last].into_iter().flatten().collect()
}

/// `body` as the common serializers lay it out: compact, spaced as by Python, and indented.
fn json_layouts(body: &[u8]) -> Vec<Vec<u8>> {
    if serde_json::from_slice::<IgnoredAny>(body).is_err() {
        return Vec::new();
    }
    let layouts = [
        lay_out(body, "", None),
        lay_out(body, " ", None),
        lay_out(body, " ", Some(2)),
        lay_out(body, " ", Some(4)),
    ];
    layouts
        .into_iter()
        .flat_map(|json| [[&json[..], b"\n"].concat(), json])
        .collect()
}

/// Changes only the space between tokens. A parser would also change order, numbers and escapes.
fn lay_out(json: &[u8], space: &str, indent: Option<usize>) -> Vec<u8> {
    const MAX_DEPTH: usize = 32;
    let (mut out, mut depth, mut in_string, mut escaped) = (Vec::new(), 0_usize, false, false);
    let new_line = |depth: usize| {
        indent.map(|width| format!("\n{}", " ".repeat(width * depth.min(MAX_DEPTH))))
    };
    let mut previous = b' ';
    for &byte in json {
        if in_string {
            (in_string, escaped) = (escaped || byte != b'"', !escaped && byte == b'\\');
        } else if byte.is_ascii_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(previous, b'{' | b'['), matches!(byte, b'}' | b']'));
            depth = (depth + usize::from(opened)).saturating_sub(closes.into());
            let gap = match previous {
                _ if opened != closes => new_line(depth),
                b',' => new_line(depth).or_else(|| Some(space.to_owned())),
                b':' => Some(space.to_owned()),
                _ => None,
            };
            out.extend(gap.unwrap_or_default().bytes());
            (in_string, previous) = (byte == b'"', byte);
        }
        out.push(byte);
    }
    out
}
