//! Finds an event by any of the ids that a person may have for it.

use std::fmt::Display;

use bytes::Bytes;
use http::Request;
use tower_webhook::inbox::{Event, EventIds, Filter, Inbox};
use tower_webhook::{Preset, Scheme};

use super::list::for_each_page;
use crate::error::Error;
use crate::views::progress;
use crate::webhook_id;

/// The most events that an error names.
const MAX_NAMED: u32 = 10;
/// A list has only this many characters of a dedup key, and none that is NUL.
const LISTED_KEY: usize = 1000;

/// `id` is the inbox's id, or else the sender's, or else the gateway's `webhook-id`.
pub async fn event(inbox: &Inbox, id: &str, scheme: &Scheme) -> Result<Option<Event>, Error> {
    if let Ok(number) = id.parse()
        && let Some(event) = inbox.event(number).await?
    {
        return Ok(Some(event));
    }
    let mut events =
        progress::searching(inbox.list(&Filter::new().sender_id(id), MAX_NAMED)).await?;
    if events.is_empty() && webhook_id::is_well_formed(id) {
        events = forwarded_as(inbox, id, scheme).await?;
    }
    if events.len() > 1 {
        let name = |event: &Event| format!("{} (in the scope {})", event.id, event.scope);
        let names: Vec<String> = events.iter().map(name).collect();
        let names = names.join(", ");
        return Err(format!("several events have the id {id}; choose one of {names}").into());
    }
    Ok(events.pop())
}

pub fn no_such_event(id: impl Display) -> String {
    format!("the inbox has no event {id}; a done event is purged after some time")
}

/// Gives the event the key that its handler gets.
pub fn complete_key(event: &mut Event, request: &Request<Bytes>) {
    if let Some(EventIds { dedup_key, .. }) = request.extensions().get() {
        event.dedup_key.clone_from(dedup_key);
    }
}

/// A `webhook-id` is a hash that the inbox does not store, so this derives the id of each event.
/// The hash includes the scheme's name. For a scope that has no record, every preset is tried.
async fn forwarded_as(inbox: &Inbox, id: &str, scheme: &Scheme) -> Result<Vec<Event>, Error> {
    let records = inbox.scopes().await?;
    let presets: Vec<Preset> = Preset::all().collect();
    let has_id = |event: &Event| match records.iter().find(|it| it.scope == event.scope) {
        Some(record) => webhook_id::of_event(&record.scheme, event) == id,
        None => {
            let mut schemes = presets.iter().map(|it| it.name()).chain([scheme.name()]);
            schemes.any(|scheme| webhook_id::of_event(scheme, event) == id)
        }
    };
    let may_be_cut =
        |key: &String| key.len() >= LISTED_KEY || key.contains(char::REPLACEMENT_CHARACTER);
    let mut found = Vec::new();
    let search = |events: &[Event]| {
        let may_have_id =
            |event: &&Event| has_id(event) || event.dedup_key.as_ref().is_some_and(may_be_cut);
        found.extend(events.iter().filter(may_have_id).cloned());
        Ok(())
    };
    for_each_page(inbox, Filter::new(), false, None, search).await?;
    for event in &mut found {
        if let Some(request) = inbox.request(event.id).await? {
            complete_key(event, &request);
        }
    }
    found.retain(has_id);
    Ok(found)
}
