//! The `tls` property of whatever listens or connects.

mod trust;

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use self::trust::Trust;
use crate::flow::read::Here;
use crate::flow::{Code, Diagnostic, FlowPath, read_bounded};
use crate::processor::{Error, Result};

/// Certificates for TLS, as PEM files. A running flow reloads when one of the files changes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tls {
    /// The certificate authorities to trust. A client may list the server's own certificate instead.
    /// Without `ca`, a client trusts the system's authorities, and a listener asks for no certificate.
    #[schemars(with = "Option<FlowPath>")]
    pub ca: Option<PemFile>,
    /// This side's certificate, followed by its chain.
    #[schemars(with = "Option<FlowPath>")]
    pub cert: Option<PemFile>,
    /// The private key of `cert`, unencrypted.
    #[schemars(with = "Option<FlowPath>")]
    pub key: Option<PemFile>,
}

/// A file that is watched with the flow. It need not be there until the flow runs.
#[derive(Clone, Debug)]
pub(crate) struct PemFile(FlowPath);

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Tls {
    /// What is wrong with a client's `tls`.
    pub fn mistakes(&self) -> Option<Diagnostic> {
        let is_half = self.cert.is_some() != self.key.is_some();
        is_half.then(|| Diagnostic::error(Code::MissingKey, "`tls` needs both `cert` and `key`"))
    }

    /// What is wrong with a listener's `tls`.
    pub fn listener_mistakes(&self) -> Option<Diagnostic> {
        let message = "a listener's `tls` needs `cert` and `key`";
        let is_whole = self.cert.is_some() && self.key.is_some();
        (!is_whole).then(|| Diagnostic::error(Code::MissingKey, message))
    }

    /// Reads the files.
    pub fn client(&self) -> Result<ClientConfig> {
        self.client_taking(false)
    }

    /// Reads the files. With `nameless`, a certificate from `ca` need not name any host.
    pub fn client_taking(&self, nameless: bool) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trust = Trust {
            roots: self.roots()?,
            listed: self.ca.as_ref().map(PemFile::certificates).transpose()?.unwrap_or_default(),
            takes_nameless: nameless && self.ca.is_some(),
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
        match self.identity()? {
            Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(unusable),
            None => Ok(builder.with_no_client_auth()),
        }
    }

    /// Reads the files. With `ca`, each client must show a certificate.
    pub fn server(&self) -> Result<ServerConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match self.ca {
            Some(_) => {
                WebPkiClientVerifier::builder_with_provider(self.roots()?.into(), provider.clone())
                    .build()
                    .map_err(unusable)?
            }
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let (chain, key) = self.identity()?.ok_or_else(|| unusable("`cert` is missing"))?;
        let builder = ServerConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(unusable)?;
        builder.with_client_cert_verifier(verifier).with_single_cert(chain, key).map_err(unusable)
    }

    /// This side's chain and key, if it has any.
    fn identity(&self) -> Result<Option<Identity>> {
        let Some((cert, key)) = self.cert.as_ref().zip(self.key.as_ref()) else { return Ok(None) };
        let private = PrivateKeyDer::from_pem_file(key.path());
        Ok(Some((cert.certificates()?, private.map_err(|error| key.lacks("private key", error))?)))
    }

    /// The certificates of `ca`, or else the system's.
    fn roots(&self) -> Result<RootCertStore> {
        let system = || Ok(rustls_native_certs::load_native_certs().certs);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            self.ca.as_ref().map_or_else(system, PemFile::certificates)?,
        );
        Ok(roots)
    }
}

impl PemFile {
    pub fn path(&self) -> &Path {
        &self.0
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let all = CertificateDer::pem_file_iter(self.path()).and_then(Iterator::collect);
        let all: Vec<_> = all.map_err(|error| self.lacks("certificate", error))?;
        if all.is_empty() { Err(self.lacks("certificate", "the file has none")) } else { Ok(all) }
    }

    fn lacks(&self, what: &str, why: impl Display) -> Error {
        Error::TryAgain(format!("cannot read a PEM {what} from `{}`: {why}", self.0.display()))
    }
}

impl<'de> Deserialize<'de> for PemFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let path: FlowPath = here.nested()?;
        if path.is_absolute() {
            let content = read_bounded(&path).unwrap_or_default();
            here.depends_on(path.to_path_buf(), &content);
        }
        Ok(Self(path))
    }
}

/// Whether the text of an error is a server's TLS alert about our certificate, or about our lack of
/// one. Some clients give their errors only as text.
pub(crate) fn refuses_certificate(error: &str) -> bool {
    let alert = error.split_once("received fatal alert: ").map_or("", |(_, alert)| alert);
    ["Certificate", "UnknownCA", "AccessDenied"].iter().any(|word| alert.contains(word))
}

fn unusable(why: impl Display) -> Error {
    Error::TryAgain(format!("`tls` cannot be used: {why}"))
}
