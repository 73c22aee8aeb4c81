//! What start-up and `--check` say about an endpoint.

use std::fmt;

use serde::Serialize;

use super::config::file::Mode;

#[derive(Serialize)]
pub struct Summary {
    pub path: String,
    pub scope: String,
    pub scheme: String,
    /// The name that was given for the scheme, such as `clerk` for `standard`.
    pub sender: String,
    pub mode: Mode,
    #[serde(skip)]
    pub is_all_direct: bool,
    /// The requests that are not stored, in words.
    pub direct_requests: Option<String>,
    pub store: Option<String>,
    pub forward: String,
    /// What tells a replica from another application's gateway: `forward`, unless it has a name.
    #[serde(skip)]
    pub service: String,
    pub signed: bool,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            path,
            scope,
            scheme,
            forward,
            ..
        } = self;
        let way = if self.is_all_direct {
            "directly"
        } else {
            "through the inbox"
        };
        let signed = if self.signed {
            "signed"
        } else {
            "with no signature"
        };
        write!(
            f,
            "{path} (scope {scope}) forwards {scheme} events {way} to {forward}, {signed}"
        )?;
        if let Some(requests) = &self.direct_requests {
            write!(f, "; {requests} go directly and are not stored")?;
        }
        if let Some(store) = &self.store {
            write!(f, "; its store is {store}")?;
        }
        Ok(())
    }
}
