//! The running parts, on librdkafka, and what they share: its settings and its complaints.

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
            .set("sasl.mechanism", word(sasl.mechanism))
            .set("sasl.username", &sasl.username)
            .set("sasl.password", sasl.password.expose());
    }
    if let Some(tls) = &service.tls {
        // OpenSSL would not say which file is at fault.
        tls.client()?;
        let files = [("ca", &tls.ca), ("certificate", &tls.cert), ("key", &tls.key)];
        for (name, file) in files.iter().filter_map(|(name, it)| Some((name, it.as_ref()?))) {
            settings.set(format!("ssl.{name}.location"), file.path().to_string_lossy());
        }
    }
    Ok(settings)
}

/// A choice as the flow writes it, which is how librdkafka does too.
fn word(choice: impl Serialize) -> String {
    serde_json::to_value(choice).unwrap_or_default().as_str().unwrap_or_default().into()
}

fn fault(service: &Service<Kafka>, why: impl Display) -> Error {
    Error::TryAgain(format!("`{}` at {}: {why}", service.name(), service.config().brokers.0))
}

/// A fault of the flow's own credentials or rights.
fn denial(service: &Service<Kafka>, why: impl Display) -> Error {
    Error::Denied(fault(service, why).to_string())
}

/// The words for an error, without the name of the call that met it.
fn cause(error: &KafkaError) -> String {
    error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string())
}

/// What the client says by itself, between calls.
#[derive(Clone)]
enum Complaint {
    /// No broker can be reached just now.
    Unreachable(String),
    /// A broker will not have us, or we will not have it.
    Refused(String),
    /// The client keeps trying, as with a topic that it may not read.
    Other(String),
}

/// Why a connection last failed. That no broker is left is said apart from this, with no reason.
#[derive(Default)]
struct LastHiccup(Mutex<String>);

impl LastHiccup {
    fn hear(&self, error: &KafkaError, reason: &str) -> Option<Complaint> {
        // The rest differs each time, and would make one fault look like many.
        let reason = reason.rsplit_once(" (after ").map_or(reason, |(start, _)| start);
        Some(match error.rdkafka_error_code()? {
            Code::PartitionEOF => return None,
            Code::BrokerTransportFailure | Code::Resolve | Code::OperationTimedOut => {
                *self.0.lock() = reason.into();
                return None;
            }
            Code::AllBrokersDown => {
                Complaint::Unreachable(self.explain("no broker can be reached"))
            }
            Code::Authentication => {
                Complaint::Refused(format!("the login failed; check `sasl`: {reason}"))
            }
            Code::SSL => Complaint::Refused(format!("TLS failed: {reason}")),
            _ => Complaint::Other(reason.into()),
        })
    }

    fn explain(&self, trouble: impl Display) -> String {
        match self.0.lock().as_str() {
            "" => trouble.to_string(),
            last => format!("{trouble}: {last}"),
        }
    }
}
