use http::{HeaderName, HeaderValue};

use super::{
    Algorithm, DedupKey, Encoding, Header, Message, Part, Place, Primitive, Scheme, SecretFormat,
    Spec, TimeFormat, TimePlace, Version,
};
use crate::ConfigError;
use crate::delivery::json::Path;

/// Describes an HMAC sender that has no preset.
///
/// A description needs the signature's header, the message, a timestamp, and an id or a dedup
/// key. Unless told otherwise it means HMAC-SHA256 in hex, keyed with the secret's text.
///
/// ```
/// use tower_webhook::{Algorithm, DedupKey, Encoding, Scheme, TimeFormat};
///
/// // X-Acme-Signature: t=1790000000000,s=<base64>
/// let scheme = Scheme::builder("acme")
///     .signature_header("x-acme-signature")
///     .signature_prefix("s=")
///     .timestamp_field("t", TimeFormat::Milliseconds)
///     .message("{timestamp}:{body}")
///     .algorithm(Algorithm::HmacSha512)
///     .encoding(Encoding::Base64)
///     .dedup_key(DedupKey::json("/event/id"))
///     .build()?;
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SchemeBuilder {
    name: String,
    signature: Result<Header, ConfigError>,
    prefix: String,
    message: Result<Message, ConfigError>,
    algorithm: Algorithm,
    encoding: Encoding,
    secret_format: SecretFormat,
    timestamp: Result<Option<(TimePlace, TimeFormat)>, ConfigError>,
    id: Option<Result<Place, ConfigError>>,
    dedup_key: DedupKey,
    event_type: Option<Result<Path, ConfigError>>,
}

impl SchemeBuilder {
    /// The header with the signature. It may hold several entries, parted by commas or semicolons.
    pub fn signature_header(mut self, name: &str) -> Self {
        self.signature = header(name);
        self
    }

    /// What stands before each signature, such as `sha256=`, `v1=` or `v1,`. Other entries are skipped.
    pub fn signature_prefix(mut self, prefix: &str) -> Self {
        prefix.clone_into(&mut self.prefix);
        self
    }

    /// What is signed: text, and the placeholders `{body}`, `{timestamp}`, `{id}`, `{url}` and `{method}`.
    pub fn message(mut self, template: &str) -> Self {
        self.message = Message::parse(template);
        self
    }

    /// The keyed hash.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.algorithm = algorithm;
        self
    }

    /// How the signature is written.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.encoding = encoding;
        self
    }

    /// The key is the secret decoded, not its text.
    pub fn secret_encoding(mut self, encoding: Encoding) -> Self {
        self.secret_format = match encoding {
            Encoding::Hex => SecretFormat::Hex,
            Encoding::Base64 => SecretFormat::Base64,
        };
        self
    }

    /// The timestamp has a header of its own.
    pub fn timestamp_header(self, name: &str, format: TimeFormat) -> Self {
        self.timestamp(header(name).map(Place::Header).map(TimePlace::Head), format)
    }

    /// The timestamp is the `name=value` entry of the signature header.
    pub fn timestamp_field(self, name: &str, format: TimeFormat) -> Self {
        self.timestamp(field(name).map(TimePlace::Head), format)
    }

    /// The timestamp is in the body, at a JSON Pointer.
    pub fn timestamp_json(self, pointer: &str, format: TimeFormat) -> Self {
        self.timestamp(Path::parse(pointer).map(TimePlace::Json), format)
    }

    /// The sender signs no time, so a captured request verifies for as long as its secret lives.
    pub fn danger_no_timestamp(mut self) -> Self {
        self.timestamp = Ok(None);
        self
    }

    /// The signed id has a header of its own. For an id that is not signed, use [`DedupKey::header`].
    pub fn id_header(mut self, name: &str) -> Self {
        self.id = Some(header(name).map(Place::Header));
        self
    }

    /// The signed id is the `name=value` entry of the signature header.
    pub fn id_field(mut self, name: &str) -> Self {
        self.id = Some(field(name));
        self
    }

    /// What to deduplicate on, if not the id.
    pub fn dedup_key(mut self, key: DedupKey) -> Self {
        self.dedup_key = key;
        self
    }

    /// Where the body has its event type, as a JSON Pointer.
    pub fn event_type(mut self, pointer: &str) -> Self {
        self.event_type = Some(Path::parse(pointer));
        self
    }

    /// Finishes the description.
    ///
    /// # Errors
    ///
    /// If it is incomplete or unsafe: the body, the timestamp or the id is not signed, or the id
    /// has no separator.
    pub fn build(self) -> Result<Scheme, ConfigError> {
        let (signature, message) = (self.signature?, self.message?);
        let spec = Spec {
            versions: vec![Version::new(
                &self.prefix,
                Primitive::Hmac(self.algorithm),
                message.clone(),
            )],
            encoding: self.encoding,
            secret_format: self.secret_format,
            timestamp: self.timestamp?,
            id: self.id.transpose()?,
            dedup_key: self.dedup_key,
            event_type: self.event_type.into_iter().collect::<Result<_, _>>()?,
            ..Spec::new(&self.name, signature, &self.prefix, message)
        };
        check_signed(
            "timestamp",
            spec.time_in_head().is_some(),
            spec.signs(&Part::Timestamp),
        )?;
        check_signed("id", spec.id.is_some(), spec.signs(&Part::Id))?;
        check_layout(
            &spec.signature,
            &self.prefix,
            spec.time_in_head().into_iter().chain(&spec.id),
        )?;
        spec.dedup_key.check(spec.id.is_some())?;
        Ok(Scheme::new(spec))
    }

    pub(super) fn new(name: String) -> Self {
        Self {
            name,
            signature: Err(ConfigError::new("the scheme needs a signature_header")),
            prefix: String::new(),
            message: Err(ConfigError::new(
                "the scheme needs a message, such as \"{timestamp}.{body}\"",
            )),
            algorithm: Algorithm::HmacSha256,
            encoding: Encoding::Hex,
            secret_format: SecretFormat::Text,
            timestamp: Err(ConfigError::new(
                "the scheme has no timestamp, so replays would never expire; say where it is, or call danger_no_timestamp",
            )),
            id: None,
            dedup_key: DedupKey::id(),
            event_type: None,
        }
    }

    fn timestamp(mut self, place: Result<TimePlace, ConfigError>, format: TimeFormat) -> Self {
        self.timestamp = place.map(|place| Some((place, format)));
        self
    }
}

fn check_signed(what: &str, in_head: bool, in_message: bool) -> Result<(), ConfigError> {
    ConfigError::ensure(
        in_message || !in_head,
        format_args!("the message leaves out {{{what}}}, so anyone could change the {what}"),
    )?;
    ConfigError::ensure(
        in_head || !in_message,
        format_args!("the message has {{{what}}}, but no header or field is named for it"),
    )
}

/// Refuses a layout that the header parser could not take apart.
fn check_layout<'a>(
    signature: &Header,
    prefix: &str,
    places: impl Iterator<Item = &'a Place>,
) -> Result<(), ConfigError> {
    let is_clean = match prefix.strip_suffix(',') {
        Some(label) => !label.is_empty() && !label.contains([',', ' ', '\t']),
        None => !prefix.contains([',', ';']) && prefix.trim_start() == prefix,
    };
    ConfigError::ensure(
        is_clean && HeaderValue::from_str(prefix).is_ok(),
        format_args!(
            "the signature prefix {prefix:?} holds a character that parts entries or cannot be in a header"
        ),
    )?;
    let mut taken = vec![signature.to_string()];
    for place in places {
        if let Place::Field(name) = place {
            ConfigError::ensure(
                !prefix.ends_with(',') && !prefix.starts_with(&format!("{name}=")),
                format_args!("{place} cannot be told from a signature with the prefix {prefix:?}"),
            )?;
        }
        let place = place.to_string();
        ConfigError::ensure(
            !taken.contains(&place),
            format_args!("{place} is named for two things"),
        )?;
        taken.push(place);
    }
    Ok(())
}

pub(super) fn header_name(name: &str) -> Result<HeaderName, ConfigError> {
    name.trim()
        .parse()
        .map_err(|_| ConfigError::new(format!("{name:?} is not a header name")))
}

fn header(name: &str) -> Result<Header, ConfigError> {
    Ok(Header {
        name: header_name(name)?,
        alias: None,
    })
}

fn field(name: &str) -> Result<Place, ConfigError> {
    ConfigError::ensure(
        name.parse::<HeaderName>().is_ok(),
        format_args!("{name:?} is not a field name; for t=123 the name is \"t\""),
    )?;
    Ok(Place::Field(name.to_owned()))
}
