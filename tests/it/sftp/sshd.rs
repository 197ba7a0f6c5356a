//! A real OpenSSH server on loopback.
//!
//! It runs in namespaces of its own, with its own list of users and its own `/run` and `/var/log`. So
//! the machine's accounts are not touched, and its sessions end with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use crate::servers::{Server, free_port, installed};
use crate::support::{Output, Scratch};

pub const PASSWORD: &str = "correct-horse";
pub const PASSPHRASE: &str = "battery-staple";
const USER: u32 = 60_001;

/// The account `partner`, whose folder is `remote`, takes [`PASSWORD`] and the keys `id_ed25519`, `id_rsa`
/// and `id_locked`. The server's keys are `host_ed25519`, `host_ecdsa` and `host_rsa`.
pub fn start(scratch: &Scratch) -> Server {
    let [sshd, keygen, openssl] = ["sshd", "ssh-keygen", "openssl"].map(installed);
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--fork", "--kill-child"]).current_dir(scratch.path());
        command
    };
    let may = unshare().arg("true").output().is_ok_and(|it| it.status.success());
    assert!(may, "this test needs root, to create namespaces");
    for (name, kind, passphrase) in [
        ("host_ed25519", "ed25519", ""),
        ("host_ecdsa", "ecdsa", ""),
        ("host_rsa", "rsa -b 2048", ""),
        ("id_ed25519", "ed25519", ""),
        ("id_rsa", "rsa -b 2048 -m PEM", ""),
        ("id_locked", "ed25519 -a 1", PASSPHRASE),
        ("id_stranger", "ed25519", ""),
    ] {
        let mut command = Command::new(&keygen);
        command
            .args(["-q", "-C", "test", "-f", name, "-N", passphrase, "-t"])
            .args(kind.split(' '));
        Output::of(command.current_dir(scratch.path())).exits(0);
    }
    let (root, port) = (scratch.path().display(), free_port());
    let hash = Output::of(Command::new(openssl).args(["passwd", "-6", PASSWORD])).exits(0).stdout;
    let partner = format!("partner:{}:{USER}:{USER}::{root}/remote:/bin/sh", hash.trim());
    scratch.write(
        "passwd",
        format!("root:*:0:0::/:/bin/sh\nsshd:*:60002:60002::/:/bin/sh\n{partner}\n"),
    );
    let keys = ["id_ed25519", "id_rsa", "id_locked"].map(|it| scratch.read(&format!("{it}.pub")));
    scratch.write("authorized_keys", keys.concat());
    scratch.write(
        "sshd_config",
        format!(
            "ListenAddress 127.0.0.1:{port}\nPidFile none\nUsePAM no\nStrictModes no\nAllowUsers partner\n\
             HostKey {root}/host_ed25519\nHostKey {root}/host_ecdsa\nHostKey {root}/host_rsa\n\
             AuthorizedKeysFile {root}/authorized_keys\nKbdInteractiveAuthentication no\n\
             DisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp\n"
        ),
    );
    fs::set_permissions(scratch.path(), Permissions::from_mode(0o755)).unwrap();
    folder(scratch, "remote");
    let mut command = unshare();
    command.args(["sh", "-ec"]).arg(format!(
        "mount -n --bind passwd /etc/passwd; mount -n -t tmpfs none /run; mount -n -t tmpfs none /var/log
         mkdir -m 755 /run/sshd; exec {} -D -e -f {root}/sshd_config",
        sshd.display()
    ));
    Server::start(command, port, scratch)
}

/// Makes a folder that the account owns.
pub fn folder(scratch: &Scratch, relative: &str) {
    let path = scratch.path().join(relative);
    fs::create_dir_all(&path).unwrap();
    chown(path, Some(USER), Some(USER)).unwrap();
}

/// Starts the server again, with `old` in its settings replaced by `new`.
pub fn reconfigure(scratch: &Scratch, server: &mut Server, old: &str, new: &str) {
    scratch.write("sshd_config", scratch.read("sshd_config").replace(old, new));
    server.restart();
}
