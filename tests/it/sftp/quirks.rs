//! Servers that say less than OpenSSH, or otherwise, and writers at the worst moment.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::sshd::reconfigure;
use super::{getting, started};
use crate::servers::Server;
use crate::support::Scratch;

/// The account can run only programs of the system.
const PROGRAMS: [&str; 2] = ["/usr/bin/python3", "/usr/lib/openssh/sftp-server"];

fn quirky() -> (Scratch, Server, String) {
    for path in PROGRAMS {
        assert!(Path::new(path).exists(), "this test needs {path}");
    }
    let (scratch, mut server, service) = started();
    let script = scratch.write("quirks.py", include_str!("quirks.py"));
    let command = format!("ForceCommand {} {} {}", PROGRAMS[0], script.display(), PROGRAMS[1]);
    reconfigure(&scratch, &mut server, "ForceCommand internal-sftp", &command);
    (scratch, server, service)
}

#[test]
#[ignore = "needs root, OpenSSH, /usr/bin/python3 and the feature `sftp`"]
fn a_file_is_taken_and_deleted_whatever_the_server_says_of_it() {
    let (scratch, _server, service) = quirky();
    scratch.flow(&getting(&service, "min_age: 0s, after: delete"));
    let quirks =
        "no such file,no time,unsupported,no type,one download,other time,size 0,no rename";
    for (number, quirk) in quirks.split(',').enumerate() {
        scratch.write("quirk", quirk);
        scratch.write("remote/in/a", quirk);
        scratch.once().exits(0);
        assert_eq!(scratch.lines("taken")[number..], [format!("./a={quirk}")]);
        assert_eq!(scratch.files("remote/in"), [""; 0], "{quirk}");
    }
}

#[test]
#[ignore = "needs root, OpenSSH, /usr/bin/python3 and the feature `sftp`"]
fn a_folder_is_entered_though_the_listing_does_not_call_it_one() {
    let (scratch, _server, service) = quirky();
    scratch.flow(&getting(&service, "min_age: 0s, recurse: true"));
    scratch.write("quirk", "no type");
    scratch.write("remote/in/sub/a", "1");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["sub/a=1"]);
}

#[test]
#[ignore = "needs root, OpenSSH, /usr/bin/python3 and the feature `sftp`"]
fn bytes_that_come_just_before_the_deletion_or_the_move_are_taken() {
    let (scratch, _server, service) = quirky();
    for (number, after) in ["delete", "{move: done}"].into_iter().enumerate() {
        scratch.flow(&getting(&service, &format!("min_age: 0s, after: {after}")));
        fs::set_permissions(scratch.write("remote/in/a", "1"), Permissions::from_mode(0o666))
            .unwrap();
        for quirk in ["late writer", "none"] {
            scratch.write("quirk", quirk);
            scratch.once().exits(0);
        }
        assert_eq!(scratch.lines("taken")[2 * number..], ["./a=1", "./a=12"], "{after}");
        assert_eq!(scratch.files("remote/in"), [""; 0]);
    }
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_file_that_a_fault_left_under_its_hidden_name_is_taken() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s, after: delete"));
    scratch.write("remote/in/.flowfile-taken-a", "1");
    scratch.once().exits(0);
    assert_eq!((scratch.read("taken"), scratch.files("remote/in").len()), ("./a=1\n".into(), 0));
}
