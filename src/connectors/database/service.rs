//! The `Database` service, and the client through which a processor uses one.

use schemars::JsonSchema;
use serde::Deserialize;

use super::connection::{Connection, DbError};
use super::dialect::Dialect;
use super::postgres::Postgres;
use super::sql::{self, Statements};
use super::sqlite::Sqlite;
use super::url::{Address, Server, Url};
use crate::connectors::common::tls::Tls;
use crate::flow::{Code, Diagnostic, Duration, Secret, defaults};
use crate::processor::lacking::lack_of;
use crate::processor::{Error, Result, Service, ServiceConfig};

/// A SQLite, PostgreSQL, MySQL or MariaDB database.
///
/// Each processor that uses the service has its own connection, with the time zone UTC. MySQL and
/// MariaDB need the Cargo feature `mysql`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Database {
    /// `sqlite:PATH`, `postgres://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mysql://`.
    /// TLS is used unless the host is this machine, or the URL ends in `?sslmode=disable`.
    #[schemars(with = "Secret")]
    url: Url,
    /// The password, in place of one in the URL.
    password: Option<Secret>,
    /// Certificates for TLS. If you set this, TLS is used even when the host is this machine.
    tls: Option<Tls>,
    /// Statements to run on each new connection, such as `CREATE TABLE IF NOT EXISTS` or `SET`.
    on_connect: Option<Statements>,
    /// How long a statement may take, including waits for locks. A timeout is a transient error.
    #[serde(default = "defaults::seconds::<300>")]
    timeout: Duration,
}

/// How long a server has to accept a connection, unless `timeout` is shorter.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(10_000);
/// How long a server has to report a timeout itself, and to close a connection.
pub(super) const GRACE: std::time::Duration = std::time::Duration::from_secs(1);
/// How soon a silent connection is probed, which also keeps a NAT from forgetting it.
pub(super) const KEEPALIVE: std::time::Duration = std::time::Duration::from_secs(60);

impl ServiceConfig for Database {
    const TYPE: &str = "Database";
    const EXAMPLE: &str = "
url: postgres://loader@localhost/shop
timeout: 1m
";

    fn mistakes(&self) -> Vec<Diagnostic> {
        let has_tls = self.tls.is_some();
        let clash = match &self.url.0 {
            _ if self.timeout.is_zero() => Some("`timeout` must be longer than 0s"),
            Some(Address::Sqlite(..)) if has_tls || self.password.is_some() => {
                Some("SQLite takes no `password` or `tls`")
            }
            Some(Address::Postgres(server) | Address::Mysql(server))
                if has_tls && server.is_encrypted == Some(false) =>
            {
                Some("`tls` is set, but `url` turns TLS off")
            }
            _ => None,
        };
        let clash = clash.map(|message| Diagnostic::error(Code::BadValue, message));
        let setup = self.on_connect.iter().flat_map(|it| sql::mistakes(&it.0, self.dialect(), &[]));
        clash.into_iter().chain(self.tls.as_ref().and_then(Tls::mistakes)).chain(setup).collect()
    }
}

/// All that a driver needs to reach a server.
pub(super) struct Login<'a> {
    pub server: &'a Server,
    pub password: Option<&'a str>,
    pub tls: Option<Tls>,
    pub connect_timeout: Duration,
    pub timeout: Duration,
}

impl Login<'_> {
    /// `None` for a connection without TLS.
    pub fn client_tls(&self) -> Result<Option<rustls::ClientConfig>> {
        self.tls.as_ref().map(|it| it.client_taking(self.server.takes_nameless)).transpose()
    }
}

impl Database {
    /// `None` if the URL is a secret whose value is not available.
    pub(super) fn dialect(&self) -> Option<Dialect> {
        self.url.0.as_ref().map(Address::dialect)
    }

    fn login<'a>(&'a self, server: &'a Server) -> Login<'a> {
        let is_encrypted = server.is_encrypted.unwrap_or(self.tls.is_some() || !server.is_local());
        Login {
            server,
            password: self.password.as_ref().map(Secret::expose).or(server.password.as_deref()),
            tls: is_encrypted.then(|| self.tls.clone().unwrap_or_default()),
            connect_timeout: self.timeout.min(CONNECT_TIMEOUT),
            timeout: self.timeout,
        }
    }

    /// Fails if this build has no driver for the address.
    fn address(&self) -> Result<&Address> {
        match &self.url.0 {
            None => Err(Error::bad_data("`url` is empty")),
            Some(Address::Mysql(_)) if cfg!(not(feature = "mysql")) => Err(lack_of("mysql")),
            Some(address) => Ok(address),
        }
    }

    fn connect(&self, may_create: bool) -> Result<Box<dyn Connection>> {
        let address = self.address()?;
        let mut connection: Box<dyn Connection> = match address {
            Address::Sqlite(path, _) => {
                let may_create = may_create || self.on_connect.is_some();
                Box::new(Sqlite::open(path, may_create, self.timeout)?)
            }
            Address::Postgres(server) => Box::new(Postgres::connect(&self.login(server))?),
            #[cfg(feature = "mysql")]
            Address::Mysql(server) => Box::new(super::mysql::Mysql::connect(&self.login(server))?),
            #[cfg(not(feature = "mysql"))]
            Address::Mysql(_) => unreachable!("`address` refuses it"),
        };
        for sql in self.on_connect.iter().flat_map(|it| &it.0) {
            let ran = connection.execute(&sql.compile(address.dialect())?, &[]);
            ran.map_err(|why| Error::TryAgain(format!("`on_connect` failed: {why}")))?;
        }
        Ok(connection)
    }
}

fn cannot_connect(error: Error) -> DbError {
    let why = error.to_string();
    let help = if why.contains("UnknownIssuer") {
        "; name the server's authority in `tls.ca`"
    } else if why.contains("server does not") {
        "; to connect without TLS, add `?sslmode=disable` to `url`"
    } else {
        ""
    };
    let why = format!("cannot connect: {why}{help}");
    if matches!(error, Error::Denied(_)) { DbError::Denied(why) } else { DbError::Transient(why) }
}

/// One processor's connection, which is opened when it is first needed.
pub(super) struct DbClient {
    service: Service<Database>,
    /// Whether to create a missing SQLite file.
    may_create: bool,
    connection: Option<Box<dyn Connection>>,
    /// Statements that go out in one round trip, before the connection is next used.
    deferred: Vec<&'static str>,
}

impl DbClient {
    pub fn new(service: &Service<Database>, may_create: bool) -> Self {
        Self { service: service.clone(), may_create, connection: None, deferred: Vec::new() }
    }

    /// Fails if no connection could ever be made.
    pub fn dialect(&self) -> Result<Dialect> {
        let address = self.service.config().address();
        address.map(Address::dialect).map_err(|why| Error::BadData(self.named(&why)))
    }

    /// The database's address as the flow gives it, without the login. It may be a secret.
    pub fn address(&self) -> Result<String> {
        Ok(match self.service.config().address()? {
            Address::Sqlite(_, written) => written.clone(),
            Address::Postgres(Server { host, port, database, .. })
            | Address::Mysql(Server { host, port, database, .. }) => {
                format!("{host}:{}/{}", port.unwrap_or(0), database.as_deref().unwrap_or(""))
            }
        })
    }

    /// Discards a connection that ended while it was idle, so that no FlowFile loses an attempt.
    pub fn refresh(&mut self) {
        if self.connection.as_mut().is_some_and(|it| !it.is_alive()) {
            self.close();
        }
    }

    /// Ends the connection, and with it any transaction.
    pub fn close(&mut self) {
        self.connection = None;
        self.deferred.clear();
    }

    pub fn defer(&mut self, sql: &'static str) {
        self.deferred.push(sql);
    }

    /// The connection, once it has run what was deferred. After an error, [close](Self::close) it.
    pub fn connection(&mut self) -> Result<&mut dyn Connection, DbError> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => {
                none.insert(self.service.config().connect(self.may_create).map_err(cannot_connect)?)
            }
        };
        if !self.deferred.is_empty() {
            let script = std::mem::take(&mut self.deferred).join("; ");
            connection.script(&script).map_err(|error| DbError::Transient(error.to_string()))?;
        }
        Ok(&mut **connection)
    }

    /// Adds the service's name to `error`, and closes a connection that is in an unknown state.
    pub fn fail(&mut self, error: Error) -> Error {
        if !matches!(error, Error::BadData(_)) {
            self.close();
        }
        match error {
            Error::TryAgain(_) => Error::TryAgain(self.named(&error)),
            Error::Denied(_) => Error::Denied(self.named(&error)),
            other => other,
        }
    }

    /// The database's name in lineage. This is not its address, which may be a secret.
    pub fn lineage_name(&self) -> String {
        format!("database:{}", self.service.name())
    }

    fn named(&self, error: &Error) -> String {
        format!("database `{}`: {error}", self.service.name())
    }
}
