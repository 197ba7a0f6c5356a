//! The running parts, on librdkafka, and what they share: its settings and its errors.

mod backlog;
mod consumer;
mod group;
mod member;
mod producer;
mod start;

use std::fmt::Display;

pub(super) use consumer::consumer;
use parking_lot::Mutex;
pub(super) use producer::producer;
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use serde::Serialize;

use self::ErrorKind::{Other, Refused, Unreachable};
use super::Kafka;
use crate::processor::{Error, Result, Service};

fn settings(service: &Kafka) -> Result<ClientConfig> {
    let protocol = match (service.sasl.is_some(), service.tls.is_some()) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    let mut settings = ClientConfig::new();
    settings
        .set_log_level(RDKafkaLogLevel::Warning)
        .set("bootstrap.servers", &service.brokers.0)
        .set("security.protocol", protocol)
        .set("client.id", "flowfile")
        .set("enable.metrics.push", "false")
        .set("socket.keepalive.enable", "true")
        .set("reconnect.backoff.max.ms", "2000");
    if let Some(sasl) = &service.sasl {
        settings
            .set("sasl.mechanism", name_of(sasl.mechanism))
            .set("sasl.username", &sasl.username)
            .set("sasl.password", sasl.password.expose());
    }
    if let Some(tls) = &service.tls {
        // OpenSSL would not say which file is wrong.
        tls.client()?;
        for (name, file) in [("ca", &tls.ca), ("certificate", &tls.cert), ("key", &tls.key)] {
            let Some(file) = file else { continue };
            settings.set(format!("ssl.{name}.location"), file.path().to_string_lossy());
        }
    }
    Ok(settings)
}

/// The name of a choice, which is the same in a flow and in librdkafka.
fn name_of(choice: impl Serialize) -> String {
    serde_json::to_value(choice).unwrap_or_default().as_str().unwrap_or_default().into()
}

fn transient(service: &Service<Kafka>, why: impl Display) -> Error {
    Error::TryAgain(format!("`{}` at {}: {why}", service.name(), service.config().brokers.0))
}

/// An error about the flow's own credentials or rights.
fn denial(service: &Service<Kafka>, why: impl Display) -> Error {
    Error::Denied(transient(service, why).to_string())
}

/// The words for an error, without the name of the call that met it.
fn cause(error: &KafkaError) -> String {
    error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string())
}

/// The kinds of error that the client reports through its callback, between calls.
enum ErrorKind {
    /// No broker can be reached just now.
    Unreachable,
    /// The login or the TLS handshake failed.
    Refused,
    /// The client keeps trying, as with a topic that it may not read.
    Other,
}

/// Why a connection last failed. The client's `AllBrokersDown` error gives no reason itself.
#[derive(Default)]
struct LastFailure(Mutex<String>);

impl LastFailure {
    fn classify(&self, error: &KafkaError, reason: &str) -> Option<(ErrorKind, String)> {
        // The rest differs each time, and would make one error look like many.
        let reason = reason.rsplit_once(" (after ").map_or(reason, |(start, _)| start);
        Some(match error.rdkafka_error_code()? {
            Code::PartitionEOF => return None,
            Code::BrokerTransportFailure | Code::Resolve | Code::OperationTimedOut => {
                *self.0.lock() = reason.into();
                return None;
            }
            Code::AllBrokersDown => (Unreachable, self.explain("no broker can be reached")),
            Code::Authentication => (Refused, format!("the login failed; check `sasl`: {reason}")),
            Code::SSL => (Refused, format!("TLS failed: {reason}")),
            _ => (Other, reason.into()),
        })
    }

    fn explain(&self, trouble: impl Display) -> String {
        match self.0.lock().as_str() {
            "" => trouble.to_string(),
            last => format!("{trouble}: {last}"),
        }
    }
}
