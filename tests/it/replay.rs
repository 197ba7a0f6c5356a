//! `flowfile replay`, with and without `--verify`.

use std::sync::Arc;

use flowfile::engine::{Engine, Settings};
use flowfile::flow::{Options, Secret, Source};
use flowfile::processor::{
    Config, Item, Processor, Relationship, Result, Route, Setup, Spec, Transform,
};
use serde_json::{Value, json};

use crate::lineage::{READ, SAVE, split_and_merge, story};
use crate::support::Scratch;

fn verify(scratch: &Scratch, args: &[&str], code: i32) -> Value {
    scratch.run(["replay", "--verify", "--json"].iter().chain(args)).exits(code).json()
}

impl Scratch {
    /// The processors whose recorded steps were run again, all with the same result.
    pub fn verified(&self) -> Vec<String> {
        let tallies = verify(self, &[], 0)["processors"].take();
        let ran = tallies.as_object().unwrap().iter().filter(|(_, tally)| tally["same"] != 0);
        let mut names = Vec::from_iter(ran.map(|(name, _)| name.split_once('/').unwrap().1.into()));
        names.sort();
        names
    }
}

fn stamping(stamp: &str) -> String {
    format!(
        r#"
processors:
  read: {READ}
  stamp: {{type: ReplaceText, properties: {{pattern: '^x', replacement: {stamp}}}}}
  save: {SAVE}
connections: [{{from: read, to: stamp}}, {{from: stamp, to: save}}]
"#
    )
}

#[test]
fn a_flowfile_goes_through_a_mended_flow_again_from_any_step() {
    let (scratch, rest) = (Scratch::with_flow(&stamping("old")), "-".repeat(5000));
    scratch.write("in/a", format!("x{rest}"));
    scratch.once().exits(0);
    let id = scratch.lineage_by("filename=a")["id"].to_string();
    std::fs::remove_file(scratch.path().join("in/a")).unwrap();

    let queued = scratch.run(["replay", &id, "--at", "save", "--json"]).exits(0).json();
    assert!(queued["to"] == "t/stamp.success:save" && queued["id"] != 1);
    scratch.flow(&stamping("new"));
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.lines("out/all").len() == 2);
    engine.until_logged("running t");
    let step = scratch.lineage_of(&queued["id"])["flowfiles"][0]["steps"][1]["step"].to_string();
    let said = scratch.run(["replay", &id, "--step", &step]).exits(0).stdout;
    assert!(said.ends_with(" in t/read.success:stamp.\n"), "{said}");
    engine.until(|| scratch.lines("out/all").len() == 3);
    engine.stop().exits(0);
    assert_eq!(scratch.lines("out/all"), ["old", "old", "new"].map(|it| format!("{it}{rest}")));
    let family = [
        "read:received stamp:modified save:sent",
        "replay:replayed save:sent",
        "replay:replayed stamp:modified save:sent",
    ];
    assert_eq!(story(&scratch.lineage_by("filename=a")), family);
    assert_eq!(verify(&scratch, &[], 0)["same"], 2);
}

#[test]
fn a_replay_follows_an_edit_and_says_what_it_cannot_do() {
    let scratch = Scratch::with_flow(&stamping("old"));
    scratch.write("in/a", "x".repeat(5000));
    scratch.once().exits(0);
    scratch.flow(&stamping("old").replace("stamp", "mark"));
    scratch.once().exits(0);
    assert_eq!(scratch.run(["replay", "1", "--json"]).exits(0).json()["to"], "t/read.success:mark");
    let refused = |args: &[&str], reason: &str| {
        let output = scratch.run(["replay"].iter().chain(args)).exits(1);
        assert!(output.stderr.contains(reason), "{output:?}");
    };
    refused(&["1", "--at", "stmap"], "did you mean `stamp`?");
    refused(&["1", "--step", "99"], "has no step 99");
    refused(&["1", "--to", "t/read.failure"], "is not a connection");
    refused(&["77"], "not in the history");
    for name in scratch.files(".flowfile/history").iter().filter(|name| name.ends_with(".data")) {
        std::fs::remove_file(scratch.path().join(".flowfile/history").join(name)).unwrap();
    }
    refused(&["1"], "no longer has the content");
    refused(&["--verify"], "no step that could be run again");
    assert_eq!(scratch.count("t/read.success:mark"), 1);
}

#[test]
fn every_example_verifies_and_nothing_is_written() {
    let scratch = crate::run::copy_examples();
    let examples = flowfile::check::flow_files(&scratch.path().join("flows")).unwrap();
    assert!(examples.len() >= 3);
    for (example, store) in examples.iter().zip(0..) {
        let (example, store) = (example.to_str().unwrap(), &format!("store-{store}"));
        let ran = scratch.run(["run", "--once", example, "--data-dir", store]);
        assert!(matches!(ran.code, Some(0 | 3)), "{ran:?}");
        let before = scratch.files("");
        let recorded = verify(&scratch, &["--data-dir", store], 0);
        for tally in recorded["processors"].as_object().unwrap().values() {
            let reasons = tally["not_run"].as_object().unwrap();
            assert!(reasons.keys().all(|it| !it.contains("kept")), "{example}: {recorded}");
        }
        assert_eq!(verify(&scratch, &["--data-dir", store, "--flow", example], 0), recorded);
        assert_eq!(scratch.files(""), before);
    }
}

const DRAWING: &str = r#"
parameters: {limit: {type: int, default: 1}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 3, text: "a\nb\nc"}}
  split: {type: SplitText}
  draw:
    type: UpdateAttribute
    properties: {set: {at: "${now():toNumber()}", token: "${UUID()}", luck: "${random()}", me: "${uuid}"}}
  route:
    type: RouteOnAttribute
    properties: {match: all, routes: {any: "${literal(true)}", late: "${fragment.index:gt(#{limit})}"}}
    drop: [late, unmatched]
  body: {type: ReplaceText, properties: {text: "${UUID()} ${token}"}}
  merge: {type: MergeContent, properties: {max_count: 4, separator: ","}}
  name: {type: UpdateAttribute, properties: {set: {was: "${filename}"}}}
  log: {type: LogAttribute}
connections:
  - {from: make, to: split}
  - {from: split, to: draw}
  - {from: draw, to: route}
  - {from: route.any, to: body}
  - {from: body, to: merge}
  - {from: merge, to: name}
  - {from: name, to: log}
"#;

#[test]
fn clocks_draws_and_bins_repeat_and_the_first_changed_step_is_named() {
    let scratch = Scratch::with_flow(DRAWING);
    scratch.run(["run", "--once", "flow.yaml", "-p", "limit=0"]).exits(0);
    scratch.flow("processors: {}");
    let verdict = verify(&scratch, &[], 0);
    assert_eq!([&verdict["same"], &verdict["processors"]["t/merge"]["same"]], [36, 3]);
    assert_eq!(verdict["processors"]["t/log"]["not_run"], json!({"a sink": 3}));
    assert_eq!(verify(&scratch, &["1"], 0)["processors"]["t/draw"]["same"], 3);

    let insert = "  - {from: split, to: new}\n  - {from: new, to: draw}";
    for (edits, processor, what) in [
        (&[][..], "route", "`late` got 1, and now gets 0"),
        (&[("${random()}", "${random():mod(1)}")], "draw", "`luck` was `"),
        (
            &[("SplitText}", "SplitText, properties: {lines: 2}}")],
            "split",
            "`success` got 3, and now gets 2",
        ),
        (&[("#{limit}", "0"), ("} ${token}", "}_${token}")], "body", "differs from byte 36"),
        (&[("#{limit}", "0"), ("\",\"", "\";\"")], "merge", "the content had"),
        (&[("${uuid}", "${uuid:toNumber():plus(1)}")], "draw", "the reason is: "),
        (
            &[
                ("  - {from: split, to: draw}", insert),
                ("  log:", "  new: {type: SplitText}\n  log:"),
            ],
            "split",
            "led to `draw`, and now leads to `new`",
        ),
    ] {
        scratch.flow(
            &edits.iter().fold(DRAWING.to_owned(), |text, (old, new)| text.replace(old, new)),
        );
        let difference = &verify(&scratch, &["--flow", "flow.yaml"], 1)["difference"];
        assert_eq!(difference["processor"], format!("t/{processor}"));
        assert!(difference["what"].to_string().contains(what), "{difference}");
    }
    scratch.flow(
        &DRAWING
            .replace("  body: {", "  text: {was: body, ")
            .replace(": body}", ": text}")
            .replace("from: body", "from: text"),
    );
    verify(&scratch, &["--flow", "flow.yaml", "-p", "limit=0"], 0);
}

#[test]
fn a_piece_that_differs_is_found_among_staged_ones_while_the_engine_runs() {
    let scratch = split_and_merge("defragment: true", "");
    scratch.write("in/big", crate::running::numbers(10_500).join("\n"));
    let flow = scratch.read("flow.yaml").replace(
        "{type: MergeContent, properties: {separator: \"\\n\", defragment: true}}",
        "{type: Hold}",
    );
    scratch.write(
        "flow.yaml",
        flow.replace("  - {from: merge, to: save}\n", "").replace(&format!("  save: {SAVE}\n"), ""),
    );
    let mut engine = scratch.start(&["--checkpoint-interval", "20ms"]);
    engine.until(|| scratch.count("t/tag.success:merge") >= 10_000);
    let verdict = verify(&scratch, &[], 0);
    assert!(verdict["same"].as_u64().unwrap() > 10_000, "{verdict}");
    scratch.write(
        "new.yaml",
        scratch
            .read("flow.yaml")
            .replace("SplitText}", "SplitText, properties: {header_lines: 1}}"),
    );
    let text = scratch.run(["replay", "--verify", "--flow", "new.yaml"]).exits(1).stdout;
    for part in [
        "differs: t/split with FlowFile 1",
        "got 10500, and now gets 10499",
        "`fragment.count` was `10500`",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Login {
    #[expect(dead_code, reason = "only the store's files are looked at")]
    passwords: Vec<Secret>,
}

impl Config for Login {
    const TYPE: &str = "Login";
    const EXAMPLE: &str = "passwords: []";

    fn describe(&self) -> Spec {
        Spec::sink(Relationship::success())
    }

    fn build(self: Arc<Self>, _: &Setup) -> Box<dyn Processor> {
        self.into_processor()
    }
}

impl Transform for Login {
    fn apply(&self, _: &mut Item) -> Result<Route> {
        Ok(Route::SUCCESS)
    }
}

#[test]
fn a_stored_version_has_its_parameters_and_no_secret() {
    let scratch = Scratch::with_flow(
        "
parameters:
  given: {type: secret}
  usual: {type: secret, default: MARK-default}
  untyped: {default: MARK-untyped}
  shown: {}
processors:
  make: {type: GenerateFlowFile, properties: {count: 0, text: '#{shown}'}}
  # It was MARK-comment.
  login: {type: Login, properties: {passwords: [MARK-written, 'MARK-#{given}', '#{usual}', '#{untyped}']}}
connections: [{from: make, to: login}]
",
    );
    let source = Source::new(scratch.path().join("flow.yaml"), &scratch.read("flow.yaml"));
    let parameters = [("given", "MARK-given"), ("shown", "for all to see")];
    let mut options = Options::default();
    options.parameters = parameters.map(|(k, v)| (k.into(), v.into())).into();
    let registry = flowfile::processors::registry().with::<Login>();
    let flow = flowfile::check::check(source, &options, &registry).into_flow();
    let mut settings = Settings::default();
    (settings.data_dir, settings.once) = (scratch.path().join(".flowfile"), true);
    Engine::open(flow, &settings).unwrap().run().unwrap();
    let read = |name: &String| std::fs::read(settings.data_dir.join(name)).unwrap();
    let all: Vec<u8> = scratch.files(".flowfile").iter().flat_map(read).collect();
    let all = String::from_utf8_lossy(&all);
    assert!(all.contains("for all to see") && !all.contains("MARK-"));
}
