//! The two event formats of AWS's API Gateway.

use http::Request;
use serde_json::Value;

use super::json::{self, decode, form, members};
use super::request::Capture;

pub fn parse(file: &[u8]) -> Result<Capture, String> {
    let event = json::read(file)?;
    if !event["headers"].is_object() && !event["multiValueHeaders"].is_object() {
        return Err("it is JSON, but not a HAR file or an API Gateway event; if it is the body, give it with --body, \
            and the headers with --headers"
            .into());
    }
    let context = &event["requestContext"];
    let method = first_text([&event["httpMethod"], &context["http"]["method"]]);
    // In format 1 only the context's path has the stage, which is part of the URL that the sender called.
    let path = first_text([&event["rawPath"], &context["path"], &event["path"]]);
    let many_or_one = |many: &str, one: &str| match &event[many] {
        Value::Null => &event[one],
        members => members,
    };
    let query = match event["rawQueryString"].as_str() {
        Some(query) => query.to_owned(),
        None => form(members(many_or_one(
            "multiValueQueryStringParameters",
            "queryStringParameters",
        ))),
    };
    let joint = if query.is_empty() { "" } else { "?" };
    let head = Request::builder()
        .method(method.unwrap_or("POST"))
        .uri(format!("{}{joint}{query}", path.unwrap_or("/")));
    let head = json::with_headers(head, members(many_or_one("multiValueHeaders", "headers")))?;
    let body = match &event["body"] {
        Value::Null => Vec::new(),
        Value::String(text) => decode(text, event["isBase64Encoded"] == true)?,
        _ => return Err("its body has been parsed, so the signed bytes are lost".into()),
    };
    Capture::new(head, body)
}

fn first_text<const N: usize>(values: [&Value; N]) -> Option<&str> {
    values.into_iter().find_map(Value::as_str)
}
