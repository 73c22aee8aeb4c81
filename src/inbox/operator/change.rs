//! The operations that change events.

use crate::backend::{StoreError, StoreErrorKind};
use crate::inbox::filter::Filter;
use crate::inbox::handle::Inbox;
use crate::inbox::state::State;
use crate::inbox::transition::Trigger;

/// Changing events.
///
/// Each of these methods changes only the events that match its filter when it begins, and that
/// still match when it reaches them. None of them changes a running event.
impl Inbox {
    /// Schedules the dead and pending events that match `filter` to run now, and returns their
    /// number.
    ///
    /// The events become pending, and their retry delays start again from the first one. A done
    /// event is not changed: only [`replay`](Self::replay) runs it again.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// // Retry everything that has failed.
    /// inbox.retry(&Filter::new().state(State::Dead)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all), or asks for done events. It also fails
    /// if the database cannot be written, and then some of the events may already have been changed.
    pub async fn retry(&self, filter: &Filter) -> Result<u64, StoreError> {
        refuse_if(
            filter.state == Some(State::Done),
            "a done event is not retried; to run it again, use Inbox::replay",
        )?;
        self.restart(filter, Trigger::Retried).await
    }

    /// Schedules the done events that match `filter` to run again, and returns their number.
    ///
    /// **Their handler runs again, and can commit again**, because the inbox forgets that they were
    /// done.
    ///
    /// ```no_run
    /// use tower_webhook::inbox::{Filter, Inbox};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// inbox.replay(&Filter::new().ids([42])).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all), or asks for dead or pending events. It
    /// also fails if the database cannot be written, and then some of the events may already have
    /// been changed.
    pub async fn replay(&self, filter: &Filter) -> Result<u64, StoreError> {
        refuse_if(
            matches!(filter.state, Some(State::Pending | State::Dead)),
            "only a done event is replayed; to run another event, use Inbox::retry",
        )?;
        self.restart(filter, Trigger::Replayed).await
    }

    /// Deletes the events that match `filter` together with their requests, and returns their
    /// number. On SQLite, it also erases their bytes from the file and its log. For that it runs
    /// `VACUUM` if at most 32 MiB are left, so delete many events with one call.
    ///
    /// The inbox keeps the key of a done event, so a redelivery of it is still a duplicate. **A
    /// pending or dead event is lost**, unless its sender sends it again.
    ///
    /// ```no_run
    /// use std::time::{Duration, SystemTime};
    ///
    /// use tower_webhook::inbox::{Filter, Inbox, State};
    ///
    /// # async fn run(inbox: Inbox) -> Result<(), tower_webhook::store::StoreError> {
    /// let last_month = SystemTime::now() - Duration::from_secs(30 * 86_400);
    /// let deleted = inbox.delete(&Filter::new().state(State::Dead).until(last_month)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Fails if the filter [has no condition](Filter::all). It also fails if the database cannot be
    /// written, and then some of the events may already have been deleted. If only the erasure
    /// has failed, the next call finishes it, even if no event matches.
    pub async fn delete(&self, filter: &Filter) -> Result<u64, StoreError> {
        require_condition(filter)?;
        let count = self.repository().delete(filter).await;
        self.workers().poll_soon();
        count
    }

    /// Deletes the [rejected requests](crate::manual::outages#your-secret-is-wrong) that match `filter`, and returns their
    /// number. It erases them as [`delete`](Self::delete) does. **They can then no longer be recovered.**
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as `delete`.
    pub async fn delete_rejected(&self, filter: &Filter) -> Result<u64, StoreError> {
        require_condition(filter)?;
        self.repository().delete_rejected(filter).await
    }

    async fn restart(&self, filter: &Filter, trigger: Trigger<'_>) -> Result<u64, StoreError> {
        require_condition(filter)?;
        let count = self.repository().restart(filter, trigger).await;
        self.workers().poll_soon();
        count
    }
}

/// A filter that is built from optional inputs has no condition when all of them are missing.
fn require_condition(filter: &Filter) -> Result<(), StoreError> {
    refuse_if(
        !filter.has_condition(),
        "the filter has no condition; to change every event, use Filter::all",
    )
}

fn refuse_if(is_mistake: bool, cause: &'static str) -> Result<(), StoreError> {
    match is_mistake {
        true => Err(StoreError::with_kind(StoreErrorKind::Misuse, cause)),
        false => Ok(()),
    }
}
