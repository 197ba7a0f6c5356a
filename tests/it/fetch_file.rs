//! Listing files, and fetching those that a flow chooses.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::support::{Scratch, sorted};

/// Lists `in`, and appends the content of each file under 10 bytes to `taken`.
fn listing(fetch: &str) -> Scratch {
    Scratch::with_flow(&format!(
        r#"
processors:
  list: {{type: ListFile, properties: {{directory: in, recurse: true, min_age: 0s}}}}
  choose:
    type: RouteOnAttribute
    properties: {{routes: {{small: "${{file.size:lt(10):and(${{fileSize:equals(0)}})}}"}}}}
    drop: [unmatched]
  fetch: {{type: FetchFile, {fetch}}}
  save: {{type: PutFile, properties: {{directory: ., filename: taken, if_exists: append, terminator: "\n"}}}}
connections:
  - {{from: list, to: choose}}
  - {{from: choose.small, to: fetch}}
  - {{from: fetch, to: save}}
"#
    ))
}

#[test]
fn each_listed_version_is_fetched_once_whatever_its_name() {
    let scratch = listing("properties: {directory: in}");
    for (name, text) in [("a", "1"), ("sub/b c", "2"), (r"\xFE", "3"), ("big", "0123456789")] {
        scratch.write(&format!("in/{name}"), text);
    }
    fs::write(scratch.path().join("in").join(OsStr::from_bytes(b"\xFF")), "4").unwrap();
    scratch.once().exits(0);
    scratch.write("in/a", "55");
    scratch.once().exits(0);
    assert_eq!(sorted(scratch.lines("taken")), ["1", "2", "3", "4", "55"]);
    assert_eq!(scratch.files("in").len(), 5);
}

#[test]
fn neither_attribute_text_nor_a_link_leads_outside_the_folder() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  read: {type: GetFile, properties: {directory: ., glob: names}}
  split: {type: SplitText}
  name: {type: ExtractText, properties: {pattern: "(?P<name>.*)"}, drop: [unmatched]}
  fetch: {type: FetchFile, properties: {directory: in, filename: "${name}", after: delete}}
  save: {type: PutFile, properties: {directory: ., filename: taken, if_exists: append}}
  why: {type: ReplaceText, properties: {text: "${error.message}"}}
  note: {type: PutFile, properties: {directory: ., filename: why, if_exists: append, terminator: "\n"}}
connections:
  - {from: read, to: split}
  - {from: split, to: name}
  - {from: name, to: fetch}
  - {from: fetch, to: save}
  - {from: fetch.failure, to: why}
  - {from: why, to: note}
"#,
    );
    let private = scratch.write("private", "private").display().to_string();
    scratch.write("in/sub/a", "fine");
    symlink("..", scratch.path().join("in/up")).unwrap();
    let refused = [
        ("../private", "would lead outside"),
        ("sub/../../private", "would lead outside"),
        (&private, "would lead outside"),
        ("up/private", "a link leads outside"),
        (r"\x2E\x2E/private", "No such file"),
        ("sub", "not a regular file"),
        ("", "is empty"),
    ];
    scratch.write("names", refused.map(|it| it.0).join("\n") + "\nsub/a\n");
    scratch.once().exits(0);
    assert_eq!((&*scratch.read("taken"), &*scratch.read("private")), ("fine", "private"));
    let reasons = scratch.lines("why");
    assert_eq!(reasons.len(), refused.len());
    for (reason, (_, expected)) in reasons.iter().zip(refused) {
        assert!(reason.contains(expected), "{reason}");
    }
}

#[test]
fn a_file_is_moved_only_if_its_content_went_on() {
    let scratch =
        listing("properties: {directory: in, after: {move: done}}, provides: {filename: int}");
    scratch.write("in/sub/1", "good");
    scratch.write("in/one", "bad");
    scratch.once().exits(3);
    assert_eq!(
        (scratch.files("in"), scratch.files("done")),
        (vec!["one".into()], vec!["sub/1".into()])
    );
}

#[test]
fn kills_between_fetch_and_delete_lose_and_double_nothing() {
    let scratch = listing("properties: {directory: in, after: delete}");
    let mut expected = Vec::new();
    for round in 0..6 {
        for number in 0..40 {
            expected.push(format!("{round}-{number}"));
            scratch.write(&format!("in/{round}-{number}"), format!("{round}-{number}"));
        }
        let (left, mut engine) = (scratch.files("in").len(), scratch.start(&[]));
        engine.until_logged("running");
        if round % 2 == 0 {
            engine.until(|| scratch.files("in").len() < left);
        }
    }
    scratch.once().exits(0);
    assert_eq!(sorted(scratch.lines("taken")), sorted(expected));
    assert_eq!(scratch.files("in"), [""; 0]);
}

#[test]
fn a_file_that_is_open_for_writing_is_fetched_once_it_is_closed() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 2}}
  fetch:
    type: FetchFile
    retry: {attempts: 1}
    properties: {directory: in, filename: "${generate.index}", after: delete}
  save: {type: PutFile, properties: {directory: ., filename: taken, if_exists: append, terminator: "\n"}}
connections: [{from: make, to: fetch}, {from: fetch, to: save}]
"#,
    );
    scratch.write("in/0", "first");
    let mut writer = fs::File::create(scratch.path().join("in/1")).unwrap();
    writer.write_all(b"half").unwrap();
    let mut engine = scratch.start(&[]);
    engine.until(|| !scratch.has("in/0"));
    writer.write_all(b" and half").unwrap();
    drop(writer);
    engine.until(|| scratch.files("in").is_empty() && scratch.lines("taken").len() == 2);
    assert_eq!(scratch.lines("taken"), ["first", "half and half"]);
}

#[test]
fn a_touched_file_is_not_listed_again_but_a_new_one_with_its_bytes_is() {
    let scratch = listing("properties: {directory: in}");
    let path = scratch.write("in/a", "1");
    scratch.once().exits(0);
    fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    scratch.once().exits(0);
    assert_eq!(scratch.lines("taken"), ["1"]);

    let scratch = listing("properties: {directory: in, after: delete}");
    for _ in 0..2 {
        scratch.write("in/a", "1");
        scratch.once().exits(0);
    }
    assert_eq!((scratch.lines("taken").len(), scratch.files("in").len()), (2, 0));
}
