use serde::Deserialize;

use super::one_or_many::some_texts;
use crate::delivery::{Field, Found, Target, find_in_json};
use crate::error::ConfigError;

/// A test of one field of a request, used to describe a scheme.
///
/// A field is written in one of these forms:
///
/// | field | meaning |
/// |---|---|
/// | `/event/id` | a JSON Pointer into the body |
/// | `header:NAME` | a header |
/// | `query:NAME` | a query parameter of the URL |
/// | `form:NAME` | a field of a form |
/// | `claim:NAME` | a claim of the JWT |
/// | `jwt:NAME` | a member of the JWT's header |
/// | `first_key_except:NAME` | the name of the body's first JSON member that is not `NAME` |
/// | `method` | the HTTP method |
///
/// A JSON `null` counts as absent. A JSON number, `true` or `false` is compared as text, exactly as
/// the request writes it.
///
/// ```
/// use tower_webhook::Condition;
///
/// let is_ping = Condition::is("/type", "ping");
/// let has_no_events = Condition::absent("/events/0");
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    field: String,
    #[serde(default, deserialize_with = "some_texts")]
    is: Option<Vec<String>>,
    ends_with: Option<String>,
    present: Option<bool>,
}

impl Condition {
    /// Creates a condition that is met if the field equals `text` exactly.
    pub fn is(field: &str, text: &str) -> Self {
        Self::one_of(field, [text])
    }

    /// Creates a condition that is met if the field equals one of `texts`.
    pub fn one_of<'a>(field: &str, texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            is: Some(texts.into_iter().map(str::to_owned).collect()),
            ..Self::on(field)
        }
    }

    /// Creates a condition that is met if the field ends with `text`.
    pub fn ends_with(field: &str, text: &str) -> Self {
        Self {
            ends_with: Some(text.to_owned()),
            ..Self::on(field)
        }
    }

    /// Creates a condition that is met if the request has the field, with any value.
    pub fn present(field: &str) -> Self {
        Self {
            present: Some(true),
            ..Self::on(field)
        }
    }

    /// Creates a condition that is met if the request does not have the field.
    pub fn absent(field: &str) -> Self {
        Self {
            present: Some(false),
            ..Self::on(field)
        }
    }

    fn on(field: &str) -> Self {
        Self {
            field: field.to_owned(),
            is: None,
            ends_with: None,
            present: None,
        }
    }

    pub(super) fn rule(&self) -> Result<Rule, ConfigError> {
        let field = Field::parse(&self.field)?;
        let test = match (&self.is, &self.ends_with, self.present) {
            (Some(texts), None, None) if !texts.is_empty() => Test::OneOf(texts.clone()),
            (None, Some(end), None) if !end.is_empty() => Test::EndsWith(end.clone()),
            (None, None, Some(present)) => Test::Present(present),
            _ => {
                return Err(ConfigError::new(format!(
                    "the condition on {field} needs either `is`, with at least one string, or `ends_with`, or `present`"
                )));
            }
        };
        Ok(Rule { field, test })
    }

    /// Accepts only a condition on the JSON body, because a `Delivery` may not have kept the rest
    /// of the request.
    pub(super) fn rule_on_json(&self) -> Result<Rule, ConfigError> {
        let rule = self.rule()?;
        ConfigError::ensure(
            rule.field.is_in_json(),
            format_args!(
                "the condition is on {}, and must be on the JSON body",
                rule.field
            ),
        )?;
        Ok(rule)
    }
}

pub(super) fn rules(conditions: &[Condition]) -> Result<Vec<Rule>, ConfigError> {
    conditions.iter().map(Condition::rule).collect()
}

/// A condition that has been parsed and validated.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) field: Field,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    OneOf(Vec<String>),
    EndsWith(String),
    Present(bool),
}

impl Rule {
    pub(crate) fn accepts(&self, found: Found<'_>) -> bool {
        match &self.test {
            Test::Present(present) => (found != Found::Absent) == *present,
            Test::OneOf(texts) => found
                .into_text()
                .is_some_and(|found| texts.iter().any(|text| *text == found)),
            Test::EndsWith(end) => found.into_text().is_some_and(|found| found.ends_with(end)),
        }
    }

    pub(crate) fn holds(&self, target: &Target<'_>, body: &[u8]) -> bool {
        self.accepts(target.find(body, &self.field))
    }

    pub(crate) fn holds_in_json(&self, body: &[u8]) -> bool {
        self.accepts(find_in_json(body, &self.field))
    }

    /// Returns a value that passes the test, if the test lists any.
    pub(crate) fn example(&self) -> Option<&str> {
        match &self.test {
            Test::OneOf(texts) => texts.first().map(String::as_str),
            Test::EndsWith(end) => Some(end),
            Test::Present(_) => None,
        }
    }

    pub(crate) fn requires_absence(&self) -> bool {
        matches!(self.test, Test::Present(false))
    }

    pub(crate) fn requires_expiry(&self) -> bool {
        let is_expiry = matches!(&self.field, Field::Claim(path) if path.names() == ["exp"]);
        is_expiry && matches!(self.test, Test::Present(true))
    }
}
