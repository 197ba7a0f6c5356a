//! The driver for MySQL and MariaDB.

mod tunnel;
mod types;

use std::error::Error as _;
use std::io;

use mysql::consts::ColumnFlags;
use mysql::prelude::{Protocol, Queryable};
use mysql::{Conn, OptsBuilder, QueryResult};

use self::tunnel::Tunnel;
use self::types::{bound, declared_type, is_json, result_type, value};
use super::cells::Cell;
use super::connection::{Connection, DbError, Identity, ReadResult};
use super::dialect::{Dialect, joined};
use super::service::{GRACE, KEEPALIVE, Login};
use super::statement::Statement;
use super::table::{Column, Mode, Table, TableName, WriteTarget};
use crate::model::AttrType;
use crate::processor::{Error, Result};
use crate::record::Record;

const DEFAULT_PORT: u16 = 3306;
/// The most rows and values in one `INSERT`. The second is the protocol's limit.
const MOST_ROWS: usize = 512;
const MAX_VALUES: usize = 65_535;
/// What a packet has besides its values, and what a value has besides its bytes, at most.
const PACKET_OVERHEAD: usize = 64;
const VALUE_OVERHEAD: usize = 12;
const ENGINES_WITHOUT_TRANSACTIONS: [&str; 6] =
    ["MyISAM", "MRG_MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE"];
/// The error for a subquery with several rows.
const SEVERAL_ROWS: u16 = 1242;
const OTHER_KEY: &str = "a row with another key has the same value in a unique column";
/// The errors for a login with no right to the database, a wrong password, a host that is not
/// allowed, a password that has expired, and an account that is locked.
const DENIALS: [u16; 9] = [1044, 1045, 1698, 1130, 1820, 1862, 3118, 3955, 4151];

pub(super) struct Mysql {
    connection: Conn,
    max_packet: usize,
    is_mariadb: bool,
}

impl Mysql {
    pub fn connect(login: &Login) -> Result<Self> {
        let mut connection = log_in(login)?;
        let row = connection.query_first("SELECT VERSION(), @@max_allowed_packet");
        let (version, max_packet): (String, usize) = row.map_err(classify)?.unwrap_or_default();
        let is_mariadb = version.contains("MariaDB");
        let limit = if is_mariadb {
            format!("max_statement_time = {}", login.timeout.as_secs_f64())
        } else {
            // `max_execution_time` limits only a SELECT.
            format!(
                "max_execution_time = {}, innodb_lock_wait_timeout = {1}, lock_wait_timeout = {1}",
                login.timeout.as_millis(),
                login.timeout.as_secs().max(1)
            )
        };
        let mut mysql = Self { connection, max_packet, is_mariadb };
        // Without the strict mode, the server alters a value that does not fit.
        mysql.script(&format!(
            "SET NAMES utf8mb4; SET autocommit = 1, time_zone = '+00:00', {limit}, sql_mode = \
             CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"
        ))?;
        Ok(mysql)
    }

    /// The rows of a `SHOW`, as text.
    fn show(&mut self, what: &str, name: &TableName) -> Result<Vec<Vec<String>>, DbError> {
        let text = |row: mysql::Row| {
            let cell = |at| row.get_opt(at).and_then(Result::ok).unwrap_or_default();
            (0..row.len()).map(cell).collect()
        };
        let sql = format!("SHOW {what} {}", name.sql(Dialect::Mysql));
        self.connection.query_map(sql, text).map_err(classify)
    }

    /// A table's `CREATE` statement, or nothing if this user may not see it.
    fn definition(&mut self, name: &TableName) -> Result<String, DbError> {
        match self.show("CREATE TABLE", name) {
            Ok(rows) => Ok(rows.concat().into_iter().nth(1).unwrap_or_default()),
            Err(DbError::Refused(_) | DbError::Denied(_)) => Ok(String::new()),
            Err(other) => Err(other),
        }
    }

    /// Those of `columns` that MariaDB sends as text, though they were declared as JSON.
    fn json_among(&mut self, columns: &[mysql::Column]) -> Result<Vec<mysql::Column>, DbError> {
        let mut found = Vec::new();
        for column in columns {
            let schema = column.schema_str().into();
            let name = column.org_table_str().into_owned();
            let could_be = result_type(column).ty == AttrType::String
                && column.flags().contains(ColumnFlags::BLOB_FLAG | ColumnFlags::BINARY_FLAG)
                && !name.is_empty();
            let table = TableName { schema: Some(schema), name };
            if could_be && is_json(&self.definition(&table)?, &column.org_name_str()) {
                found.push(column.clone());
            }
        }
        Ok(found)
    }
}

impl Connection for Mysql {
    fn is_alive(&mut self) -> bool {
        self.connection.ping().is_ok()
    }

    fn script(&mut self, sql: &str) -> Result<(), DbError> {
        drain(self.connection.query_iter(sql).map_err(classify)?)
    }

    fn query(&mut self, statement: &Statement, values: &[Cell], read: ReadResult) -> Result<u64> {
        if packet_bytes(values) + PACKET_OVERHEAD > self.max_packet {
            return Err(too_large().into());
        }
        let prepared = self.connection.prep(&statement.text).map_err(classify)?;
        statement.check_times(values, prepared.params().iter().map(result_type), Dialect::Mysql)?;
        let json = self.json_among(&prepared.columns())?;
        let values: Vec<_> = values.iter().map(bound).collect();
        let mut results = self.connection.exec_iter(&prepared, values).map_err(classify)?;
        let column = |column: &mysql::Column| {
            let is_it = |it: &mysql::Column| {
                (it.table_ref(), it.name_ref()) == (column.table_ref(), column.name_ref())
            };
            let sql_type =
                if json.iter().any(is_it) { AttrType::Json.into() } else { result_type(column) };
            (Column::new(&column.name_str(), sql_type), column.column_type())
        };
        let (columns, types): (Vec<_>, Vec<_>) =
            results.columns().as_ref().iter().map(column).unzip();
        let changed = results.affected_rows();
        read(&columns, &mut |record: &mut Record| {
            let Some(row) = results.next().transpose().map_err(classify)? else { return Ok(false) };
            record.clear();
            for (at, (column, ty)) in columns.iter().zip(&types).enumerate() {
                record.push(&value(row.as_ref(at).unwrap_or(&mysql::Value::NULL), column, *ty)?);
            }
            Ok(true)
        })?;
        drain(results)?;
        Ok(changed)
    }

    fn describe(&mut self, name: &TableName) -> Result<Table, DbError> {
        let columns = self.show("COLUMNS FROM", name)?;
        let keys = self.show("INDEX FROM", name)?;
        let definition = self.definition(name)?;
        let column = |row: &Vec<String>| {
            let [name, ty, _, _, _, extra, ..] = &row[..] else { return None };
            let sql_type =
                if is_json(&definition, name) { AttrType::Json.into() } else { declared_type(ty) };
            Some(Column {
                is_generated: extra.contains(" GENERATED"),
                declared: ty.clone(),
                // They are sorted by their numbers, but compared by their text.
                is_compared_as_text: matches!(sql_type.ty, AttrType::OneOf(_)),
                ..Column::new(name, sql_type)
            })
        };
        let part = |row: &Vec<String>| match &row[..] {
            [_, repeats, index, _, column, ..] if repeats == "0" => {
                Some((index.clone(), column.clone()))
            }
            _ => None,
        };
        let columns = columns.iter().filter_map(column).collect();
        let mut table = Table::new(name, Dialect::Mysql, columns, keys.iter().filter_map(part));
        let uses = |engine: &&str| definition.contains(&format!("\n) ENGINE={engine}"));
        table.has_transactions = !ENGINES_WITHOUT_TRANSACTIONS.iter().any(uses);
        Ok(table)
    }

    fn identify(&mut self, name: &TableName) -> Result<Identity, DbError> {
        let server = if self.is_mariadb { "@@hostname, @@datadir" } else { "@@server_uuid" };
        let sql = format!("SELECT CONCAT_WS('/', {server}), COALESCE(DATABASE(), '')");
        let row = self.connection.query_first::<(String, String), _>(sql);
        let table = match row.map_err(classify) {
            Err(DbError::Refused(_) | DbError::Denied(_)) => None,
            found => found?.map(|(server, current)| {
                format!("{server}/{}/{}", name.schema.as_ref().unwrap_or(&current), name.name)
            }),
        };
        Ok(Identity { table, ..Identity::default() })
    }

    fn write(&mut self, target: &WriteTarget, mut rows: &[&[Cell]]) -> Result<(), DbError> {
        let head = target.head();
        let tail = on_duplicate_key(target);
        let placeholders = target.placeholders();
        while !rows.is_empty() {
            let sizes = rows.iter().take(MOST_ROWS.min(MAX_VALUES / target.columns.len()));
            let sizes = sizes.scan(PACKET_OVERHEAD, |sum, row| {
                *sum += packet_bytes(row);
                Some(*sum)
            });
            let fitting = sizes.take_while(|sum| *sum <= self.max_packet).count();
            // Each row count needs its own prepared statement, so only powers of two are used.
            let count = 1 << fitting.checked_ilog2().ok_or_else(too_large)?;
            let tuples = vec![&*placeholders; count].join(", ");
            let sql = format!("INSERT INTO {head} VALUES {tuples} {tail}");
            let values: Vec<_> = rows[..count].iter().copied().flatten().map(bound).collect();
            self.connection.exec_drop(sql, values).map_err(|error| match error {
                mysql::Error::MySqlError(said) if said.code == SEVERAL_ROWS && !tail.is_empty() => {
                    DbError::Data(OTHER_KEY.into())
                }
                other => classify(other),
            })?;
            rows = &rows[count..];
        }
        Ok(())
    }
}

/// Dropping the results would hide an error that comes after the first result.
fn drain(mut results: QueryResult<impl Protocol>) -> Result<(), DbError> {
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop)).map_err(classify)?;
    }
    Ok(())
}

fn log_in(login: &Login) -> Result<Conn> {
    let server = login.server;
    let port = server.port.unwrap_or(DEFAULT_PORT);
    let options = OptsBuilder::new()
        .user(server.user.as_deref())
        .pass(login.password)
        .db_name(server.database.as_deref())
        // Otherwise the client switches to whichever Unix socket the server names.
        .prefer_socket(false)
        .read_timeout(Some(*login.timeout + GRACE))
        .write_timeout(Some(*login.timeout));
    let connected = if server.is_socket() {
        Conn::new(options.socket(Some(&server.host)))
    } else if let Some(tls) = login.client_tls()? {
        let tunnel = Tunnel::open(&server.host, port, tls, *login.connect_timeout);
        let tunnel = tunnel.map_err(Error::try_again)?;
        let connected = Conn::new(options.socket(Some(tunnel.socket())));
        if matches!(connected, Ok(_) | Err(mysql::Error::MySqlError(_))) {
            tunnel.detach();
        } else if let Some(why) = tunnel.failure() {
            return Err(Error::try_again(why));
        }
        connected
    } else {
        let options = options.ip_or_hostname(Some(&server.host)).tcp_port(port);
        let options = options.tcp_keepalive_time_ms(Some(KEEPALIVE.as_millis() as u32));
        Conn::new(options.tcp_connect_timeout(Some(*login.connect_timeout)))
    };
    connected.map_err(|error| match error {
        mysql::Error::MySqlError(said) if DENIALS.contains(&said.code) => {
            Error::Denied(said.message)
        }
        other => classify(other).into(),
    })
}

/// The server updates whichever row clashes in *any* unique index. If that is a row with another
/// key, the first assignment raises an error, since its subquery has two rows.
fn on_duplicate_key(target: &WriteTarget) -> String {
    if target.mode == Mode::Insert {
        return String::new();
    }
    let key: Vec<_> = target.key.iter().map(|at| target.table.quote(*at)).collect();
    let is_same = joined(key.iter().map(|it| format!("{it} <=> VALUES({it})")), " AND ");
    let guard = format!("{0} = IF({is_same}, {0}, (SELECT NULL UNION ALL SELECT NULL))", key[0]);
    let updates = target.updated().into_iter().map(|it| format!("{it} = VALUES({it})"));
    format!("ON DUPLICATE KEY UPDATE {}", joined([guard].into_iter().chain(updates), ", "))
}

/// How many bytes of a packet `cells` take at most.
fn packet_bytes(cells: &[Cell]) -> usize {
    let bytes = |cell: &Cell| match cell {
        Cell::Null | Cell::Bool(_) => 0,
        Cell::Number(text) | Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
    };
    cells.iter().map(|cell| bytes(cell) + VALUE_OVERHEAD).sum()
}

/// The server would drop the connection, which looks like a transient error.
fn too_large() -> DbError {
    DbError::Data("the values are larger than the server's `max_allowed_packet`".into())
}

fn is_timeout(error: &mysql::Error) -> bool {
    let cause = match error {
        mysql::Error::IoError(cause) => Some(cause),
        mysql::Error::CodecError(codec) => codec.source().and_then(|it| it.downcast_ref()),
        _ => None,
    };
    cause.is_some_and(|it: &io::Error| it.kind() == io::ErrorKind::WouldBlock)
}

fn classify(error: mysql::Error) -> DbError {
    let said = match error {
        mysql::Error::MySqlError(said) => said,
        _ if is_timeout(&error) => {
            return DbError::Transient("the server did not answer within the `timeout`".into());
        }
        mysql::Error::IoError(why) => return DbError::Transient(why.to_string()),
        mysql::Error::CodecError(why) => return DbError::Transient(why.to_string()),
        mysql::Error::DriverError(why) => return DbError::Transient(why.to_string()),
        other => return DbError::Refused(other.to_string()),
    };
    match (said.state.get(..2).unwrap_or_default(), said.code) {
        // Automatic keys that are used up, too many prepared statements, and a read-only transaction.
        (_, 167 | 1467 | 1461 | 1792) => DbError::Transient(said.message),
        ("21" | "22" | "23" | "44" | "45", _) => DbError::Data(said.message),
        // A value that would be cut, one that is missing, bad text, no partition, and a check.
        (_, 1265 | 1364 | 1366 | 1526 | 3819) => DbError::Data(said.message),
        // A view's check, and text that the column's character set lacks.
        (_, 1369 | 1300 | 3854 | 3988) => DbError::Data(said.message),
        // The connection, a deadlock, and a statement that was killed or ran out of time.
        ("08" | "40" | "70", _) | (_, 1205 | 3024) => DbError::Transient(said.message),
        // The disk and memory.
        (_, 3 | 1021 | 1030 | 1037 | 1038 | 1041 | 1114) => DbError::Transient(said.message),
        // Limits on a user, a failed commit, a replica, and a table that changed.
        (_, 1203 | 1226 | 1180 | 1290 | 1836 | 1412) => DbError::Transient(said.message),
        // No right to the database, a table, a column or a routine.
        (_, 1044 | 1142 | 1143 | 1370) => DbError::Denied(said.message),
        _ => DbError::Refused(said.message),
    }
}
