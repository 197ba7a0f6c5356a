//! Real servers, which a test starts on loopback and which end with it.

use std::fs::File;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::{Pid, Signal, kill_process_group};
use socket2::{Domain, Socket, Type};

use crate::support::{PATIENCE, Scratch};

/// A program in `PATH` or `/usr/sbin`, without which the test fails.
#[track_caller]
pub fn installed(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]);
    let found = folders.map(|folder| folder.join(name)).find(|it| it.is_file());
    found.unwrap_or_else(|| panic!("this test needs the program `{name}`, which is not in PATH"))
}

/// A loopback port that no other test gets, in this process or another, so that it stays free while
/// its server is down. It is below those that the system gives to clients.
pub fn free_port() -> u16 {
    static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("ports");
    std::fs::create_dir_all(&folder).unwrap();
    let is_ours = |port: &u16| {
        let (lock, address) =
            (File::create(folder.join(port.to_string())).unwrap(), ("127.0.0.1", *port));
        let is_free =
            lock.try_lock().is_ok() && can_listen(*port) && UdpSocket::bind(address).is_ok();
        if is_free {
            HELD.lock().unwrap().push(lock);
        }
        is_free
    };
    (21_000..22_700).find(is_ours).expect("no port is free")
}

/// The probe does not listen. A process that another test is starting holds a copy of it for a
/// moment, and a copy that listened would keep the port from its server.
fn can_listen(port: u16) -> bool {
    let probe = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    probe.set_reuse_address(true).unwrap();
    probe.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok()
}

/// A server and its children, which are killed when this is dropped.
pub struct Server {
    pub port: u16,
    command: Command,
    log: PathBuf,
    child: Option<Child>,
}

impl Server {
    /// Starts `command`, and waits until it listens on `port`.
    pub fn start(mut command: Command, port: u16, scratch: &Scratch) -> Self {
        let log = scratch.path().join(format!(".server-{port}"));
        let file = File::create(&log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        command.process_group(0);
        let mut server = Self { port, command, log, child: None };
        server.restart();
        server
    }

    /// The id of its process, while it runs.
    pub fn id(&self) -> Option<u32> {
        self.child.as_ref().map(Child::id)
    }

    /// What it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(child) = &self.child {
            // It may have ended by itself.
            let _ = kill_process_group(Pid::from_child(child), signal);
        }
    }

    /// Sends `signal`, and waits for the end.
    pub fn end(&mut self, signal: Signal) {
        self.signal(signal);
        if let Some(mut child) = self.child.take() {
            child.wait().unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.end(Signal::KILL);
    }

    /// Kills it if it is running, and starts it again with the same port and files.
    pub fn restart(&mut self) {
        self.kill();
        self.child = Some(self.command.spawn().unwrap());
        let start = Instant::now();
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            let ended = self.child.as_mut().and_then(|child| child.try_wait().unwrap());
            assert!(ended.is_none(), "the server ended with {ended:?}:\n{}", self.log());
            assert!(start.elapsed() < PATIENCE, "the server did not listen:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Writes `ca.pem`, and from that authority `server.pem` and `server.key` for `localhost` and
/// `127.0.0.1`, and `client.pem` and `client.key`. `other-ca.pem` vouches for neither.
pub fn certificates(scratch: &Scratch) {
    let params = |name: &str, hosts: &[&str]| {
        let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
        let mut params = CertificateParams::new(hosts).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let authority = |name: &str| {
        let mut params = params(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        scratch.write(&format!("{name}.pem"), issuer.pem());
        issuer
    };
    let issuer = authority("ca");
    authority("other-ca");
    for (name, hosts) in [("server", &["localhost", "127.0.0.1"][..]), ("client", &["client"])] {
        let key = KeyPair::generate().unwrap();
        let certificate = params(name, hosts).signed_by(&key, &issuer).unwrap();
        scratch.write(&format!("{name}.pem"), certificate.pem());
        scratch.write(&format!("{name}.key"), key.serialize_pem());
    }
}
