//! What InvokeHTTP and PollHTTP share: their properties, and making a request.
//!
//! No secret leaves here but in a request. A message shows the URL as the flow has it, and any text
//! from the server or the library passes through [`Secrets::hide`].

mod holds;
mod reply;
mod request;
mod secrets;
mod settings;
mod target;

use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use hyper::{Method, StatusCode};
use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::{Agent, Proxy, SendBody};

pub(super) use self::holds::Holds;
pub(super) use self::reply::Reply;
pub(super) use self::request::Request;
pub(super) use self::secrets::Secrets;
pub(super) use self::settings::{Settings, defaults, with_client_properties};
use super::headers;
use crate::processor::{Error, Item, Result};

const MAX_REDIRECTS: usize = 10;

pub(super) struct Client {
    agent: Agent,
    pub secrets: Secrets,
}

impl Client {
    /// Reads certificates, and connects to nothing.
    pub fn new(settings: &Settings) -> Result<Self> {
        settings.check_secrets()?;
        let proxy = settings.proxy.map(|url| Proxy::new(url.expose())).transpose();
        let timeout = Some(settings.timeout);
        let config = Agent::config_builder()
            .user_agent(concat!("flowfile/", env!("CARGO_PKG_VERSION")))
            .proxy(proxy.map_err(|_| Error::bad_data("`proxy` is not the URL of a proxy"))?)
            .tls_config(tls_config(settings)?)
            .http_status_as_error(false)
            // The library would send all headers but two on to another host.
            .max_redirects(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout)
            .timeout_global(Some(settings.max_time));
        Ok(Self { agent: config.build().into(), secrets: Secrets::of(settings)? })
    }

    /// Sends `request`, with the content of `body`, and follows redirects. Any status is a reply.
    pub fn send(&self, request: &mut Request, mut body: Option<&Item>) -> Result<Reply<'_>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send_once(request, body)?;
            let follows = match response.status() {
                StatusCode::SEE_OTHER
                | StatusCode::TEMPORARY_REDIRECT
                | StatusCode::PERMANENT_REDIRECT => true,
                // By custom these turn a POST into a GET, which would pass for a delivery.
                StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method.is_safe(),
                _ => false,
            };
            let location = headers::text(response.headers(), LOCATION.as_str());
            let Some(location) = location.filter(|_| follows) else {
                return Ok(Reply::new(response, request, &self.secrets));
            };
            if response.status() == StatusCode::SEE_OTHER && !request.method.is_safe() {
                (request.method, body) = (Method::GET, None);
                request.headers.remove(CONTENT_TYPE);
            }
            request.move_to(&location)?;
        }
        Err(Error::BadData(format!("{request} is redirected more than {MAX_REDIRECTS} times")))
    }

    fn send_once(
        &self,
        request: &Request,
        body: Option<&Item>,
    ) -> Result<hyper::Response<ureq::Body>> {
        let mut sent = hyper::Request::new(());
        let uri = request.url[..url::Position::AfterQuery].parse();
        *sent.uri_mut() = uri.map_err(|error| Error::BadData(format!("{request}: {error}")))?;
        *sent.method_mut() = request.method.clone();
        *sent.headers_mut() = request.headers.clone();
        sent.headers_mut()
            .extend(body.map(|it| (CONTENT_LENGTH, it.input().content().len().into())));
        let response = match body.map(Item::stream) {
            Some(mut stream) => {
                let body = SendBody::from_reader(&mut stream);
                self.agent.run(sent.map(|()| body))
            }
            None => self.agent.run(sent),
        };
        response.map_err(|error| fault(&request.to_string(), error, &self.secrets))
    }
}

/// What kept a request from its reply.
fn fault(request: &str, error: ureq::Error, secrets: &Secrets) -> Error {
    let said = |why: &dyn ToString| format!("{request}: {}", secrets.hide(&why.to_string()));
    match error {
        ureq::Error::Io(error) => match error.downcast::<crate::store::Error>() {
            Ok(of_store) => of_store.into(),
            Err(error) => Error::TryAgain(said(&error)),
        },
        ureq::Error::Timeout(ureq::Timeout::Global) => {
            Error::TryAgain(said(&"it took longer than `max_time`"))
        }
        ureq::Error::Timeout(_) => Error::TryAgain(said(&"the server was silent for `timeout`")),
        ureq::Error::Http(_) | ureq::Error::BadUri(_) | ureq::Error::LargeResponseHeader(..) => {
            Error::BadData(said(&error))
        }
        _ => Error::TryAgain(said(&error)),
    }
}

fn tls_config(settings: &Settings) -> Result<TlsConfig> {
    let tls = settings.tls.cloned().unwrap_or_default();
    let owned = |all: Vec<CertificateDer>| -> Vec<_> {
        all.iter().map(|it| Certificate::from_der(it).to_owned()).collect()
    };
    let identity = match tls.identity()?.zip(tls.key.as_ref()) {
        Some(((chain, _), file)) => {
            // The library panics on a key that does not go with its certificate.
            tls.client()?;
            let key =
                PrivateKey::from_pem(&std::fs::read(file.path())?).map_err(Error::try_again)?;
            Some(ClientCert::new_with_certs(&owned(chain), key))
        }
        None => None,
    };
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .root_certs(RootCerts::new_with_certs(&owned(tls.authorities()?)))
        .client_cert(identity)
        .build())
}
