//! Refuses a scheme that could be forged, or that no request could pass.

use http::HeaderValue;

use crate::delivery::Field;
use crate::error::{Blame, ConfigError};
use crate::scheme::description::Description;
use crate::scheme::{Message, Part, Place, SignatureLocation, Spec};

pub(super) fn check(spec: &Spec, description: &Description) -> Result<(), ConfigError> {
    let unsigned_body = match spec.proof {
        SignatureLocation::Token(_) => "a token signs nothing",
        SignatureLocation::Jwt { .. } => "the JWT has no body_hash_claim",
        _ => "the message leaves out {body}",
    };
    ConfigError::ensure(
        spec.signs_body() || description.danger_unsigned_body,
        format_args!(
            "{unsigned_body}, so anyone could change the body; if the sender really works this \
             way, set danger_unsigned_body"
        ),
    )
    .about("danger_unsigned_body")?;
    ConfigError::ensure(
        spec.expires() || description.danger_no_timestamp,
        "the scheme has no timestamp, so replays would never expire; specify where the timestamp \
         is, or set danger_no_timestamp",
    )
    .about("danger_no_timestamp")?;
    ConfigError::ensure(
        spec.timestamp.is_none() || !description.danger_no_timestamp,
        "the scheme has a timestamp",
    )
    .in_field("danger_no_timestamp")?;
    for version in &spec.versions {
        let time = spec.time_place();
        check_signed(spec, &version.message, "timestamp", time, &Part::Timestamp)?;
        let id = spec.id.as_ref().filter(|_| spec.id_is_signed);
        check_signed(spec, &version.message, "id", id, &Part::Id)?;
        check_prefix(spec, &version.prefix).in_field("signature_prefix")?;
        if !description.danger_ambiguous_message {
            check_ambiguity(&version.message)?;
        }
    }
    check_required(spec).in_field("require")?;
    check_places(spec)?;
    ConfigError::ensure(
        spec.payload_field.is_some() || !spec.signs(&Part::Payload),
        "the message has {payload}, which needs payload_field",
    )
    .about("payload_field")?;
    ConfigError::ensure(
        spec.sorted_form.is_none() || spec.messages().all(|message| message.has(&Part::Url)),
        "the body's hash is in the URL, so the message needs {url}",
    )
    .in_field("sorted_form")?;
    ConfigError::ensure(
        spec.challenge.is_none() || spec.key_rules.has_hmac(),
        "it needs an HMAC",
    )
    .in_field("standard_challenge")
}

fn check_signed(
    spec: &Spec,
    message: &Message,
    what: &str,
    place: Option<&Place>,
    part: &Part,
) -> Result<(), ConfigError> {
    let is_signed = match place {
        Some(Place::Field(Field::Claim(_))) => true,
        Some(Place::Field(_)) => message.has(part) || spec.signs_body(),
        _ => message.has(part),
    };
    let remedy = match part {
        Part::Id => "name its header in unsigned_id_header",
        _ => "leave it out and set danger_no_timestamp",
    };
    ConfigError::ensure(
        is_signed || place.is_none(),
        format_args!(
            "the message leaves out {{{what}}}, so anyone could change the {what}; if the sender \
             does not sign it, {remedy}"
        ),
    )
    .about("message")?;
    ConfigError::ensure(
        place.is_some() || !message.has(part),
        format_args!("the message has {{{what}}}, but no header or field is specified for it"),
    )
    .about("message")
}

fn check_ambiguity(message: &Message) -> Result<(), ConfigError> {
    const ADVICE: &str = "if the sender really signs this way, set danger_ambiguous_message";
    ConfigError::ensure(
        !message.has(&Part::Id) || !message.has_body() || message.id_separator().is_some(),
        format_args!(
            "the message needs a separator next to {{id}}, on the side where {{body}} is, or bytes \
             could be moved from one to the other; {ADVICE}"
        ),
    )
    .about("message")?;
    ConfigError::ensure(
        !message.is_ambiguous(),
        format_args!(
            "bytes could be moved from one part of the message to another, and its \
             signature would still match; {ADVICE}"
        ),
    )
    .in_field("message")
}

/// A value that is required and not signed proves nothing.
fn check_required(spec: &Spec) -> Result<(), ConfigError> {
    let is_jwt = matches!(spec.proof, SignatureLocation::Jwt { .. });
    let has_items = matches!(spec.proof, SignatureLocation::Json { each: Some(_), .. });
    for field in spec.required.iter().map(|rule| &rule.field) {
        ConfigError::ensure(
            is_jwt || !field.is_in_jwt(),
            format_args!("{field} needs jwt"),
        )?;
        let is_same = |signed: &Field| signed.to_string() == field.to_string();
        let is_in_all = !has_items && spec.messages().all(|message| message.fields().any(is_same));
        ConfigError::ensure(
            !field.is_in_body() || spec.signs_body() || is_in_all,
            format_args!("{field} is not signed, so anyone could set it"),
        )?;
    }
    Ok(())
}

/// Refuses a prefix that the header parser could not take apart.
fn check_prefix(spec: &Spec, prefix: &str) -> Result<(), ConfigError> {
    let is_clean = match prefix.strip_suffix(',') {
        Some(label) => !label.is_empty() && !label.contains([',', ' ', '\t']),
        None => !prefix.contains([',', ';']) && prefix.trim_start() == prefix,
    };
    ConfigError::ensure(
        is_clean && HeaderValue::from_str(prefix).is_ok(),
        format_args!(
            "the signature prefix {prefix:?} contains a character that separates entries or cannot be in a header"
        ),
    )?;
    for place in spec.time_in_head().into_iter().chain(&spec.id) {
        if let Place::Entry(name) = place {
            ConfigError::ensure(
                !prefix.ends_with(',') && !prefix.starts_with(&format!("{name}=")),
                format_args!(
                    "{place} cannot be distinguished from a signature with the prefix {prefix:?}"
                ),
            )?;
        }
    }
    Ok(())
}

fn check_places(spec: &Spec) -> Result<(), ConfigError> {
    let has_entries = matches!(
        spec.proof,
        SignatureLocation::Header(_) | SignatureLocation::NumberedHeaders(_)
    );
    let mut taken = vec![spec.proof.to_string()];
    for place in spec.time_in_head().into_iter().chain(&spec.id) {
        ConfigError::ensure(
            has_entries || !matches!(place, Place::Entry(_)),
            format_args!("{place} needs a signature_header that contains entries"),
        )
        .about("signature_header")?;
        let place = place.to_string();
        ConfigError::ensure(
            !taken.contains(&place),
            format_args!("{place} is used for two purposes"),
        )?;
        taken.push(place);
    }
    Ok(())
}
