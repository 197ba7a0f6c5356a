//! Which kind of error a failed exchange is. A malformed response would be malformed again, so it
//! is not a transient error.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use rustls::AlertDescription;

use crate::connectors::common::tls::refuses_certificate;
use crate::processor::Error;
use crate::store;

pub(super) const SILENT: &str = "the server was silent for `timeout`";
pub(super) const LATE: &str = "the request took longer than `max_time`";

pub(super) fn of_exchange(error: hyper::Error) -> Error {
    let first: &(dyn StdError + 'static) = &error;
    for cause in std::iter::successors(Some(first), |&cause| cause.source()) {
        if let Some(of_store) = cause.downcast_ref::<store::Error>() {
            return of_store.clone().into();
        } else if let Some(cause) = cause.downcast_ref::<io::Error>() {
            return of_socket(cause);
        }
    }
    if error.is_parse() { malformed(error) } else { Error::try_again(error) }
}

pub(super) fn of_socket(error: &io::Error) -> Error {
    let tls_error = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    // A flow that showed no certificate has no credentials for the server to refuse.
    let lacks_certificate = rustls::Error::AlertReceived(AlertDescription::CertificateRequired);
    // These are the library's kinds for a chunk that it cannot read.
    let is_invalid = matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::InvalidInput);
    match tls_error {
        Some(it) if *it != lacks_certificate && refuses_certificate(&it.to_string()) => {
            Error::Denied(format!("the server does not accept `tls.cert`: {error}"))
        }
        None if is_invalid && error.raw_os_error().is_none() => malformed(error),
        _ => Error::try_again(error),
    }
}

pub(crate) fn malformed(why: impl std::fmt::Display) -> Error {
    Error::BadData(format!("the response is malformed: {why}"))
}
