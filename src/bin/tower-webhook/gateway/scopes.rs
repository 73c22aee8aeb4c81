//! Compares the gateway's scopes with those that the database knows.
//!
//! Events and dedup keys belong to a scope. Two services in one scope take each other's events. An
//! endpoint whose scope changes leaves its pending events behind, and runs handled events again.

use std::collections::BTreeMap;

use tower_webhook::inbox::{Filter, Inbox, Registration, ScopeRecord, State};
use tower_webhook::store::{StoreError, StoreErrorKind};
use tower_webhook::{Preset, WebhookLayer};

use super::config::file::{BadSetting, Mode};
use super::summary::Summary;

/// What the operator has said about scopes.
pub struct ScopeSettings {
    /// Scopes that another process serves, or that are given up.
    pub others: Vec<String>,
    pub takes_over: bool,
}

#[derive(Default)]
struct KnownScope {
    /// A scope has none until a process that keeps records has served it.
    record: Option<ScopeRecord>,
    waiting: u64,
}

/// Records that these endpoints serve their scopes, unless that would lose events or repeat them.
pub async fn claim(
    inbox: &Inbox,
    endpoints: &[(&Summary, &WebhookLayer)],
    settings: &ScopeSettings,
) -> Result<(), BadSetting> {
    let ours: Vec<&Summary> = endpoints.iter().map(|(summary, _)| *summary).collect();
    let known = known_scopes(inbox, &ours).await;
    let known = known.map_err(|error| BadSetting::new("inbox", error))?;
    for (name, scope) in &known {
        if !settings.others.contains(name) {
            refuse_if_left_behind(name, scope, &ours, &known)?;
        }
    }
    for (index, (summary, layer)) in endpoints.iter().enumerate() {
        let registration = Registration::new()
            .sender(&summary.sender)
            .target(&summary.service)
            .take_over(settings.takes_over);
        let registered = inbox.register(layer, registration).await;
        registered.map_err(|error| match error.kind() {
            StoreErrorKind::Config => {
                let cause = format!(
                    "{error}. Give this endpoint a scope of its own with --scope NAME, or with \
                     `scope` in a file. If it replaces that service, start it once with --take-over. \
                     If the two are replicas with different URLs, give both the same --service NAME"
                );
                BadSetting::new("scope", cause).of_endpoint(index)
            }
            _ => BadSetting::new("inbox", error),
        })?;
    }
    Ok(())
}

async fn known_scopes(
    inbox: &Inbox,
    ours: &[&Summary],
) -> Result<BTreeMap<String, KnownScope>, StoreError> {
    let mut known = BTreeMap::<String, KnownScope>::new();
    for record in inbox.scopes().await? {
        let scope = known.entry(record.scope.clone()).or_default();
        scope.record = Some(record);
    }
    // Counting the done events takes long, and matters only when a scope may be new.
    let filter = if ours.iter().all(|it| known.contains_key(&it.scope)) {
        Filter::new().state(State::Pending)
    } else {
        Filter::new()
    };
    for stats in inbox.stats(&filter).await? {
        known.entry(stats.scope).or_default().waiting = stats.pending + stats.running;
    }
    Ok(known)
}

/// Another service's scope stops only a new endpoint. Otherwise two gateways in one folder, which
/// both have pending events after a reboot, would each refuse to start.
fn refuse_if_left_behind(
    name: &str,
    scope: &KnownScope,
    ours: &[&Summary],
    known: &BTreeMap<String, KnownScope>,
) -> Result<(), BadSetting> {
    let waiting = scope.waiting;
    let refuse = |index, field, problem: String| {
        let cause = format!(
            "{problem}. If another process serves that scope, or you have given it up, say so with \
             --other-scopes {name}, or with other_scopes = [{name:?}] in a file"
        );
        Err(BadSetting::new(field, cause).of_endpoint(index))
    };
    if let Some(index) = ours.iter().position(|endpoint| endpoint.scope == name) {
        if ours[index].mode == Mode::Inbox || waiting == 0 {
            return Ok(());
        }
        let problem = format!(
            "the scope {name:?} has pending events ({waiting}), which direct mode would never \
             forward. Run with the inbox until they are done"
        );
        return refuse(index, "mode", problem);
    }

    let record = scope.record.as_ref();
    let was_beside = |endpoint: &&Summary| {
        let own = known.get(&endpoint.scope).and_then(|it| it.record.as_ref());
        own.zip(record)
            .is_some_and(|(own, other)| own.process == other.process)
    };
    let is_served = record.is_some_and(|it| it.is_served);
    if (waiting > 0 || is_served)
        && let Some(index) = ours.iter().position(was_beside)
    {
        let problem = format!(
            "the gateway that had this endpoint also had the scope {name:?} (pending events: \
             {waiting}). Keep that endpoint until its events are done"
        );
        return refuse(index, "scope", problem);
    }

    let is_stranded = waiting > 0 && !is_served;
    let suspect = |endpoint: &&Summary| {
        let is_new = !known.contains_key(&endpoint.scope);
        let is_alike = may_have_served(endpoint, name, record);
        (is_new && is_alike) || (is_stranded && (is_new || is_alike))
    };
    if let Some(index) = ours.iter().position(suspect) {
        let problem = format!(
            "the database has the scope {name:?} (pending events: {waiting}), and this endpoint has \
             the scope {:?}. If it is the same endpoint, keep its events and dedup keys with \
             --scope {name}, or with scope = {name:?} in a file",
            ours[index].scope
        );
        return refuse(index, "scope", problem);
    }
    if is_stranded {
        tracing::warn!(
            scope = name,
            pending = waiting,
            "another service's events are waiting in the inbox until their own gateway starts"
        );
    }
    Ok(())
}

/// Whether the scope `name` may be an earlier scope of this endpoint.
fn may_have_served(endpoint: &Summary, name: &str, record: Option<&ScopeRecord>) -> bool {
    let Some(record) = record else {
        // With --forward, the default scope is the name of the scheme.
        let is_other_scheme = Preset::all().any(|preset| preset.name() == name);
        return name == endpoint.scheme || !is_other_scheme;
    };
    // The name of a scheme, such as `standard`, can stand for any sender that uses it.
    let senders = [&record.sender, &endpoint.sender];
    let is_same_sender = senders[0] == senders[1] || senders.contains(&&endpoint.scheme);
    let is_same_target = record.target.as_ref() == Some(&endpoint.service);
    // A default scope changes by accident. A scope that was named, for another application, does not.
    let has_default_scope = [&endpoint.scheme, &endpoint.path].contains(&&endpoint.scope);
    record.scheme == endpoint.scheme && (is_same_target || is_same_sender && has_default_scope)
}
