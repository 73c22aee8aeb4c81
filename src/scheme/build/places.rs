//! Where a description says that the timestamp and the id are.

use http::HeaderName;

use crate::delivery::json::Path;
use crate::delivery::{Field, Header, Template};
use crate::error::{Blame, ConfigError};
use crate::scheme::description::Description;
use crate::scheme::{Place, TimeFormat};

pub(super) fn timestamp(
    description: &Description,
) -> Result<Option<(Place, TimeFormat)>, ConfigError> {
    let choices = [
        ("timestamp_header", &description.timestamp_header),
        ("timestamp_field", &description.timestamp_field),
        ("timestamp_json", &description.timestamp_json),
        ("timestamp_claim", &description.timestamp_claim),
    ];
    let format = description.timestamp_format.unwrap_or(TimeFormat::Seconds);
    Ok(only(description, &choices)?.map(|place| (place, format)))
}

pub(super) fn id(description: &Description) -> Result<Option<Place>, ConfigError> {
    let choices = [
        ("id_header", &description.id_header),
        ("id_field", &description.id_field),
        ("id_json", &description.id_json),
        ("unsigned_id_header", &description.unsigned_id_header),
    ];
    only(description, &choices)
}

pub(super) fn header(description: &Description, name: &str) -> Result<Header, ConfigError> {
    let mut header = Header::parse(name)?;
    for (name, alias) in &description.header_aliases {
        let name = Header::parse(name).in_field("header_aliases")?.name;
        let alias = Header::parse(alias).in_field("header_aliases")?.name;
        if name == header.name {
            header.alias = Some(alias);
        }
    }
    Ok(header)
}

/// A template whose headers have their aliases.
pub(super) fn template(description: &Description, text: &str) -> Result<Template, ConfigError> {
    let mut template = Template::parse(text)?;
    for field in template.fields() {
        if let Field::Header(plain) = field {
            *plain = header(description, plain.name.as_str())?;
        }
    }
    Ok(template)
}

fn only(
    description: &Description,
    choices: &[(&str, &Option<String>)],
) -> Result<Option<Place>, ConfigError> {
    let mut given = choices
        .iter()
        .filter_map(|(name, text)| Some((*name, text.as_deref()?)));
    match (given.next(), given.next()) {
        (None, _) => Ok(None),
        (Some((name, text)), None) => place(description, name, text).in_field(name).map(Some),
        (Some((first, ..)), Some((second, ..))) => Err(ConfigError::new(format!(
            "give {first} or {second}, not both"
        ))),
    }
}

fn place(description: &Description, setting: &str, text: &str) -> Result<Place, ConfigError> {
    match setting {
        "timestamp_field" | "id_field" if text.parse::<HeaderName>().is_err() => {
            Err(ConfigError::new(format!(
                "{text:?} is not a field name; for t=123 the name is \"t\""
            )))
        }
        "timestamp_field" | "id_field" => Ok(Place::Entry(text.to_owned())),
        "timestamp_json" | "id_json" => Ok(Place::Field(Field::Json(Path::parse(text)?))),
        "timestamp_claim" if !description.jwt => Err(ConfigError::new("it needs jwt")),
        "timestamp_claim" => Ok(Place::Field(Field::Claim(Path::member(text)))),
        _ => header(description, text).map(Place::Header),
    }
}
