//! `send`: signs a delivery and posts it.

use std::path::PathBuf;

use anstream::println;
use serde_json::json;

use crate::client::{Answer, Target};
use crate::options::{self, MAX_BODY_BYTES, Options};
use crate::output::{BAD, GOOD, printable};
use crate::{Error, curl, events};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Send these bytes, or standard input for -, in place of a test event
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// The body's Content-Type [default: the sender's usual one]
    #[arg(long, value_name = "TYPE", requires = "body")]
    content_type: Option<String>,
    /// The delivery's id [default: a new one]
    #[arg(long)]
    id: Option<String>,
    /// Sign it as this old; a negative age is in the future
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
    /// Print a curl command, and send nothing
    #[arg(long, conflicts_with = "repeat")]
    curl: bool,
}

/// True if every answer was 2xx.
pub fn run(args: &Args, options: &Options) -> Result<bool, Error> {
    let signer = args.target.signer(options, &options.secrets()?)?;
    let body = args
        .body
        .as_ref()
        .map(|path| options::read(path, MAX_BODY_BYTES))
        .transpose()?;
    let id = args
        .id
        .clone()
        .unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let mut signer = events::one_event(&signer, Some(&id), args.age);
    if let Some(content_type) = &args.content_type {
        signer = signer.with_content_type(content_type);
    }
    let request = match (body, &args.redelivery_of) {
        (Some(body), _) => signer.sign(body)?,
        (None, Some(root)) if events::has_redelivery_root(&options.scheme) => {
            events::redelivery(&signer, root)?
        }
        (None, Some(_)) => {
            return Err(
                "--redelivery-of is for linkharbor; other senders retry under the same --id".into(),
            );
        }
        (None, None) => signer.sign_test_event()?,
    };

    if args.curl {
        let command = curl::command(&args.target.url_for(&request)?, &request);
        println!(
            "{}",
            if options.json {
                json!({ "id": id, "curl": command }).to_string()
            } else {
                command
            }
        );
        return Ok(true);
    }
    if !options.json {
        println!(
            "sending {} bytes as {}, id {}",
            request.body().len(),
            options.scheme.name(),
            printable(&id)
        );
    }
    let mut all_acknowledged = true;
    for _ in 0..args.repeat {
        let answer = args.target.post(&request)?;
        all_acknowledged &= answer.status.is_success();
        print(&answer, &id, options.json);
    }
    Ok(all_acknowledged)
}

fn print(answer: &Answer, id: &str, as_json: bool) {
    let Answer {
        status,
        time,
        body,
        location,
    } = answer;
    if as_json {
        println!(
            "{}",
            json!({ "id": id, "status": status.as_u16(), "seconds": time.as_secs_f64(), "body": body, "location": location })
        );
        return;
    }
    let style = if status.is_success() { GOOD } else { BAD };
    println!(
        "{style}{status}{style:#} in {:.1} ms",
        time.as_secs_f64() * 1e3
    );
    if let Some(location) = location.as_ref().filter(|_| status.is_redirection()) {
        println!(
            "  not followed, since senders follow no redirect: {}",
            printable(location)
        );
    }
    if !body.is_empty() {
        println!("  {}", printable(body));
    }
}
