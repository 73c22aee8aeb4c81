//! The operations that change nothing.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::Request;

use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::handle::Inbox;
use crate::inbox::head::{RejectedHead, StoredHead, from_json};
use crate::inbox::records::{Attempt, Event, HourCount, RejectedCount, RejectedRequest, Stats};

/// Inspecting events. Each of these methods fails if the database cannot be read.
impl Inbox {
    /// Counts the events that match `filter`, by state. Returns one entry for each scope that has
    /// such events, or is paused.
    ///
    /// The inbox keeps the counts for each scope and state. Any other condition makes it read the events.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// for stats in inbox.stats(&Filter::new()).await? {
    ///     println!("{}: {} pending, {} dead", stats.scope, stats.pending, stats.dead);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn stats(&self, filter: &Filter) -> Result<Vec<Stats>, StoreError> {
        self.repository().stats(filter).await
    }

    /// Returns each scope's counts for the last 24 hours, oldest first. An hour in which no event
    /// arrived is left out.
    pub async fn last_day(&self) -> Result<BTreeMap<String, Vec<HourCount>>, StoreError> {
        let mut scopes: BTreeMap<String, Vec<HourCount>> = BTreeMap::new();
        for (scope, count) in self.repository().last_day().await? {
            scopes.entry(scope).or_default().push(count);
        }
        Ok(scopes)
    }

    /// Returns the first `limit` events that match `filter`, ordered by id. The oldest comes first,
    /// unless the filter asks for the [newest](Filter::newest_first).
    ///
    /// Use [`Filter::after_id`] to read them page by page:
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// let mut filter = Filter::new().state(State::Dead);
    /// loop {
    ///     let page = inbox.list(&filter, 100).await?;
    ///     for event in &page {
    ///         println!("{}: {:?}", event.id, event.last_cause);
    ///     }
    ///     let Some(last) = page.last() else { break };
    ///     filter = filter.after_id(last.id);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<Event>, StoreError> {
        self.repository().list(filter, limit).await
    }

    /// Returns the ids of all events that match `filter` at one moment, in ascending order.
    ///
    /// Use it to ask a person before a change. A filter with these [`ids`](Filter::ids) cannot take
    /// an event that arrives or fails while they think.
    pub async fn ids(&self, filter: &Filter) -> Result<Vec<i64>, StoreError> {
        self.repository().ids(filter).await
    }

    /// Returns the event with this id, or `None` if it does not exist or has been purged or
    /// deleted.
    pub async fn event(&self, id: i64) -> Result<Option<Event>, StoreError> {
        Ok(self.list(&Filter::new().ids([id]), 1).await?.pop())
    }

    /// Returns the attempts to handle the event with this id, oldest first.
    pub async fn attempts(&self, id: i64) -> Result<Vec<Attempt>, StoreError> {
        self.repository().attempts(id).await
    }

    /// Returns the request of the event with this id, or `None` if there is no such event.
    ///
    /// The request is as it arrived, except that it has no headers that contain credentials. Its
    /// query is complete, and may contain a token. Its extensions have the
    /// [`EventIds`](crate::inbox::EventIds).
    ///
    /// ```no_run
    /// # use tower_webhook::inbox::Inbox;
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// if let Some(request) = inbox.request(42).await? {
    ///     println!("{} {}: {:?}", request.method(), request.uri(), request.body());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn request(&self, id: i64) -> Result<Option<Request<Bytes>>, StoreError> {
        let Some(row) = self.repository().request(id).await? else {
            return Ok(None);
        };
        from_json::<StoredHead<'_>>(&row.head)?
            .shown_request(row.body)
            .map(Some)
    }

    /// Returns the first `limit` [rejected requests](crate::manual::outages#your-secret-is-wrong) that match the scope,
    /// the times, the text and the ids of `filter`, ordered by id.
    ///
    /// It returns fewer if they add up to 16 MiB, so go on with [`Filter::after_id`] until a page is
    /// empty.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// for rejected in inbox.rejected(&Filter::new().scope("billing"), 20).await? {
    ///     println!("{}: {}", rejected.id, rejected.detail);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn rejected(
        &self,
        filter: &Filter,
        limit: u32,
    ) -> Result<Vec<RejectedRequest>, StoreError> {
        let rows = self.repository().rejected(filter, limit, 16 << 20).await?;
        let requests = rows.into_iter().map(|row| {
            let head: RejectedHead<'_> = from_json(&row.head)?;
            Ok(RejectedRequest {
                id: row.id,
                scope: row.scope,
                received_at: row.received_at,
                code: row.code,
                request: head.request.original_request(row.body)?,
                detail: head.detail,
            })
        });
        requests.collect()
    }

    /// Counts the rejected requests that match `filter`. Returns one entry for each endpoint that
    /// has any.
    pub async fn count_rejected(&self, filter: &Filter) -> Result<Vec<RejectedCount>, StoreError> {
        self.repository().count_rejected(filter).await
    }
}
