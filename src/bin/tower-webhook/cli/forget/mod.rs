//! `forget`: makes a dedup store forget that an event is done.

mod search;

use std::collections::BTreeSet;
use std::time::Duration;

use anstream::println;
use serde_json::json;
use tokio::time::timeout;
use tower_webhook::inbox::Inbox;
use tower_webhook::server::connect_existing_store;
use tower_webhook::store::DatabaseUrl;

use self::search::KeySearch;
use crate::cli::options::{CommonOptions, parse_not_blank};
use crate::error::Error;
use crate::views::output::{self, printable};

const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct ForgetArgs {
    /// The event's dedup key, as shown in the log
    #[arg(value_parser = parse_not_blank)]
    key: String,
    /// The endpoint's scope, which a gateway prints when it starts [default: WEBHOOK_SCOPE, or else the scope that has the event]
    #[arg(long, visible_alias = "endpoint", value_parser = parse_not_blank)]
    scope: Option<String>,
    /// The event's tenant, if the endpoint looks up tenants
    #[arg(long, value_parser = parse_not_blank)]
    tenant: Option<String>,
}

/// True if it has forgotten the event.
#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &ForgetArgs, options: &CommonOptions) -> Result<bool, Error> {
    let scope = args.scope.clone().or(options.config.get("scope")?);
    let mut search = KeySearch::new(
        &args.key,
        args.tenant.as_deref(),
        scope.as_deref(),
        &options.scheme,
    );
    let mut stores = Vec::new();
    for url in urls(options)? {
        let url: DatabaseUrl = url
            .parse()
            .map_err(|error| format!("the store's URL: {error}"))?;
        stores.push(connect_existing_store(&url).await?);
        // Most stores have no inbox beside them.
        if let Ok(inbox) = Inbox::connect_existing(url.as_str()).await {
            search.ask(&inbox).await?;
            inbox.shutdown(Duration::ZERO).await;
        }
    }
    let found_in = timeout(TIME_LIMIT, search.forget_in(&stores)).await;
    let found_in =
        found_in.map_err(|_| format!("the store did not answer in {TIME_LIMIT:?}"))??;

    let detail = match &found_in {
        Some(scope) => format!(
            "forgot {} in the scope {scope}; its next delivery will be handled",
            args.key
        ),
        None => search.describe_miss(),
    };
    match (options.json, &found_in) {
        (false, _) => println!("{}", printable(&detail)),
        (true, Some(_)) if scope.is_some() => output::json_line(&json!({ "forgotten": true }))?,
        (true, _) => {
            output::json_line(&json!({ "forgotten": found_in.is_some(), "detail": detail }))?;
        }
    }
    Ok(found_in.is_some())
}

fn urls(options: &CommonOptions) -> Result<BTreeSet<String>, Error> {
    let given = [options.given("store")?, options.given("inbox")?]
        .into_iter()
        .flatten();
    let urls = BTreeSet::from_iter(given.filter(|url| !url.eq_ignore_ascii_case("off")));
    if urls.is_empty() {
        return Err(
            "no store: give --store URL or --inbox URL, or set WEBHOOK_STORE or WEBHOOK_INBOX"
                .into(),
        );
    }
    Ok(urls)
}
