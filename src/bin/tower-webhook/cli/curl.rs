//! A request as a command for a POSIX shell.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http::{Method, Request, Uri};

use crate::loopback::is_loopback;
use crate::views::output::is_printable;

/// Linux takes at most 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 100_000;

pub fn command(url: &Uri, request: &Request<Bytes>) -> String {
    let mut lines = vec![format!(
        "curl -i --globoff --path-as-is {}",
        quote(url.to_string())
    )];
    if url.host().is_some_and(is_loopback) {
        lines.push("  --noproxy '*'".to_owned());
    }
    match *request.method() {
        Method::POST => {}
        Method::HEAD => lines.push("  --head".to_owned()),
        ref method => lines.push(format!("  -X {}", quote(method.as_str()))),
    }
    for (name, value) in request.headers() {
        let header = [name.as_ref(), &b": "[..], value.as_bytes()].concat();
        lines.push(format!("  -H {}", quote(header)));
    }
    // A terminal or a clipboard would change control characters, and with them the signed bytes.
    match str::from_utf8(request.body()) {
        Ok("") if request.method() != Method::POST => {}
        Ok(text) if text.len() <= MAX_ARGUMENT_BYTES && text.chars().all(is_printable) => {
            lines.push(format!("  --data-raw {}", quote(text)));
        }
        _ => {
            lines.insert(
                0,
                format!(
                    "printf %s {} | base64 -d |",
                    quote(BASE64_STANDARD.encode(request.body()))
                ),
            );
            lines.push("  --data-binary @-".to_owned());
        }
    }
    lines.join(" \\\n")
}

/// One word that stands for exactly these bytes, and has only printable characters.
fn quote(word: impl AsRef<[u8]>) -> String {
    let word = word.as_ref();
    match str::from_utf8(word) {
        Ok(text) if text.chars().all(is_printable) => format!("'{}'", text.replace('\'', r"'\''")),
        // `$'...'` would be shorter, but Debian's `sh` does not have it.
        _ => {
            let escaped = word.iter().map(|&byte| match byte {
                b' '..=b'~' if !br"%'\".contains(&byte) => char::from(byte).to_string(),
                _ => format!(r"\{byte:03o}"),
            });
            format!(r#""$(printf -- '{}')""#, escaped.collect::<String>())
        }
    }
}
