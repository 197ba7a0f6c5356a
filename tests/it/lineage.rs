//! `flowfile lineage`, and the history that it reads.

use serde_json::{Value, json};

use crate::support::Scratch;

pub const SAVE: &str = r#"{type: PutFile, properties: {directory: out, filename: all, if_exists: append, terminator: "\n"}}"#;
pub const READ: &str = "{type: GetFile, properties: {directory: in, min_age: 0s}}";

impl Scratch {
    /// The lineages that `args` ask for.
    #[track_caller]
    pub fn lineages(&self, args: &[&str]) -> Vec<Value> {
        let output = self.run(["lineage", "--json"].iter().chain(args)).exits(0);
        output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The lineage of the one FlowFile that came to have `attribute`.
    #[track_caller]
    pub fn lineage_by(&self, attribute: &str) -> Value {
        let [only] = self.lineages(&["--attr", attribute]).try_into().unwrap();
        only
    }

    #[track_caller]
    pub fn lineage_of(&self, id: &Value) -> Value {
        self.lineages(&[&id.to_string()]).remove(0)
    }

    fn history(&self, extension: &str) -> Vec<std::path::PathBuf> {
        let names =
            self.files(".flowfile/history").into_iter().filter(|it| it.ends_with(extension));
        names.map(|name| self.path().join(".flowfile/history").join(name)).collect()
    }
}

/// For each FlowFile, such as "read:received split:dropped".
pub fn story(lineage: &Value) -> Vec<String> {
    let step = |step: &Value| {
        let by = step["by"].as_str().unwrap();
        format!("{}:{}", by.trim_start_matches("t/"), step["event"].as_str().unwrap())
    };
    let steps = |it: &Value| Vec::from_iter(it["steps"].as_array().unwrap().iter().map(step));
    lineage["flowfiles"].as_array().unwrap().iter().map(|it| steps(it).join(" ")).collect()
}

/// Lines are split, tagged and merged again.
pub fn split_and_merge(merge: &str, queue: &str) -> Scratch {
    Scratch::with_flow(&format!(
        r#"
processors:
  read: {READ}
  split: {{type: SplitText}}
  tag: {{type: UpdateAttribute, properties: {{set: {{n: "${{fragment.index:plus(1)}}"}}, delete: [file.size]}}}}
  merge: {{type: MergeContent, properties: {{separator: "\n", {merge}}}}}
  save: {SAVE}
connections:
  - {{from: read, to: split}}
  - {{from: split, to: tag, {queue}}}
  - {{from: tag, to: merge}}
  - {{from: merge, to: save}}
"#
    ))
}

#[test]
fn a_file_is_followed_from_its_source_through_a_split_and_a_merge_to_its_sink() {
    let scratch = split_and_merge("by: [filename]", "");
    let source = scratch.write("in/a.txt", "one\ntwo\n");
    scratch.write("in/b.txt", "other\n");
    scratch.once().exits(0);
    let lineage = scratch.lineage_by("filename=a.txt");
    let piece = "split:forked tag:modified merge:merged";
    let whole = ["read:received split:dropped", piece, piece, "merge:joined save:sent"];
    assert_eq!((story(&lineage), &lineage["cut"]), (whole.map(String::from).into(), &json!([])));

    let [file, first, second, merged] = [0, 1, 2, 3].map(|at| &lineage["flowfiles"][at]);
    assert_eq!(file["steps"][0]["place"], source.to_str().unwrap());
    assert_eq!(second["steps"][1]["changes"], json!({"n": "2", "file.size": null}));
    assert_eq!(second["steps"][2]["from"], "t/tag.success:merge");
    assert_eq!(merged["parents"], json!([first["id"], second["id"]]));
    assert_eq!(merged["steps"][0]["size"], 7);
    assert!(merged["steps"][1]["place"].as_str().unwrap().ends_with("out/all"));

    // From the far end it is the same family, and from one piece its sibling is not part of it.
    let [back] = scratch.lineages(&[merged["uuid"].as_str().unwrap()]).try_into().unwrap();
    assert_eq!(back["flowfiles"], lineage["flowfiles"]);
    assert_eq!(story(&scratch.lineage_of(&second["id"])), [whole[0], piece, whole[3]]);

    let text = scratch.run(["lineage", &second["id"].to_string()]).exits(0).stdout;
    let branch = format!("└─ #{} {}  <--", second["id"], second["uuid"].as_str().unwrap());
    for part in [&branch, "n = 2", "file.size removed", "joined from 2 FlowFiles, 7 B -> success"] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[test]
fn a_split_and_a_bin_too_large_for_memory_are_followed_both_ways() {
    let scratch =
        split_and_merge("defragment: true", "order: {attribute: fragment.index, descending: true}");
    scratch.write("in/big", crate::running::numbers(10_200).join("\n"));
    let small = ["--queue-memory", "1 MiB", "--checkpoint-size", "100 KiB"];
    scratch.run(["run", "--once", "flow.yaml"].iter().chain(&small)).exits(0);
    let piece = "split:forked tag:modified merge:merged";
    let chain = ["read:received split:dropped", piece, "merge:joined save:sent"];
    for lineage in [scratch.lineage_of(&json!(2)), scratch.lineage_by("n=10199")] {
        assert_eq!(
            (story(&lineage), &lineage["cut"]),
            (chain.map(String::from).into(), &json!([]))
        );
        assert_eq!(lineage["flowfiles"][2]["more_parents"], 10_199);
    }
    let down = scratch.lineage_of(&json!(1));
    assert_eq!((story(&down).len(), &down["flowfiles"][0]["more_children"]), (12, &json!(10_190)));
    let up = scratch.lineage_of(&down["flowfiles"][11]["id"]);
    assert_eq!(story(&up), story(&down));
    assert_eq!(scratch.run(["replay", "--verify", "--json"]).exits(0).json()["same"], 10_202);
}

#[test]
fn clones_and_what_is_dropped_as_it_is_made_have_their_parents() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 1, text: "a\nb"}}
  cut: {type: SplitText, drop: [success]}
  split: {type: SplitText}
  left: {type: Discard}
  right: {type: Hold}
connections:
  - {from: make, to: cut}
  - {from: make, to: split}
  - {from: split, to: left}
  - {from: split, to: right}
"#,
    );
    scratch.once().exits(0);
    let lineage = scratch.lineage_by("generate.index=0");
    let mut stories = story(&lineage);
    stories.sort();
    stories.dedup();
    let kinds = [
        "cut:forked",
        "make:cloned split:dropped",
        "make:created cut:dropped",
        "split:cloned",
        "split:forked left:dropped",
    ];
    assert_eq!((stories, story(&lineage).len()), (kinds.map(String::from).into(), 8));
    let held = lineage["flowfiles"]
        .as_array()
        .unwrap()
        .iter()
        .rfind(|it| it["waiting_in"] == "t/split.success:right");
    let chain = [kinds[2], kinds[1], kinds[4], kinds[3]];
    assert_eq!(story(&scratch.lineage_of(&held.unwrap()["id"])), chain);
    scratch.run(["replay", "--verify"]).exits(0);
}

#[test]
fn failures_requeues_purges_and_versions_show_live_and_stopped() {
    let flow = |sum: &str| {
        format!(
            r#"
processors:
  make: {{type: GenerateFlowFile, properties: {{count: 30, attributes: {{x: oops}}}}}}
  add: {{type: UpdateAttribute, properties: {{set: {{y: "{sum}"}}}}}}
  end: {{type: Hold}}
connections: [{{from: make, to: add}}, {{from: add, to: end, swap_threshold: 4}}]
"#
        )
    };
    let scratch = Scratch::with_flow(&flow("${x:toNumber():plus(1)}"));
    scratch.once().exits(3);
    scratch.flow(&flow("mended"));
    let mut engine = scratch.start(&[]);
    engine.until_logged("running t");
    scratch.run(["queue", "requeue", "t/add.failure"]).exits(0);
    engine.until(|| scratch.count("t/add.success:end") == 30);
    let live = scratch.lineage_by("generate.index=29");
    let steps = "make:created add:failed queue requeue:requeued add:modified";
    assert_eq!(story(&live), [steps]);
    let version = |at: usize| &live["flowfiles"][0]["steps"][at]["version"];
    assert!(version(0) == version(1) && version(2).is_null() && version(3) != version(1));
    engine.stop().exits(0);
    assert_eq!(scratch.lineage_by("generate.index=29"), live);

    let odd = "${generate.index:mod(2):equals(1)}";
    let output = scratch.run(["lineage", "--where", odd, "--limit", "2", "--json"]).exits(0);
    assert!(output.stdout.lines().count() == 2 && output.stderr.contains("raise --limit"));
    let ids =
        [0, 1, 28, 29].map(|at| scratch.lineage_by(&format!("generate.index={at}"))["id"].take());
    scratch.run(["queue", "purge", "t/add.success:end", "--yes", "--where", odd]).exits(0);
    for (id, is_purged) in ids.iter().zip([false, true, false, true]) {
        let lineage = scratch.lineage_of(id);
        let end = if is_purged { " queue purge:purged" } else { "" };
        assert_eq!((story(&lineage), &lineage["cut"]), (vec![format!("{steps}{end}")], &json!([])));
        assert_eq!(lineage["flowfiles"][0]["waiting_in"].is_null(), is_purged);
    }
}

#[test]
fn the_pieces_that_failed_come_first_and_no_limit_hides_them() {
    // The larger split goes through swap files.
    for (count, bad) in [(30, &[25][..]), (60_000, &[25, 45_000, 45_001, 45_002, 59_999])] {
        let scratch = Scratch::with_flow(&format!(
            "
processors:
  read: {READ}
  split: {{type: SplitText}}
  parse: {{type: EvaluateJsonPath, properties: {{attributes: {{n: $.n}}}}}}
  end: {{type: Discard}}
connections: [{{from: read, to: split}}, {{from: split, to: parse}}, {{from: parse, to: end}}]"
        ));
        let line = |at| if bad.contains(&at) { "oops\n" } else { "{\"n\": 1}\n" };
        scratch.write("in/a", (0..count).map(line).collect::<String>());
        scratch.once().exits(3);
        let lineage = scratch.lineages(&["1", "--limit", "3"]).remove(0);
        let mut expected = vec!["read:received split:dropped"];
        expected.extend(bad.iter().take(3).map(|_| "split:forked parse:failed"));
        expected.extend(["split:forked parse:modified end:dropped"; 3]);
        assert_eq!(story(&lineage), expected);
        let (file, shown) = (&lineage["flowfiles"][0], bad.len().min(3));
        assert_eq!(file["more_children"], count - 3 - shown);
        assert_eq!(file["more_failed"], bad.len() - shown);
        assert_eq!(lineage["flowfiles"][1]["attributes"]["fragment.index"], "25");
        let text = scratch.run(["lineage", "1"]).exits(0).stdout;
        assert!(
            text.find("failed -> failure").unwrap() < text.find("modified ->").unwrap(),
            "{text}"
        );
    }
}

/// Moves one FlowFile a step further with each run, and so leaves a segment for each step.
fn step_by_step(args: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    for done in 0..4 {
        let step = |at| match at < done {
            true => format!(
                "{{type: UpdateAttribute, drop: [{}], properties: {{set: {{s{at}: x}}}}}}",
                if at == 3 { "success" } else { "" }
            ),
            false => "{type: Hold}".into(),
        };
        let names = ["make", "p0", "p1", "p2", "p3"];
        let steps: String = (0..=done).map(|at| format!("  p{at}: {}\n", step(at))).collect();
        let wires: String = names
            .windows(2)
            .take(done + 1)
            .map(|it| format!("  - {{from: {}, to: {}}}\n", it[0], it[1]))
            .collect();
        scratch.flow(&format!("processors:\n  make: {{type: GenerateFlowFile, properties: {{count: 1}}}}\n{steps}connections:\n{wires}"));
        scratch.run(["run", "--once", "flow.yaml"].iter().chain(args)).exits(0);
    }
    scratch
}

#[test]
fn a_lineage_that_is_cut_short_says_so() {
    let cut = |scratch: &Scratch| {
        let lineage = scratch.lineage_of(&json!(1));
        assert_eq!(lineage["flowfiles"][0]["attributes"]["s0"], "x");
        assert_eq!(lineage["flowfiles"][0]["waiting_in"], "t/p2.success:p3");
        (story(&lineage).remove(0), lineage["cut"].to_string())
    };
    let scratch = step_by_step(&[]);
    assert_eq!(
        cut(&scratch),
        ("make:created p0:modified p1:modified p2:modified".into(), "[]".into())
    );
    std::fs::remove_file(&scratch.history(".log")[1]).unwrap();
    let (steps, why) = cut(&scratch);
    assert!(
        steps == "make:created p1:modified p2:modified" && why.contains("missing"),
        "{steps} {why}"
    );
    std::fs::write(scratch.history(".log").pop().unwrap(), "junk").unwrap();
    assert_eq!(cut(&scratch).0, "make:created p1:modified");
    scratch.once().exits(0);

    let scratch = step_by_step(&["--history-size", "20 KiB"]);
    let (steps, why) = cut(&scratch);
    assert!(
        steps.ends_with("p2:modified")
            && why.contains("The first steps of `#1` are not in the history, which starts at 2"),
        "{steps} {why}"
    );
    assert!(scratch.run(["lineage", "--attr", "s0=x"]).exits(0).stdout.contains("\nCut short: "));
    assert!(
        scratch.run(["store", "usage", "--json"]).json()["history"].as_u64().unwrap() <= 20 << 10
    );

    let scratch = step_by_step(&["--history-size", "0"]);
    assert!(cut(&scratch).0.is_empty() && !scratch.has(".flowfile/history"));
    scratch.lineage_by("s0=x");
}

#[test]
fn a_long_loop_shows_its_first_and_last_steps() {
    let scratch = Scratch::with_flow(
        r#"
processors:
  make: {type: GenerateFlowFile, properties: {count: 1, attributes: {n: 0}}}
  add: {type: UpdateAttribute, properties: {set: {n: "${n:plus(1)}"}}}
  test: {type: RouteOnAttribute, properties: {routes: {again: "${n:lt(150)}"}}, drop: [unmatched]}
connections: [{from: make, to: add}, {from: add, to: test}, {from: test.again, to: add}]
"#,
    );
    scratch.once().exits(0);
    let lineage = scratch.lineage_of(&json!(1));
    let it = &lineage["flowfiles"][0];
    assert_eq!(
        [&it["more_steps"], &it["steps"][198]["changes"]["n"]],
        [&json!(101), &json!("150")]
    );
}

#[test]
fn what_names_no_flowfile_is_refused_with_the_reason() {
    let scratch = Scratch::with_flow(
        "processors: {make: {type: GenerateFlowFile, properties: {count: 1}, drop: [success]}}",
    );
    assert!(scratch.run(["lineage", "1"]).exits(1).stderr.contains("there is no store"));
    scratch.once().exits(0);
    assert_eq!(story(&scratch.lineage_of(&json!(1))), ["make:created"]);
    for (args, code, reason) in [
        (&["2"][..], 1, "FlowFile 2 is in no queue, and not in the history"),
        (&["18446744073709551615"], 1, "not in the history"),
        (&["a.csv"], 1, "--attr NAME=VALUE"),
        (&["0b8e5b5a-3f0e-4b8e-9c55-2f6d1f1c7a11"], 1, "not the UUID of a FlowFile of this store"),
        (&["--attr", "a=b"], 1, "no FlowFile in the history"),
        (&["--attr", "a"], 2, "has no `=`"),
        (&["--where", "${a"], 1, "the condition"),
        (&[], 2, "required"),
    ] {
        let output = scratch.run(["lineage"].iter().chain(args)).exits(code);
        assert!(output.stderr.contains(reason), "{output:?}");
    }
}

#[test]
fn a_delivery_is_shown_even_if_the_flowfile_then_breaks_provides() {
    let scratch = Scratch::with_flow(
        "
services: {db: {type: Database, properties: {url: 'sqlite:shop.db'}}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 1}}
  call: {type: ExecuteSQL, properties: {service: db, sql: SELECT 1}, provides: {total: int}}
connections: [{from: make, to: call}]",
    );
    scratch.once().exits(3);
    let lineage = scratch.lineage_by("generate.index=0").to_string();
    assert!(lineage.contains("database:db") && lineage.contains("`total` is missing"), "{lineage}");
}
