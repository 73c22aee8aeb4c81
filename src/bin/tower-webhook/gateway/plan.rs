//! Checks the settings as a whole, before any database or port is opened.

use super::config::file::{BadSetting, Config, SaveRejected};
use super::config::values::Database;
use super::endpoint::EndpointPlan;
use super::scopes::ScopeSettings;
use super::storage::DatabaseUrl;
use crate::cli::options::var;
use crate::views::report::Reporter;

/// Settings that have passed every check which needs no database and no port.
pub struct Plan {
    pub endpoints: Vec<EndpointPlan>,
    /// There is none if every endpoint is in direct mode, with a store elsewhere.
    pub inbox: Option<DatabaseUrl>,
    pub scopes: ScopeSettings,
    pub save_rejected: Option<SaveRejected>,
}

impl Plan {
    pub fn new(config: &Config, reporter: Reporter) -> Result<Self, BadSetting> {
        let inbox = config.inbox.as_ref().map(Database::url).transpose();
        let inbox = inbox
            .map_err(|error| BadSetting::new("inbox", error))?
            .unwrap_or_default();
        if !inbox.can_hold_inbox() {
            return Err(BadSetting::new(
                "inbox",
                "it must be sqlite://PATH or postgres://...",
            ));
        }
        if config.endpoint.is_empty() {
            return Err(BadSetting::new("endpoint", "there is no [[endpoint]]"));
        }
        let mut endpoints: Vec<EndpointPlan> = Vec::new();
        for (index, endpoint) in config.endpoint.iter().enumerate() {
            let plan = EndpointPlan::new(endpoint, &inbox, reporter);
            let plan = plan.and_then(|plan| unique(plan, &endpoints));
            endpoints.push(plan.map_err(|bad| bad.of_endpoint(index))?);
        }
        let uses_inbox = endpoints
            .iter()
            .any(|endpoint| endpoint.worker.is_some() || endpoint.store.as_ref() == Some(&inbox));
        if uses_inbox && config.inbox.is_none() {
            refuse_new_file_on_platform(&inbox)?;
        }
        Ok(Self {
            endpoints,
            inbox: uses_inbox.then_some(inbox),
            scopes: ScopeSettings {
                others: config.other_scopes.clone().unwrap_or_default().0,
                takes_over: config.takes_over,
            },
            save_rejected: config.save_rejected.clone(),
        })
    }
}

/// A platform that sets `PORT` usually replaces the disk at each deploy.
fn refuse_new_file_on_platform(default: &DatabaseUrl) -> Result<(), BadSetting> {
    if var("PORT").is_none() || default.sqlite_file().is_some_and(|file| file.exists()) {
        return Ok(());
    }
    let postgres = match var("DATABASE_URL") {
        Some(_) => "a postgres:// URL, such as the one in DATABASE_URL,",
        None => "a postgres:// URL,",
    };
    let cause = format!(
        "PORT is set, so the next deploy may replace this disk, and acknowledged events would \
         vanish with a new webhooks.db; set WEBHOOK_INBOX to {postgres} or to a file on a disk \
         that lasts, such as sqlite:///data/webhooks.db"
    );
    Err(BadSetting::new("inbox", cause))
}

fn unique(plan: EndpointPlan, others: &[EndpointPlan]) -> Result<EndpointPlan, BadSetting> {
    let mut others = others.iter().map(|other| &other.summary);
    if others.clone().any(|other| other.path == plan.summary.path) {
        Err(BadSetting::new("path", "an earlier endpoint has this path"))
    } else if others.any(|other| other.scope == plan.summary.scope) {
        Err(BadSetting::new(
            "scope",
            "an earlier endpoint has this scope, and the two would take each other's events",
        ))
    } else {
        Ok(plan)
    }
}
