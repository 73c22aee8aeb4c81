//! Text with fields in braces, such as `{/webhook_type}.{/webhook_code}`.

use super::field::{Field, Found};
use crate::error::ConfigError;

/// How an event type is put together.
#[derive(Clone, Debug)]
pub(crate) struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Placeholder(Field),
}

impl Template {
    /// A field alone needs no braces.
    pub(crate) fn parse(template: &str) -> Result<Self, ConfigError> {
        let field = |name: &str| Field::parse(name).map(Piece::Placeholder);
        if template.starts_with('/') || !template.contains('{') {
            return Ok(Self(vec![field(template)?]));
        }
        split(template, Piece::Text, field).map(Self)
    }

    pub(crate) fn fields(&mut self) -> impl Iterator<Item = &mut Field> {
        self.0.iter_mut().filter_map(|piece| match piece {
            Piece::Placeholder(field) => Some(field),
            Piece::Text(_) => None,
        })
    }

    /// The field, if the template is that field and nothing else.
    pub(crate) fn only_field(&self) -> Option<&Field> {
        match &self.0[..] {
            [Piece::Placeholder(field)] => Some(field),
            _ => None,
        }
    }

    /// The text of the first of `templates` in which each field holds a string that is not empty.
    pub(crate) fn fill_first<'a>(
        templates: &[Self],
        find: impl Fn(&Field) -> Found<'a>,
    ) -> Option<Box<str>> {
        templates.iter().find_map(|template| {
            let pieces = template.0.iter().map(|piece| match piece {
                Piece::Text(text) => Some(text.as_str().into()),
                Piece::Placeholder(field) => match find(field) {
                    Found::Text(text) if !text.is_empty() => Some(text),
                    _ => None,
                },
            });
            pieces.collect()
        })
    }
}

/// Takes `template` apart, with `literal` for its text and `parse` for what stands in braces.
pub(crate) fn split<P>(
    mut template: &str,
    literal: fn(String) -> P,
    parse: impl Fn(&str) -> Result<P, ConfigError>,
) -> Result<Vec<P>, ConfigError> {
    let mut pieces = Vec::new();
    while !template.is_empty() {
        let end = template.find(['{', '}']).unwrap_or(template.len());
        let (text, rest) = template.split_at(end);
        pieces.extend((!text.is_empty()).then(|| literal(text.to_owned())));
        if rest.is_empty() {
            break;
        }
        let closed = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let (name, rest) = closed.ok_or_else(|| {
            ConfigError::new("a brace has no partner, which makes an unknown placeholder")
        })?;
        pieces.push(parse(name)?);
        template = rest;
    }
    Ok(pieces)
}
