//! What a description says of the signature and its keys.

use super::places;
use crate::crypto::{Algorithm, KeyKind};
use crate::delivery::Field;
use crate::delivery::json::Path;
use crate::error::{Blame, ConfigError};
use crate::scheme::description::Description;
use crate::scheme::message::unknown_placeholder;
use crate::scheme::{
    KeyRules, Message, Part, SecretFormat, SignatureLocation, SignatureVersion, Version, condition,
};

/// Limits the work that a forged request can cause. Each version can cost the receiver one pass
/// over the body, and costs the attacker nothing.
const MAX_VERSIONS: usize = 8;

pub(super) fn proof(description: &Description) -> Result<SignatureLocation, ConfigError> {
    let (jwt, signature_json) = (description.jwt, &description.signature_json);
    ConfigError::ensure(
        jwt || description.body_hash_claim.is_none(),
        "body_hash_claim needs jwt",
    )
    .about("body_hash_claim")?;
    ConfigError::ensure(
        !signature_json.is_empty() || description.for_each.is_none(),
        "for_each needs signature_json",
    )
    .about("for_each")?;
    let is_token = algorithm(description).key_kind() == KeyKind::Plain;
    let header = |name: &str| places::header(description, name).in_field("signature_header");
    let body_hash = description.body_hash_claim.as_deref().map(Path::member);
    match (
        &description.signature_header,
        &signature_json[..],
        &description.custom_check,
    ) {
        (Some(name), [], None) if jwt => Ok(SignatureLocation::Jwt {
            header: header(name)?,
            body_hash: body_hash.map(Field::Claim),
        }),
        (Some(name), [], None) if is_token => header(name).map(SignatureLocation::Token),
        (Some(name), [], None) => match name.trim().strip_suffix("{n}") {
            Some(stem) => header(stem).map(SignatureLocation::NumberedHeaders),
            None => header(name).map(SignatureLocation::Header),
        },
        (None, [_, ..], None) if !jwt && !is_token => {
            let paths = signature_json.iter().map(|pointer| Path::parse(pointer));
            let each = description.for_each.as_deref().map(Path::parse);
            Ok(SignatureLocation::Json {
                paths: paths.collect::<Result<_, _>>().in_field("signature_json")?,
                each: each.transpose().in_field("for_each")?,
            })
        }
        (None, [], Some(check)) if !jwt => Ok(SignatureLocation::Custom(check.clone())),
        (None, ..) => {
            Err(ConfigError::new("the scheme needs a signature_header").about("signature_header"))
        }
        _ => Err(ConfigError::new(
            "give only one of signature_header, signature_json and verify_with",
        )),
    }
}

pub(super) fn versions(
    description: &Description,
    proof: &SignatureLocation,
) -> Result<Vec<Version>, ConfigError> {
    let algorithm = algorithm(description);
    let first = |message: Message| Version {
        prefix: description.signature_prefix.clone(),
        entry: 0,
        algorithm,
        message,
        when: Vec::new(),
        endpoint_id: None,
    };
    let has_message = description.message.is_some();
    let has_messages = has_message || !description.versions.is_empty();
    match proof {
        SignatureLocation::Token(_)
        | SignatureLocation::Jwt { .. }
        | SignatureLocation::Custom(_)
            if has_messages =>
        {
            return Err(ConfigError::new(
                "a token, a JWT and verify_with take no message and no versions",
            )
            .about(if has_message { "message" } else { "versions" }));
        }
        SignatureLocation::Custom(_) => return Ok(Vec::new()),
        SignatureLocation::Token(_) => return Ok(vec![first(Message::default())]),
        SignatureLocation::Jwt { .. } => {
            ConfigError::ensure(
                algorithm.jwt_name().is_some(),
                "a JWT takes hmac-sha256, hmac-sha512, ed25519, ecdsa-p256-raw or rsa-sha256",
            )
            .in_field("algorithm")?;
            // The JWT's first two parts take the body's place.
            return Ok(vec![first(Message::parse("{body}")?)]);
        }
        _ => ConfigError::ensure(
            has_messages,
            "the scheme needs a message, such as \"{timestamp}.{body}\"",
        )
        .about("message")?,
    }

    let mut versions = Vec::new();
    if let Some(template) = &description.message {
        versions.push(first(message(template, algorithm).in_field("message")?));
    }
    for more in &description.versions {
        let version = version(more, &versions).in_field("versions")?;
        versions.push(version);
    }
    ConfigError::ensure(
        versions.len() <= MAX_VERSIONS,
        format_args!("there are over {MAX_VERSIONS}"),
    )
    .in_field("versions")?;
    let is_labelled = |version: &Version| version.prefix.ends_with(',');
    ConfigError::ensure(
        versions.iter().all(is_labelled) || !versions.iter().any(is_labelled),
        "either every prefix must end in a comma, or none",
    )
    .in_field("versions")?;
    // One key pair may serve many endpoints. If signatures with and without the endpoint id were
    // both accepted, the owner of another endpoint could remove the signature that has the id from
    // a delivery, and replay the delivery here.
    let signs_endpoint = |version: &Version| version.message.has(&Part::EndpointId);
    if versions.iter().any(signs_endpoint) {
        for version in &mut versions {
            let is_ed25519 = version.algorithm.key_kind() == KeyKind::Ed25519;
            version.endpoint_id = is_ed25519.then(|| signs_endpoint(version));
        }
    }
    Ok(versions)
}

pub(super) fn key_rules(
    description: &Description,
    versions: &[Version],
) -> Result<KeyRules, ConfigError> {
    let kinds = || versions.iter().map(|version| version.algorithm.key_kind());
    let mut hashes = Vec::new();
    for kind in kinds() {
        if let KeyKind::Hmac(hash) = kind
            && !hashes.contains(&hash)
        {
            hashes.push(hash);
        }
    }
    let hmac = hashes.first().copied().map(KeyKind::Hmac);
    let kind = hmac.or(kinds().next()).unwrap_or(KeyKind::Plain);
    // The prefix of an Ed25519 key distinguishes it from a shared secret. No other two kinds of key
    // can be distinguished.
    let goes_with_hmac = |other| matches!(other, KeyKind::Hmac(_) | KeyKind::Ed25519);
    ConfigError::ensure(
        kinds().all(|other| other == kind || (hmac.is_some() && goes_with_hmac(other))),
        "all must use the same kind of key, except that Ed25519 may be combined with HMAC",
    )
    .in_field("versions")?;
    let is_pair = matches!(kind, KeyKind::Ecdsa | KeyKind::Rsa);
    ConfigError::ensure(
        is_pair || description.fetched_key.is_none(),
        "it needs an ECDSA or RSA algorithm",
    )
    .in_field("fetched_key")?;
    let format = description.secret_format.unwrap_or(match kind {
        KeyKind::Ed25519 => SecretFormat::Hex,
        _ => SecretFormat::Text,
    });
    ConfigError::ensure(
        kind != KeyKind::Ed25519 || matches!(format, SecretFormat::Hex | SecretFormat::Base64),
        "an Ed25519 key must be in hex or base64",
    )
    .in_field("secret_format")?;
    let lookalikes = description.refuse_secret_prefixes.iter();
    let mut prefixes = lookalikes.flat_map(|lookalike| &lookalike.prefixes);
    ConfigError::ensure(!prefixes.any(String::is_empty), "a prefix is empty")
        .in_field("refuse_secret_prefixes")?;
    Ok(KeyRules {
        kind,
        hashes,
        takes_ed25519: kinds().any(|kind| kind == KeyKind::Ed25519),
        format,
        is_basic_auth: description.algorithm == Some(Algorithm::BasicAuth),
        takes_pem: is_pair || description.custom_check.is_some(),
        lookalikes: description.refuse_secret_prefixes.clone().into(),
    })
}

fn algorithm(description: &Description) -> Algorithm {
    description.algorithm.unwrap_or(Algorithm::HmacSha256)
}

fn message(template: &str, algorithm: Algorithm) -> Result<Message, ConfigError> {
    let message = Message::parse(template)?;
    if message.has(&Part::EndpointId) && algorithm != Algorithm::Ed25519OfSha256 {
        return Err(unknown_placeholder());
    }
    Ok(message)
}

fn version(given: &SignatureVersion, earlier: &[Version]) -> Result<Version, ConfigError> {
    let algorithm = given.algorithm;
    ConfigError::ensure(
        algorithm.key_kind() != KeyKind::Plain,
        "a version cannot use a token algorithm",
    )?;
    // Versions that share a prefix are told apart by the length of their signatures.
    let lengths = algorithm.signature_len();
    let same = earlier.iter().find(|version| {
        let other = version.algorithm.signature_len();
        version.prefix == given.prefix
            && other.start() <= lengths.end()
            && lengths.start() <= other.end()
    });
    ConfigError::ensure(
        same.is_none_or(|same| same.algorithm.signature_len() == lengths),
        "these signatures cannot be told apart by their lengths, so they need different prefixes",
    )?;
    Ok(Version {
        prefix: given.prefix.clone(),
        entry: same.map_or(earlier.len(), |same| same.entry),
        algorithm,
        message: message(&given.message, algorithm)?,
        when: condition::rules(&given.when)?,
        endpoint_id: None,
    })
}
