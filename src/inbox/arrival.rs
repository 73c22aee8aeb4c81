//! Writes a batch of new events, and gives them to this process's workers.
//!
//! If a worker has room, the event is stored as running and goes to it from memory. That saves the
//! transaction that would take the event and read it back.

use std::sync::Arc;

use super::repository::{InboxTransaction, NewRequest, Placement};
use super::work::{Handover, LocalWorker};
use crate::backend::StoreError;
use crate::sql::{Database, Transaction, Write};

pub(super) struct ArrivedRequest {
    pub(super) request: NewRequest,
    /// For each event, the worker of its queue, if this process has one and the event is not ignored.
    pub(super) workers: Vec<Option<LocalWorker>>,
}

impl Write for ArrivedRequest {
    type Output = Vec<Placement>;
    type Destination = Arc<dyn Database>;

    /// The workers are told here, because a request's own task is gone if its sender has given up.
    async fn send(
        arrivals: &[Self],
        transaction: Box<dyn Transaction>,
        _: &Self::Destination,
    ) -> Result<Vec<Self::Output>, StoreError> {
        let events = arrivals
            .iter()
            .flat_map(|it| it.request.0.iter().zip(&it.workers));
        let events = Vec::from_iter(events);
        let handover = Handover::new(&events, arrivals.iter().map(Self::size).sum());
        let requests = Vec::from_iter(arrivals.iter().map(|it| &it.request));
        let placements = InboxTransaction::of_batch(transaction)
            .store(&requests, handover.leases())
            .await?;
        handover.finish(&events, placements.iter().flatten());
        Ok(placements)
    }

    fn size(&self) -> usize {
        self.request.size()
    }
}
