//! Says why the application gave no answer, and what to do about it.

use std::error::Error;
use std::{io, iter};

use rustls::CertificateError;
use tower_webhook::HandlerError;

use super::connector::is_closed_by_peer;

const CLOSED: &str = "it closed the connection before it had read the body or answered; \
    it may have crashed, or the body may be over its size limit";

pub fn in_words(error: crate::error::Error) -> String {
    let known =
        iter::successors(Some(&*error as &dyn Error), |&error| inner(error)).find_map(explain);
    known.unwrap_or_else(|| HandlerError::new(error).to_string())
}

/// `io::Error::source` skips the error that it wraps.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(error) => Some(error.get_ref()?),
        None => error.source(),
    }
}

fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(error) = error.downcast_ref::<rustls::Error>() {
        return explain_tls(error);
    }
    let http = error.downcast_ref::<hyper::Error>();
    if http.is_some_and(hyper::Error::is_parse) {
        return Some(
            "its answer is not HTTP; if that port speaks TLS, start `forward` with https://".into(),
        );
    }
    let is_closed = http.is_some_and(hyper::Error::is_incomplete_message)
        || error.downcast_ref().is_some_and(is_closed_by_peer);
    is_closed.then(|| CLOSED.into())
}

fn explain_tls(error: &rustls::Error) -> Option<String> {
    let fault = match error {
        rustls::Error::InvalidMessage(_) => {
            return Some("it does not speak TLS on that port; start `forward` with http://".into());
        }
        rustls::Error::InvalidCertificate(fault) => fault,
        _ => return None,
    };
    let cause = match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "no trusted authority has signed it; name the authority's certificate in SSL_CERT_FILE"
                .into()
        }
        // rustls has no variant for this fault, and keeps the verifier's own type private.
        CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity") => {
            "it is an authority's certificate, which a server must not use; make a new one with \
             `openssl req -x509 -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:HOST`"
                .into()
        }
        other => other.to_string(),
    };
    Some(format!("its TLS certificate is refused: {cause}"))
}
