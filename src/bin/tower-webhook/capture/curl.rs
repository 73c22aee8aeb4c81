//! Reads a curl command. It is never run, and no file that it names is opened.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::Request;
use http::header::CONTENT_TYPE;

use super::request::Capture;
use super::shell;

/// Options that take a value, and change nothing that a sender signs.
const IGNORED: &[&str] = &[
    "-A",
    "--user-agent",
    "-b",
    "--cookie",
    "-e",
    "--referer",
    "-m",
    "--max-time",
    "--connect-timeout",
    "-o",
    "--output",
    "-w",
    "--write-out",
    "-x",
    "--proxy",
    "--noproxy",
    "--resolve",
    "--retry",
    "--cacert",
];
const WITH_VALUE: &[&str] = &[
    "-X",
    "--request",
    "-H",
    "--header",
    "-d",
    "--data",
    "--data-ascii",
    "--data-binary",
    "--data-raw",
    "--json",
    "--url",
    "-u",
    "--user",
];

pub fn is_command(file: &[u8]) -> bool {
    let mut words = without_prompt(file).split(u8::is_ascii_whitespace);
    matches!(words.next(), Some(b"curl" | b"curl.exe" | b"printf"))
}

pub fn parse(file: &[u8]) -> Result<Capture, String> {
    let words = shell::words(without_prompt(file))?;
    let words: Vec<&[u8]> = words.iter().map(Vec::as_slice).collect();
    let (input, arguments) = match &words[..] {
        // `send --curl` writes a body that is not plain text in this way.
        [
            b"printf",
            b"%s",
            text,
            b"|",
            b"base64",
            b"-d",
            b"|",
            b"curl",
            arguments @ ..,
        ] => (BASE64_STANDARD.decode(text).ok(), arguments),
        [b"curl" | b"curl.exe", arguments @ ..] => (None, arguments),
        _ => return Err("it is a command, but not curl".into()),
    };

    let mut head = Request::builder();
    let mut method = None;
    let mut url = None;
    let mut data: Vec<&[u8]> = Vec::new();
    for (option, value) in options(arguments)? {
        match option {
            "-X" | "--request" => method = Some(value),
            "--url" => url = url.or(Some(value)),
            "-H" | "--header" => {
                let mut halves = value.splitn(2, |byte| *byte == b':');
                if let Some((name, value)) = halves.next().zip(halves.next()).filter(|(name, _)| !name.is_empty()) {
                    head = head.header(name.trim_ascii(), value.trim_ascii());
                }
            }
            "-u" | "--user" => head = head.header("authorization", format!("Basic {}", BASE64_STANDARD.encode(value))),
            _ if option == "--data-raw" || !value.starts_with(b"@") => data.push(value),
            _ => data.push(input.as_deref().filter(|_| value == b"@-").ok_or(
                "the command takes its body from a file; give that file with --body, and the headers with --header",
            )?),
        }
    }
    let has_type = head
        .headers_ref()
        .is_some_and(|headers| headers.contains_key(CONTENT_TYPE));
    if !has_type && !data.is_empty() {
        let is_json = arguments.contains(&&b"--json"[..]);
        head = head.header(
            CONTENT_TYPE,
            if is_json {
                "application/json"
            } else {
                "application/x-www-form-urlencoded"
            },
        );
    }
    let method = method.unwrap_or(if data.is_empty() { b"GET" } else { b"POST" });
    let url = String::from_utf8_lossy(url.ok_or("the command has no URL")?);
    let scheme = if url.contains("://") { "" } else { "http://" };
    Capture::new(
        head.method(method).uri(format!("{scheme}{url}")),
        data.join(&b'&'),
    )
}

fn without_prompt(file: &[u8]) -> &[u8] {
    file.strip_prefix(b"$ ").unwrap_or(file)
}

/// The options of `WITH_VALUE`, each with its value. A word that is not an option counts as
/// `--url`.
fn options<'a>(arguments: &[&'a [u8]]) -> Result<Vec<(&'static str, &'a [u8])>, String> {
    let mut arguments = arguments.iter().copied();
    let mut options = Vec::new();
    while let Some(word) = arguments.next() {
        // The value of a short option may follow it without a space, as in `-XPOST`.
        let is_word = |name: &&&str| {
            word == name.as_bytes() || (name.len() == 2 && word.starts_with(name.as_bytes()))
        };
        match WITH_VALUE.iter().chain(IGNORED).find(is_word) {
            Some(name) => {
                let attached = word.get(name.len()..).filter(|rest| !rest.is_empty());
                let value = attached.or_else(|| arguments.next());
                let value = value.ok_or_else(|| format!("the command ends after {name}"))?;
                options.extend((!IGNORED.contains(name)).then_some((*name, value)));
            }
            None if matches!(word, b"-F" | b"--form" | b"--data-urlencode") => {
                return Err(
                    "the command tells curl to build the body, so the signed bytes are not in it"
                        .into(),
                );
            }
            None if word.starts_with(b"-") => {}
            None => options.push(("--url", word)),
        }
    }
    Ok(options)
}
