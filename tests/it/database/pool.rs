//! A database server takes seconds to start, so the tests take turns on a few servers.
//!
//! A test has its server to itself, and leaves the server running with its settings unchanged. The
//! table `t` is dropped after each test. Anything else that a test creates needs a name that no other
//! test uses. A test that fails takes its server with it, so the next test starts a new one.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::servers::{Db, Kind};

const SERVERS_PER_KIND: usize = 2;

type Pool = [Mutex<Option<Idle>>; SERVERS_PER_KIND];

static POSTGRES: Pool = [const { Mutex::new(None) }; SERVERS_PER_KIND];
static MARIADB: Pool = [const { Mutex::new(None) }; SERVERS_PER_KIND];
static MYSQL: Pool = [const { Mutex::new(None) }; SERVERS_PER_KIND];
/// How many tests have had to wait, which spreads them over the servers.
static WAITS: AtomicUsize = AtomicUsize::new(0);

/// Runs `scenario` on a database that no other test is using.
pub fn with_database(kind: Kind, scenario: impl FnOnce(&mut Db)) {
    let pool = match kind {
        Kind::Sqlite => return scenario(&mut Db::start(kind)),
        Kind::Postgres => &POSTGRES,
        Kind::Mariadb => &MARIADB,
        Kind::Mysql => &MYSQL,
    };
    let wait = || pool[WAITS.fetch_add(1, Ordering::Relaxed) % SERVERS_PER_KIND].lock();
    let mut slot = pool.iter().find_map(Mutex::try_lock).unwrap_or_else(wait);
    let mut db = slot.take().map_or_else(|| Db::start(kind), Idle::into_db);
    scenario(&mut db);
    db.sql("DROP TABLE IF EXISTS t");
    *slot = Some(Idle::new(db));
}

/// A server between two tests. A static is never dropped, so a shell ends the server and removes its
/// folder when the shell's input closes, which is when this process ends.
struct Idle {
    db: Db,
    cleanup: Child,
}

impl Idle {
    fn new(db: Db) -> Self {
        let id = db.server.as_ref().and_then(|server| server.id()).unwrap();
        let signal = db.crash_signal().as_raw();
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!(r#"read -r line; kill -{signal} {id}; rm -rf "$0""#)]);
        shell
            .arg(db.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // In a group of its own, the shell outlives a Ctrl-C.
        Self { db, cleanup: shell.process_group(0).spawn().unwrap() }
    }

    fn into_db(mut self) -> Db {
        self.cleanup.kill().unwrap();
        // `wait` closes the shell's input, which a killed shell no longer reads.
        self.cleanup.wait().unwrap();
        self.db
    }
}
