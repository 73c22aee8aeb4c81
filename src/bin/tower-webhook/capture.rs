//! Reads a raw HTTP request as people capture and save it.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, Request};
use httparse::{EMPTY_HEADER, Status};

const MAX_HEADERS: usize = 256;

pub struct Capture {
    /// With the body that a server would have read.
    pub request: Request<Bytes>,
    /// All that follows the head, which is the body if `Content-Length` is out of date.
    pub rest: Bytes,
    /// What is odd about the capture's length.
    pub note: Option<String>,
}

pub fn parse(file: &[u8]) -> Result<Capture, String> {
    let file = file
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(file)
        .trim_ascii_start();
    // httparse's own request parser refuses the `HTTP/2` that tools write here.
    let (line, after_line) = split_line(file).unwrap_or((file, b""));
    let words: Vec<&str> = str::from_utf8(line)
        .unwrap_or_default()
        .split_ascii_whitespace()
        .collect();
    let mut builder = match words[..] {
        [method, target, version] if version.starts_with("HTTP/") => {
            Request::builder().method(method).uri(target)
        }
        _ => {
            return Err(
                "it does not start with a request line, such as POST /webhooks HTTP/1.1, in ASCII or UTF-8".into()
            );
        }
    };

    // A request with no body is often saved without the blank line that ends its head.
    let padded = [after_line, b"\n\n"].concat();
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let (head_len, headers) = match httparse::parse_headers(&padded, &mut headers) {
        Ok(Status::Complete(head)) => head,
        Ok(Status::Partial) => return Err("its head is cut short".into()),
        Err(error) => {
            return Err(format!(
                "its head is malformed ({error}); a blank line must part the headers from the body"
            ));
        }
    };
    for header in headers {
        builder = builder.header(header.name, header.value.trim_ascii());
    }
    let request = builder
        .body(())
        .map_err(|error| format!("its head is malformed ({error})"))?;

    let rest = Bytes::copy_from_slice(after_line.get(head_len..).unwrap_or_default());
    let (body, note) = body(request.headers(), &rest)?;
    Ok(Capture {
        request: request.map(|()| body),
        rest,
        note,
    })
}

fn body(headers: &HeaderMap, rest: &Bytes) -> Result<(Bytes, Option<String>), String> {
    if headers
        .get(TRANSFER_ENCODING)
        .is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
    {
        // Many tools keep the header and show the body already joined.
        return Ok((
            join_chunks(rest).map_or_else(|| rest.clone(), Bytes::from),
            None,
        ));
    }
    let Some(declared) = headers.get(CONTENT_LENGTH) else {
        return Ok((rest.clone(), None));
    };
    let declared: usize = declared
        .to_str()
        .ok()
        .and_then(|text| text.parse().ok())
        .ok_or("its Content-Length is not a number")?;
    let note = (declared != rest.len()).then(|| {
        format!(
            "Content-Length is {declared}, and {} bytes follow the head",
            rest.len()
        )
    });
    Ok((rest.slice(..declared.min(rest.len())), note))
}

fn join_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let (line, after) = split_line(rest).unwrap_or((rest, b""));
        let size =
            usize::from_str_radix(str::from_utf8(line).ok()?.split(';').next()?.trim(), 16).ok()?;
        if size == 0 {
            return Some(body);
        }
        let (chunk, after) = after.split_at_checked(size)?;
        body.extend_from_slice(chunk);
        rest = after
            .strip_prefix(b"\r\n")
            .or_else(|| after.strip_prefix(b"\n"))?;
    }
}

fn split_line(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (line, rest) = text.split_at(text.iter().position(|byte| *byte == b'\n')?);
    Some((line, rest.get(1..)?))
}
