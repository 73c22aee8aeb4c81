//! The forms in which ECDSA and RSA keys are handed out: DER, PEM, certificates and JWKs.

use std::time::SystemTime;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::PublicKeyComponents;
use serde::Deserialize;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use zeroize::Zeroizing;

use super::ecdsa_rsa::wrong_kind;
use super::{CryptoKey, Encoding, Fault, KeyKind, KeyPair};

pub(crate) fn from_der(kind: KeyKind, der: &[u8], is_private: bool) -> Result<CryptoKey, Fault> {
    if is_private {
        KeyPair::private(kind, der).map(CryptoKey::Pair)
    } else {
        KeyPair::public(kind, der).map(CryptoKey::Pair)
    }
}

/// Returns the key in the first PEM block, and its expiry if the block is a certificate. The
/// certificate chain is not checked, because a key is trusted for where it came from.
pub(crate) fn from_pem(
    kind: KeyKind,
    text: &[u8],
) -> Result<(CryptoKey, Option<SystemTime>), Fault> {
    let block = pem::parse(text).map_err(|_| "is not a complete PEM block")?;
    let label = block.tag().to_owned();
    let der = Zeroizing::new(block.into_contents());
    match label.as_str() {
        "PUBLIC KEY" | "RSA PUBLIC KEY" => Ok((from_der(kind, &der, false)?, None)),
        "PRIVATE KEY" => Ok((from_der(kind, &der, true)?, None)),
        "CERTIFICATE" => {
            const FAULT: Fault = "is not a valid X.509 certificate";
            let certificate = Certificate::from_der(&der).map_err(|_| FAULT)?;
            let content = certificate.tbs_certificate();
            let key = content.subject_public_key_info().to_der();
            let key = from_der(kind, &key.map_err(|_| FAULT)?, false)?;
            Ok((key, Some(content.validity().not_after.to_system_time())))
        }
        _ => Err("is PEM, but not a CERTIFICATE, a PUBLIC KEY or a PRIVATE KEY"),
    }
}

/// A public key as RFC 7517 writes it.
#[derive(Deserialize)]
pub(crate) struct Jwk {
    pub(crate) kid: Option<String>,
    /// Plaid's addition, in Unix seconds.
    pub(crate) expired_at: Option<u64>,
    kty: String,
    #[serde(rename = "use")]
    purpose: Option<String>,
    crv: Option<String>,
    x: Option<String>,
    y: Option<String>,
    n: Option<String>,
    e: Option<String>,
}

impl Jwk {
    pub(crate) fn key(&self, kind: KeyKind) -> Result<CryptoKey, Fault> {
        let der = self.public_bytes().ok_or(wrong_kind(kind))?;
        from_der(kind, &der, false)
    }

    fn public_bytes(&self) -> Option<Vec<u8>> {
        let number = |text: &Option<String>| {
            Encoding::Base64Url.decode(text.as_ref()?.trim_end_matches('=').as_bytes())
        };
        match (&*self.kty, self.crv.as_deref(), self.purpose.as_deref()) {
            ("EC", Some("P-256"), None | Some("sig")) => {
                const UNCOMPRESSED: u8 = 4;
                Some([vec![UNCOMPRESSED], number(&self.x)?, number(&self.y)?].concat())
            }
            ("RSA", _, None | Some("sig")) => {
                let key = PublicKeyComponents {
                    n: number(&self.n)?,
                    e: number(&self.e)?,
                };
                Some(key.as_der().ok()?.as_ref().to_vec())
            }
            _ => None,
        }
    }
}
