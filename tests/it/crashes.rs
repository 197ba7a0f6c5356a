//! A FlowFile that takes the engine down, time after time.

use crate::support::Scratch;

/// `deadly` makes its command send `signal` to the engine, once the other branch is at work too.
/// That branch takes long, until the file `go` is there.
fn flow(signal: &str) -> Scratch {
    let scratch = Scratch::with_flow(&format!(
        r#"
processors:
  read: {{type: GetFile, properties: {{directory: in}}}}
  risky:
    type: ExecuteCommand
    properties: {{command: [sh, risky.sh, "${{filename}}", {signal}]}}
  make: {{type: GenerateFlowFile, properties: {{count: 1, text: slow, attributes: {{filename: slow}}}}}}
  slow: {{type: ExecuteCommand, properties: {{command: [sh, slow.sh]}}}}
  save: {{type: PutFile, properties: {{directory: out}}}}
connections:
  - {{from: read, to: risky}}
  - {{from: make, to: slow}}
  - {{from: risky, to: save}}
  - {{from: slow, to: save}}"#
    ));
    let risky = r#"[ "$1" = b-deadly ] && [ ! -e mended ] || exec cat
until [ -e slow-began ] || [ -e go ]; do sleep 0.01; done
rm -f slow-began; kill -"$2" $PPID; sleep 100"#;
    scratch.write("risky.sh", risky);
    scratch.write("slow.sh", "touch slow-began; until [ -e go ]; do sleep 0.01; done; cat");
    for name in ["a", "b-deadly", "c"] {
        scratch.write(&format!("in/{name}"), name);
    }
    scratch
}

#[test]
fn a_flowfile_that_crashes_the_engine_again_and_again_becomes_a_dead_letter() {
    let scratch = flow("ABRT");
    assert_eq!([scratch.once().code, scratch.once().code], [None, None]);
    scratch.write("go", "");
    assert_eq!(scratch.once().code, None);
    let log = scratch.once().exits(3).stderr;
    assert!(log.contains("crashed repeatedly") && log.contains("b-deadly"), "{log}");
    assert_eq!(scratch.files("out"), ["a", "c", "slow"]);

    scratch.write("mended", "");
    scratch.run(["queue", "requeue", "t/risky.failure"]).exits(0);
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/b-deadly"), "b-deadly");
}

#[test]
fn kills_from_outside_blame_no_flowfile() {
    let scratch = flow("KILL");
    (0..5).for_each(|_| assert_eq!(scratch.once().code, None));
    scratch.write("go", "");
    scratch.write("mended", "");
    scratch.once().exits(0);
    assert_eq!(scratch.files("out"), ["a", "b-deadly", "c", "slow"]);
}
