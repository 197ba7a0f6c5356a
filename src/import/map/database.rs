//! Databases.

use super::connections::add_service;
use super::formats::{self, Writer};
use crate::flow::words::quoted;
use crate::import::Converted;
use crate::import::canvas::Component;
use crate::import::mapping::{Mapping, port, success};
use crate::import::node_ref::NodeRef;
use crate::import::properties::Properties;
use crate::import::syntax::sql::{BoundValues, Statement};
use crate::import::yaml::{Yaml, map};

const POOL: &str =
    "Database Connection Pooling Service|put-db-record-dcbp-service|JDBC Connection Pool";
const URL: &str = "Database Connection URL|hikaricp-connection-url";
const WAIT: &str = "Max Wait Time|put-db-record-query-timeout";
const SQL_IN_CONTENT: &str =
    "SQL from a FlowFile's content is not supported; the statement must be in the flow";

/// Settings in a JDBC URL that tune the driver, in lower case.
const DRIVER_SETTINGS: [&str; 11] = [
    "applicationname",
    "servertimezone",
    "characterencoding",
    "useunicode",
    "allowpublickeyretrieval",
    "autoreconnect",
    "rewritebatchedstatements",
    "rewritebatchedinserts",
    "stringtype",
    "usecursorfetch",
    "uselegacydatetimecode",
];

/// Adds the database service of `step`. Returns whether the database is MySQL or MariaDB.
fn connect(p: &Properties, m: &mut Mapping, step: usize) -> Converted<bool> {
    let pool = p.required(POOL, Properties::service)?;
    let kind = pool.component.kind();
    if !["DBCPConnectionPool", "HikariCPConnectionPool"].contains(&kind) {
        return Err(format!("the connection pool {kind} is not supported"));
    }
    pool.skip(&[
        "Database Driver Class Name|hikaricp-driver-classname",
        "Database Driver Locations|Database Driver Location(s)|Database Driver Jar Url|hikaricp-driver-locations",
        "Max Wait Time|hikaricp-max-wait-time",
        "Max Total Connections|hikaricp-max-total-conns",
        "Validation Query|hikaricp-validation-query",
        "Minimum Idle Connections|dbcp-min-idle-conns|hikaricp-min-idle-conns",
        "Maximum Idle Connections|Max Idle Connections|dbcp-max-idle-conns",
        "Maximum Connection Lifetime|Max Connection Lifetime|dbcp-max-conn-lifetime|hikaricp-max-conn-lifetime",
        "Time Between Eviction Runs|dbcp-time-between-eviction-runs",
        "Minimum Evictable Idle Time|dbcp-min-evictable-idle-time",
        "Soft Minimum Evictable Idle Time|dbcp-soft-min-evictable-idle-time",
    ]);
    pool.only("Password Source", "PASSWORD")?;
    let password = pool.written("Password|hikaricp-password");
    let (url, has_user, tls) = url(&pool, m)?;
    let password = has_user.then(|| pool.secret_for(password.unwrap_or_default(), "password"));
    let is_mysql = url.starts_with("mysql") || url.starts_with("mariadb");
    let properties =
        map! {"url" => url, "password" => password, "tls" => tls, "timeout" => p.duration(WAIT)?};
    let name = &pool.component.name;
    add_service(m, step, if name == kind { "database" } else { name }, "Database", properties);
    m.finish(&pool)?;
    Ok(is_mysql)
}

/// Translates the JDBC URL. Returns our URL, whether it has a user, and the service's `tls`.
/// No message quotes the JDBC URL, which may hold a password.
fn url(pool: &Properties, m: &mut Mapping) -> Converted<(String, bool, Yaml)> {
    let mut user = pool.text("Database User|hikaricp-username")?;
    let keeps_parameters = pool.raw(URL).is_some_and(|it| it.starts_with("jdbc:"));
    let jdbc =
        pool.required(URL, if keeps_parameters { Properties::text } else { Properties::fixed })?;
    let (kind, rest) = jdbc.trim().trim_start_matches("jdbc:").split_once(':').unwrap_or_default();
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    let address = match (kind, address.strip_prefix("//")) {
        ("sqlite", _) if query.is_empty() && !address.contains(':') => {
            return Ok((format!("sqlite:{address}"), false, Yaml::Absent));
        }
        ("postgresql" | "mysql" | "mariadb", Some(rest)) if !rest.contains(['@', ',', ';']) => rest,
        ("postgresql" | "mysql" | "mariadb" | "sqlite", _) => {
            let why = "must name one host or file, with no login before an `@` and no `;`; an SQLite URL cannot have settings";
            return Err(pool.refusal(URL, why));
        }
        _ => return Err(pool.refusal(URL, "is not for PostgreSQL, MySQL, MariaDB or SQLite")),
    };
    let scheme = if kind == "postgresql" { "postgres" } else { kind };
    let mut mode = None;
    let mut tls = map! {};
    for (key, value) in query.split('&').filter_map(|it| it.split_once('=')) {
        match (key.to_lowercase().as_str(), value.to_lowercase().as_str()) {
            ("user", _) => user = user.or(Some(value.into())),
            ("sslmode", "disable" | "disabled") | ("ssl" | "usessl", "false") => {
                mode = Some("?sslmode=disable")
            }
            ("sslmode", "require" | "required" | "verify-full") | ("ssl" | "usessl", "true") => {
                mode = Some("?sslmode=require")
            }
            ("sslrootcert", _) => tls.set("ca", value),
            (key, _) if key == "password" || DRIVER_SETTINGS.contains(&key) => {}
            _ => {
                return Err(
                    pool.refusal(URL, &format!("has the unsupported setting {}", quoted(key)))
                );
            }
        }
    }
    if mode.is_none() && !address.starts_with("localhost") && !address.starts_with("127.") {
        m.note("the database must accept TLS; to connect without TLS, add `?sslmode=disable` to the service's `url`");
    }
    let escaped = user.as_ref().map(|it| it.replace('%', "%25").replace('@', "%40"));
    let login = escaped.map_or(String::new(), |user| user + "@");
    Ok((format!("{scheme}://{login}{address}{}", mode.unwrap_or_default()), user.is_some(), tls))
}

/// The `sql` and `values` for the statements in all of `keys`.
fn statements(p: &Properties, m: &mut Mapping, keys: &[&str]) -> Converted<Yaml> {
    let mut values = BoundValues::default();
    let mut all = Vec::new();
    for keys in keys {
        let Some(text) = p.template(keys) else { continue };
        let statement =
            Statement::of(&text, &mut values, |name| name).map_err(|why| p.refusal(keys, &why))?;
        all.extend(statement.with_arguments(&mut values).split());
    }
    if values.by_template.keys().any(|it| !it.starts_with("${sql.args.")) {
        m.note(
            "each expression in the SQL is bound as one value; NiFi pastes it into the SQL text",
        );
    }
    let sql = if all.len() == 1 { all.pop().into() } else { Yaml::from(all) };
    Ok(map! {"sql" => sql, "values" => values.yaml()})
}

/// The processor's record writer, or Avro if it has none, and the MIME type.
fn writer(p: &Properties, m: &mut Mapping) -> Converted<(Yaml, &'static str)> {
    p.skip(&[
        "Normalize Table and Column Names|Normalize Table/Column Names|dbf-normalize|esqlrecord-normalize|qdbtr-normalize",
        "Use Avro Logical Types|dbf-user-logical-types",
        "Default Decimal Precision|dbf-default-precision",
        "Default Decimal Scale|dbf-default-scale",
        "Fetch Size|esql-fetch-size",
        "Set Auto Commit|esql-auto-commit",
        "Output Batch Size|esql-output-batch-size|qdbt-output-batch-size",
        "Compression Format",
    ]);
    if !p.component.kind().ends_with("Record") {
        m.note("decimals and times keep their types in the Avro; NiFi may write them as strings");
        return Ok((formats::avro(), "application/avro-binary"));
    }
    let Writer { yaml, schema, mime_type } =
        formats::writer(p, m, "Record Writer|esqlrecord-record-writer|qdbtr-record-writer")?;
    Ok((yaml.with("columns", schema.as_ref().map(formats::columns)), mime_type))
}

/// Splits the result into FlowFiles of `rows` records.
fn paged(m: &mut Mapping, writer: &Yaml, rows: Option<String>) -> Converted {
    let Some(rows) = rows else { return Ok(()) };
    if writer.get("format").text() == Some("csv") {
        return Err("`Max Rows Per FlowFile` is not supported with a CSV writer".into());
    }
    let reader = map! {"format" => writer.get("format").clone()};
    let properties = map! {"reader" => reader, "writer" => writer.clone(), "records" => rows};
    m.after("success", "pages", "SplitRecord", properties);
    m.gives("success", "executesql.row.count", "${record.count}");
    m.note("a query that returns no rows produces no FlowFile");
    Ok(())
}

pub(super) fn execute(p: &Properties, m: &mut Mapping) -> Converted {
    const QUERY: &str = "SQL Query|SQL select query";
    p.only("Content Output Strategy", "EMPTY")?;
    p.raw(QUERY).ok_or(SQL_IN_CONTENT)?;
    let (writer, mime_type) = writer(p, m)?;
    let properties = statements(p, m, &["SQL Pre-Query", QUERY])?;
    let step = m.simple("ExecuteSQL", properties.with("writer", writer.clone()));
    connect(p, m, step)?;
    paged(m, &writer, p.constant("Max Rows Per FlowFile|esql-max-rows")?.filter(|it| it != "0"))?;
    m.transient = vec!["failure".into()];
    if !p.node.has_input() {
        m.outlets.retain(|(name, _)| name != "failure");
        m.never(&["failure"]);
    }
    m.may_start(p.node);
    m.gives("success", "mime.type", mime_type);
    m.gives("failure", "executesql.error.message", "${error.message}");
    m.lacks("success", &["executesql.query.executiontime", "executesql.query.fetchtime"]);
    m.lacks("success", &["executesql.resultset.index"]);
    Ok(())
}

/// The relationships of a processor that writes. Transient errors are NiFi's `retry`.
fn outcomes(p: &Properties, m: &mut Mapping, step: usize) -> Converted {
    m.outlet("success", success(step));
    m.never(&["retry"]);
    if p.flag("Rollback On Failure", false)? {
        m.never(&["failure"]);
        m.note("a failed FlowFile becomes a dead letter; NiFi rolls it back into its queue");
        return Ok(());
    }
    m.outlet("failure", port(step, "failure"));
    if p.component.retry.relationships.iter().any(|it| it == "retry") {
        m.transient = vec!["retry".into()];
    } else if p.node.is_connected("retry") && !p.node.is_looped("retry") {
        m.note(
            "the engine retries transient errors itself, so NiFi's `retry` connection is left out",
        );
    }
    Ok(())
}

pub(super) fn put_sql(p: &Properties, m: &mut Mapping) -> Converted {
    const STATEMENT: &str = "SQL Statement|putsql-sql-statement";
    p.skip(&["Batch Size", "Transaction Timeout", "Database Session AutoCommit"]);
    p.only("Obtain Generated Keys", "false")?;
    let splits = |it: &Component| it.kind().starts_with("Split");
    if p.flag("Support Fragmented Transactions", true)?
        && !p.node.nearest_earlier(splits).is_empty()
    {
        m.note(
            "unlike NiFi, this step does not write all the fragments of a split in one transaction",
        );
    }
    let step = match (p.raw(STATEMENT), &p.node.nearest_earlier(|_| true)[..]) {
        (Some(_), _) => {
            let properties = statements(p, m, &[STATEMENT])?;
            m.step("ExecuteSQL", properties)
        }
        (None, [converter]) if converter.kind() == "ConvertJSONToSQL" => {
            m.step("PutDatabaseRecord", insertion(&p.of(converter))?)
        }
        _ => return Err(SQL_IN_CONTENT.into()),
    };
    connect(p, m, step)?;
    outcomes(p, m, step)
}

/// The properties of the PutDatabaseRecord that does what the SQL of a ConvertJSONToSQL would.
fn insertion(p: &Properties) -> Converted<Yaml> {
    p.only("Statement Type", "INSERT")?;
    p.skip(&[POOL, "Catalog Name", "Update Keys", "Table Schema Cache Size"]);
    p.skip(&["Translate Field Names", "Unmatched Column Behavior"]);
    p.skip(&[
        "Quote Column Identifiers|jts-quoted-identifiers",
        "Quote Table Identifiers|jts-quoted-table-identifiers",
        "SQL Parameter Attribute Prefix|jts-sql-param-attr-prefix",
    ]);
    Ok(map! {
        "reader" => map! {"format" => "json"},
        "table" => p.required_template("Table Name")?,
        "schema" => p.template("Schema Name"),
        "other_fields" => other_fields(p)?,
        "max_invalid" => 0,
    })
}

fn other_fields(p: &Properties) -> Converted<Option<&'static str>> {
    let choices =
        [("Ignore Unmatched Fields", Some("ignore")), ("Fail|Fail on Unmatched Fields", None)];
    p.choice("Unmatched Field Behavior|put-db-record-unmatched-field-behavior", &choices)
}

pub(super) fn convert_json(p: &Properties, m: &mut Mapping) -> Converted {
    insertion(p)?;
    let is_writer = |index: usize| {
        let next = NodeRef { index, ..p.node };
        next.component().kind() == "PutSQL" && next.nearest_earlier(|_| true).len() == 1
    };
    if !p.node.targets("sql").into_iter().all(is_writer) {
        return Err(
            "ConvertJSONToSQL must lead directly to a PutSQL that has no other input".into()
        );
    }
    let step = m.step("UpdateAttribute", map! {});
    m.outlet("sql", success(step));
    if p.node.is_connected("original") {
        m.outlet("original", success(step));
    }
    m.same(step, &["failure"]);
    m.note("this step passes the JSON on unchanged, and the next step inserts it");
    Ok(())
}

pub(super) fn put_record(p: &Properties, m: &mut Mapping) -> Converted {
    p.skip(&[
        "Database Type|db-type",
        "Database Dialect Service",
        "Translate Field Names|put-db-record-translate-field-names",
        "Unmatched Column Behavior|put-db-record-unmatched-column-behavior",
        "Field Containing SQL|put-db-record-field-containing-sql",
        "Allow Multiple SQL Statements|put-db-record-allow-multiple-statements",
        "Quote Column Identifiers|put-db-record-quoted-identifiers",
        "Quote Table Identifiers|put-db-record-quoted-table-identifiers",
        "Maximum Batch Size|put-db-record-max-batch-size",
        "Binary String Format|put-db-record-binary-format",
        "Table Schema Cache Size",
        "Database Session AutoCommit",
        "Statement Type Record Path",
        "Delete Keys",
    ]);
    let translations = "REMOVE_UNDERSCORE|REMOVE_SPACE|REMOVE_UNDERSCORE_AND_SPACE";
    p.only("Column Name Translation Strategy", translations)?;
    let modes =
        [("INSERT", None), ("UPSERT", Some("upsert")), ("INSERT_IGNORE", Some("insert_ignore"))];
    let mode = p.choice("Statement Type|put-db-record-statement-type", &modes)?;
    let key = p.list("Update Keys|put-db-record-update-keys")?;
    let schema = p.template("Schema Name|Database Schema Name|put-db-record-schema-name");
    let catalog = p.template("Catalog Name|Database Name|put-db-record-catalog-name");
    let reader = formats::reader(p, m, "Record Reader|put-db-record-record-reader")?.yaml;
    let step = m.step("PutDatabaseRecord", map! {});
    let is_mysql = connect(p, m, step)?;
    m.steps[step].properties = map! {
        // The table's columns decide the types.
        "reader" => reader.with("infer", false),
        "table" => p.required_template("Table Name|put-db-record-table-name")?,
        "schema" => if is_mysql { catalog.or(schema) } else { schema },
        "mode" => mode,
        "key" => mode.map(|_| key),
        "other_fields" => other_fields(p)?,
        "max_invalid" => 0,
    };
    m.gives("failure", "putdatabaserecord.error", "${error.message}");
    outcomes(p, m, step)
}

pub(super) fn query_table(p: &Properties, m: &mut Mapping) -> Converted {
    const CURSOR: &str = "Maximum-value Columns";
    const CUSTOM: &str = "Custom Query|db-fetch-sql-query";
    p.skip(&[
        "Database Type|db-fetch-db-type",
        "Database Dialect Service",
        "Transaction Isolation Level",
    ]);
    p.only("Maximum Number of Fragments|qdbt-max-frags", "0")?;
    let starts =
        [("Start at Beginning", None), ("Start at Current Maximum Values", Some("latest"))];
    let start = p.choice("Initial Load Strategy", &starts)?;
    let table = p.required("Table Name", Properties::text)?;
    let mut columns = p.list("Columns to Return")?;
    columns.retain(|it| it != "*");
    let condition = p.text("Additional WHERE Clause|db-fetch-where-clause")?;
    let rows = p.text("Max Rows Per FlowFile|qdbt-max-rows")?.filter(|it| it != "0");
    let (writer, mime_type) = writer(p, m)?;
    let step = match (&p.list(CURSOR)?[..], p.text(CUSTOM)?) {
        // Without a maximum-value column, NiFi reads all the rows each time.
        ([], custom) => {
            let source = custom.map_or(table.clone(), |it| {
                format!("({}) AS custom", it.trim().trim_end_matches(';'))
            });
            let columns = if columns.is_empty() { "*".into() } else { columns.join(", ") };
            let condition = condition.map_or(String::new(), |it| format!(" WHERE {it}"));
            let sql = format!("SELECT {columns} FROM {source}{condition}");
            let step = m.step("ExecuteSQL", map! {"sql" => sql, "writer" => writer.clone()});
            m.same(step, &["success"]);
            m.keep_if("success", "${record.count:gt(0)}");
            paged(m, &writer, rows)?;
            m.may_start(p.node);
            m.gives("success", "tablename", table);
            m.gives("success", "querydbtable.row.count", "${record.count}");
            step
        }
        ([cursor], None) if !columns.iter().any(|it| it.contains([' ', '('])) => {
            m.note("NiFi's last maximum value is not imported, the table must have a primary key, and each page of rows becomes one FlowFile");
            m.lacks("success", &[&format!("maxvalue.{}", cursor.to_lowercase())]);
            let properties = map! {
                "table" => table,
                "cursor" => cursor.as_str(),
                "columns" => columns,
                "where" => condition,
                "start" => start,
                "page_size" => rows,
                "writer" => writer,
            };
            m.source("QueryDatabaseTable", properties)
        }
        (_, None) => {
            return Err(p.refusal(
                CURSOR,
                "must name one column, and `Columns to Return` must be plain column names",
            ));
        }
        (_, Some(_)) => {
            return Err(p.refusal(CUSTOM, "cannot be used with `Maximum-value Columns`"));
        }
    };
    m.gives("success", "mime.type", mime_type);
    connect(p, m, step)?;
    Ok(())
}
