//! Turns a delivery into events: one for each item of a batch, in each queue that wants the item.
//!
//! A batch is split in the transaction that acknowledges it. Expanding it later would need a state
//! that an old worker does not know, and its items would lose their place in the order of arrival.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use smallvec::SmallVec;

use super::head::{StoredHead, to_json};
use super::label::label;
use super::repository::{EventContent, NewEvent, NewRequest};
use super::transition::DEFAULT_KEEP_DONE;
use crate::backend::{Key, StoreError};
use crate::delivery::{Delivery, TypePattern};
use crate::layer::Arrival;
use crate::scheme::{Scheme, header_bytes};

/// Where the events of one endpoint go.
pub(super) struct Routing {
    /// The endpoint's own queue, which also holds the events that no queue wants.
    pub(super) own: RoutedQueue,
    pub(super) targets: Vec<RoutedQueue>,
    pub(super) scheme: Scheme,
    pub(super) retention: Duration,
    pub(super) keep_ignored: Duration,
}

pub(super) struct RoutedQueue {
    pub(super) scope: Arc<str>,
    /// Without them it wants every event.
    pub(super) types: Option<Vec<TypePattern>>,
}

/// Returns the key by which an event is ordered in the queue with the given scope.
pub(super) type OrderKeys<'a> = &'a dyn Fn(&Arc<str>, &Delivery) -> Option<i64>;

/// One event, before it is given to the queues.
struct Item<'a> {
    delivery: &'a Delivery,
    key: Key,
    earlier_keys: SmallVec<[Key; 2]>,
    /// It is a batch with no items.
    is_empty: bool,
}

impl RoutedQueue {
    pub(super) fn wants_nothing(&self) -> bool {
        self.types.as_ref().is_some_and(Vec::is_empty)
    }
}

impl Routing {
    /// Every event goes to the endpoint's own queue.
    pub(super) fn new(scope: Arc<str>, scheme: Scheme, retention: Duration) -> Self {
        Self {
            own: RoutedQueue { scope, types: None },
            targets: Vec::new(),
            scheme,
            retention,
            keep_ignored: DEFAULT_KEEP_DONE,
        }
    }

    /// Whether it has to look at an event to know where that goes.
    pub(super) fn has_choice(&self) -> bool {
        self.own.types.is_some() || !self.targets.is_empty()
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = &RoutedQueue> {
        [&self.own].into_iter().chain(&self.targets)
    }

    pub(super) fn wants(&self, queue: &RoutedQueue, delivery: &Delivery) -> bool {
        let Some(types) = &queue.types else {
            return true;
        };
        let event_type = delivery.any_event_type();
        // A batch that could not be split may have items of any type.
        let may_be_any = event_type.is_none() && self.scheme.spec().batch.is_some();
        types
            .iter()
            .any(|pattern| may_be_any || pattern.matches(event_type))
    }

    /// `received_at` is for a request that has not just arrived. A delivery that comes from the
    /// endpoint's own queue gets only the targets' copies.
    pub(super) fn events(
        &self,
        arrival: &Arrival,
        received_at: Option<SystemTime>,
        order_keys: OrderKeys<'_>,
    ) -> Result<NewRequest, StoreError> {
        let Arrival { head, delivery, .. } = arrival;
        let receipt = delivery.receipt();
        let [key, earlier_key] = receipt.map_or([None; 2], |it| {
            [it.key, it.earlier_key].map(|key| key.map(Key))
        });
        // An event without a dedup key gets a random key, so that its writes can also commit only
        // once.
        let own_key = key.unwrap_or_else(Key::random);
        let head_bytes = || header_bytes(&head.headers) + head.uri.to_string().len();
        let batch = self.scheme.split_with_head(delivery, head_bytes);
        let deliveries = batch.as_deref().unwrap_or_default();
        // A lock makes the ids follow the order of the items, and of the recovered requests. A batch
        // of one item takes it too, or two transactions could lock the same keys in two orders.
        let sequence = (batch.is_some() || received_at.is_some())
            .then(|| Key::new(&self.own.scope, None, "").to_number());

        let scope = arrival.route_scope.as_ref().unwrap_or(&self.own.scope);
        let items = deliveries.iter().enumerate().map(|(index, delivery)| {
            let item_key = match delivery.dedup_key() {
                Some(text) => Key::new(scope, delivery.tenant(), text),
                None if deliveries.len() == 1 => own_key,
                None => derived_key(scope, own_key, index),
            };
            let earlier_keys = [key, earlier_key].into_iter().flatten();
            Item {
                delivery,
                key: item_key,
                earlier_keys: earlier_keys.filter(|key| *key != item_key).collect(),
                is_empty: false,
            }
        });
        let whole = deliveries.is_empty().then(|| Item {
            delivery,
            key: own_key,
            earlier_keys: earlier_key.into_iter().collect(),
            is_empty: batch.is_some(),
        });

        let is_stored = delivery.inbox_id().is_some();
        let mut events = Vec::with_capacity(deliveries.len().max(1));
        for item in items.chain(whole) {
            let queues = self.queues().skip(is_stored.into());
            let queues = queues.filter(|queue| !item.is_empty && self.wants(queue, item.delivery));
            let queues: SmallVec<[&RoutedQueue; 2]> = queues.collect();
            let mut stored_head = StoredHead::new(head, item.delivery);
            stored_head.is_routed = self.has_choice() && !queues.is_empty();
            let content = Arc::new(EventContent {
                retention: self.retention,
                event_type: item.delivery.any_event_type().map(label),
                dedup_key: item.delivery.dedup_key().map(label),
                tenant: item.delivery.tenant().map(label),
                received_at,
                head: to_json(&stored_head)?,
                body: item.delivery.body().clone(),
            });
            let in_own_queue = || NewEvent {
                key: item.key,
                earlier_keys: item.earlier_keys.clone(),
                scope: self.own.scope.clone(),
                endpoint: None,
                order_key: None,
                sequence,
                ignored_for: None,
                content: content.clone(),
            };
            if queues.is_empty() && !is_stored {
                let ignored_for = Some(self.keep_ignored);
                events.push(NewEvent {
                    ignored_for,
                    ..in_own_queue()
                });
            }
            for RoutedQueue { scope, .. } in queues {
                let mut event = in_own_queue();
                event.order_key = order_keys(scope, item.delivery);
                if *scope != self.own.scope {
                    self.move_to_target(&mut event, scope, is_stored);
                }
                events.push(event);
            }
        }
        Ok(NewRequest(events))
    }

    fn move_to_target(&self, event: &mut NewEvent, scope: &Arc<str>, is_stored: bool) {
        if is_stored {
            event.earlier_keys.clear();
        } else if self.own.wants_nothing() {
            // The endpoint may have had the event before it had targets.
            event.earlier_keys.push(event.key);
        }
        event.key = derived_key(scope, event.key, 0);
        event.endpoint = Some(self.own.scope.clone());
        event.scope = scope.clone();
    }
}

/// The key of a part or a copy of the event that has `key`. This is a stored format.
fn derived_key(scope: &str, key: Key, index: usize) -> Key {
    Key::new(scope, Some(&key.to_string()), &index.to_string())
}
