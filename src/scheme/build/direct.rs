//! Which requests a description sends directly to the handler.

use crate::error::{Blame, ConfigError};
use crate::scheme::description::Description;
use crate::scheme::spec::DirectAnswers;
use crate::scheme::{Condition, Rule};

/// Also returns whether the rule reads more than the JSON, so that a delivery must keep its head.
pub(super) fn answers(
    description: &Description,
) -> Result<(Option<DirectAnswers>, bool), ConfigError> {
    let when = rules(&description.direct_answers_when).in_field("direct_answers_when")?;
    let unless = rules(&description.direct_answers_unless).in_field("direct_answers_unless")?;
    let is_default = description.direct_answers == Some(true);
    ConfigError::ensure(is_default || unless.is_empty(), "it needs direct_answers")
        .in_field("direct_answers_unless")?;
    if !is_default && when.is_empty() {
        return Ok((None, false));
    }
    if is_default && unless.is_empty() {
        return Ok((Some(DirectAnswers::all()), false));
    }
    let requests = description.direct_requests.as_deref();
    let requests = requests.unwrap_or("the requests that the scheme's conditions select");
    let reads_head = when
        .iter()
        .chain(&unless)
        .any(|rule| !rule.field.is_in_json());
    let direct = DirectAnswers::new(requests, move |delivery| {
        let holds = |rule: &Rule| rule.accepts(delivery.verified().find(&rule.field));
        when.iter().any(holds) || (is_default && !unless.iter().any(holds))
    });
    Ok((Some(direct), reads_head))
}

fn rules(conditions: &[Condition]) -> Result<Vec<Rule>, ConfigError> {
    let rules = conditions.iter().map(|condition| {
        let rule = condition.rule()?;
        ConfigError::ensure(!rule.field.is_in_jwt(), "the condition cannot read a JWT")?;
        Ok(rule)
    });
    rules.collect()
}
