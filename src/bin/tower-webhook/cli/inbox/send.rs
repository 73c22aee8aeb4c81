//! `inbox send`.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Request};
use serde_json::json;
use tower_webhook::inbox::{Event, EventIds, Inbox};

use super::find::{self, no_such_event};
use crate::cli::client::Destination;
use crate::cli::options::{CommonOptions, parse_header, parse_not_blank};
use crate::error::Error;
use crate::gateway::{Stamp, forwarded_headers};
use crate::views::output;
use crate::webhook_id;

#[derive(clap::Args)]
pub struct CopyArgs {
    /// The event's id in `inbox list`, its sender's id, or the webhook-id that the gateway gave it
    #[arg(value_parser = parse_not_blank)]
    id: String,
    #[command(flatten)]
    target: Destination,
    /// Sign it as its sender would, with WEBHOOK_SECRETS, for a service that verifies the sender itself
    #[arg(long)]
    as_sender: bool,
    /// Another header, such as 'Authorization: Bearer abc'; it can be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
}

/// True if the answer was 2xx.
pub async fn run(inbox: &Inbox, args: &CopyArgs, options: &CommonOptions) -> Result<bool, Error> {
    let id = args.id.trim();
    let Some(mut event) = find::event(inbox, id, &options.scheme).await? else {
        output::error(&no_such_event(id), options.json);
        return Ok(false);
    };
    let stored = inbox
        .request(event.id)
        .await?
        .ok_or_else(|| no_such_event(id))?;
    find::complete_key(&mut event, &stored);
    let mut records = inbox.scopes().await?.into_iter();
    let scheme = records
        .find(|record| record.scope == event.scope)
        .map(|record| record.scheme);
    let scheme = scheme.unwrap_or_else(|| options.scheme.name().to_owned());
    let mut request = match args.as_sender {
        true => as_sender(stored, &event, &scheme, &args.target, options)?,
        false => as_gateway(stored, &event, &scheme, &args.target, options)?,
    };
    request.headers_mut().extend(args.header.iter().cloned());
    let answer = args.target.post(&request)?;
    match options.json {
        true => output::json_line(&output::with(&json!({ "id": event.id }), answer.to_json()))?,
        false => answer.print(),
    }
    Ok(answer.status.is_success())
}

fn as_gateway(
    stored: Request<Bytes>,
    event: &Event,
    scheme: &str,
    target: &Destination,
    options: &CommonOptions,
) -> Result<Request<Bytes>, Error> {
    let (head, body) = stored.into_parts();
    let mut headers = forwarded_headers(&head.headers, &options.scheme);
    let signer = Stamp::signer(&options.config)?;
    let stamp = Stamp {
        id: &webhook_id::of_event(scheme, event),
        scope: &event.scope,
        attempt: Some(event.attempts.max(1)),
        signer: signer.as_ref(),
    };
    stamp
        .add_to(&mut headers, &head, &body)
        .map_err(|error| error.to_string())?;
    let mut request = Request::post(target.url()).body(body)?;
    *request.headers_mut() = headers;
    Ok(request)
}

/// The stored signature is too old by now, and is made with a secret that a laptop should not have.
fn as_sender(
    stored: Request<Bytes>,
    event: &Event,
    scheme: &str,
    target: &Destination,
    options: &CommonOptions,
) -> Result<Request<Bytes>, Error> {
    let mut config = options.config.clone();
    if !config.is_given("scheme_file") {
        config.set_default("scheme", scheme);
    }
    let options = CommonOptions::new(config, options.json)?;
    let mut signer = target.signer(&options, &options.secrets()?)?;
    let ids: Option<&EventIds> = stored.extensions().get();
    if let Some(id) = ids.and_then(|ids| ids.id.as_ref()) {
        signer = signer.with_id(id);
    }
    if let Some(event_type) = &event.event_type {
        signer = signer.with_event_type(event_type);
    }
    if let Some(content_type) = stored.headers().get(CONTENT_TYPE) {
        signer = signer.with_content_type(content_type.to_str()?);
    }
    let mut request = signer.sign(stored.body().clone())?;
    let mut headers = forwarded_headers(stored.headers(), &options.scheme);
    headers.extend(std::mem::take(request.headers_mut()));
    *request.headers_mut() = headers;
    Ok(request)
}
