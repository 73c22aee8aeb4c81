//! Which requests go directly to the handler, because the sender uses its answer.

use std::sync::Arc;

use super::Scheme;
use super::spec::DirectAnswers;
use crate::delivery::Delivery;

/// Requests that an inbox does not store.
impl Scheme {
    /// Returns `true` if the sender uses the content of the handler's response to this delivery, as
    /// Slack does for a slash command.
    ///
    /// An inbox does not store such a delivery. It calls the handler immediately instead.
    ///
    /// ```
    /// use tower_webhook::{Scheme, Signer};
    ///
    /// let signer = Signer::new(Scheme::slack(), ["a test secret"])?;
    /// let command = signer.delivery("command=%2Fdeploy")?;
    /// assert!(Scheme::slack().needs_direct_answer(&command));
    ///
    /// let event = signer.delivery(r#"{"event_id":"Ev1"}"#)?;
    /// assert!(!Scheme::slack().needs_direct_answer(&event));
    /// # Ok::<(), tower_webhook::ConfigError>(())
    /// ```
    pub fn needs_direct_answer(&self, delivery: &Delivery) -> bool {
        let direct = self.0.direct_answers.as_ref();
        // A worker's delivery has been stored, and its sender has long had an answer.
        delivery.inbox_id().is_none() && direct.is_some_and(|direct| (direct.rule)(delivery))
    }

    /// Describes the requests that [need a direct answer](Self::needs_direct_answer), for a message
    /// to people. Returns `None` if an inbox stores every request.
    ///
    /// ```
    /// use tower_webhook::Scheme;
    ///
    /// assert_eq!(Scheme::slack().direct_requests(), Some("commands and interactions"));
    /// assert_eq!(Scheme::slack().never_direct().direct_requests(), None);
    /// ```
    pub fn direct_requests(&self) -> Option<&str> {
        Some(&self.0.direct_answers.as_ref()?.requests)
    }

    /// Lets an inbox store every request. The sender never sees the handler's response.
    ///
    /// Use it if your handler does not reply through the response, such as a Telegram bot that
    /// calls the API.
    #[must_use]
    pub fn never_direct(self) -> Self {
        self.with_direct(None)
    }

    /// Sends every request directly to the handler. An inbox stores none of them.
    #[must_use]
    pub fn always_direct(self) -> Self {
        self.with_direct(Some(DirectAnswers::all()))
    }

    /// Replaces the rule that [`needs_direct_answer`](Self::needs_direct_answer) applies.
    ///
    /// ```
    /// use tower_webhook::Scheme;
    ///
    /// // This bot answers only inline queries in its response.
    /// let scheme = Scheme::telegram()
    ///     .with_direct_answers(|delivery| delivery.event_type() == Some("inline_query"));
    /// ```
    #[must_use]
    pub fn with_direct_answers(
        self,
        rule: impl Fn(&Delivery) -> bool + Send + Sync + 'static,
    ) -> Self {
        let requests = "the requests that the application's rule selects";
        self.with_direct(Some(DirectAnswers::new(requests, rule)))
    }

    fn with_direct(mut self, direct: Option<DirectAnswers>) -> Self {
        Arc::make_mut(&mut self.0).direct_answers = direct;
        self
    }
}
