//! What start-up and `--check` say about an endpoint.

use std::{fmt, io};

use anstream::println;
use serde::Serialize;
use serde_json::json;
use tower_webhook::store::DatabaseUrl;

use super::output;

#[derive(Serialize)]
pub struct Summary {
    pub path: String,
    pub scope: String,
    pub scheme: String,
    /// The name that was given for the scheme, such as `clerk` for `standard`.
    pub sender: String,
    /// `inbox` or `direct`.
    pub mode: &'static str,
    #[serde(skip)]
    pub is_all_direct: bool,
    /// The requests that are not stored, in words.
    pub direct_requests: Option<String>,
    pub store: Option<String>,
    pub forward: String,
    /// What tells a replica from another application's gateway: `forward`, unless it has a name.
    #[serde(skip)]
    pub service: String,
    pub signed: bool,
    /// Whether its events or its keys are in the inbox's database.
    #[serde(skip)]
    pub uses_inbox: bool,
    /// How many connections to the application its worker may open.
    #[serde(skip)]
    pub worker_concurrency: usize,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            path,
            scope,
            scheme,
            forward,
            ..
        } = self;
        let way = if self.is_all_direct {
            "directly"
        } else {
            "through the inbox"
        };
        let signed = if self.signed {
            "signed"
        } else {
            "with no signature"
        };
        write!(
            f,
            "{path} (scope {scope}) forwards {scheme} events {way} to {forward}, {signed}"
        )?;
        if let Some(requests) = &self.direct_requests {
            write!(f, "; {requests} go directly and are not stored")?;
        }
        if let Some(store) = &self.store {
            write!(f, "; its store is {store}")?;
        }
        Ok(())
    }
}

pub fn print_check(
    endpoints: &[Summary],
    inbox: Option<DatabaseUrl>,
    as_json: bool,
) -> io::Result<()> {
    let inbox = inbox.map(|url| url.to_string());
    if as_json {
        return output::json_line(
            &json!({ "valid": true, "inbox": inbox, "endpoints": endpoints }),
        );
    }
    endpoints.iter().for_each(|endpoint| println!("{endpoint}"));
    if let Some(inbox) = inbox {
        println!("The inbox is {inbox}");
    }
    println!("The settings are valid. No database and no application was contacted.");
    Ok(())
}
