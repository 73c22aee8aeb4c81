//! Where a description says that the timestamp and the id are.

use http::HeaderName;

use crate::delivery::json::Path;
use crate::delivery::{Field, Header, Template};
use crate::error::{Blame, ConfigError};
use crate::scheme::description::Description;
use crate::scheme::{Place, TimeFormat};

type Parse = fn(&Description, &str) -> Result<Place, ConfigError>;

pub(super) fn timestamp(
    description: &Description,
) -> Result<Option<(Place, TimeFormat)>, ConfigError> {
    let choices: [(&str, &Option<String>, Parse); 4] = [
        ("timestamp_header", &description.timestamp_header, in_header),
        ("timestamp_field", &description.timestamp_field, in_entry),
        ("timestamp_json", &description.timestamp_json, in_json),
        ("timestamp_claim", &description.timestamp_claim, in_claim),
    ];
    let format = description.timestamp_format.unwrap_or(TimeFormat::Seconds);
    Ok(only(description, &choices)?.map(|place| (place, format)))
}

pub(super) fn id(description: &Description) -> Result<Option<Place>, ConfigError> {
    let choices: [(&str, &Option<String>, Parse); 4] = [
        ("id_header", &description.id_header, in_header),
        ("id_field", &description.id_field, in_entry),
        ("id_json", &description.id_json, in_json),
        (
            "unsigned_id_header",
            &description.unsigned_id_header,
            in_header,
        ),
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
    choices: &[(&str, &Option<String>, Parse)],
) -> Result<Option<Place>, ConfigError> {
    let mut given = choices
        .iter()
        .filter_map(|(name, text, parse)| Some((*name, text.as_deref()?, parse)));
    match (given.next(), given.next()) {
        (None, _) => Ok(None),
        (Some((name, text, parse)), None) => parse(description, text).in_field(name).map(Some),
        (Some((first, ..)), Some((second, ..))) => Err(ConfigError::new(format!(
            "give {first} or {second}, not both"
        ))),
    }
}

fn in_header(description: &Description, name: &str) -> Result<Place, ConfigError> {
    header(description, name).map(Place::Header)
}

fn in_entry(_: &Description, name: &str) -> Result<Place, ConfigError> {
    ConfigError::ensure(
        name.parse::<HeaderName>().is_ok(),
        format_args!("{name:?} is not a field name; for t=123 the name is \"t\""),
    )?;
    Ok(Place::Entry(name.to_owned()))
}

fn in_json(_: &Description, pointer: &str) -> Result<Place, ConfigError> {
    Ok(Place::Field(Field::Json(Path::parse(pointer)?)))
}

fn in_claim(description: &Description, name: &str) -> Result<Place, ConfigError> {
    ConfigError::ensure(description.jwt, "it needs jwt")?;
    Ok(Place::Field(Field::Claim(Path::member(name))))
}
