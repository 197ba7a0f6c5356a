//! The driver for PostgreSQL. Its connection runs on the shared runtime, and the processor's own
//! thread waits for each answer.

pub(super) mod array;
mod binary;
mod text;
mod types;
mod write;

use std::error::Error as _;
use std::future::ready;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{Kind, Type};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::text::Bound;
use super::cells::Cell;
use super::connection::{Connection, DbError, Identity, ReadResult};
use super::dialect::{Dialect, joined};
use super::service::{GRACE, KEEPALIVE, Login};
use super::statement::Statement;
use super::table::{Column, PRIMARY, Table, TableName, WriteTarget};
use crate::net;
use crate::processor::{Error, Result};
use crate::record::Record;

const DEFAULT_PORT: u16 = 5432;
/// The most statements that stay prepared on one connection.
const MOST_PREPARED: usize = 64;

type Answer<T> = Result<T, tokio_postgres::Error>;

pub(super) struct Postgres {
    client: Client,
    runtime: Handle,
    timeout: Duration,
    backoff: write::CopyBackoff,
    prepared: HashMap<String, tokio_postgres::Statement>,
    /// Dropping it ends the connection's task, though the server may never answer.
    _alive: oneshot::Sender<()>,
}

/// A row whose values are all text.
enum Row {
    Simple(SimpleQueryRow),
    Wrapped(tokio_postgres::Row),
}

impl Postgres {
    pub fn connect(login: &Login) -> Result<Self> {
        let server = login.server;
        let runtime = net::runtime().map_err(Error::try_again)?;
        let mut config = server.options.clone();
        config.host(&server.host).port(server.port.unwrap_or(DEFAULT_PORT));
        config.keepalives_idle(KEEPALIVE);
        if let Some(user) = &server.user {
            config.user(user);
        }
        if let Some(password) = login.password {
            config.password(password);
        }
        if let Some(database) = &server.database {
            config.dbname(database);
        }
        if config.get_application_name().is_none() {
            config.application_name("flowfile");
        }
        let tls = login.client_tls()?;
        config.ssl_mode(if tls.is_some() { SslMode::Require } else { SslMode::Disable });
        let connecting: BoxFuture<Answer<(Client, BoxFuture<Answer<()>>)>> = match tls {
            Some(tls) => config
                .connect(MakeRustlsConnect::new(tls))
                .map_ok(|it| (it.0, it.1.boxed()))
                .boxed(),
            None => config.connect(NoTls).map_ok(|it| (it.0, it.1.boxed())).boxed(),
        };
        let connected = wait(&runtime, *login.connect_timeout, connecting.map(Ok))?;
        let (client, connection) = connected.map_err(classify_login)?;
        let (_alive, dropped) = oneshot::channel();
        let abandoned = dropped.then(|_| tokio::time::sleep(GRACE)).boxed();
        runtime.spawn(futures_util::future::select(connection, abandoned).map(drop));
        let timeout = *login.timeout + GRACE;
        let (backoff, prepared) = Default::default();
        let mut postgres = Self { client, runtime, timeout, backoff, prepared, _alive };
        postgres.script(&format!(
            "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3;
             SET bytea_output = 'hex'; SET standard_conforming_strings = on;
             SET statement_timeout = {}",
            login.timeout.as_millis().min(i32::MAX as u128)
        ))?;
        Ok(postgres)
    }

    fn wait<T>(&self, work: impl Future<Output = Answer<T>>) -> Result<T, DbError> {
        wait(&self.runtime, self.timeout, work)
    }

    /// A statement with a result is prepared each time, since a table's columns may change.
    fn prepare(&mut self, sql: &str) -> Result<tokio_postgres::Statement, DbError> {
        if let Some(known) = self.prepared.get(sql) {
            return Ok(known.clone());
        } else if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
        }
        let prepared = self.wait(self.client.prepare(sql))?;
        if prepared.columns().is_empty() {
            self.prepared.insert(sql.into(), prepared.clone());
        }
        Ok(prepared)
    }

    /// The client library gets results as text only for a statement without values. Any other
    /// statement is wrapped in a `SELECT` that converts its result to the same text.
    fn rows(
        &self,
        statement: &Statement,
        prepared: &tokio_postgres::Statement,
        values: &[Cell],
    ) -> Result<BoxStream<'static, Answer<Row>>, DbError> {
        if values.is_empty() {
            let row = |message| match message {
                SimpleQueryMessage::Row(row) => ready(Ok(Some(Row::Simple(row)))),
                _ => ready(Ok(None)),
            };
            let messages = self.wait(self.client.simple_query_raw(&statement.text))?;
            return Ok(messages.try_filter_map(row).boxed());
        }
        if !statement.can_be_nested {
            let rows = self.rows_by_way_of_binary(prepared, values)?;
            return Ok(futures_util::stream::iter(rows).map(|it| Ok(Row::Wrapped(it))).boxed());
        }
        let names = || (0..prepared.columns().len()).map(|at| format!("c{at}"));
        // A `WITH` clause that writes must stay at the top.
        let (with, main) = match statement.text.split_at(statement.main) {
            ("", main) => ("WITH".into(), main),
            (with, main) => (format!("{with},"), main),
        };
        let sql = format!(
            "{with} flowfile_result ({}) AS ({main}) SELECT {} FROM flowfile_result",
            joined(names(), ", "),
            joined(names().map(as_text), ", ")
        );
        let values = values.iter().map(Bound).zip(prepared.params().iter().cloned());
        Ok(self.wait(self.client.query_typed_raw(&sql, values))?.map_ok(Row::Wrapped).boxed())
    }
}

impl Connection for Postgres {
    fn is_alive(&mut self) -> bool {
        !self.client.is_closed()
    }

    fn script(&mut self, sql: &str) -> Result<(), DbError> {
        self.wait(self.client.batch_execute(sql))
    }

    fn query(&mut self, statement: &Statement, values: &[Cell], read: ReadResult) -> Result<u64> {
        let prepared = self.prepare(&statement.text)?;
        let parameters = prepared.params().iter().map(|ty| types::sql_type(ty, types::NO_MODIFIER));
        statement.check_times(values, parameters, Dialect::Postgres)?;
        let columns = self.columns(&prepared)?;
        if columns.is_empty() {
            let changed =
                self.wait(self.client.execute_raw(&prepared, values.iter().map(Bound)))?;
            return read(&[], &mut |_: &mut Record| Ok(false)).map(|()| changed);
        }
        let mut rows = self.rows(statement, &prepared, values)?;
        read(&columns, &mut |record: &mut Record| {
            let row = match rows.try_next().now_or_never() {
                Some(row) => row.map_err(classify)?,
                None => self.wait(rows.try_next())?,
            };
            let Some(row) = row else { return Ok(false) };
            record.clear();
            for (at, Column { sql_type, .. }) in columns.iter().enumerate() {
                let text = match &row {
                    Row::Simple(row) => row.try_get(at),
                    Row::Wrapped(row) => row.try_get(at),
                };
                record.push(&text::value(text.map_err(classify)?, &sql_type.ty, sql_type));
            }
            Ok(true)
        })?;
        Ok(0)
    }

    fn describe(&mut self, name: &TableName) -> Result<Table, DbError> {
        const CATALOG: &str = "
            SELECT relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules,
                ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''),
                ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attidentity = 'a'),
                current_schemas(true)::text[]
            FROM pg_class c WHERE oid = $1::regclass";
        const KEYS: &str = "
            SELECT CASE WHEN indisprimary THEN $2 ELSE indexrelid::text END, coalesce(attname, '')::text
            FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS part (number, place)
                LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
            WHERE indrelid = $1::regclass AND indisunique AND indisvalid AND indpred IS NULL
                AND place <= indnkeyatts
            ORDER BY indexrelid, place";
        let sql = name.sql(Dialect::Postgres);
        let all = self.wait(self.client.prepare(&format!("SELECT * FROM {sql}")))?;
        let catalog = self.wait(self.client.query_typed_one(CATALOG, &[(&sql, Type::TEXT)]))?;
        let keys = self
            .wait(self.client.query_typed(KEYS, &[(&sql, Type::TEXT), (&PRIMARY, Type::TEXT)]))?;
        let [generated, identities, schemas]: [Vec<&str>; 3] = [1, 2, 3].map(|at| catalog.get(at));
        let columns =
            self.columns(&all)?.into_iter().zip(all.columns()).map(|(column, it)| Column {
                is_generated: generated.contains(&it.name()),
                is_identity: identities.contains(&it.name()),
                is_compared_as_text: has_hidden_operators(it.type_(), &schemas),
                ..column
            });
        let keys = keys.iter().map(|row| (row.get(0), row.get(1)));
        let mut table = Table::new(name, Dialect::Postgres, columns.collect(), keys);
        table.takes_copy = catalog.get(0);
        Ok(table)
    }

    fn identify(&mut self, name: &TableName) -> Result<Identity, DbError> {
        const IDENTITY: &str = "
            SELECT concat_ws('/', system_identifier, current_database(), $1::regclass::oid),
                concat(pg_relation_filenode($1::regclass))
            FROM pg_control_system()";
        let sql = name.sql(Dialect::Postgres);
        match self.wait(self.client.query_typed_one(IDENTITY, &[(&sql, Type::TEXT)])) {
            Ok(row) => Ok(Identity { table: row.get(0), storage: row.get(1) }),
            Err(DbError::Refused(_) | DbError::Denied(_)) => Ok(Identity::default()),
            Err(other) => Err(other),
        }
    }

    fn write(&mut self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError> {
        self.load(target, rows)
    }
}

/// `ORDER BY` finds an extension's operators wherever they are, but `>` only in `schemas`.
fn has_hidden_operators(ty: &Type, schemas: &[&str]) -> bool {
    match ty.kind() {
        Kind::Domain(base) => has_hidden_operators(base, schemas),
        Kind::Simple => !schemas.contains(&ty.schema()),
        _ => false,
    }
}

/// `concat` uses a type's output function, where a cast need not.
fn as_text(value: String) -> String {
    format!("CASE num_nulls({value}) WHEN 0 THEN concat({value}) END")
}

fn wait<T>(
    runtime: &Handle,
    timeout: Duration,
    work: impl Future<Output = Answer<T>>,
) -> Result<T, DbError> {
    let answer = runtime.block_on(async { tokio::time::timeout(timeout, work).await });
    let silence = |_| format!("the server did not answer in {}", crate::flow::Duration(timeout));
    answer.map_err(silence).map_err(DbError::Transient)?.map_err(classify)
}

fn classify_login(error: tokio_postgres::Error) -> DbError {
    let code = error.code().map_or("", |it| it.code());
    let is_denied = code.starts_with("28") || code == "42501";
    match classify(error).to_string() {
        why if is_denied || why.ends_with("password missing") => DbError::Denied(why),
        why => DbError::Transient(why),
    }
}

fn classify(error: tokio_postgres::Error) -> DbError {
    let Some(said) = error.as_db_error() else {
        let cause = error.source().map(|it| format!(": {it}")).unwrap_or_default();
        return DbError::Transient(format!("{error}{cause}"));
    };
    let detail = said.detail().map(|it| format!(": {it}")).unwrap_or_default();
    let why = format!("{}{detail}", said.message());
    let code = said.code().code();
    match (code.get(..2).unwrap_or_default(), code) {
        // The connection, a deadlock, resources, a shutdown or a timeout, and the server's own disk.
        ("08" | "40" | "53" | "57" | "58", _) => DbError::Transient(why),
        // A lock, a standby that is not yet promoted, and damaged data or indexes.
        (_, "55P03" | "55006" | "25006" | "XX001" | "XX002") => DbError::Transient(why),
        // A sequence that is used up, and a foreign server.
        (_, "2200H") | ("HV", _) => DbError::Transient(why),
        // A row that a policy forbids has the code of a missing right.
        (_, "42501") if said.routine() == Some("ExecWithCheckOptions") => DbError::Data(why),
        (_, "42501") if said.routine() == Some("aclcheck_error") => DbError::Denied(why),
        // Some types call a value that they cannot read a syntax error.
        (_, "42601") => DbError::Data(why),
        ("0A" | "25" | "3D" | "3F" | "42" | "55", _) => DbError::Refused(why),
        // The login to a foreign server, a routine that is wrong, settings, and the server's own bugs.
        ("28" | "2D" | "2F" | "39" | "F0" | "XX", _) => DbError::Refused(why),
        // A trigger may raise any other code.
        _ => DbError::Data(why),
    }
}
