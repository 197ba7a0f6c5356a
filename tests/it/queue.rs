//! `queue` and `state`, on a running engine and on a stopped store.

use std::os::unix::fs::PermissionsExt;

use crate::running::numbers;
use crate::support::Scratch;

const PARKED: &str = "t/make.success:park";
const BACKLOG: &str = "
processors:
  make:
    type: GenerateFlowFile
    properties: {count: 300, text: 'n${generate.index}', attributes: {rank: '${generate.index:multiply(7):mod(300)}'}}
  park: {type: Hold}
  none: {type: GenerateFlowFile, properties: {count: 0}}
  other: {type: Hold}
connections:
  - {from: make, to: park, swap_threshold: 20, order: {attribute: rank}}
  - {from: none, to: other}
";

/// Runs `test` on a backlog that is mostly swapped: once stopped, and once with the engine running.
fn on_backlog(test: impl Fn(&Scratch)) {
    for is_live in [false, true] {
        let scratch = Scratch::with_flow(BACKLOG);
        let mut engine = scratch.start(&[]);
        engine.until(|| scratch.queue(PARKED)["swapped"].as_u64() > Some(250));
        let _engine = is_live.then_some(engine);
        assert_eq!(scratch.status()["running"], is_live);
        test(&scratch);
    }
}

fn ranks(scratch: &Scratch, queue: &str, args: &[&str]) -> Vec<String> {
    let listed = scratch.run([&["queue", "list", queue, "--json"], args].concat()).exits(0).stdout;
    let rank = |line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["attributes"]["rank"].clone()
    };
    listed.lines().map(|line| rank(line).as_str().unwrap().into()).collect()
}

#[test]
fn a_list_pages_through_swap_in_order_and_filters() {
    on_backlog(|scratch| {
        assert_eq!(ranks(scratch, PARKED, &["--limit", "1000"]), numbers(300));
        assert_eq!(ranks(scratch, PARKED, &["--offset", "290", "--limit", "2"]), ["290", "291"]);
        assert_eq!(
            ranks(scratch, PARKED, &["--where", "${rank:mod(100):equals(7)}", "--offset", "1"]),
            ["107", "207"]
        );
        assert!(scratch.run(["queue", "list", PARKED]).exits(0).stderr.contains("--offset 50"));
        let slip = scratch.run(["queue", "list", "t/make.success:prak"]).exits(1).stderr;
        assert!(slip.contains("did you mean `t/make.success:park`"), "{slip}");
        assert!(
            scratch
                .run(["queue", "list", PARKED, "--where", "rank > 3"])
                .exits(1)
                .stderr
                .contains("expression")
        );
    });
}

#[test]
fn show_and_export_give_attributes_and_content() {
    on_backlog(|scratch| {
        let seventh = scratch
            .run(["queue", "list", PARKED, "--json", "--where", "${rank:equals(280)}"])
            .json();
        let (id, uuid) = (seventh["id"].to_string(), seventh["uuid"].as_str().unwrap());
        assert_eq!(
            scratch.run(["queue", "show", PARKED, uuid, "--content"]).exits(0).stdout,
            "n40"
        );
        assert!(
            scratch.run(["queue", "show", PARKED, &id]).exits(0).stdout.ends_with("280\n\nn40\n")
        );
        scratch.run(["queue", "show", PARKED, "99999"]).exits(1);
        scratch.run(["queue", "export", PARKED, "copy", "--where", "${rank:ge(280)}"]).exits(0);
        assert_eq!(
            (scratch.files("copy").len(), scratch.read(&format!("copy/{uuid}"))),
            (40, "n40".into())
        );
        assert!(scratch.read(&format!("copy/{uuid}.json")).contains(r#""rank": "280""#));
        assert_eq!(scratch.count(PARKED), 300);
    });
}

#[test]
fn a_table_can_hold_a_very_long_value() {
    let long = "x".repeat(1 << 16);
    let scratch = Scratch::with_flow(&format!(
        "
processors:
  make: {{type: GenerateFlowFile, properties: {{attributes: {{filename: {long}}}}}}}
  park: {{type: Hold}}
connections: [{{from: make, to: park}}]"
    ));
    scratch.once().exits(0);
    for command in ["show", "list"] {
        assert!(scratch.run(["queue", command, PARKED]).exits(0).stdout.contains(&long));
    }
}

#[test]
fn move_and_purge_take_only_what_is_chosen_and_purge_asks_first() {
    on_backlog(|scratch| {
        let other = "t/none.success:other";
        scratch.run(["queue", "move", PARKED, other, "--where", "${rank:ge(200)}"]).exits(0);
        let purge = ["queue", "purge", PARKED, "--where", "${rank:ge(150)}"];
        assert!(scratch.run(purge).exits(2).stderr.contains("50 FlowFiles"));
        assert_eq!(scratch.count(PARKED), 200);
        scratch.run([&purge[..], &["--yes"]].concat()).exits(0);
        assert_eq!(ranks(scratch, PARKED, &["--limit", "1000"]), numbers(150));
        assert_eq!(ranks(scratch, other, &["--limit", "1000"]), numbers(300)[200..]);
        scratch.run(["queue", "move", PARKED, "t/no.such:queue"]).exits(1);
        assert_eq!(
            scratch.run(["queue", "purge", other, "--yes"]).exits(0).stdout,
            "Purged 100 FlowFiles.\n"
        );
    });
}

#[test]
fn state_is_shown_set_and_reset() {
    on_backlog(|scratch| {
        let settle = |count| {
            if scratch.status()["running"] == false {
                scratch.once().exits(0);
            }
            assert!((0..10_000).any(|_| scratch.count(PARKED) == count));
        };
        assert_eq!(
            scratch.run(["state", "show", "t/make", "--json"]).exits(0).json()["value"],
            300
        );
        scratch.run(["state", "set", "t/make", "made", "290"]).exits(2);
        scratch.run(["state", "set", "t/make", "made", "29O", "--yes"]).exits(1);
        scratch.run(["state", "set", "t/make", "made", "290", "--yes"]).exits(0);
        settle(310);
        scratch.run(["state", "reset", "t/make"]).exits(2);
        scratch.run(["state", "reset", "t/make", "--yes"]).exits(0);
        settle(610);
        assert!(scratch.run(["state", "show", "t/mkae"]).exits(1).stderr.contains("`t/make`"));
    });
}

#[test]
fn a_dead_letter_is_found_read_and_requeued_after_a_fix() {
    let flow = "
processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s}}
  extract: {type: EvaluateJsonPath, properties: {attributes: {id: $.id}}, provides: {id: int}}
  show: {type: ReplaceText, properties: {text: '${id} ${error.message:isNull()}'}}
  save: {type: PutFile, properties: {directory: out}}
connections: [{from: read, to: extract}, {from: extract, to: show}, {from: show, to: save}]
";
    let scratch = Scratch::with_flow(flow);
    scratch.write("in/order.json", r#"{"id": "A-1"}"#);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/extract.failure") == 1);
    let listed = scratch.run(["queue", "list", "t/extract.failure"]).exits(0).stdout;
    assert!(listed.contains("order.json") && listed.contains("not of type `int`"), "{listed}");
    assert!(
        scratch.run(["queue", "show", "t/extract.failure"]).stdout.ends_with("{\"id\": \"A-1\"}\n")
    );
    scratch.flow(&flow.replace("id: int", "id: string"));
    engine.until_logged("reloaded");
    let said = scratch.run(["queue", "requeue", "t/extract.failure"]).exits(0).stdout;
    assert_eq!(said, "Requeued 1 FlowFile to t/read.success:extract.\n");
    engine.until(|| scratch.lines("out/order.json") == ["A-1 true"]);
    assert_eq!(scratch.status()["dead_letters"], 0);
}

#[test]
fn purging_a_bin_leaves_its_merger_working() {
    let flow = "
processors:
  make: {type: GenerateFlowFile, properties: {count: 2, text: '${generate.index}'}}
  merge: {type: MergeContent, properties: {max_count: 3}}
  save: {type: PutFile, properties: {directory: ., filename: merged}}
connections: [{from: make, to: merge}, {from: merge, to: save}]
";
    let scratch = Scratch::with_flow(flow);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/merge[bins]") == 2);
    scratch.run(["queue", "purge", "t/merge[bins]", "--yes"]).exits(0);
    scratch.flow(&flow.replace("count: 2", "count: 5"));
    engine.until(|| scratch.lines("merged") == ["234"]);
}

#[test]
fn the_socket_is_its_owners_alone_and_works_below_a_long_path() {
    let scratch = Scratch::with_flow(BACKLOG);
    let data_dir = "deep/".repeat(30);
    let mut engine = scratch.start(&["--data-dir", &data_dir]);
    engine.until_logged("running");
    assert_eq!(
        scratch.run(["status", "--json", "--data-dir", &data_dir]).exits(0).json()["running"],
        true
    );
    let folder = scratch.path().join(data_dir).join("control");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
