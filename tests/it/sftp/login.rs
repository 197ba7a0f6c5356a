//! Who the server is, and who we are.

use std::process::Command;

use super::sshd::{PASSPHRASE, PASSWORD};
use super::{LOCAL, getting, putting, service, started};
use crate::servers::Server;
use crate::support::{Output, Scratch};

const WRONG: &str = "marker-of-a-wrong-secret";

fn keygen(scratch: &Scratch, args: &[&str]) -> String {
    Output::of(Command::new("ssh-keygen").args(args).current_dir(scratch.path())).exits(0).stdout
}

/// Lists a folder once, and gives the exit status and all that was printed.
fn log_in(scratch: &Scratch, server: &Server, account: &str) -> (Option<i32>, String) {
    scratch.flow(&getting(&service(server, account), "min_age: 0s"));
    let Output { code, stdout, stderr } = scratch.once();
    (code, stdout + &stderr)
}

fn pinned(scratch: &Scratch) -> String {
    format!("host_key: '{}'", scratch.read("host_ed25519.pub").trim())
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_password_and_each_kind_of_key_log_in() {
    let (scratch, server, _) = started();
    for account in [
        format!("password: {PASSWORD}"),
        "key: id_rsa".into(),
        format!("key: id_locked, passphrase: {PASSPHRASE}"),
        format!("key: id_stranger, password: {PASSWORD}"),
    ] {
        let (code, said) = log_in(&scratch, &server, &format!("{account}, {}", pinned(&scratch)));
        assert_eq!(code, Some(0), "{account}: {said}");
    }
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_wrong_credential_is_named_and_its_secret_is_nowhere() {
    let (scratch, server, _) = started();
    let password = format!("password: {WRONG}");
    for (account, message) in [
        (&*password, "refused the password of the user `partner`"),
        ("key: id_stranger", "refused the key of the user `partner`"),
        (&format!("key: id_locked, passphrase: {WRONG}"), "`passphrase` is not its own"),
        ("key: id_ed25519.pub", "it is no private key"),
        ("key: missing", "No such file"),
    ] {
        let (code, said) = log_in(&scratch, &server, &format!("{account}, {}", pinned(&scratch)));
        assert!(code == Some(1) && said.contains(message) && !said.contains(WRONG), "{said}");
    }

    let service = service(&server, &format!("{password}, {}", pinned(&scratch)));
    scratch.flow(&putting(&service, LOCAL, "directory: in"));
    scratch.write("local/a", "1");
    let mut engine = scratch.start(&[]);
    engine.until_logged("refused the password");
    assert!(!engine.stop().exits(0).stderr.contains(WRONG));
    assert_eq!((scratch.count("t/source.success:put"), scratch.count("t/put.failure")), (1, 0));
    Output::of(Command::new("grep").args(["-r", WRONG, ".flowfile"]).current_dir(scratch.path()))
        .exits(1);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn any_key_of_the_server_proves_it_in_any_form() {
    let (scratch, server, _) = started();
    let line = |key: &str| format!("[127.0.0.1]:{} {}", server.port, scratch.read(key).trim());
    scratch.write("hashed", line("host_ecdsa.pub") + "\n");
    keygen(&scratch, &["-H", "-f", "hashed"]);
    scratch.write(
        "windows",
        format!("\u{feff}{}\r\n\r\n# ours\r\nodd line\r\n", line("host_rsa.pub")),
    );
    for proof in [
        format!("host_key: '{}'", keygen(&scratch, &["-l", "-f", "host_rsa.pub"]).trim()),
        format!("host_key: '{}'", line("host_ecdsa.pub")),
        "known_hosts: hashed".into(),
        "known_hosts: windows".into(),
    ] {
        let (code, said) = log_in(&scratch, &server, &format!("key: id_ed25519, {proof}"));
        assert_eq!(code, Some(0), "{proof}: {said}");
    }
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_server_that_is_not_vouched_for_is_never_sent_a_credential() {
    let (scratch, server, _) = started();
    let [own, other] = ["host_ed25519.pub", "id_stranger.pub"].map(|it| scratch.read(it));
    let host = format!("[127.0.0.1]:{}", server.port);
    scratch.write("changed", format!("{host} {other}"));
    scratch.write("elsewhere", format!("files.example.com {own}"));
    scratch.write("revoked", format!("{host} {own}@revoked * {own}"));
    let listed = keygen(&scratch, &["-l", "-f", "host_ed25519.pub"]);
    let files = ["changed", "elsewhere", "revoked"].map(|it| format!("known_hosts: {it}"));
    for proof in files.into_iter().chain([format!("host_key: '{}'", other.trim())]) {
        let (code, said) = log_in(&scratch, &server, &format!("password: {PASSWORD}, {proof}"));
        assert!(code == Some(1) && said.contains("has no host key that"), "{proof}: {said}");
        assert!(said.contains(listed.split(' ').nth(1).unwrap()), "{said}");
    }
    assert!(!server.log().contains("partner"), "{}", server.log());
}

#[test]
fn an_account_that_cannot_work_does_not_validate() {
    for (properties, finding) in [
        ("host: a, user: u, password: p", "needs `host_key` or `known_hosts`"),
        ("host: a, user: u, known_hosts: k", "needs `password` or `key`"),
        ("host: a, user: u, key: k, host_key: 'MD5:12:34'", "is not a host key"),
        ("host: 'a:22', user: u, key: k, known_hosts: k", "only a name or an IP address"),
    ] {
        let service =
            format!("services: {{partner: {{type: Sftp, properties: {{{properties}}}}}}}");
        let said = Scratch::with_flow(&getting(&service, "")).run(["validate", "flow.yaml"]);
        assert!(said.exits(1).stdout.contains(finding), "{properties}");
    }
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_refused_account_uses_up_no_attempts() {
    let (scratch, server, good) = started();
    let wrong = service(&server, &format!("password: {WRONG}, {}", pinned(&scratch)));
    let flow = |service, folder| {
        putting(service, LOCAL, folder).replace("retry: {", "retry: {attempts: 1, ")
    };
    scratch.write("local/a", "1");
    // The account may not write in a folder of root's.
    scratch.write("remote/locked/other", "");
    for (service, folder, reason) in [
        (&wrong, "directory: in", "refused the password"),
        (&good, "directory: locked", "permission denied"),
    ] {
        scratch.flow(&flow(service, folder));
        let said = scratch.run(["run", "--once", "--give-up-after", "1s", "flow.yaml"]).exits(1);
        assert!((said.stdout + &said.stderr).contains(reason));
        assert_eq!(scratch.count("t/put.failure"), 0);
    }
    scratch.flow(&flow(&good, "directory: in"));
    scratch.once().exits(0);
    assert_eq!(scratch.read("remote/in/a"), "1");
}
