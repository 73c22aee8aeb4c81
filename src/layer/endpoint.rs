//! The state that `build()` makes once. axum may apply a layer per route, connection or request,
//! so none can be made in `Layer::layer`.

use std::sync::Arc;

#[cfg(feature = "axum")]
use super::axum::Routes;
use super::budget::BodyBudget;
use super::limits::RequestLimits;
use super::response::RejectionHook;
use super::secret_source::SecretSource;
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

    pub(super) fn with_scope(&self, scope: &str) -> Self {
        Self::new(self.intake.clone(), self.processor.with_scope(scope))
    }
}
