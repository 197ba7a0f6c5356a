//! Files to and from a real SFTP server.

mod identity;
mod login;
mod quirks;
mod replace;
pub mod sshd;

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use self::sshd::folder;
use crate::running::numbers;
use crate::servers::Server;
use crate::support::{Scratch, sorted};

const RETRY: &str = "retry: {backoff: 20ms, max_backoff: 200ms}";

/// The properties of an account that works.
fn account(scratch: &Scratch) -> String {
    format!("key: id_ed25519, host_key: '{}'", scratch.read("host_ed25519.pub").trim())
}

fn service(server: &Server, account: &str) -> String {
    let properties = format!("host: 127.0.0.1, port: {}, user: partner, {account}", server.port);
    format!("services: {{partner: {{type: Sftp, properties: {{{properties}}}}}}}")
}

/// A flow that appends the name and content of each file in `remote/in` to `taken`.
fn getting(service: &str, properties: &str) -> String {
    format!(
        r#"{service}
processors:
  get:
    type: GetSFTP
    schedule: {{every: 50ms}}
    batch: 7
    {RETRY}
    properties: {{service: partner, directory: in, {properties}}}
  name: {{type: ReplaceText, properties: {{pattern: '\A', replacement: "${{path}}${{filename}}="}}}}
  save: {{type: PutFile, properties: {{directory: ., filename: taken, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: get, to: name}}
  - {{from: name, to: save}}
"#
    )
}

/// A flow that puts what `source` makes on the server.
fn putting(service: &str, source: &str, properties: &str) -> String {
    format!(
        "{service}
processors:
  source: {source}
  put: {{type: PutSFTP, {RETRY}, properties: {{service: partner, {properties}}}}}
connections: [{{from: source, to: put}}]"
    )
}

const LOCAL: &str = "{type: GetFile, properties: {directory: local, recurse: true, after: delete}}";

fn started() -> (Scratch, Server, String) {
    let scratch = Scratch::new();
    let server = sshd::start(&scratch);
    let service = service(&server, &account(&scratch));
    folder(&scratch, "remote/in");
    (scratch, server, service)
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn numbered_files_are_each_taken_once_through_kills_and_outages() {
    let (scratch, mut server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s, after: delete"));
    let mut expected = Vec::new();
    for round in 0..6 {
        for number in round * 60..round * 60 + 60 {
            scratch.write(&format!("remote/in/{number}"), number.to_string());
            expected.push(format!("./{number}={number}"));
        }
        let (before, mut engine) = (scratch.lines("taken").len(), scratch.start(&[]));
        engine.until(|| scratch.lines("taken").len() > before);
        if round % 2 == 1 {
            server.kill();
            engine.until_logged("trying again");
            server.restart();
            engine.until_logged("going on");
        }
    }
    scratch.once().exits(0);
    assert_eq!(sorted(scratch.lines("taken")), sorted(expected));
    assert_eq!(scratch.files("remote/in"), [""; 0]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn numbered_files_all_arrive_whole_through_kills_and_outages() {
    const COUNT: usize = 400;
    let (scratch, mut server, service) = started();
    let padding = ".".repeat(40_000);
    let source = format!(
        "{{type: GenerateFlowFile, properties: {{count: {COUNT}, text: '${{generate.index}}{padding}'}}}}"
    );
    scratch.flow(&putting(&service, &source, "directory: out, filename: '${generate.index}'"));
    let arrived = || {
        let mut names = scratch.files("remote/out");
        names.retain(|name| !name.starts_with('.'));
        names
    };
    let is_whole =
        |name: &String| scratch.read(&format!("remote/out/{name}")) == format!("{name}{padding}");
    for round in 0..4 {
        let (goal, mut engine) = ((arrived().len() + 10).min(COUNT), scratch.start(&[]));
        engine.until(|| arrived().len() >= goal);
        if round % 2 == 1 {
            server.kill();
            engine.until(|| {
                arrived().len() == COUNT || scratch.read(".stderr").contains("trying again")
            });
            server.restart();
            let goal = (arrived().len() + 10).min(COUNT);
            engine.until(|| arrived().len() >= goal);
        }
        drop(engine);
        assert!(arrived().iter().all(is_whole));
    }
    scratch.once().exits(0);
    assert_eq!(scratch.files("remote/out"), sorted(numbers(COUNT)));
    assert!(arrived().iter().all(is_whole));
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn each_version_of_each_chosen_file_is_taken_once_and_one_that_cannot_be_read_holds_up_none() {
    let (scratch, _server, service) = started();
    scratch.flow(&getting(&service, "min_age: 0s, glob: '*.txt', recurse: true"));
    for name in ["a.txt", "b.csv", ".c.txt", "sub/new\\ 日本.txt", "locked.txt"] {
        scratch.write(&format!("remote/in/{name}"), "1");
    }
    let folder = scratch.path().join("remote/in");
    fs::write(folder.join(OsStr::from_bytes(b"\xFF.txt")), "").unwrap();
    fs::set_permissions(folder.join("locked.txt"), Permissions::from_mode(0o600)).unwrap();
    assert!(scratch.once().exits(1).stderr.contains(r#"cannot read "in/locked.txt""#));
    assert_eq!(
        sorted(scratch.lines("taken")),
        [r"./\xFF.txt=", "./a.txt=1", r"sub/new\ 日本.txt=1"]
    );
    fs::remove_file(folder.join("locked.txt")).unwrap();
    scratch.write("remote/in/a.txt", "22");
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken")[3..], ["./a.txt=22"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_file_is_left_until_it_has_settled_whatever_its_date() {
    let (scratch, _server, service) = started();
    let mut upload = fs::File::create(scratch.path().join("remote/in/slow")).unwrap();
    upload.write_all(b"half").unwrap();
    upload.set_modified(std::time::UNIX_EPOCH).unwrap();
    let closed = scratch.path().join("remote/in/closed");
    fs::create_dir(&closed).unwrap();
    fs::set_permissions(&closed, Permissions::from_mode(0o700)).unwrap();
    scratch.flow(&getting(&service, "min_age: 1h, glob: slow, recurse: true"));
    let mut engine = scratch.start(&[]);
    // The folder that cannot be read shows that there was a listing.
    engine.until_logged("in/closed");
    engine.stop().exits(0);
    fs::remove_dir(closed).unwrap();
    upload.write_all(b" and half").unwrap();
    scratch.flow(&getting(&service, "min_age: 200ms, glob: slow"));
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["./slow=half and half"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_marked_file_is_moved_to_a_free_name_and_not_taken_from_there() {
    let (scratch, _server, service) = started();
    let done = scratch.path().join("remote/in/done").display().to_string();
    let properties =
        format!("min_age: 0s, recurse: true, done_marker: .ok, after: {{move: {done}}}");
    scratch.flow(&getting(&service, &properties));
    scratch.write("remote/in/unmarked", "x");
    for text in ["1", "2"] {
        scratch.write("remote/in/a", text);
        scratch.write("remote/in/a.ok", "");
        scratch.once().exits(0);
        scratch.write("remote/in/done/a.ok", "");
    }
    assert_eq!(scratch.lines("taken"), ["./a=1", "./a=2"]);
    assert_eq!(scratch.files("remote/in"), ["done/a", "done/a.1", "done/a.ok", "unmarked"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_large_file_goes_there_and_back_unchanged() {
    let (scratch, _server, service) = started();
    let bytes: Vec<u8> = (0..1_300_001_u32).flat_map(u32::to_le_bytes).collect();
    scratch.write("local/a/b/large", &bytes);
    scratch.flow(&putting(&service, LOCAL, "directory: '~/in/${path}'"));
    scratch.once().exits(0);
    scratch.flow(&format!(
        "{service}
processors:
  get: {{type: GetSFTP, properties: {{service: partner, directory: in/, recurse: true, min_age: 0s}}}}
  save: {{type: PutFile, properties: {{directory: 'back/${{path}}', filename: '${{file.size}}'}}}}
connections: [{{from: get, to: save}}]"
    ));
    scratch.once().exits(0);
    assert!(fs::read(scratch.path().join("back/a/b/5200004")).unwrap() == bytes);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn each_if_exists_holds_and_the_same_content_counts_as_delivered() {
    let (scratch, _server, service) = started();
    for (if_exists, text, status, expected) in [
        ("fail", "old", 0, "old"),
        ("fail", "old", 0, "old"),
        ("skip", "new", 0, "old"),
        ("replace", "new", 0, "new"),
        ("fail", "now", 3, "new"),
    ] {
        scratch.flow(&putting(&service, LOCAL, &format!("directory: in, if_exists: {if_exists}")));
        scratch.write("local/a", text);
        scratch.once().exits(status);
        assert_eq!((&*scratch.read("remote/in/a"), scratch.files("remote").len()), (expected, 1));
    }
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_name_that_cannot_be_written_fails_alone() {
    let (scratch, _server, service) = started();
    scratch.write("remote/in/file", "");
    folder(&scratch, "remote/in/folder");
    let names = ["../out", "/out", "file/a", "folder", &"x".repeat(300), "fine"];
    let name = format!(
        "${{literal('{}'):getDelimitedField(${{generate.index:plus(1)}})}}",
        names.join(",")
    );
    let source = "{type: GenerateFlowFile, properties: {count: 6, text: x}}";
    scratch.flow(&putting(&service, source, &format!("directory: in, filename: \"{name}\"")));
    scratch.once().exits(3);
    assert_eq!(scratch.count("t/put.failure"), 5);
    assert_eq!(scratch.files("remote"), ["in/file", "in/fine"]);
}

#[test]
#[ignore = "needs root, OpenSSH and the feature `sftp`"]
fn a_server_that_does_not_answer_is_given_up_on_and_tried_again() {
    let (scratch, server, _) = started();
    let service = service(&server, &format!("timeout: 500ms, {}", account(&scratch)));
    scratch.flow(&getting(&service, "min_age: 0s"));
    scratch.write("remote/in/a", "1");
    server.signal(Signal::STOP);
    let mut engine = scratch.start(&[]);
    engine.until_logged("cannot connect to 127.0.0.1");
    server.signal(Signal::CONT);
    engine.until(|| scratch.lines("taken") == ["./a=1"]);
}
