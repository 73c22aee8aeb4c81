//! `send`: signs a delivery and posts it.

use std::path::PathBuf;
use std::time::Duration;

use anstream::{eprintln, println};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request};
use serde_json::{Value, json};
use tower_webhook::{Delivery, Signer};

use crate::cli::client::Destination;
use crate::cli::curl;
use crate::cli::events;
use crate::cli::handshakes;
use crate::cli::options::{self, CommonOptions};
use crate::error::Error;
use crate::views::output::{self, printable, with};

#[derive(clap::Args)]
pub struct SendArgs {
    #[command(flatten)]
    target: Destination,
    /// Send this file instead of a test event; - is standard input
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// The body's Content-Type [default: the sender's usual one]
    #[arg(long, value_name = "TYPE", requires = "body")]
    content_type: Option<String>,
    /// The delivery's id [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// Sign with a timestamp this many seconds in the past; a negative number means the future
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 0,
        allow_negative_numbers = true
    )]
    age: i32,
    /// Send the same delivery this many times
    #[arg(long, value_name = "TIMES", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// Send a LinkHarbor redelivery of the delivery with this id
    #[arg(long, value_name = "ROOT", conflicts_with = "body")]
    redelivery_of: Option<String>,
    /// The event's type, such as push or orders/create [default: a test type]
    #[arg(long = "type", visible_alias = "event-type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Another header, such as 'X-Shopify-Shop-Domain: a.myshopify.com'; it can be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE", value_parser = options::parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// Send the sender's handshake instead of a delivery, and check the answer
    #[arg(long, conflicts_with_all = ["body", "id", "age", "repeat", "redelivery_of", "event_type", "header"])]
    handshake: bool,
    /// Print a curl command, and send nothing
    #[arg(long, conflicts_with = "repeat")]
    curl: bool,
}

/// True if every answer was 2xx.
pub fn run(args: &SendArgs, options: &CommonOptions) -> Result<bool, Error> {
    let secrets = options.secrets()?;
    let signer = args.target.signer(options, &secrets)?;
    if args.handshake {
        return handshakes::send(&args.target, &signer, options, args.curl);
    }
    let chosen_id = args
        .id
        .clone()
        .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let request = args.request(
        &events::one_event(&signer, Some(&chosen_id), args.age),
        options,
    )?;

    let verifier = options.verifier(&options.scheme, &args.target.origin());
    let verifier = verifier.secrets(&secrets).window(Duration::MAX).build()?;
    let delivery = verifier.verify(&request).ok();
    let id = args.sent_id(&chosen_id, &request, delivery.as_ref());
    let notes = args.unused_options(id, &request, delivery.as_ref());
    let about = json!({ "id": id, "notes": notes });
    if !options.json {
        notes
            .iter()
            .for_each(|note| eprintln!("note: {}", printable(note)));
    }

    if args.curl {
        let command = curl::command(&args.target.url_for(&request)?, &request);
        if options.json {
            output::json_line(&with(&about, json!({ "curl": command })))?;
        } else {
            println!("{command}");
        }
        return Ok(true);
    }
    if !options.json {
        let id = id.map_or("with no id".to_owned(), |id| {
            format!("id {}", printable(id))
        });
        println!(
            "sending {} bytes as {}, {id}",
            request.body().len(),
            options.scheme.name()
        );
    }
    let mut all_acknowledged = true;
    for _ in 0..args.repeat {
        let answer = args.target.post(&request)?;
        all_acknowledged &= answer.status.is_success();
        if options.json {
            output::json_line(&with(&about, answer.to_json()))?;
        } else {
            answer.print();
        }
    }
    Ok(all_acknowledged)
}

impl SendArgs {
    fn request(&self, signer: &Signer, options: &CommonOptions) -> Result<Request<Bytes>, Error> {
        let mut signer = signer.clone();
        if let Some(content_type) = &self.content_type {
            signer = signer.with_content_type(content_type);
        }
        if let Some(event_type) = &self.event_type {
            signer = signer.with_event_type(event_type);
        }
        for (name, value) in &self.header {
            signer = signer.with_header(name.clone(), value.clone());
        }
        match (&self.body, &self.redelivery_of) {
            (Some(path), _) => Ok(signer.sign(options::read(path)?)?),
            (None, Some(root)) if events::has_redelivery_root(&options.scheme) => {
                events::redelivery(&signer, root)
            }
            (None, Some(_)) => Err(
                "--redelivery-of is for linkharbor; other senders retry with the same --id".into(),
            ),
            (None, None) => Ok(signer.sign_test_event()?),
        }
    }

    /// The chosen id if the request has it, and else the one that a receiver will find.
    fn sent_id<'a>(
        &self,
        chosen: &'a str,
        request: &Request<Bytes>,
        delivery: Option<&'a Delivery>,
    ) -> Option<&'a str> {
        let is_in_header = request.headers().values().any(|value| value == chosen);
        let is_in_test_event = self.body.is_none()
            && String::from_utf8_lossy(request.body()).contains(&Value::from(chosen).to_string());
        if is_in_header || is_in_test_event {
            return Some(chosen);
        }
        delivery?.id().or(delivery?.dedup_key())
    }

    fn unused_options(
        &self,
        id: Option<&str>,
        request: &Request<Bytes>,
        delivery: Option<&Delivery>,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(chosen) = self.id.as_deref().filter(|chosen| id != Some(chosen)) {
            let reason = match id {
                Some(_) => "the request has an id of its own, in its body or its headers",
                None => "this request has no header or field for an id",
            };
            notes.push(format!("--id {chosen} was not used: {reason}"));
        }
        let sent_type =
            delivery.map(|delivery| delivery.event_type().or(delivery.unsigned_event_type()));
        if let Some((chosen, sent)) = self.event_type.as_deref().zip(sent_type)
            && sent != Some(chosen)
        {
            notes.push(format!("--type {chosen} was not used: the type comes from the body or the header that you gave"));
        }
        for (name, value) in &self.header {
            if !request
                .headers()
                .get_all(name)
                .iter()
                .any(|sent| sent == value)
            {
                notes.push(format!(
                    "--header {name} was not used: the signer writes that header"
                ));
            }
        }
        notes
    }
}
