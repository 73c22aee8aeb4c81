//! Who may have a scope.

use std::time::Duration;

use crate::inbox::identity::Identity;
use crate::inbox::repository::ScopeRow;

/// How long a scope counts as served after its record was last renewed.
pub(in crate::inbox) const LEASE: Duration = Duration::from_secs(6);
/// A third, so that one renewal can fail.
pub(in crate::inbox) const RENEWAL_PERIOD: Duration = LEASE.checked_div(3).unwrap();

impl ScopeRow {
    /// Whether `newcomer` must keep out of the scope.
    pub(in crate::inbox) fn excludes(&self, newcomer: &Identity) -> bool {
        self.is_served && self.owner.target != newcomer.target
            || self.is_in_use && self.owner.is_stranger_to(newcomer)
    }

    /// Whether the scope `is_free` for a newcomer. Until its owner has missed a renewal, it must be
    /// so even if that owner still runs. A lease that has ended does not show that the owner has
    /// stopped: one replica that stops ends it for all, and so does an outage.
    pub(in crate::inbox) fn may_be_replaced(
        &self,
        has_missed_a_renewal: bool,
        is_free: impl Fn(&Self) -> bool,
    ) -> bool {
        let renewed = Self {
            is_served: true,
            is_in_use: true,
            ..self.clone()
        };
        is_free(&renewed) || has_missed_a_renewal && is_free(self)
    }

    pub(in crate::inbox) fn refusal(&self, newcomer: &Identity) -> String {
        let Self { scope, owner, .. } = self;
        let state = if self.is_served {
            "is running"
        } else {
            "has left events that are not done"
        };
        let secrets = if owner.has_other_secrets(newcomer) {
            ", with other secrets"
        } else {
            ""
        };
        format!(
            "the scope {scope:?} belongs to another service, which {state}: it receives {owner}{secrets}"
        )
    }
}
