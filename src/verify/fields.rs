//! The fields of a request that is not yet verified.

use std::borrow::Cow;

use super::document::{Document, JsonFault};
use super::jwt::Jwt;
use crate::delivery::json::{Path, without_bom};
use crate::delivery::{Field, Found, Target};
use crate::rejection::{Rejection, RejectionKind as Kind};
use crate::scheme::Rule;

/// Nothing is parsed until a field is asked for.
pub(crate) struct Fields<'a> {
    pub(super) target: Target<'a>,
    pub(super) body: &'a [u8],
    pub(crate) json: Document<'a>,
    pub(super) jwt: Option<Box<JwtFields<'a>>>,
}

pub(super) struct JwtFields<'a> {
    header: Document<'a>,
    pub(super) claims: Document<'a>,
}

impl<'a> Fields<'a> {
    /// `json` is the body, or the payload in it.
    #[inline]
    pub(crate) fn new(target: Target<'a>, body: &'a [u8], json: &'a [u8]) -> Self {
        Self {
            target,
            body,
            json: Document::new(without_bom(json)),
            jwt: None,
        }
    }

    #[inline]
    pub(super) fn add_jwt(&mut self, jwt: Option<&'a Jwt<'_>>) {
        if let Some(jwt) = jwt {
            self.jwt = Some(Box::new(JwtFields {
                header: Document::new(&jwt.header),
                claims: Document::new(&jwt.claims),
            }));
        }
    }

    pub(super) fn find(&self, field: &Field) -> Result<Found<'a>, Rejection> {
        self.find_in(&self.json, field)
    }

    /// The text that stands for `field` in a message. A JSON path starts at `item`.
    pub(crate) fn signed_text(
        &self,
        item: &Document<'a>,
        field: &Field,
    ) -> Result<Cow<'a, str>, Rejection> {
        match self.find_in(item, field)? {
            Found::Absent => Ok("".into()),
            found => found.into_text().ok_or_else(|| {
                Kind::BodyAmbiguous.because(format!(
                    "{field} is signed, but is not a single string or number"
                ))
            }),
        }
    }

    pub(crate) fn meet(&self, rules: &[Rule]) -> Result<bool, Rejection> {
        for rule in rules {
            if !rule.accepts(self.find(&rule.field)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns the items that each have a signature: the elements of the array at `each`, or else
    /// the whole body.
    pub(crate) fn items(&self, each: Option<&Path>) -> Result<Vec<&Document<'a>>, Rejection> {
        match each {
            Some(path) => self.json.elements(path.names()).map_err(ambiguous),
            None => Ok(vec![&self.json]),
        }
    }

    fn find_in(&self, item: &Document<'a>, field: &Field) -> Result<Found<'a>, Rejection> {
        let in_jwt =
            |fault: JsonFault| Kind::SignatureMalformed.because(format!("the JWT's JSON {fault}"));
        match (field, &self.jwt) {
            (Field::Json(path), _) => item.find(path.names()).map_err(ambiguous),
            (Field::Claim(path), Some(jwt)) => jwt.claims.find(path.names()).map_err(in_jwt),
            (Field::Jwt(path), Some(jwt)) => jwt.header.find(path.names()).map_err(in_jwt),
            _ => Ok(self.target.find(self.body, field)),
        }
    }
}

pub(super) fn ambiguous(fault: JsonFault) -> Rejection {
    Kind::BodyAmbiguous.because(format!("the body {fault}"))
}
