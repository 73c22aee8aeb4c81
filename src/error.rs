use std::fmt;

/// An error in the configuration, such as a malformed secret or an incomplete scheme.
///
/// The message explains the cause, and never contains a secret.
///
/// ```
/// use tower_webhook::{Scheme, Secrets};
///
/// let error = Secrets::new(&Scheme::github(), ["${WEBHOOK_SECRET}"]).unwrap_err();
/// assert!(error.to_string().starts_with("secret 1 looks like a variable"));
/// ```
#[derive(Clone, Debug)]
pub struct ConfigError {
    field: Option<String>,
    message: String,
}

impl ConfigError {
    /// Returns the name of the setting at fault, or `None` if the error is not about one setting.
    ///
    /// It is the name of a builder's method, such as `body_limit`, `lease` or `secrets`, or of a
    /// field in a scheme's description.
    pub fn field(&self) -> Option<&str> {
        self.field.as_deref()
    }

    /// Returns the message without the [field](Self::field)'s name at its start, for a program that
    /// has its own name for the setting.
    ///
    /// ```
    /// use tower_webhook::{Scheme, WebhookLayer};
    ///
    /// let builder = WebhookLayer::builder(Scheme::github()).secrets(["a test secret"]);
    /// let error = builder.body_limit(0).build().unwrap_err();
    /// assert_eq!(error.to_string(), "body_limit must not be zero");
    /// assert_eq!(error.field(), Some("body_limit"));
    /// assert_eq!(error.reason(), "it must not be zero");
    /// ```
    pub fn reason(&self) -> String {
        let rest = self
            .field()
            .and_then(|name| self.message.strip_prefix(name));
        match rest.and_then(|rest| rest.split_once(' ')) {
            Some((":", cause)) => cause.to_owned(),
            Some(("", predicate)) => format!("it {predicate}"),
            _ => self.message.clone(),
        }
    }

    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self {
            field: None,
            message: cause.into(),
        }
    }

    /// Fails with `cause` unless `condition` holds.
    pub(crate) fn ensure(condition: bool, cause: impl fmt::Display) -> Result<(), Self> {
        if condition {
            Ok(())
        } else {
            Err(Self::new(cause.to_string()))
        }
    }

    /// Fails if the setting `field` is zero.
    pub(crate) fn refuse_zero(field: &str, is_zero: bool) -> Result<(), Self> {
        Self::ensure(!is_zero, format_args!("{field} must not be zero")).about(field)
    }

    /// Puts the place of the error, such as a variable or a file, before the message.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        let message = format!("{place}: {}", self.message);
        Self { message, ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

/// Says which setting an error, or the error in a result, is about.
pub(crate) trait Blame: Sized {
    /// Sets the field, for a message that is clear as it is.
    fn about(self, field: &str) -> Self;

    /// Sets the field, and puts its name before the message.
    fn in_field(self, field: &str) -> Self;
}

impl Blame for ConfigError {
    fn about(self, field: &str) -> Self {
        let field = Some(field.to_owned());
        Self { field, ..self }
    }

    fn in_field(self, field: &str) -> Self {
        self.at(field).about(field)
    }
}

impl<T> Blame for Result<T, ConfigError> {
    fn about(self, field: &str) -> Self {
        self.map_err(|error| error.about(field))
    }

    fn in_field(self, field: &str) -> Self {
        self.map_err(|error| error.in_field(field))
    }
}
