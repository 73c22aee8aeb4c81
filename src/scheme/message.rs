//! The bytes that a sender signs, as a sequence of parts.

use crate::ConfigError;

#[derive(Clone, Debug)]
pub(crate) struct Message(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(String),
    Id,
    Timestamp,
    Body,
    Url,
    Method,
    EndpointId,
}

/// What the parts stand for in one request.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) id: &'a str,
    pub(crate) timestamp: &'a [u8],
    pub(crate) body: &'a [u8],
    pub(crate) url: &'a str,
    pub(crate) method: &'a str,
    pub(crate) endpoint_id: Option<&'a str>,
}

impl Message {
    /// Reads a template such as `{id}.{timestamp}.{body}`. What is no placeholder is text.
    pub(super) fn new(template: &str) -> Self {
        const PLACEHOLDERS: [(&str, Part); 6] = [
            ("{id}", Part::Id),
            ("{timestamp}", Part::Timestamp),
            ("{body}", Part::Body),
            ("{url}", Part::Url),
            ("{method}", Part::Method),
            ("{endpoint_id}", Part::EndpointId),
        ];
        let mut parts = Vec::new();
        let mut rest = template;
        while !rest.is_empty() {
            let next = PLACEHOLDERS
                .into_iter()
                .filter_map(|(name, part)| Some((rest.split_once(name)?, Some(part))))
                .min_by_key(|((before, _), _)| before.len());
            let ((text, after), part) = next.unwrap_or(((rest, ""), None));
            parts.extend((!text.is_empty()).then(|| Part::Text(text.to_owned())));
            parts.extend(part);
            rest = after;
        }
        Self(parts)
    }

    /// Reads a user's template, and refuses one that leaves out the body or lets the id take over
    /// a part of it.
    pub(super) fn parse(template: &str) -> Result<Self, ConfigError> {
        let message = Self::new(template);
        let is_unknown = |part: &Part| match part {
            Part::Text(text) => text.contains(['{', '}']),
            part => *part == Part::EndpointId,
        };
        ConfigError::ensure(
            !message.0.iter().any(is_unknown),
            "the message has an unknown placeholder; the known ones are {id}, {timestamp}, {body}, {url} and {method}",
        )?;
        ConfigError::ensure(
            message.has(&Part::Body),
            "the message leaves out {body}, so anyone could change the body",
        )?;
        let is_repeated = |part: &Part| {
            !matches!(part, Part::Text(_)) && message.0.iter().filter(|p| *p == part).count() > 1
        };
        ConfigError::ensure(
            !message.0.iter().any(is_repeated),
            "the message repeats a placeholder",
        )?;
        ConfigError::ensure(
            !message.has(&Part::Id) || message.id_separator().is_some(),
            "the message needs a separator between {id} and the side where {body} is, or bytes could be moved from one to the other",
        )?;
        Ok(message)
    }

    pub(crate) fn has(&self, part: &Part) -> bool {
        self.0.contains(part)
    }

    /// The byte next to the id on the body's side. An id that held it could take over bytes of the
    /// body and leave the message unchanged.
    pub(super) fn id_separator(&self) -> Option<u8> {
        let (before, after) = self
            .0
            .split_at(self.0.iter().position(|part| *part == Part::Id)?);
        match (before.contains(&Part::Body), before, after) {
            (true, [.., Part::Text(text)], _) => text.bytes().last(),
            (false, _, [_, Part::Text(text), ..]) => text.bytes().next(),
            _ => None,
        }
    }

    /// The message piece by piece, so that the body is never copied.
    pub(crate) fn pieces<'a>(&'a self, values: &'a Values<'a>) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Id => values.id.as_bytes(),
            Part::Timestamp => values.timestamp,
            Part::Body => values.body,
            Part::Url => values.url.as_bytes(),
            Part::Method => values.method.as_bytes(),
            Part::EndpointId => values.endpoint_id.unwrap_or_default().as_bytes(),
        })
    }
}
