//! The table of rejected requests.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::arrive::{NewRequest, Placement};
use super::delete::ROWS_AT_ONCE;
use super::handle::{Format, InboxTransaction, Repository};
use super::search::{Search, direction};
use crate::backend::{StoreError, millis};
use crate::inbox::filter::Filter;
use crate::inbox::records::RejectedCount;
use crate::sql::{Value, from_row, placeholders, row, table};

/// The most that is kept for one endpoint, and for how long.
pub(crate) const MOST_REJECTED: usize = 10_000;
pub(crate) const MOST_REJECTED_BYTES: usize = 64 << 20;
const KEEP_REJECTED: Duration = Duration::from_secs(7 * 86_400);

pub(crate) struct NewRejected {
    pub(crate) code: &'static str,
    pub(crate) head: String,
    pub(crate) body: Bytes,
}

/// A request, and the time since it arrived.
pub(crate) type AgedRejected = (Arc<NewRejected>, Duration);

impl NewRejected {
    pub(crate) fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }
}

row! {
    pub(crate) struct RejectedRow {
        pub(crate) id: i64,
        pub(crate) scope: String,
        pub(crate) received_at: SystemTime,
        pub(crate) code: String,
        pub(crate) head: String,
        pub(crate) body: Bytes,
    }
}

row! {
    struct RejectedSize {
        id: i64,
        size: usize,
    }
}

row! {
    struct RejectedTotal {
        requests: usize,
        bytes: usize,
    }
}

row! {
    pub(crate) struct LastRejected {
        pub(crate) scope: String,
        pub(crate) id: Option<i64>,
    }
}

from_row!(RejectedCount {
    scope,
    requests,
    last_received_at
});

impl Repository {
    /// Adds requests, and returns how many had to make room.
    pub(crate) async fn keep_rejected(
        &self,
        scope: &str,
        requests: &[AgedRejected],
    ) -> Result<usize, StoreError> {
        let dialect = self.database.dialect();
        let rows = requests.iter().map(|(it, age)| {
            [
                Value::text(it.code),
                Value::text(scope),
                Value::text(&it.head),
                Value::bytes(&it.body),
                Value::integer(it.size() as i64),
                Value::integer(millis(*age)),
            ]
        });
        let columns = ["code", "scope", "head", "body", "size", "age"];
        let (kept, values) = table("kept", columns, 1, rows);
        let statement = format!(
            "INSERT INTO tower_webhook_inbox_rejected (scope, code, head, body, size, received_at)
            SELECT scope, code, head, body, size, {now} - age FROM {kept}",
            now = dialect.now,
        );
        let mut transaction = self.begin().await?;
        // With it the limits hold for all replicas, and ids rise in the order of the commits.
        transaction.execute((dialect.lock_rejected)()).await?;
        transaction.0.run(statement, values).await?;
        let dropped = transaction.make_room(scope).await?;
        transaction.0.keep_reserve().await?;
        transaction.commit().await.map(|()| dropped)
    }

    /// It takes one step in an index for each scope.
    pub(crate) async fn last_rejected(
        &self,
        scopes: &[&str],
    ) -> Result<Vec<LastRejected>, StoreError> {
        let query = format!(
            "WITH wanted (scope) AS (VALUES {}) SELECT scope, (
                SELECT id FROM tower_webhook_inbox_rejected AS kept WHERE kept.scope = wanted.scope ORDER BY scope DESC, id DESC LIMIT 1) AS id
            FROM wanted",
            placeholders(scopes.len(), 1)
        );
        let values = scopes.iter().copied().map(Value::text).collect();
        self.database.fetch_quickly(query, values).await
    }

    /// The first `limit` that match. It ends with the one that brings them to `most_bytes`.
    pub(crate) async fn rejected(
        &self,
        filter: &Filter,
        limit: u32,
        most_bytes: usize,
    ) -> Result<Vec<RejectedRow>, StoreError> {
        if self.format == Format::One {
            return Ok(Vec::new());
        }
        let (search, direction) = (
            Search::of_rejected(filter, self.database.dialect()),
            direction(filter),
        );
        let query = format!(
            "SELECT id, scope, received_at, code, head, body FROM tower_webhook_inbox_rejected WHERE id IN (
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ORDER BY id {direction}) - size AS before FROM (
                        SELECT id, size FROM tower_webhook_inbox_rejected WHERE {search} ORDER BY id {direction} LIMIT {limit}) AS page) AS sized
                WHERE before < {most_bytes})
            ORDER BY id {direction}"
        );
        self.database.fetch(query, search.values()).await
    }

    /// How many requests of each scope match, and when the last of them arrived.
    pub(crate) async fn count_rejected(
        &self,
        filter: &Filter,
    ) -> Result<Vec<RejectedCount>, StoreError> {
        if self.format == Format::One {
            return Ok(Vec::new());
        }
        let search = Search::of_rejected(filter, self.database.dialect());
        let query = format!(
            "SELECT scope, requests, (SELECT received_at FROM tower_webhook_inbox_rejected WHERE id = last_id) AS last_received_at FROM (
                SELECT scope, count(*) AS requests, max(id) AS last_id FROM tower_webhook_inbox_rejected WHERE {search} GROUP BY scope) AS kept
            ORDER BY scope"
        );
        self.database.browse(query, search.values()).await
    }

    /// Deletes the requests that match, and returns their number.
    pub(crate) async fn delete_rejected(&self, filter: &Filter) -> Result<u64, StoreError> {
        if self.format == Format::One {
            return Ok(0);
        }
        let search = Search::of_rejected(filter, self.database.dialect());
        let query = format!(
            "SELECT id AS value FROM tower_webhook_inbox_rejected WHERE {search} ORDER BY id"
        );
        let ids: Vec<i64> = self.database.fetch(query, search.values()).await?;
        let mut count = 0;
        for ids in ids.chunks(ROWS_AT_ONCE) {
            let mut transaction = self.begin().await?;
            if self.database.dialect().overwrites_deleted {
                // As with events, emptying a row moves no other.
                let empty = format!(
                    "UPDATE tower_webhook_inbox_rejected SET head = '', body = x'' WHERE {}",
                    Search::by_ids(ids)
                );
                transaction.execute(empty).await?;
            }
            count += transaction
                .remove_rejected(ids.iter().copied())
                .await?
                .len() as u64;
            transaction.commit().await?;
        }
        self.database.compact().await?;
        self.erase_deleted().await.map(|()| count)
    }

    /// Removes kept requests and stores their events, in one transaction. It leaves out a request
    /// that another process has removed, and returns what has become of the others' events.
    pub(crate) async fn recover(
        &self,
        requests: Vec<(i64, NewRequest)>,
    ) -> Result<Vec<Vec<Placement>>, StoreError> {
        let mut transaction = self.begin().await?;
        let removed = transaction
            .remove_rejected(requests.iter().map(|(id, _)| *id))
            .await?;
        let ours = requests.iter().filter(|(id, _)| removed.contains(id));
        let ours = Vec::from_iter(ours.map(|(_, request)| request));
        transaction.store(&ours, []).await
    }

    /// Deletes some of the requests that have been kept long enough, and returns their number.
    pub(crate) async fn purge_rejected(&self) -> Result<usize, StoreError> {
        let query = format!(
            "SELECT id AS value FROM (SELECT id, received_at FROM tower_webhook_inbox_rejected ORDER BY id LIMIT {ROWS_AT_ONCE}) AS oldest
            WHERE received_at <= {now} - {keep}",
            now = self.database.dialect().now,
            keep = millis(KEEP_REJECTED),
        );
        let ids: Vec<i64> = self.database.fetch_quickly(query, Vec::new()).await?;
        if ids.is_empty() {
            return Ok(0);
        }
        let mut transaction = self.begin().await?;
        let removed = transaction.remove_rejected(ids).await?;
        transaction.commit().await.map(|()| removed.len())
    }
}

impl InboxTransaction {
    /// The oldest requests make room for a number, and the largest for bytes. Otherwise three large
    /// forgeries could push out all real events.
    async fn make_room(&mut self, scope: &str) -> Result<usize, StoreError> {
        const KEPT: &str = "FROM tower_webhook_inbox_rejected WHERE scope = ?";
        let mut dropped = 0;
        loop {
            let query = format!(
                "SELECT count(*) AS requests, CAST(coalesce(sum(size), 0) AS bigint) AS bytes {KEPT}"
            );
            let total: Vec<RejectedTotal> = self.0.fetch(query, vec![Value::text(scope)]).await?;
            let (requests, mut bytes) = total.first().map_or((0, 0), |it| (it.requests, it.bytes));
            let excess = requests.saturating_sub(MOST_REJECTED);
            let first_to_go = match excess {
                0 if bytes <= MOST_REJECTED_BYTES => return Ok(dropped),
                0 => format!("size DESC, id LIMIT {ROWS_AT_ONCE}"),
                _ => format!("scope, id LIMIT {excess}"),
            };
            let query = format!("SELECT id, size {KEPT} ORDER BY {first_to_go}");
            let mut found: Vec<RejectedSize> =
                self.0.fetch(query, vec![Value::text(scope)]).await?;
            found.retain(|request| {
                let must_go = excess > 0 || bytes > MOST_REJECTED_BYTES;
                bytes = bytes.saturating_sub(request.size);
                must_go
            });
            dropped += self
                .remove_rejected(found.iter().map(|it| it.id))
                .await?
                .len();
        }
    }

    /// Returns the ids of those that were still there.
    async fn remove_rejected(
        &mut self,
        ids: impl IntoIterator<Item = i64>,
    ) -> Result<Vec<i64>, StoreError> {
        let statement = format!(
            "DELETE FROM tower_webhook_inbox_rejected WHERE {} RETURNING id AS value",
            Search::by_ids(&Vec::from_iter(ids))
        );
        self.0.fetch(statement, Vec::new()).await
    }
}
