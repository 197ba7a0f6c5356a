//! Which kind of trouble a failed exchange is. A reply that is malformed would be so again, and so
//! is no transient error.

use std::error::Error as StdError;
use std::io;

use rustls::AlertDescription as Alert;

use crate::processor::Error;
use crate::store;

pub(super) const SILENT: &str = "the server was silent for `timeout`";
pub(super) const LATE: &str = "it took longer than `max_time`";

/// How a server refuses the certificate of `tls.cert`. A flow that gave none has no credentials to
/// refuse, so `CertificateRequired` is an ordinary fault.
const CERTIFICATE_ALERTS: [Alert; 5] = [
    Alert::BadCertificate,
    Alert::CertificateExpired,
    Alert::CertificateRevoked,
    Alert::CertificateUnknown,
    Alert::UnknownCA,
];

pub(super) fn of_exchange(error: hyper::Error) -> Error {
    let first: &(dyn StdError + 'static) = &error;
    for cause in std::iter::successors(Some(first), |&cause| cause.source()) {
        if let Some(of_store) = cause.downcast_ref::<store::Error>() {
            return of_store.clone().into();
        } else if let Some(cause) = cause.downcast_ref::<io::Error>() {
            return of_socket(cause);
        }
    }
    if error.is_parse() { malformed(&error) } else { Error::try_again(error) }
}

pub(super) fn of_socket(error: &io::Error) -> Error {
    match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
        (Some(rustls::Error::AlertReceived(alert)), _) if CERTIFICATE_ALERTS.contains(alert) => {
            Error::Denied(format!("the server does not accept `tls.cert`: {error}"))
        }
        // These are the library's kinds for a chunk that it cannot read.
        (None, io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput)
            if error.raw_os_error().is_none() =>
        {
            malformed(error)
        }
        _ => Error::try_again(error),
    }
}

pub(super) fn malformed(why: &dyn std::fmt::Display) -> Error {
    Error::BadData(format!("the response is malformed: {why}"))
}

/// The same kind of trouble, in other words.
pub(crate) fn reworded(error: Error, reword: impl FnOnce(String) -> String) -> Error {
    match error {
        Error::BadData(text) => Error::BadData(reword(text)),
        Error::TryAgain(text) => Error::TryAgain(reword(text)),
        Error::Denied(text) => Error::Denied(reword(text)),
        of_store => of_store,
    }
}
