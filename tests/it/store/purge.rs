//! What is purged is gone from the whole store, and all else stays.

use serde_json::{Value, json};

use crate::lineage::{READ, SAVE, story};
use crate::support::Scratch;

const DEAD: &str = "t/parse.failure";

#[track_caller]
pub fn assert_gone(scratch: &Scratch, text: &str) {
    for file in scratch.files(".flowfile") {
        let bytes = std::fs::read(scratch.path().join(".flowfile").join(&file)).unwrap_or_default();
        assert!(memchr::memmem::find(&bytes, text.as_bytes()).is_none(), "{file} has {text}");
    }
}

fn listed(scratch: &Scratch, queue: &str) -> Vec<Value> {
    let all = scratch.run(["queue", "list", queue, "--json", "--limit", "1000"]).exits(0).stdout;
    all.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn purge(scratch: &Scratch, queue: &str, choice: &[&str]) {
    scratch.run(["queue", "purge", "--yes", queue].iter().chain(choice)).exits(0);
}

/// Lines are split and parsed. Those that are no JSON become dead letters, and the rest go to `end`.
fn pieces(end: &str) -> String {
    format!(
        "
processors:
  read: {READ}
  split: {{type: SplitText}}
  tag: {{type: ExtractText, drop: [unmatched], properties: {{pattern: '(?P<word>[a-z]+-[0-9]+)'}}}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}}}
  end: {end}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: tag, swap_threshold: 8}}
  - {{from: tag, to: parse, swap_threshold: 8}}
  - {{from: parse, to: end, swap_threshold: 8}}"
    )
}

fn good_line(number: usize, padding: usize) -> String {
    format!("{{\"n\": {number}, \"of\": \"good-{number}{}\"}}\n", " ".repeat(padding))
}

#[test]
fn a_purged_piece_is_gone_from_its_file_and_its_siblings_stay_whole() {
    // Content rides in the rows, shares a file, or has a file of its own.
    let sizes = [(12, 0), (40, 100), (40, 9000)];
    for ((count, padding), is_running) in sizes.into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let scratch = Scratch::with_flow(&pieces("{type: Hold}"));
        let good = Vec::from_iter((0..count).map(|number| good_line(number, padding)));
        scratch.write("in/a", good[..7].concat() + "private-77 said\n" + &good[7..].concat());
        let mut engine = scratch.start(&[]);
        engine.until(|| scratch.count("t/parse.success:end") + scratch.count(DEAD) > count as u64);
        let engine = is_running.then_some(engine);
        let id = listed(&scratch, DEAD)[0]["id"].take();
        purge(&scratch, DEAD, &[]);

        assert_gone(&scratch, "private-77");
        let lineage = scratch.lineage_of(&id);
        let piece = "split:forked tag:modified parse:failed queue purge:purged";
        assert_eq!(story(&lineage), ["read:received split:dropped", piece]);
        assert_eq!(
            (&lineage["flowfiles"][1]["erased"], &lineage["cut"]),
            (&json!(true), &json!([]))
        );
        scratch.run(["lineage", "--attr", "word=private-77"]).exits(1);
        for id in [id.to_string(), "1".into()] {
            assert!(scratch.run(["replay", &id]).exits(1).stderr.contains("a purge erased"));
        }
        let sibling = scratch.lineage_by("word=good-7");
        assert_eq!(sibling["flowfiles"][1]["attributes"]["filename"], "a");
        assert_eq!(
            scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"],
            2 * count
        );
        drop(engine);

        scratch.run(["store", "check"]).exits(0);
        scratch.run(["replay", &sibling["id"].to_string()]).exits(0);
        scratch.flow(&pieces(SAVE));
        scratch.once().exits(0);
        assert_eq!(scratch.read("out/all"), good.concat() + &good[7]);
    }
}

#[test]
fn without_a_history_it_is_gone_from_the_files_that_others_still_need() {
    let scratch = Scratch::with_flow(&pieces("{type: Hold}"));
    let good: String = (0..40).map(|number| good_line(number, 100)).collect();
    scratch.write("in/a", format!("private-77 said\n{good}"));
    scratch.run(["run", "--once", "flow.yaml", "--history-size", "0"]).exits(3);
    purge(&scratch, DEAD, &[]);
    assert_gone(&scratch, "private-77");
    scratch.flow(&pieces(SAVE));
    scratch.once().exits(0);
    assert_eq!(scratch.read("out/all"), good);
}

#[test]
fn its_members_its_clones_and_its_name_go_with_it_unless_they_are_queued() {
    let scratch = Scratch::with_flow(
        "
processors:
  read: {type: GetFile, properties: {directory: in, min_age: 0s, after: delete}}
  copy: {type: PutFile, properties: {directory: out}}
  spare: {type: Hold}
  merge: {type: MergeContent, properties: {by: [filename]}}
  pack: {type: CompressContent, properties: {format: gzip}}
  park: {type: Hold}
connections:
  - {from: read, to: copy}
  - {from: read, to: spare}
  - {from: read, to: merge}
  - {from: merge, to: pack}
  - {from: pack, to: park, order: {attribute: filename}, swap_threshold: 2}",
    );
    let text = |name: &str| format!("about {name}{}", " ".repeat(2000));
    let names = ["adam", "berta", "carl", "dora", "emil", "zacharias"];
    names.iter().for_each(|name| _ = scratch.write(&format!("in/{name}"), text(name)));
    scratch.once().exits(0);
    let (spare, choice) = ("t/read.success:spare", ["--where", "${filename:equals('zacharias')}"]);
    let clone =
        listed(&scratch, spare).into_iter().find(|it| it["attributes"]["filename"] == names[5]);
    let clone = clone.unwrap()["id"].to_string();

    purge(&scratch, "t/pack.success:park", &choice);
    assert_eq!(scratch.run(["queue", "show", spare, &clone, "--content"]).stdout, text(names[5]));
    purge(&scratch, spare, &choice);
    assert_gone(&scratch, "zacharias");
    let other = scratch.lineage_by("filename=emil");
    assert!(other["flowfiles"].as_array().unwrap().iter().all(|it| it["erased"] == false));
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 10);
    assert_eq!(listed(&scratch, "t/pack.success:park").len(), 5);
}
