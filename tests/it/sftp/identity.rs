//! Which files on which servers count as the ones that were taken.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, UNIX_EPOCH};

use super::sshd::PASSWORD;
use super::{getting, started};
use crate::get_file::many::{assert_another_run_writes_nothing, follows_a_changing_tree};
use crate::support::Scratch;

fn write_at(scratch: &Scratch, text: &str, seconds: u64) {
    let file = File::open(scratch.write("remote/in/a.CSV", text)).unwrap();
    file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
}

const CSV: &str = "min_age: 0s, glob: '*.csv'";

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_file_is_taken_again_only_if_its_bytes_change() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s"));
    for (text, seconds) in [("1", 100), ("1", 200), ("2", 300)] {
        write_at(&scratch, text, seconds);
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("taken"), ["./a.CSV=1", "./a.CSV=2"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn another_server_is_read_whole_and_the_same_one_is_not_read_again() {
    let (scratch, _server, first) = started();
    let (other, _other_server, second) = started();
    write_at(&scratch, "1", 100);
    write_at(&other, "2", 100);
    let with_password = |it: &str| it.replace("key: id_ed25519", &format!("password: {PASSWORD}"));
    let in_full = format!("directory: {}/remote/in", scratch.path().display());
    for flow in [
        getting(&first, "min_age: 0s"),
        getting(&with_password(&second), "min_age: 0s"),
        getting(&with_password(&first), CSV),
        getting(&first.replace("127.0.0.1", "localhost"), CSV),
        getting(&first, CSV).replace("directory: in", &in_full),
    ] {
        scratch.flow(&flow);
        scratch.once().exits(0);
    }
    assert_eq!(scratch.lines("taken"), ["./a.CSV=1", "./a.CSV=2"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_file_that_is_remembered_by_its_path_alone_is_not_taken_again() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, CSV));
    scratch.write("remote/in/first.csv", "1");
    scratch.once().exits(0);
    write_at(&scratch, "1", 100);
    let value = r#"{"modified":100,"len":1}"#;
    scratch.run(["state", "set", "t/get", "in/a.CSV", value, "--yes"]).exits(0);
    scratch.once().exits(0);
    scratch.once().exits(0);
    write_at(&scratch, "2", 200);
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./first.csv=1", "./a.CSV=2"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn the_state_has_exactly_the_files_of_a_changing_tree() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s, recurse: true"));
    follows_a_changing_tree(&scratch, "remote/in", "t/get");
    assert_another_run_writes_nothing(&scratch);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn the_files_of_a_subfolder_that_cannot_be_listed_are_not_forgotten() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s, recurse: true"));
    for name in ["a", "sub/b", "z"] {
        scratch.write(&format!("remote/in/{name}"), "1");
    }
    for (mode, status) in [(0o755, 0), (0o700, 1), (0o755, 0)] {
        let folder = scratch.path().join("remote/in/sub");
        fs::set_permissions(folder, Permissions::from_mode(mode)).unwrap();
        scratch.once().exits(status);
        assert_eq!(scratch.lines("taken").len(), 3);
    }
}
