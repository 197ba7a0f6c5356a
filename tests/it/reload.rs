//! Changing flows while they run, and while they are down.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::Duration;

use rustix::process::Signal;

use crate::running::{Running, numbers};
use crate::support::Scratch;

const HEAD: &str = "version: 1\nname: t\n";
const SAVE: &str = r#"{type: PutFile, properties: {directory: '#{out}', filename: all, if_exists: append, terminator: "\n"}}"#;

/// A flow that keeps appending `word` to `all`.
fn saying(scratch: &Scratch, word: &str) -> String {
    format!(
        "
parameters: {{out: {{type: path, default: {:?}}}}}
processors:
  make: {{type: GenerateFlowFile, schedule: {{every: 20ms}}, properties: {{text: '{word}'}}}}
  save: {SAVE}
connections: [{{from: make, to: save}}]
",
        scratch.path()
    )
}

#[track_caller]
fn until_said(engine: &mut Running, scratch: &Scratch, word: &str) {
    engine.until(|| scratch.lines("all").last().is_some_and(|last| last == word));
}

#[test]
fn saves_by_rename_are_seen_also_after_the_file_was_away() {
    let scratch = Scratch::new();
    scratch.flow(&saying(&scratch, "first"));
    let mut engine = scratch.start(&[]);
    for word in ["first", "second", "third", "fourth"] {
        if word == "third" {
            fs::remove_file(scratch.path().join("flow.yaml")).unwrap();
            std::thread::sleep(Duration::from_millis(300));
        }
        scratch.flow(&saying(&scratch, word));
        until_said(&mut engine, &scratch, word);
    }
    let log = engine.stop().exits(0).stderr;
    assert_eq!(log.matches("reloaded t: make restarts\n").count(), 3, "{log}");
}

#[test]
fn a_swapped_data_link_reloads_the_flow_and_the_files_that_it_refers_to() {
    let scratch = Scratch::new();
    let publish = |version: u32, text: &str, word: &str| {
        let flow = saying(&scratch, text)
            .replace("parameters: {", "parameters: {word: {type: string, file: word}, ");
        scratch.write(&format!("conf/..{version}/flow.yaml"), HEAD.to_owned() + &flow);
        scratch.write(&format!("conf/..{version}/word"), word);
        let conf = scratch.path().join("conf");
        symlink(format!("..{version}"), conf.join("..new")).unwrap();
        fs::rename(conf.join("..new"), conf.join("..data")).unwrap();
        drop(fs::remove_dir_all(conf.join(format!("..{}", version - 1))));
    };
    publish(1, "a #{word}", "one");
    for name in ["flow.yaml", "word"] {
        symlink(format!("..data/{name}"), scratch.path().join("conf").join(name)).unwrap();
    }
    let mut engine = scratch.spawn(scratch.command().args(["run", "conf"]));
    until_said(&mut engine, &scratch, "a one");
    publish(2, "b #{word}", "one");
    until_said(&mut engine, &scratch, "b one");
    publish(3, "b #{word}", "two");
    until_said(&mut engine, &scratch, "b two");
}

#[test]
fn a_slow_write_is_applied_whole_and_a_broken_edit_is_shown_and_survived() {
    let scratch = Scratch::new();
    scratch.flow(&saying(&scratch, "old"));
    let mut engine = scratch.start(&[]);
    until_said(&mut engine, &scratch, "old");
    // The part before the last line is a flow that validates.
    let start = HEAD.to_owned() + &saying(&scratch, "#{word}").replace("parameters:", "#");
    let start = format!(
        "{start}parameters:\n  out: {{type: path, default: .}}\n  word:\n    type: string\n    default: half"
    );
    let mut file = File::create(scratch.path().join("flow.yaml")).unwrap();
    for part in [&start, "-and-the-rest\n"] {
        std::thread::sleep(Duration::from_millis(400));
        file.write_all(part.as_bytes()).unwrap();
    }
    drop(file);
    until_said(&mut engine, &scratch, "half-and-the-rest");
    assert!(!scratch.lines("all").contains(&"half".into()) && !engine.log().contains("rejected"));

    scratch.flow(&saying(&scratch, "${nowhere}"));
    engine.until_logged("missing-attribute");
    assert!(scratch.run(["status"]).exits(0).stdout.contains("`nowhere`"));
    let said = scratch.lines("all").len();
    engine.until(|| scratch.lines("all").len() > said + 1);
    scratch.flow(&saying(&scratch, "mended"));
    until_said(&mut engine, &scratch, "mended");
    engine.until(|| {
        scratch.status()["reloads"]
            == serde_json::json!({"applied": 2, "rejected": 1, "findings": {}})
    });
}

#[test]
fn files_come_and_go_in_a_folder_and_one_broken_file_holds_up_no_other() {
    let scratch = Scratch::new();
    let named = |name: &str, word| format!("version: 1\nname: {name}\n{}", saying(&scratch, word));
    scratch.write("flows/m.yaml", named("m", "m"));
    let mut engine = scratch.spawn(scratch.command().args(["run", "flows"]));
    until_said(&mut engine, &scratch, "m");
    scratch.write("flows/broken.yaml", "name: [");
    scratch.write("flows/a.yaml", named("m", "usurper"));
    scratch.write("flows/z.yaml", named("z", "z"));
    engine.until_logged("started z");
    engine.until_logged("flows/m.yaml has a flow named `m` already");
    ["a", "m"].iter().for_each(|name| {
        fs::remove_file(scratch.path().join(format!("flows/{name}.yaml"))).unwrap()
    });
    engine.until_logged("stopped m");
    let said = scratch.lines("all").len();
    engine.until(|| scratch.lines("all").len() > said + 3);
    assert!(scratch.lines("all")[said + 1..].iter().all(|word| word == "z"));
    assert!(!scratch.read("all").contains("usurper"));
}

#[test]
fn without_a_watch_only_sighup_reloads() {
    let scratch = Scratch::new();
    scratch.flow(&saying(&scratch, "old"));
    let mut engine = scratch.start(&["--no-watch"]);
    until_said(&mut engine, &scratch, "old");
    scratch.flow(&saying(&scratch, "new"));
    engine.until(|| scratch.lines("all").len() > 25);
    assert!(!scratch.read("all").contains("new"));
    engine.signal(Signal::HUP);
    until_said(&mut engine, &scratch, "new");
}

/// A chain from a source of numbers through `steps` to a sink called `sink`, beside a merger whose
/// bin must stay open.
fn chain(count: u64, steps: &[(String, u64)], sink: &str) -> String {
    let mut flow = format!(
        "
parameters: {{out: {{type: path, default: .}}}}
processors:
  make: {{type: GenerateFlowFile, batch: 5, properties: {{count: {count}, text: '${{generate.index}}'}}}}
  bin: {{type: MergeContent, properties: {{max_age: 5m}}}}
  end: {{type: Discard}}
  {sink}: {}
",
        SAVE.replace("PutFile,", "PutFile, batch: 10,")
    );
    for (name, value) in steps {
        flow += &format!(
            "  {name}: {{type: UpdateAttribute, batch: 7, properties: {{set: {{mark: {value}}}}}}}\n"
        );
    }
    flow += "connections:\n  - {from: make, to: bin}\n  - {from: bin, to: end}\n";
    let names: Vec<_> =
        ["make"].into_iter().chain(steps.iter().map(|it| &*it.0)).chain([sink]).collect();
    for pair in names.windows(2) {
        flow += &format!(
            "  - {{from: {}, to: {}, back_pressure: {{count: 40}}, swap_threshold: 10}}\n",
            pair[0], pair[1]
        );
    }
    flow
}

#[test]
fn fifty_reloads_under_numbered_traffic_lose_double_and_park_nothing() {
    let scratch = Scratch::new();
    let (mut steps, mut sink) =
        (vec![("first".to_owned(), 0), ("second".to_owned(), 0)], "sink".to_owned());
    scratch.flow(&chain(u64::MAX >> 1, &steps, &sink));
    let mut engine = scratch.start(&["--no-watch"]);
    let mut random = 7u64;
    for round in 1..=50 {
        // Each edit meets a flow in which all that the last one left to drain has gone.
        engine.until(|| {
            !scratch.run(["status", "--json"]).stdout.contains("draining") && scratch.has("all")
        });
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let at = (random >> 40) as usize % steps.len();
        match round % 6 {
            0 => steps[at].1 = round,
            1 => steps.insert(at, (format!("new{round}"), 0)),
            2 => steps[at].0 = format!("renamed{round}"),
            3 => drop(steps.remove(at)),
            4 => sink = format!("sink{round}"),
            _ => {}
        }
        let flow = chain(u64::MAX >> 1, &steps, &sink);
        scratch.flow(&if round % 6 == 5 {
            flow.replace("mark: ", &format!("mark: '${{no{round}}}', x: "))
        } else {
            flow
        });
        engine.signal(Signal::HUP);
        let seen =
            || ["reloaded t", "rejected"].map(|it| scratch.read(".stderr").matches(it).count());
        engine.until(|| seen().iter().sum::<usize>() as u64 == round);
    }
    let log = engine.stop().exits(0).stderr;
    assert!(
        !log.contains("parked") && !log.contains("bin restarts") && !log.contains("make restarts"),
        "{log}"
    );
    let made = scratch.run(["state", "show", "t/make", "--json"]).exits(0).json()["value"]
        .as_u64()
        .unwrap();
    assert_eq!(scratch.count("t/bin[bins]") + scratch.count("t/make.success:bin"), made);
    scratch.flow(&chain(made, &steps, &sink));
    scratch.once().exits(0);
    assert!(made > 500 && scratch.lines("all") == numbers(made as usize), "{made} were made");
}

const QUEUED: &str = "
parameters: {out: {type: path, default: .}}
processors:
  make: {type: GenerateFlowFile, properties: {count: 100, text: '${generate.index}'}}
  step: {type: UpdateAttribute}
  end: {type: Hold}
connections: [{from: make, to: step}, {from: step, to: end, swap_threshold: 10}]
";

/// Queues 100 FlowFiles, and then makes each edit in turn, both live and while the engine is down.
fn after_edits(edits: &[String], check: impl Fn(&Scratch) -> bool) {
    let scratch = Scratch::with_flow(QUEUED);
    scratch.once().exits(0);
    for edit in edits {
        scratch.flow(edit);
        scratch.once();
    }
    assert!(check(&scratch), "{}", scratch.status());

    let scratch = Scratch::with_flow(QUEUED);
    let mut engine = scratch.start(&[]);
    engine.until(|| scratch.count("t/step.success:end") == 100);
    for (edit, applied) in edits.iter().zip(1..) {
        scratch.flow(edit);
        engine.until(|| scratch.status()["reloads"]["applied"] == applied);
    }
    engine.until(|| check(&scratch));
}

fn is_delivered(scratch: &Scratch) -> bool {
    scratch.lines("all") == numbers(100)
}

#[test]
fn a_queue_follows_its_relationship_to_a_new_step() {
    after_edits(
        &[QUEUED.replace("{type: Hold}", SAVE).replace("end", "save").replace("appsave", "append")],
        is_delivered,
    );
}

#[test]
fn a_queue_whose_source_is_gone_drains_into_its_destination() {
    let edit = QUEUED
        .replace("  step: {type: UpdateAttribute}\n", "")
        .replace("to: step}, {from: step, ", "");
    after_edits(&[edit.replace("{type: Hold}", SAVE)], is_delivered);
}

#[test]
fn a_queue_with_neither_end_is_parked_until_its_connection_returns() {
    let gone = QUEUED.replace("step", "one").replace("end", "two");
    after_edits(std::slice::from_ref(&gone), |scratch| {
        let queue = scratch.queue("t/step.success:end");
        queue["role"] == "parked" && queue["count"] == 100
    });
    after_edits(&[gone, QUEUED.replace("{type: Hold}", SAVE)], is_delivered);
}

#[test]
fn queues_and_state_follow_a_processor_that_says_what_it_was() {
    let renamed = QUEUED.replace("make", "a").replace("step", "b").replace("end", "c");
    let renamed = renamed.replace("a: {", "a: {was: make, ").replace("b: {", "b: {was: step, ");
    after_edits(
        &[renamed.replace("{type: Hold}", &SAVE.replace("{type", "{was: end, type"))],
        is_delivered,
    );
}

#[test]
fn what_was_queued_before_a_new_requirement_becomes_a_dead_letter() {
    let edit = QUEUED.replace("UpdateAttribute}", "UpdateAttribute, properties: {set: {new: 1}}}");
    let edit = edit.replace("{type: Hold}", "{type: Discard, requires: {new: int}}");
    after_edits(&[edit], |scratch| {
        let queue = scratch.queue("t/end.failure");
        queue["count"] == 100 && queue["reason"].as_str().unwrap().contains("`new` is missing")
    });
}

#[test]
fn diff_tells_what_restarts_and_what_becomes_of_each_queue() {
    let scratch = Scratch::new();
    let steps = |names: &[(&str, u64)]| {
        Vec::from_iter(names.iter().map(|(name, value)| (name.to_string(), *value)))
    };
    scratch.write(
        "elsewhere/old.yaml",
        HEAD.to_owned() + &chain(1, &steps(&[("a", 0), ("b", 0), ("c", 0), ("d", 0)]), "sink"),
    );
    scratch.flow(&chain(1, &steps(&[("a", 1), ("e", 0), ("d", 0)]), "sink"));
    let said = scratch.run(["diff", "elsewhere/old.yaml", "flow.yaml"]).exits(0).stdout;
    let lines: Vec<_> =
        said.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
    let expected = [
        "PROCESSOR",
        "a restarts",
        "e starts",
        "d goes on with other connections",
        "b stops",
        "c stops",
        "",
        "QUEUE",
        "t/a.success:b moves to t/a.success:e",
        "t/b.success:c is parked",
        "t/c.success:d drains into d",
        "t/e.success:d is new",
        "",
        "4 processors would not stop.",
    ];
    assert_eq!(lines, expected);
    scratch.flow("processors: 3");
    scratch.run(["diff", "elsewhere/old.yaml", "flow.yaml"]).exits(1);
}
