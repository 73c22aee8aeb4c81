//! The state that `build()` makes once. axum may apply a layer per route, connection or request,
//! so none can be made in `Layer::layer`.

use std::sync::Arc;

#[cfg(feature = "axum")]
use super::axum::Routes;
use super::budget::BodyBudget;
use super::limits::RequestLimits;
use super::response::RejectionHook;
use super::secret_source::SecretSource;
use crate::delivery::Delivery;
use crate::observe::OutcomeHook;
use crate::process::Processor;
use crate::verify::Engine;

/// How requests are read, verified and answered. All scopes of a layer share it.
pub(super) struct Intake {
    pub(super) engine: Engine,
    pub(super) secrets: SecretSource,
    pub(super) limits: RequestLimits,
    pub(super) budget: Arc<BodyBudget>,
    pub(super) on_outcome: Option<OutcomeHook>,
    pub(super) map_rejection: Option<RejectionHook>,
}

/// One scope.
pub(super) struct Endpoint {
    pub(super) intake: Arc<Intake>,
    pub(super) processor: Processor,
    #[cfg(feature = "axum")]
    pub(super) routes: Routes,
}

impl Endpoint {
    pub(super) fn new(intake: Arc<Intake>, processor: Processor) -> Self {
        Self {
            intake,
            processor,
            #[cfg(feature = "axum")]
            routes: Routes::default(),
        }
    }

    /// Whether the store may have forgotten an earlier copy of this very request.
    ///
    /// The window is checked when the head arrives, and a slow body can put the claim off for much
    /// longer. The first copy may have come a whole window before its timestamp.
    pub(super) fn may_have_forgotten(&self, delivery: &Delivery) -> bool {
        let (Some(signed), Some(_)) = (delivery.timestamp(), delivery.dedup_key()) else {
            return false;
        };
        let engine = &self.intake.engine;
        let age = engine.now().duration_since(signed).unwrap_or_default();
        age > self.processor.settings.retention - engine.window
    }

    pub(super) fn with_scope(&self, scope: &str) -> Self {
        Self::new(self.intake.clone(), self.processor.with_scope(scope))
    }
}
