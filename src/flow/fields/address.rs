//! Where to listen, as a user writes it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::flow::read::Here;

const LOOPBACK: &str = "127.0.0.1";

/// `HOST:PORT`. Without a host it is loopback, so nothing is opened to a network by omission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.trim().rsplit_once(':').unwrap_or(("", text.trim()));
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(inner) => Some(inner),
            None if host.is_empty() => Some(LOOPBACK),
            None => Some(host).filter(|host| !host.contains([':', '/'])),
        };
        let (host, port) = host
            .zip(port.parse().ok())
            .ok_or("write PORT, HOST:PORT or [IPV6]:PORT, with a port from 0 to 65535")?;
        Ok(Self { host: host.to_lowercase(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| text.parse().map_err(|help: &str| Some(help.into()));
        let parsed = Here::deserialize(deserializer)?.parse("an address to listen on", parse);
        Ok(parsed.unwrap_or(Self { host: LOOPBACK.into(), port: 0 }))
    }
}

super::text_schema!(Address, "address");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_names_its_host_leaves_loopback() {
        let read = |text: &str| text.parse::<Address>().map(|it| it.to_string());
        for text in ["8080", ":8080", " 8080\n", "127.0.0.1:8080"] {
            assert_eq!(read(text).unwrap(), "127.0.0.1:8080");
        }
        for text in ["0.0.0.0:0", "[::]:80", "localhost:1"] {
            assert_eq!(read(text).unwrap(), text);
        }
        for text in ["", "localhost", "::1", "65536", "http://localhost:80", "[::1]"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
