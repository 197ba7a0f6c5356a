//! Databases, through YAML and the binary. Each scenario is one test for each database that it applies
//! to, such as `database::load::names_stay_names::postgres`.

/// Declares the tests of some scenarios, which are functions that take a [`Db`]. Before the colon is
/// `all`, `servers` (all but SQLite), or a list such as `[mariadb, mysql]`.
macro_rules! test_on {
    (all: $($scenarios:tt)+) => { test_on!([sqlite, postgres, mariadb, mysql]: $($scenarios)+); };
    (servers: $($scenarios:tt)+) => { test_on!([postgres, mariadb, mysql]: $($scenarios)+); };
    ($databases:tt: $($scenario:ident),+ $(,)?) => {
        $(mod $scenario { test_on!($scenario on $databases); })+
    };
    ($scenario:ident on [$($database:ident),+]) => { $(test_on!($scenario on $database);)+ };
    ($scenario:ident on sqlite) => { test_on!($scenario, sqlite, Sqlite); };
    ($scenario:ident on postgres) => { test_on!($scenario, postgres, Postgres, "needs PostgreSQL"); };
    ($scenario:ident on mariadb) => {
        test_on!($scenario, mariadb, Mariadb, "needs MariaDB and the feature `mysql`");
    };
    ($scenario:ident on mysql) => {
        test_on!($scenario, mysql, Mysql, "needs MySQL and the feature `mysql`");
    };
    ($scenario:ident, $test:ident, $kind:ident $(, $needs:literal)?) => {
        #[test]
        $(#[ignore = $needs])?
        fn $test() {
            use $crate::database::{pool, servers::Kind};
            pool::with_database(Kind::$kind, |db| super::$scenario(db));
        }
    };
}

mod checks;
mod dates;
mod execute;
mod faults;
mod late;
mod load;
mod lookup;
mod poll;
mod pool;
mod refusals;
mod servers;
mod tables;
mod trust;
mod types;
mod values;

use serde_json::Value;

use self::servers::Db;
use crate::support::Scratch;

/// A flow in which files from `in` go to the processor `db`. Its `invalid` is saved in a folder of
/// that name, the reason of a `failure` too, and what `success` has in `out`.
fn fed(service: &str, kind: &str, properties: &str) -> String {
    let invalid = match kind {
        "PutDatabaseRecord" => [
            "  invalid: {type: PutFile, properties: {directory: invalid}}",
            "  - {from: db.invalid, to: invalid}",
        ],
        _ => ["", ""],
    };
    format!(
        "services:
  main: {{type: Database, properties: {{{service}}}}}
processors:
  read: {{type: GetFile, properties: {{directory: in, min_age: 0s}}}}
  db:
    type: {kind}
    retry: {{backoff: 20ms, max_backoff: 100ms}}
    properties: {{service: main, {properties}}}
  out: {{type: PutFile, properties: {{directory: out, if_exists: replace}}}}
  why: {{type: ReplaceText, properties: {{text: '${{error.message}}'}}}}
  failure: {{type: PutFile, properties: {{directory: failure}}}}
{}
connections:
  - {{from: read, to: db}}
  - {{from: db, to: out}}
  - {{from: db.failure, to: why}}
  - {{from: why, to: failure}}
{}
",
        invalid[0], invalid[1]
    )
}

/// A flow in which QueryDatabaseTable appends JSON lines to `out/rows`.
fn polled(service: &str, properties: &str) -> String {
    format!(
        "services:
  main: {{type: Database, properties: {{{service}}}}}
processors:
  db:
    type: QueryDatabaseTable
    schedule: {{every: 50ms}}
    retry: {{backoff: 20ms, max_backoff: 100ms}}
    properties: {{service: main, writer: {{format: jsonl}}, {properties}}}
  out: {{type: PutFile, properties: {{directory: out, filename: rows, if_exists: append}}}}
connections: [{{from: db, to: out}}]
"
    )
}

impl Db {
    /// A folder with a flow that polls this database.
    fn polling(&self, properties: &str) -> Scratch {
        Scratch::with_flow(&polled(&self.service(), properties))
    }

    /// The ids that one more run of a flow gives, after `sql`.
    #[track_caller]
    fn after(&self, scratch: &Scratch, sql: &str) -> Vec<u64> {
        self.sql(sql);
        scratch.next_ids()
    }

    /// Takes `files` once through a processor.
    #[track_caller]
    fn run(&self, kind: &str, properties: &str, files: &[(&str, &str)]) -> Scratch {
        let scratch = Scratch::with_flow(&fed(&self.service(), kind, properties));
        for (name, text) in files {
            scratch.write(&format!("in/{name}"), text);
        }
        scratch.once().exits(0);
        scratch
    }

    #[track_caller]
    fn put(&self, properties: &str, text: &str) -> Scratch {
        self.run("PutDatabaseRecord", properties, &[("a", text)])
    }
}

impl Scratch {
    fn records(&self, relative: &str) -> Vec<Value> {
        self.lines(relative).iter().map(|line| line.parse().unwrap()).collect()
    }

    /// The `id` of each row that has been polled.
    fn ids(&self) -> Vec<u64> {
        self.records("out/rows").iter().map(|row| row["id"].as_u64().unwrap()).collect()
    }

    /// Those that one more run gives.
    #[track_caller]
    fn next_ids(&self) -> Vec<u64> {
        let before = self.ids().len();
        self.once().exits(0);
        self.ids().split_off(before)
    }

    /// The lines of the file `a` that were invalid.
    #[track_caller]
    fn invalid_lines(&self) -> Vec<u64> {
        assert_eq!(self.lines("failure/a"), [""; 0]);
        self.records("invalid/a").iter().map(|it| it["line"].as_u64().unwrap()).collect()
    }

    #[track_caller]
    fn took_all(&self) {
        assert_eq!([self.lines("failure/a"), self.lines("invalid/a")].concat(), [""; 0]);
    }

    #[track_caller]
    fn failed(&self, name: &str, words: &str) {
        let reason = self.read(&format!("failure/{name}"));
        assert!(reason.contains(words), "{reason}");
    }
}
