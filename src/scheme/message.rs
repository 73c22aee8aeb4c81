//! The bytes that a sender signs, as a sequence of parts.

use std::borrow::Cow;
use std::mem::discriminant;

use crate::delivery::{Field, template};
use crate::error::ConfigError;

#[derive(Clone, Default)]
pub(crate) struct Message {
    parts: Vec<Part>,
    /// The parts that are not in `Values`. Most messages have none.
    computed: Vec<Part>,
}

#[derive(Clone)]
pub(crate) enum Part {
    Text(String),
    Id,
    Timestamp,
    Body,
    Payload,
    BodyCrc32,
    Url,
    Method,
    EndpointId,
    Field(Field),
}

/// The values of the parts in one request.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    pub(crate) id: &'a str,
    pub(crate) timestamp: &'a [u8],
    pub(crate) body: &'a [u8],
    pub(crate) payload: &'a [u8],
    pub(crate) url: &'a str,
    pub(crate) method: &'a str,
    pub(crate) endpoint_id: Option<&'a str>,
}

impl Part {
    fn parse(name: &str) -> Result<Self, ConfigError> {
        Ok(match name {
            "id" => Self::Id,
            "timestamp" => Self::Timestamp,
            "body" => Self::Body,
            "payload" => Self::Payload,
            "body_crc32" => Self::BodyCrc32,
            "url" => Self::Url,
            "method" => Self::Method,
            "endpoint_id" => Self::EndpointId,
            _ if name.starts_with('/') || name.starts_with("header:") => {
                Self::Field(Field::parse(name)?)
            }
            _ => return Err(unknown_placeholder()),
        })
    }

    fn is_like(&self, other: &Self) -> bool {
        discriminant(self) == discriminant(other)
    }

    fn is_body(&self) -> bool {
        matches!(self, Self::Body | Self::Payload)
    }
}

pub(super) fn unknown_placeholder() -> ConfigError {
    ConfigError::new(
        "the message has an unknown placeholder; the known ones are {id}, {timestamp}, {body}, {url}, \
         {method}, {payload}, {body_crc32}, {header:NAME} and JSON paths such as {/event/id}",
    )
}

impl Message {
    /// Reads a template such as `{id}.{timestamp}.{body}`.
    pub(super) fn parse(template: &str) -> Result<Self, ConfigError> {
        let parts = template::split(template, Part::Text, Part::parse)?;
        let is_repeated = |part: &Part| {
            !matches!(part, Part::Text(_) | Part::Field(_))
                && parts.iter().filter(|other| other.is_like(part)).count() > 1
        };
        ConfigError::ensure(
            !parts.iter().any(is_repeated),
            "the message repeats a placeholder",
        )?;
        ConfigError::ensure(
            parts.iter().any(|part| !matches!(part, Part::Text(_))),
            "the message leaves out {body}, and has no other placeholder",
        )?;
        let is_computed = |part: &&Part| matches!(part, Part::Field(_) | Part::BodyCrc32);
        let computed = parts.iter().filter(is_computed).cloned().collect();
        Ok(Self { parts, computed })
    }

    pub(crate) fn has(&self, part: &Part) -> bool {
        self.parts.iter().any(|own| own.is_like(part))
    }

    pub(super) fn has_body(&self) -> bool {
        self.parts.iter().any(Part::is_body)
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &Field> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(field) => Some(field),
            _ => None,
        })
    }

    /// Returns the byte next to the id on the side of the body. If an id could contain this byte,
    /// an attacker could move bytes from the body into the id without changing the message.
    pub(super) fn id_separator(&self) -> Option<u8> {
        self.separator(self.parts.iter().position(|part| part.is_like(&Part::Id))?)
    }

    /// Returns whether bytes could move from one part to another without changing the message.
    ///
    /// One part, the free part, may contain anything. Every other part must have a fixed format, or
    /// be separated from the free part by a byte that it cannot contain. A timestamp inside the
    /// window has a fixed length.
    pub(super) fn is_ambiguous(&self) -> bool {
        let free = self.free_part();
        self.parts
            .iter()
            .enumerate()
            .any(|(index, part)| match part {
                _ if Some(index) == free => false,
                Part::Text(_)
                | Part::Timestamp
                | Part::Method
                | Part::EndpointId
                | Part::BodyCrc32 => false,
                Part::Id => self.separator(index).is_none() && free.is_some(),
                Part::Url => self.separator(index).is_none_or(|byte| byte > b' '),
                Part::Field(Field::Header(_)) => self.separator(index) != Some(b'\n'),
                Part::Body | Part::Payload | Part::Field(_) => true,
            })
    }

    /// The body, or else the first part that may hold any text.
    fn free_part(&self) -> Option<usize> {
        let is_free = |part: &Part| matches!(part, Part::Url | Part::Field(_));
        let body = self.parts.iter().position(Part::is_body);
        body.or_else(|| self.parts.iter().position(is_free))
    }

    /// The byte next to a part, on the side where the free part is.
    fn separator(&self, index: usize) -> Option<u8> {
        let (before, after) = self.parts.split_at(index);
        match (
            self.free_part().is_some_and(|free| free < index),
            before,
            after,
        ) {
            (true, [.., Part::Text(text)], _) => text.bytes().last(),
            (false, _, [_, Part::Text(text), ..]) => text.bytes().next(),
            _ => None,
        }
    }

    /// The texts of the parts that are not in `Values`, in their order.
    #[inline(always)]
    pub(crate) fn compute<'a, E>(
        &self,
        body: &[u8],
        mut read: impl FnMut(&Field) -> Result<Cow<'a, str>, E>,
    ) -> Result<Vec<Cow<'a, str>>, E> {
        let mut texts = Vec::new();
        for part in &self.computed {
            match part {
                Part::Field(field) => texts.push(read(field)?),
                Part::BodyCrc32 => texts.push(crc32fast::hash(body).to_string().into()),
                _ => {}
            }
        }
        Ok(texts)
    }

    /// The message piece by piece, so that the body is never copied.
    #[inline]
    pub(crate) fn pieces<'a>(
        &'a self,
        values: &'a Values<'a>,
        computed: &'a [Cow<'a, str>],
    ) -> impl Iterator<Item = &'a [u8]> {
        let mut computed = computed.iter();
        self.parts.iter().map(move |part| match part {
            Part::Text(text) => text.as_bytes(),
            Part::Id => values.id.as_bytes(),
            Part::Timestamp => values.timestamp,
            Part::Body => values.body,
            Part::Payload => values.payload,
            Part::Url => values.url.as_bytes(),
            Part::Method => values.method.as_bytes(),
            Part::EndpointId => values.endpoint_id.unwrap_or_default().as_bytes(),
            Part::Field(_) | Part::BodyCrc32 => {
                computed.next().map_or(&[][..], |text| text.as_bytes())
            }
        })
    }
}
