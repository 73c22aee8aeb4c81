//! All of the inbox's SQL. The statements are the same for both databases, and `transition` decides
//! what they write.
//!
//! A statement that finds its rows by id or by key tests `state || ''`. With a plain `state`, the
//! planner might scan that state's whole index instead.

mod alerts;
mod arrive;
#[cfg(feature = "console")]
mod causes;
mod change;
mod counts;
mod delete;
mod events;
mod handle;
mod insert;
mod leases;
mod order;
mod queues;
mod read;
mod rejected;
mod report;
mod scan;
mod scopes;
mod search;
mod take;
mod targets;
mod tenants;
mod transfer;

pub(super) use self::alerts::{AlertRow, Deaths};
pub(super) use self::arrive::{NewRequest, Placement};
pub(super) use self::handle::{InboxTransaction, Repository};
pub(super) use self::insert::{EventContent, NewEvent};
pub(super) use self::leases::{Renewal, Renewals};
pub(super) use self::queues::QueueStatus;
pub(super) use self::rejected::{
    AgedRejected, MOST_REJECTED, MOST_REJECTED_BYTES, NewRejected, RejectedRow,
};
pub(super) use self::report::{AnswerRecord, AttemptReport, Bypass, Recorded, Reports};
pub(super) use self::scopes::{ScopeClaim, ScopeRow};
#[cfg(feature = "console")]
pub(super) use self::search::since_1970;
pub(super) use self::take::{ReadyEvent, RunningEvent, StoredRequest, TakeRequest, TakenEvent};
pub(super) use self::targets::UnservedTarget;
pub(super) use self::transfer::{Record, TableReader, TableWriter};
