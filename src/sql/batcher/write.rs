//! What can be batched, and where a batch goes.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use crate::backend::{Key, StoreError};
use crate::sql::database::{Database, Transaction};

pub(crate) trait Write: Sized + Send + Sync + 'static {
    type Output: Send;
    type Destination: Destination;

    /// On Postgres, a second batch hides half of the latency to a remote server. On SQLite, it is
    /// next in line for the lock. More would only make the batches smaller.
    const LANES: &[Lane] = &[Lane {
        batches: 2,
        yields_to: None,
    }];

    /// Makes the writes, which are all of one lane, and commits them. It gives an output for each,
    /// in their order.
    fn send(
        writes: &[Self],
        session: <Self::Destination as Destination>::Session,
        destination: &Self::Destination,
    ) -> impl Future<Output = Result<Vec<Self::Output>, StoreError>> + Send;

    /// An index into [`LANES`](Self::LANES).
    fn lane(&self) -> usize {
        0
    }

    /// A write with a key waits while another with that key is under way. So no batch has a key
    /// twice, and a write cannot overtake a slow one that it should undo. A batch is sorted by key,
    /// so that all batches lock their rows in one order.
    fn key(&self) -> Option<Key> {
        None
    }

    fn size(&self) -> usize {
        0
    }
}

/// Writes that go in batches of their own, and never wait behind those of another lane.
pub(crate) struct Lane {
    /// The most batches that are under way at once.
    pub(crate) batches: usize,
    /// It pauses while more than one batch is waiting in this other lane.
    pub(crate) yields_to: Option<usize>,
}

pub(crate) trait Destination: Send + Sync + 'static {
    /// What a batch is sent on. Dropping it closes its connection.
    type Session: Send;

    /// How long a batch may go on after its last caller has given up. Closing its connection at
    /// once would flood a server that is only slow.
    const GRACE: Duration;

    /// Whether a batch takes its writes only when its session is open. That fills the batch while
    /// it waits for a lock, but no other batch of its lane can start meanwhile.
    const OPENS_FIRST: bool;

    fn open(&self) -> impl Future<Output = Result<Self::Session, StoreError>> + Send;

    /// Ends a session that has turned out to have no writes.
    fn give_back(
        &self,
        session: Self::Session,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;

    /// Where its batches run.
    fn runtime(&self) -> Handle {
        Handle::current()
    }

    /// A batch has had no answer.
    fn note_silence(&self) {}
}

impl Destination for Arc<dyn Database> {
    type Session = Box<dyn Transaction>;

    const GRACE: Duration = Duration::from_secs(5);
    const OPENS_FIRST: bool = true;

    fn runtime(&self) -> Handle {
        self.batch_runtime()
    }

    async fn open(&self) -> Result<Self::Session, StoreError> {
        self.clone().begin().await
    }

    async fn give_back(&self, transaction: Self::Session) -> Result<(), StoreError> {
        transaction.commit().await
    }
}
