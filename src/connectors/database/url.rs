//! A database's `url`. It may hold a password, so no message quotes any part of a server's URL.

use std::path::PathBuf;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::{Deserialize, Deserializer};

use super::dialect::Dialect;
use crate::flow::read::Here;
use crate::flow::yaml::Kind;
use crate::flow::{Code, Diagnostic, Secret};

/// `None` if the text is invalid, or is a secret whose value is not available.
pub(super) struct Url(pub Option<Address>);

pub(super) enum Address {
    /// The file, and its path as the URL has it.
    Sqlite(PathBuf, String),
    Postgres(Server),
    Mysql(Server),
}

#[derive(Default)]
pub(super) struct Server {
    /// A name, an IP address, or the path of a Unix socket.
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: Option<String>,
    /// Whether to use TLS, if the URL says.
    pub is_encrypted: Option<bool>,
    /// Whether a certificate from the authority is accepted even if it names no host.
    pub takes_nameless: bool,
    /// What only PostgreSQL's client understands.
    pub options: tokio_postgres::Config,
}

impl Address {
    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite(..) => Dialect::Sqlite,
            Self::Postgres(_) => Dialect::Postgres,
            Self::Mysql(_) => Dialect::Mysql,
        }
    }

    fn parse(text: &str, here: &Here) -> Result<Self, &'static str> {
        let text = text.trim();
        let text = text.strip_prefix("jdbc:").unwrap_or(text);
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let after_slashes = rest.strip_prefix("//");
        match (scheme.to_ascii_lowercase().as_str(), after_slashes) {
            ("sqlite", _) => match after_slashes.unwrap_or(rest) {
                "" | ":memory:" | "/:memory:" => Err("names no file"),
                path if path.contains('?') => Err("takes no options; use `on_connect`"),
                path => Ok(Self::Sqlite(resolve(path, here), path.into())),
            },
            ("postgres" | "postgresql", Some(rest)) => {
                Server::parse(rest, true).map(Self::Postgres)
            }
            ("mysql" | "mariadb", Some(rest)) => Server::parse(rest, false).map(Self::Mysql),
            _ => Err("must start with `sqlite:`, `postgres://` or `mysql://`"),
        }
    }
}

/// The path starts where it would if it were written without `sqlite:`.
fn resolve(path: &str, here: &Here) -> PathBuf {
    let written = here.node.text().unwrap_or_default();
    let text = written.strip_prefix("sqlite:").map_or(written, |it| it.trim_start_matches("//"));
    let path_alone = here.holding(Kind::Scalar { text: text.into(), plain: false });
    path_alone.folder().join(path)
}

impl Server {
    /// People paste passwords without escaping them, so the login ends at the last `@`.
    fn parse(text: &str, is_postgres: bool) -> Result<Self, &'static str> {
        static OPTIONS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\?[A-Za-z_-]+=").expect("it is a pattern"));
        let (text, options) = match OPTIONS.find(text) {
            Some(found) => (&text[..found.start()], &text[found.start() + 1..]),
            None => (text, ""),
        };
        let (login, place) = text.rsplit_once('@').unwrap_or(("", text));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (host, database) = place.split_once('/').unwrap_or((place, ""));
        let (host, port) = match host.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().or(Err("has a bad port"))?)),
            None => (host, None),
        };
        let mut server = Self {
            host: decoded(host.trim_matches(['[', ']']))?.unwrap_or_default(),
            port,
            user: decoded(user)?,
            password: decoded(password)?,
            database: decoded(database)?,
            ..Self::default()
        };
        let mut others = Vec::new();
        for option in options.split('&').filter(|it| !it.is_empty()) {
            let (key, value) = option.split_once('=').unwrap_or((option, ""));
            match key.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
                "user" => server.user = decoded(value)?,
                "password" => server.password = decoded(value)?,
                "host" | "socket" => server.host = decoded(value)?.unwrap_or_default(),
                "port" => server.port = Some(value.parse().or(Err("has a bad port"))?),
                "sslmode" | "ssl" | "usessl" => {
                    let mode = value.to_ascii_lowercase().replace('_', "-");
                    server.is_encrypted = encryption(&mode)?;
                    server.takes_nameless = mode == "verify-ca";
                }
                "sslrootcert" | "sslcert" | "sslkey" | "sslca" => {
                    return Err("cannot name certificates; put them under `tls`");
                }
                _ if is_postgres => others.push(option),
                "charset" if value.starts_with("utf8") => {}
                _ => return Err(UNKNOWN_OPTION),
            }
        }
        let others = format!("postgres://?{}", others.join("&").replace('@', "%40"));
        server.options = others.parse().or(Err(UNKNOWN_OPTION))?;
        match server.host.as_str() {
            "" => Err("names no host"),
            host if host.contains(',') => Err("names more than one host"),
            _ => Ok(server),
        }
    }

    pub fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// Whether what is sent to it stays on this machine.
    pub fn is_local(&self) -> bool {
        self.is_socket()
            || self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|it: std::net::IpAddr| it.is_loopback())
    }
}

const UNKNOWN_OPTION: &str = "has an option that is unknown or has a bad value; it takes `user`, \
    `password`, `host`, `port` and `sslmode`, and for PostgreSQL `application_name`, `options`, \
    `channel_binding` and `target_session_attrs`";

fn decoded(part: &str) -> Result<Option<String>, &'static str> {
    const BAD_ESCAPE: &str = "has a `%` escape that is not valid UTF-8; write `%` itself as `%25`";
    let text = percent_decode_str(part).decode_utf8().or(Err(BAD_ESCAPE))?;
    Ok(Some(text.into_owned()).filter(|it| !it.is_empty()))
}

fn encryption(mode: &str) -> Result<Option<bool>, &'static str> {
    match mode {
        "disable" | "disabled" | "false" => Ok(Some(false)),
        "allow" | "prefer" | "preferred" => Ok(None),
        "require" | "required" | "true" | "verify-ca" | "verify-full" | "verify-identity" => {
            Ok(Some(true))
        }
        _ => Err("has an unknown `sslmode`; write `require` or `disable`"),
    }
}

impl<'de> Deserialize<'de> for Url {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let here = Here::deserialize(deserializer)?;
        let secret: Secret = here.nested()?;
        let refuse = |why| here.report(Diagnostic::error(Code::BadValue, format!("`url` {why}")));
        Ok(Self(secret.known().and_then(|text| Address::parse(text, &here).map_err(refuse).ok())))
    }
}
