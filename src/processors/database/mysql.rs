//! The driver for MySQL and MariaDB.

use std::borrow::Cow;

use mysql::consts::{ColumnFlags, ColumnType};
use mysql::prelude::Queryable;
use mysql::{ClientIdentity, Conn, OptsBuilder, SslOpts};

use super::connection::{Connection, Fault, Take};
use super::dialect::{Dialect, joined};
use super::service::Login;
use super::statement::Statement;
use super::table::{Column, Mode, Table, TableName, Target};
use super::values::{Cell, Class, base64};
use crate::processor::{Error, Result};
use crate::processors::tls::Tls;
use crate::record::{Kind, Record, Value};

const DEFAULT_PORT: u16 = 3306;
/// How long the server has to report a timeout itself.
const GRACE: std::time::Duration = std::time::Duration::from_secs(1);
const KEEPALIVE_MS: u32 = 60_000;
/// The most rows and values in one `INSERT`. The second is the protocol's limit.
const MOST_ROWS: usize = 512;
const MAX_VALUES: usize = 65_535;
/// What a packet has besides its values, and what a value has besides its bytes, at most.
const PACKET_OVERHEAD: usize = 64;
const VALUE_OVERHEAD: usize = 12;
/// The number of the character set of bytes.
const BINARY: u16 = 63;
const ENGINES_WITHOUT_TRANSACTIONS: [&str; 6] =
    ["MyISAM", "MRG_MyISAM", "Aria", "MEMORY", "CSV", "ARCHIVE"];
/// The error for a subquery with several rows.
const SEVERAL_ROWS: u16 = 1242;

pub(super) struct Mysql {
    connection: Conn,
    max_packet: usize,
}

impl Mysql {
    pub fn connect(login: &Login) -> Result<Self> {
        let server = login.server;
        let options = OptsBuilder::new()
            .tcp_port(server.port.unwrap_or(DEFAULT_PORT))
            .user(server.user.as_deref())
            .pass(login.password)
            .db_name(server.database.as_deref())
            .ssl_opts(login.tls.as_ref().map(ssl_options).transpose()?)
            // Else it moves to whatever socket the server names.
            .prefer_socket(false)
            .tcp_connect_timeout(Some(*login.connect_timeout))
            .tcp_keepalive_time_ms(Some(KEEPALIVE_MS))
            .read_timeout(Some(*login.timeout + GRACE))
            .write_timeout(Some(*login.timeout));
        let options = match server.is_socket() {
            true => options.socket(Some(&server.host)),
            false => options.ip_or_hostname(Some(&server.host)),
        };
        let mut connection = Conn::new(options).map_err(fault)?;
        let facts = connection.query_first("SELECT VERSION(), @@max_allowed_packet");
        let (version, max_packet): (String, usize) = facts.map_err(fault)?.unwrap_or_default();
        let limit = match version.contains("MariaDB") {
            true => format!("max_statement_time = {}", login.timeout.as_secs_f64()),
            false => format!("max_execution_time = {}", login.timeout.as_millis()),
        };
        let mut mysql = Self { connection, max_packet };
        // Without the strict mode, the server alters a value that does not fit.
        mysql.script(&format!(
            "SET NAMES utf8mb4; SET autocommit = 1, time_zone = '+00:00', {limit}, sql_mode = \
             CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"
        ))?;
        Ok(mysql)
    }

    /// The rows of a `SHOW`, as text.
    fn show(&mut self, what: &str, name: &TableName) -> Result<Vec<Vec<String>>, Fault> {
        let text = |row: mysql::Row| {
            let cell = |at| row.get_opt(at).and_then(Result::ok).unwrap_or_default();
            (0..row.len()).map(cell).collect()
        };
        let sql = format!("SHOW {what} {}", name.sql(Dialect::Mysql));
        self.connection.query_map(sql, text).map_err(fault)
    }

    /// A table's `CREATE` statement, or nothing if this user may not see it.
    fn definition(&mut self, name: &TableName) -> Result<String, Fault> {
        match self.show("CREATE TABLE", name) {
            Ok(rows) => Ok(rows.concat().into_iter().nth(1).unwrap_or_default()),
            Err(Fault::Refused(_)) => Ok(String::new()),
            Err(other) => Err(other),
        }
    }

    /// Those of `columns` that MariaDB sends as text, though they were declared as JSON.
    fn json_among(&mut self, columns: &[mysql::Column]) -> Result<Vec<mysql::Column>, Fault> {
        let mut found = Vec::new();
        for column in columns {
            let (schema, name) = (column.schema_str().into(), column.org_table_str().into_owned());
            let could_be = result_class(column) == Class::Text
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

    fn script(&mut self, sql: &str) -> Result<(), Fault> {
        // Dropping the results would hide the error of any statement but the first.
        let mut results = self.connection.query_iter(sql).map_err(fault)?;
        while let Some(mut rows) = results.iter() {
            rows.try_for_each(|row| row.map(drop)).map_err(fault)?;
        }
        Ok(())
    }

    fn query(&mut self, statement: &Statement, values: &[Cell], take: Take) -> Result<u64> {
        if weight(values) + PACKET_OVERHEAD > self.max_packet {
            return Err(too_large().into());
        }
        let prepared = self.connection.prep(&statement.text).map_err(fault)?;
        let json = self.json_among(&prepared.columns())?;
        let values: Vec<_> = values.iter().map(bound).collect();
        let mut results = self.connection.exec_iter(&prepared, values).map_err(fault)?;
        let column = |column: &mysql::Column| {
            let is_it = |it: &mysql::Column| {
                (it.table_ref(), it.name_ref()) == (column.table_ref(), column.name_ref())
            };
            let class = if json.iter().any(is_it) { Class::Json } else { result_class(column) };
            (Column::new(&column.name_str(), class), column.column_type())
        };
        let (columns, types): (Vec<_>, Vec<_>) =
            results.columns().as_ref().iter().map(column).unzip();
        let changed = results.affected_rows();
        take(&columns, &mut |record: &mut Record| {
            let Some(row) = results.next().transpose().map_err(fault)? else { return Ok(false) };
            record.clear();
            for (at, (column, ty)) in columns.iter().zip(&types).enumerate() {
                record.push(&value(row.as_ref(at).unwrap_or(&mysql::Value::NULL), column, *ty)?);
            }
            Ok(true)
        })?;
        // A procedure may still fail after its first result.
        while let Some(mut rows) = results.iter() {
            rows.try_for_each(|row| row.map(drop)).map_err(fault)?;
        }
        Ok(changed)
    }

    fn describe(&mut self, name: &TableName) -> Result<Table, Fault> {
        let (columns, keys) = (self.show("COLUMNS FROM", name)?, self.show("INDEX FROM", name)?);
        let definition = self.definition(name)?;
        let column = |row: &Vec<String>| {
            let [name, ty, _, _, _, extra, ..] = &row[..] else { return None };
            let class = if is_json(&definition, name) { Class::Json } else { declared_class(ty) };
            Some(Column { is_generated: extra.contains(" GENERATED"), ..Column::new(name, class) })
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

    fn write(&mut self, target: &Target, mut rows: &[&[Cell]]) -> Result<(), Fault> {
        let (head, tail) = (target.head(), on_duplicate_key(target));
        let marks = format!("({})", vec!["?"; target.columns.len()].join(", "));
        while !rows.is_empty() {
            let sizes = rows.iter().take(MOST_ROWS.min(MAX_VALUES / target.columns.len()));
            let sizes = sizes.scan(PACKET_OVERHEAD, |sum, row| {
                *sum += weight(row);
                Some(*sum)
            });
            let fitting = sizes.take_while(|sum| *sum <= self.max_packet).count();
            // Each number of rows is a statement to prepare, so there are only a few numbers.
            let count = 1 << fitting.checked_ilog2().ok_or_else(too_large)?;
            let sql =
                format!("INSERT INTO {head} VALUES {} {tail}", vec![&*marks; count].join(", "));
            let values: Vec<_> = rows[..count].iter().copied().flatten().map(bound).collect();
            self.connection.exec_drop(sql, values).map_err(|error| match error {
                mysql::Error::MySqlError(said) if said.code == SEVERAL_ROWS && !tail.is_empty() => {
                    Fault::Data(
                        "a row with another key has the same value in a unique column".into(),
                    )
                }
                other => fault(other),
            })?;
            rows = &rows[count..];
        }
        Ok(())
    }
}

fn ssl_options(tls: &Tls) -> Result<SslOpts> {
    // The client reads the files itself, and would not say which of them is at fault.
    tls.client()?;
    let identity = tls.cert.as_ref().zip(tls.key.as_ref());
    let identity = identity
        .map(|(cert, key)| ClientIdentity::new(cert.path().to_owned(), key.path().to_owned()));
    let ca = tls.ca.as_ref().map(|it| it.path().to_owned());
    Ok(SslOpts::default().with_root_cert_path(ca).with_client_identity(identity))
}

/// The server updates whichever row clashes in *any* unique index. If that is a row with another
/// key, the first assignment raises an error, since its subquery has two rows.
fn on_duplicate_key(target: &Target) -> String {
    if target.mode == Mode::Insert {
        return String::new();
    }
    let key: Vec<_> = target.key.iter().map(|at| target.table.quote(*at)).collect();
    let is_same = joined(key.iter().map(|it| format!("{it} <=> VALUES({it})")), " AND ");
    let guard = format!("{0} = IF({is_same}, {0}, (SELECT NULL UNION ALL SELECT NULL))", key[0]);
    let updates = target.updated().into_iter().map(|it| format!("{it} = VALUES({it})"));
    format!("ON DUPLICATE KEY UPDATE {}", joined([guard].into_iter().chain(updates), ", "))
}

/// To MariaDB, JSON is text with a check.
fn is_json(definition: &str, column: &str) -> bool {
    definition.contains(&format!("CHECK (json_valid({}))", Dialect::Mysql.quote(column)))
}

/// For writing, by a type such as `int(11) unsigned`.
fn declared_class(ty: &str) -> Class {
    match ty.split(['(', ' ']).next().unwrap_or_default() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year" => Class::Int,
        "decimal" => Class::Decimal,
        "datetime" | "timestamp" => Class::LocalTime,
        "json" => Class::Json,
        "char" | "varchar" | "set" => Class::Text,
        name if name.ends_with("text") => Class::Text,
        name if ["blob", "binary", "point", "string", "polygon"]
            .iter()
            .any(|it| name.ends_with(it)) =>
        {
            Class::Bytes
        }
        name if name.starts_with("geom") => Class::Bytes,
        _ => Class::Other,
    }
}

fn result_class(column: &mysql::Column) -> Class {
    use ColumnType::*;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG => Class::Int,
        MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => Class::Int,
        MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Class::Decimal,
        MYSQL_TYPE_TIMESTAMP => Class::Instant,
        MYSQL_TYPE_DATETIME => Class::LocalTime,
        MYSQL_TYPE_DATE | MYSQL_TYPE_TIME | MYSQL_TYPE_NULL => Class::Other,
        MYSQL_TYPE_JSON => Class::Json,
        _ if column.character_set() == BINARY => Class::Bytes,
        _ => Class::Text,
    }
}

fn value<'a>(cell: &'a mysql::Value, column: &Column, ty: ColumnType) -> Result<Value<'a>> {
    let fraction = |micros: u32| format!(".{micros:06}").trim_end_matches(['0', '.']).to_owned();
    let text: Cow<str> = match *cell {
        mysql::Value::NULL => return Ok(Value::new(Kind::Null, "")),
        mysql::Value::Bytes(ref bytes) if column.class == Class::Bytes => return Ok(base64(bytes)),
        mysql::Value::Bytes(ref bits) if ty == ColumnType::MYSQL_TYPE_BIT => {
            bits.iter().fold(0_u64, |all, byte| all << 8 | u64::from(*byte)).to_string().into()
        }
        mysql::Value::Bytes(ref bytes) => str::from_utf8(bytes).map_err(Error::bad_data)?.into(),
        mysql::Value::Int(number) => number.to_string().into(),
        mysql::Value::UInt(number) => number.to_string().into(),
        mysql::Value::Float(number) => format!("{number:?}").into(),
        mysql::Value::Double(number) => format!("{number:?}").into(),
        mysql::Value::Date(year, month, day, hour, minute, second, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            let time = format!("T{hour:02}:{minute:02}:{second:02}{}", fraction(micros));
            match column.class {
                // The zero date is no point in time, and is read back only without a zone.
                Class::Instant if month > 0 => date + &time + "Z",
                Class::Instant | Class::LocalTime => date + &time,
                _ => date,
            }
            .into()
        }
        mysql::Value::Time(is_negative, days, hours, minute, second, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros)).into()
        }
    };
    Ok(column.class.value(text))
}

fn bound(cell: &Cell) -> mysql::Value {
    match cell {
        Cell::Null => mysql::Value::NULL,
        Cell::Bool(truth) => mysql::Value::Int((*truth).into()),
        Cell::Number(text) => {
            let whole = text.parse().map(mysql::Value::Int);
            whole.or_else(|_| text.parse().map(mysql::Value::UInt)).unwrap_or_else(|_| text.into())
        }
        Cell::Text(text) => text.into(),
        Cell::Bytes(bytes) => bytes.into(),
    }
}

/// How many bytes of a packet `cells` take at most.
fn weight(cells: &[Cell]) -> usize {
    let bytes = |cell: &Cell| match cell {
        Cell::Null | Cell::Bool(_) => 0,
        Cell::Number(text) | Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
    };
    cells.iter().map(|cell| bytes(cell) + VALUE_OVERHEAD).sum()
}

/// The server would drop the connection, which looks like a passing fault.
fn too_large() -> Fault {
    Fault::Data("the values are larger than the server's `max_allowed_packet`".into())
}

fn fault(error: mysql::Error) -> Fault {
    let said = match error {
        mysql::Error::MySqlError(said) => said,
        mysql::Error::IoError(why) => return Fault::Passing(why.to_string()),
        mysql::Error::CodecError(why) => return Fault::Passing(why.to_string()),
        mysql::Error::TlsError(why) => return Fault::Passing(why.to_string()),
        mysql::Error::DriverError(why) => return Fault::Passing(why.to_string()),
        other => return Fault::Refused(other.to_string()),
    };
    match (said.state.get(..2).unwrap_or_default(), said.code) {
        ("21" | "22" | "23" | "44" | "45", _) => Fault::Data(said.message),
        // A value that would be cut, one that is missing, bad text, no partition, and a check.
        (_, 1265 | 1364 | 1366 | 1526 | 3819) => Fault::Data(said.message),
        // The connection, a deadlock, and a statement that was killed or ran out of time.
        ("08" | "40" | "70", _) | (_, 1205 | 3024) => Fault::Passing(said.message),
        // The disk, memory, limits on a user, a failed commit, a replica, and a table that changed.
        (
            _,
            3 | 1021 | 1030 | 1037 | 1038 | 1041 | 1114 | 1203 | 1226 | 1180 | 1290 | 1836 | 1412,
        ) => Fault::Passing(said.message),
        _ => Fault::Refused(said.message),
    }
}
