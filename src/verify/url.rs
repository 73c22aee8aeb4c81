//! The URL as the sender wrote it, for schemes that sign it.

use http::Uri;
use http::uri::PathAndQuery;

use crate::ConfigError;
use crate::scheme::UrlStyle;

#[derive(Clone, Debug)]
pub(super) struct Origin {
    given: String,
    /// The same origin with its default port added or taken away.
    other_port: Option<String>,
}

impl Origin {
    pub(super) fn parse(text: &str) -> Result<Self, ConfigError> {
        let uri = text
            .trim()
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.path() == "/" && uri.query().is_none());
        uri.as_ref().and_then(Self::of).ok_or_else(|| {
            ConfigError::new(
                "public_origin must be a scheme and a host, with no path and no user, such as https://example.com",
            )
        })
    }

    /// The origin of an absolute `http` or `https` URI.
    pub(super) fn of(uri: &Uri) -> Option<Self> {
        let scheme = uri.scheme_str()?.to_ascii_lowercase();
        let default_port = match scheme.as_str() {
            "http" => 80,
            "https" => 443,
            _ => return None,
        };
        let authority = uri
            .authority()
            .filter(|authority| !authority.as_str().contains('@'))?;
        let portless = format!("{scheme}://{}", authority.host().to_ascii_lowercase());
        Some(match authority.port_u16() {
            None if authority.as_str() != authority.host() => return None,
            None => Self {
                other_port: Some(format!("{portless}:{default_port}")),
                given: portless,
            },
            Some(port) => Self {
                given: format!("{portless}:{port}"),
                other_port: (port == default_port).then_some(portless),
            },
        })
    }

    pub(super) fn as_str(&self) -> &str {
        &self.given
    }

    /// Each way in which the sender may have written the URL of a request for `uri`, likeliest first.
    pub(super) fn spellings(&self, uri: &Uri, style: UrlStyle) -> Vec<String> {
        let target = uri.path_and_query().map_or("/", PathAndQuery::as_str);
        let url = format!("{}{target}", self.given);
        match style {
            UrlStyle::Exact => vec![url],
            UrlStyle::Decoding(characters) => {
                vec![characters.chars().fold(url, |url, c| {
                    url.replace(&format!("%{:02X}", u32::from(c)), &c.to_string())
                })]
            }
            UrlStyle::EitherPort => [url]
                .into_iter()
                .chain(
                    self.other_port
                        .as_ref()
                        .map(|origin| format!("{origin}{target}")),
                )
                .collect(),
        }
    }
}
