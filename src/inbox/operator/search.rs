//! A search that a person waits for.
//!
//! It walks indexes that end in the time of arrival. A full-text index would cost every event more
//! than storing it does, and would keep the words of an erased one.

use std::cmp::Reverse;
use std::time::Duration;

use tokio::time::Instant;

use crate::backend::StoreError;
use crate::inbox::filter::Filter;
use crate::inbox::handle::Inbox;
use crate::inbox::records::{SearchPage, SearchPosition};

const SEARCH_TIME: Duration = Duration::from_secs(2);

/// Searching.
impl Inbox {
    /// Returns up to `limit` events that match `filter`, with the latest arrival first. To go on, pass
    /// the last page's [`next`](SearchPage::next) as `from`.
    ///
    /// Unlike [`list`](Self::list), it is quick in an inbox of any size. It stops after about 2 s, so
    /// a page can be short or empty and still have a next one. While many events are arriving, it
    /// searches less in that time, and so leaves the database to them.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// let page = inbox.search(&Filter::new().contains("order 4711"), None, 50).await?;
    /// if let Some(next) = page.next {
    ///     println!("{} events since {:?}, and there may be more", page.events.len(), next.time());
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be read.
    pub async fn search(
        &self,
        filter: &Filter,
        from: Option<SearchPosition>,
        limit: u32,
    ) -> Result<SearchPage, StoreError> {
        let (ids, next) = self.search_ids(filter, from, limit as usize).await?;
        let mut events = self.list(&Filter::new().ids(ids), limit).await?;
        events.sort_by_key(|event| Reverse((event.received_at, event.id)));
        Ok(SearchPage { events, next })
    }

    pub(super) async fn search_ids(
        &self,
        filter: &Filter,
        from: Option<SearchPosition>,
        limit: usize,
    ) -> Result<(Vec<i64>, Option<SearchPosition>), StoreError> {
        let deadline = Instant::now() + SEARCH_TIME;
        let mut scan = self.repository().scan(filter, from).await?;
        let mut found = Vec::new();
        // One more tells whether a next page exists.
        while !scan.has_ended() && found.len() <= limit {
            found.extend(scan.step(limit + 1 - found.len()).await?);
            if Instant::now() > deadline {
                break;
            }
        }
        let next = match found.len() > limit {
            true => found[..limit].last().copied().or(from),
            false => scan.rest(),
        };
        Ok((
            found
                .iter()
                .take(limit)
                .map(|position| position.id)
                .collect(),
            next,
        ))
    }
}
