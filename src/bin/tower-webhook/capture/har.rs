//! A HAR file. It can be large, so only one of its requests is parsed at a time.

use http::Request;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::{self, decode, form};
use super::request::{Capture, CaptureEntry};

const MAX_ENTRIES: usize = 10_000;

#[derive(Deserialize)]
struct Har<E> {
    log: Log<E>,
}

#[derive(Deserialize)]
struct Log<E> {
    entries: Vec<E>,
}

#[derive(Deserialize)]
struct Exchange<'a> {
    #[serde(borrow)]
    request: &'a RawValue,
}

/// Returns `None` if it is not a HAR file.
pub fn parse(file: &[u8]) -> Result<Option<Vec<CaptureEntry>>, String> {
    // A list of `IgnoredAny` takes no memory, however long it is.
    let Ok(outline) = serde_json::from_slice::<Har<IgnoredAny>>(file) else {
        return Ok(None);
    };
    match outline.log.entries.len() {
        0 => return Err("the HAR file has no entries".into()),
        1..=MAX_ENTRIES => {}
        _ => return Err(format!("the HAR file has over {MAX_ENTRIES} entries")),
    }
    let har: Har<&RawValue> = serde_json::from_slice(file).map_err(json::invalid)?;
    Ok(Some(har.log.entries.into_iter().map(entry).collect()))
}

fn entry(exchange: &RawValue) -> CaptureEntry {
    let exchange: Exchange<'_> =
        serde_json::from_str(exchange.get()).map_err(|_| "it has no request")?;
    let request = json::read(exchange.request.get().as_bytes())?;
    let url = request["url"].as_str().ok_or("it has no URL")?;
    let head = Request::builder()
        .method(request["method"].as_str().unwrap_or("POST"))
        .uri(url);
    // HTTP/2's `:path` and the like are not headers.
    let headers = named_values(&request["headers"]).filter(|(name, _)| !name.starts_with(':'));
    let head = json::with_headers(head, headers)?;
    let content = &request["postData"];
    let body = match content["text"].as_str().filter(|text| !text.is_empty()) {
        Some(text) => decode(text, content["encoding"] == "base64")?,
        None => form(named_values(&content["params"])).into(),
    };
    Capture::new(head, body)
}

/// Reads `[{"name": "name", "value": "value"}]`.
fn named_values(list: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| (item["name"].as_str().unwrap_or_default(), &item["value"]))
}
