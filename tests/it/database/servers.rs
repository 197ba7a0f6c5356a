//! A database of each kind, and a client for it that is not ours.

use std::fs::Permissions;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rusqlite::types::ValueRef;
use rustix::process::{Signal, geteuid};

use crate::servers::{Server, certificates, free_port, installed};
use crate::support::{Output, PATIENCE, Scratch};

/// It has every sign that means something in a URL.
pub const PASSWORD: &str = "m4rk@er/#:?x";
/// PostgreSQL will not run as root.
const NOBODY: u32 = 65_534;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Sqlite,
    Postgres,
    Mariadb,
    Mysql,
}

pub struct Db {
    pub kind: Kind,
    pub server: Option<Server>,
    pub folder: Scratch,
}

/// A client in the middle of a transaction, which ends when this is dropped.
pub struct Held(Child);

impl Db {
    pub fn start(kind: Kind) -> Self {
        match kind {
            Kind::Sqlite => Self::sqlite(),
            Kind::Postgres => Self::postgres(),
            Kind::Mariadb => Self::mariadb(),
            Kind::Mysql => Self::mysql(),
        }
    }

    fn sqlite() -> Self {
        Self { kind: Kind::Sqlite, server: None, folder: Scratch::new() }
    }

    fn postgres() -> Self {
        // Debian keeps the server's programs out of `PATH`.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let debian = versions.map(|it| it.unwrap().path().join("bin/postgres"));
        let postgres =
            debian.filter(|it| it.exists()).max().unwrap_or_else(|| installed("postgres"));
        let (folder, port) = (Scratch::new(), free_port());
        certificates(&folder);
        let (root, key) = (folder.path(), folder.path().join("server.key"));
        std::fs::set_permissions(&key, Permissions::from_mode(0o600)).unwrap();
        let command = |program: PathBuf| {
            let mut command = Command::new(program);
            if geteuid().is_root() {
                [root, &key].iter().for_each(|it| chown(it, Some(NOBODY), None).unwrap());
                command.uid(NOBODY).gid(NOBODY);
            }
            command.current_dir(root).args(["-D", "data"]);
            command
        };
        let mut init = command(postgres.with_file_name("initdb"));
        init.args(["-U", "admin", "--no-sync", "-E", "UTF8", "--locale=C"]);
        Output::of(init.args(["--auth-local=trust", "--auth-host=scram-sha-256"])).exits(0);
        let mut start = command(postgres);
        start.args(["-h", "127.0.0.1", "-p", &port.to_string(), "-k"]).arg(root);
        start.args(["--ssl=on", "--ssl_cert_file=../server.pem", "--ssl_key_file=../server.key"]);
        // A server's own settings must not show in what is read.
        start.args(["--fsync=off", "--timezone=Asia/Kolkata", "--datestyle=German"]);
        let server = Some(Server::start(start, port, &folder));
        let db = Self { kind: Kind::Postgres, server, folder };
        db.wait_until_up();
        db.sql(&format!("CREATE ROLE app SUPERUSER LOGIN PASSWORD '{PASSWORD}'"));
        db
    }

    fn mariadb() -> Self {
        let (install, mariadbd) = (installed("mariadb-install-db"), installed("mariadbd"));
        let (folder, port) = (Scratch::new(), free_port());
        certificates(&folder);
        let path =
            |option: &str, name: &str| format!("{option}={}/{name}", folder.path().display());
        let command = |program: PathBuf| {
            let mut command = Command::new(program);
            command.args(["--no-defaults", &path("--datadir", "data"), &path("--tmpdir", "")]);
            command.args(["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M"]);
            command.args(geteuid().is_root().then_some("--user=root"));
            command
        };
        let mut init = command(install);
        Output::of(init.args(["--skip-test-db", "--auth-root-authentication-method=normal"]))
            .exits(0);
        let mut start = command(mariadbd);
        start.args(["--bind-address=127.0.0.1", &format!("--port={port}"), "--skip-name-resolve"]);
        start.args([path("--socket", "socket"), path("--ssl-cert", "server.pem")]);
        start.args([&path("--ssl-key", "server.key"), "--character-set-server=utf8mb4"]);
        // A server's own settings must not show in what is read or refused.
        start.args(["--default-time-zone=+05:30", "--sql-mode=", "--max-allowed-packet=1M"]);
        let server = Some(Server::start(start, port, &folder));
        let db = Self { kind: Kind::Mariadb, server, folder };
        db.wait_until_up();
        db.sql(&format!("GRANT ALL ON *.* TO app IDENTIFIED BY '{PASSWORD}'"));
        db
    }

    fn mysql() -> Self {
        let mysqld = mysql_program("mysqld");
        let (folder, port) = (Scratch::new(), free_port());
        certificates(&folder);
        let path =
            |option: &str, name: &str| format!("{option}={}/{name}", folder.path().display());
        let command = || {
            let mut command = Command::new(&mysqld);
            command.args(["--no-defaults", &path("--datadir", "data"), &path("--tmpdir", "")]);
            command.args(["--innodb-redo-log-capacity=8M", "--innodb-buffer-pool-size=32M"]);
            command.args([
                "--skip-log-bin",
                "--performance-schema=OFF",
                "--innodb-doublewrite=OFF",
            ]);
            command.args(geteuid().is_root().then_some("--user=root"));
            command
        };
        folder.write("init.sql", "CREATE DATABASE main;\n");
        let init = ["--initialize-insecure", &path("--init-file", "init.sql")];
        Output::of(command().args(init)).exits(0);
        let mut start = command();
        start.args(["--bind-address=127.0.0.1", &format!("--port={port}"), "--skip-name-resolve"]);
        start.args([path("--socket", "socket"), path("--ssl-cert", "server.pem")]);
        start.args([&path("--ssl-key", "server.key"), "--mysqlx=OFF"]);
        start.args(["--default-time-zone=+05:30", "--sql-mode=", "--max-allowed-packet=1M"]);
        let server = Some(Server::start(start, port, &folder));
        let db = Self { kind: Kind::Mysql, server, folder };
        db.wait_until_up();
        db.sql(&format!("CREATE USER app IDENTIFIED BY '{PASSWORD}'; GRANT ALL ON *.* TO app"));
        db
    }

    /// One of three: for SQLite, for PostgreSQL, and for MariaDB and MySQL.
    pub fn pick<T: Copy>(&self, choices: [T; 3]) -> T {
        choices[(self.kind as usize).min(2)]
    }

    pub fn port(&self) -> u16 {
        self.server.as_ref().map_or(0, |server| server.port)
    }

    pub fn url(&self, login: &str, port: u16) -> String {
        match self.kind {
            Kind::Sqlite => format!("sqlite:{}", self.file().display()),
            Kind::Postgres => format!("postgres://{login}@127.0.0.1:{port}/postgres"),
            Kind::Mariadb | Kind::Mysql => format!("mysql://{login}@127.0.0.1:{port}/main"),
        }
    }

    /// The properties of a service for it.
    pub fn service(&self) -> String {
        format!("url: '{}'", self.url(&format!("app:{PASSWORD}"), self.port()))
    }

    /// Makes the table `t` anew.
    #[track_caller]
    pub fn create(&self, columns: &str) {
        self.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"));
    }

    /// Runs statements, and gives the rows of a `SELECT` with `|` between their values.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        if self.kind == Kind::Sqlite {
            return sqlite(&self.file(), sql);
        }
        let script = std::fs::File::open(self.folder.write("script.sql", sql)).unwrap();
        let printed = Output::of(self.client().stdin(script)).exits(0).stdout;
        printed.lines().map(|line| line.replace('\t', "|")).collect()
    }

    /// Runs `sql` in a transaction that stays open.
    pub fn hold(&self, sql: &str) -> Held {
        let mut client = self.client();
        let mut child = client.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_mut().unwrap(), "BEGIN; {sql}; SELECT 'held';").unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "held"));
        Held(child)
    }

    /// The signal that ends the server without a checkpoint.
    pub fn crash_signal(&self) -> Signal {
        // PostgreSQL's children are not in its process group, so it must end them itself.
        if self.kind == Kind::Postgres { Signal::QUIT } else { Signal::KILL }
    }

    pub fn crash(&mut self) {
        let signal = self.crash_signal();
        self.server.iter_mut().for_each(|server| server.end(signal));
    }

    pub fn restart(&mut self) {
        self.crash();
        self.server.iter_mut().for_each(Server::restart);
        self.wait_until_up();
    }

    fn wait_until_up(&self) {
        for _ in 0..2000 {
            if Output::of(self.client().stdin(Stdio::null())).code == Some(0) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("the server takes no client:\n{}", self.server.as_ref().unwrap().log());
    }

    fn client(&self) -> Command {
        let mut client = match self.kind {
            Kind::Mysql => Command::new(mysql_program("mysql")),
            _ => Command::new(installed(self.pick(["", "psql", "mariadb"]))),
        };
        if self.kind == Kind::Postgres {
            client.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-P", "null=NULL", "-U", "admin"]);
            client.args(["-d", "postgres", "-p", &self.port().to_string(), "-h"]);
            client.arg(self.folder.path()).env("PGCLIENTENCODING", "UTF8");
        } else {
            let setup = match self.kind {
                // MySQL's `CREATE` would wait for a transaction that a test holds.
                Kind::Mysql => "--database=main",
                _ => "--init-command=CREATE DATABASE IF NOT EXISTS main; USE main",
            };
            client.args(["--no-defaults", "-BNrn", "-uroot", "--default-character-set=utf8mb4"]);
            client.args([setup, "-S"]).arg(self.folder.path().join("socket"));
        }
        client
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("main.db")
    }
}

/// MariaDB has programs with the same names, so MySQL's are found beside one that it lacks.
fn mysql_program(name: &str) -> PathBuf {
    installed("mysql_config_editor").with_file_name(name)
}

#[track_caller]
pub fn sqlite(file: &Path, sql: &str) -> Vec<String> {
    let database = rusqlite::Connection::open(file).unwrap();
    database.busy_timeout(PATIENCE).unwrap();
    if !sql.starts_with("SELECT") {
        database.execute_batch(sql).unwrap();
        return Vec::new();
    }
    let mut query = database.prepare(sql).unwrap();
    let width = query.column_count();
    let line = |row: &rusqlite::Row| {
        let cell = |at| match row.get_ref(at).unwrap() {
            ValueRef::Null => "NULL".into(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => format!("{number:?}"),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.escape_ascii().to_string(),
        };
        Ok((0..width).map(cell).collect::<Vec<_>>().join("|"))
    };
    query.query_map((), line).unwrap().map(Result::unwrap).collect()
}

impl Drop for Db {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Held {
    pub fn commit(mut self) {
        writeln!(self.0.stdin.take().unwrap(), "COMMIT;").unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        drop(self.0.wait());
    }
}
