//! Which server certificates a client takes.
//!
//! A certificate must come from an authority, or be in `tls.ca` itself. Either way it must be in date,
//! the server must hold its key, and the host must be among its names if it has any.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

#[derive(Debug)]
pub(super) struct Trust {
    pub roots: RootCertStore,
    /// The certificates of `tls.ca`.
    pub listed: Vec<CertificateDer<'static>>,
    /// Whether a certificate that one of those has signed is accepted without a host name.
    pub takes_nameless: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fields = fields(certificate);
        let is_listed = self.listed.contains(certificate);
        match &fields {
            Some(fields) if is_listed => check_dates(fields, now)?,
            Some(fields) if fields.version != Version::V3 => {
                return Err(refusal("is of X.509 version 1, which cannot name a host"));
            }
            Some(fields) if is_authority(fields) => {
                return Err(refusal("is marked as a CA, as a self-signed one often is"));
            }
            _ => {
                let parsed = ParsedCertificate::try_from(certificate)?;
                let all = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, all)?;
            }
        }
        if fields.as_ref().is_none_or(has_names) {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, host)?;
        } else if !is_listed && !self.takes_nameless {
            return Err(refusal("names no host in a subjectAltName"));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(fields) = version_1(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let key = fields.subject_public_key_info.subject_public_key.raw_bytes();
        let suiting = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let mut algorithms = suiting.flat_map(|(_, algorithms)| *algorithms);
        if algorithms.any(|it| it.verify_signature(key, message, signed.signature()).is_ok()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(fields) = version_1(certificate) else {
            return crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms);
        };
        let key = fields.subject_public_key_info.to_der().or(Err(CertificateError::BadEncoding))?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &CertificateDer) -> Option<TbsCertificate> {
    Certificate::from_der(certificate).ok().map(|it| it.tbs_certificate)
}

/// The TLS library cannot take the key out of such a certificate.
fn version_1(certificate: &CertificateDer) -> Option<TbsCertificate> {
    fields(certificate).filter(|it| it.version != Version::V3)
}

fn has_names(fields: &TbsCertificate) -> bool {
    fields.extensions.iter().flatten().any(|it| it.extn_id == SubjectAltName::OID)
}

fn is_authority(fields: &TbsCertificate) -> bool {
    matches!(fields.get::<BasicConstraints>(), Ok(Some((_, constraints))) if constraints.ca)
}

fn check_dates(fields: &TbsCertificate, time: UnixTime) -> Result<(), CertificateError> {
    let [not_before, not_after] = [fields.validity.not_before, fields.validity.not_after]
        .map(|it| UnixTime::since_unix_epoch(it.to_unix_duration()));
    if time < not_before {
        return Err(CertificateError::NotValidYetContext { time, not_before });
    } else if time > not_after {
        return Err(CertificateError::ExpiredContext { time, not_after });
    }
    Ok(())
}

fn refusal(why: &str) -> Error {
    let help = "to trust just that certificate, put it in `tls.ca`";
    let text = format!("the server's certificate {why}; {help}");
    Error::Other(OtherError(Arc::new(io::Error::other(text))))
}
