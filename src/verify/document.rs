//! Reads JSON of which only some fields are signed.
//!
//! The handler parses the body again, perhaps in another language, and must find the values that
//! were checked. Parsers treat a repeated name differently, and some ignore letter case. So an
//! object on the path to a field is refused if it repeats any name, or has the wanted name in
//! another letter case.

use std::cell::OnceCell;

use foldhash::HashSet;

use crate::delivery::Found;
use crate::delivery::json::{self, Name};

/// This is read before anything is authentic, so its size is bounded.
const MAX_CHILDREN: usize = 1024;

/// Why JSON is refused, as the rest of a sentence that starts "the body".
pub(crate) type JsonFault = &'static str;

/// A JSON value. Each object or array in it is parsed once, when a path first leads through it.
pub(crate) struct Document<'a> {
    json: &'a [u8],
    children: OnceCell<Result<Vec<(Name<'a>, Self)>, JsonFault>>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(json: &'a [u8]) -> Self {
        Self {
            json,
            children: OnceCell::new(),
        }
    }

    pub(crate) fn find(&self, path: &[impl AsRef<str>]) -> Result<Found<'a>, JsonFault> {
        Ok(Found::in_json(self.at(path)?.map(|value| value.json)))
    }

    /// The elements of the array at `path`.
    pub(crate) fn elements(&self, path: &[String]) -> Result<Vec<&Self>, JsonFault> {
        match self.at(path)? {
            Some(array) if array.json.starts_with(b"[") => Ok(array
                .children()?
                .iter()
                .map(|(_, element)| element)
                .collect()),
            _ => Ok(Vec::new()),
        }
    }

    fn at(&self, path: &[impl AsRef<str>]) -> Result<Option<&Self>, JsonFault> {
        let mut value = self;
        for (depth, name) in path.iter().enumerate() {
            if depth > 0 && value.json == b"null" {
                return Ok(None);
            }
            match value.child(name.as_ref())? {
                Some(child) => value = child,
                None => return Ok(None),
            }
        }
        Ok(Some(value))
    }

    fn child(&self, wanted: &str) -> Result<Option<&Self>, JsonFault> {
        let mut found = None;
        for (name, value) in self.children()? {
            match name {
                _ if name.is(wanted) => found = Some(value),
                Name::Member(name) if folded(name).eq(folded(wanted)) => {
                    return Err("has a signed field's name in different upper or lower case");
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn children(&self) -> Result<&[(Name<'a>, Self)], JsonFault> {
        let children = self.children.get_or_init(|| take_apart(self.json));
        children.as_deref().map_err(|fault| *fault)
    }
}

fn take_apart(json: &[u8]) -> Result<Vec<(Name<'_>, Document<'_>)>, JsonFault> {
    let mut children = Vec::new();
    let is_json = json::for_each_child(json, |name, value| {
        children.push((name?, Document::new(value)));
        (children.len() <= MAX_CHILDREN).then_some(())
    });
    if children.len() > MAX_CHILDREN {
        return Err("has an object or an array with over 1,024 members");
    }
    is_json.ok_or("is not JSON, or has a plain value where an object is expected")?;
    let names: HashSet<&Name<'_>> = children.iter().map(|(name, _)| name).collect();
    if names.len() < children.len() {
        return Err("repeats a name in one object");
    }
    Ok(children)
}

/// Converts to upper case and then to lower case. Both steps are needed: the upper case of `ſ` is
/// `S`, and the lower case of the Kelvin sign is `k`.
fn folded(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}
